"""A whole config."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from popengine.columns import PAPER_FEATURES, PAPER_TARGETS
from popengine.config.cluster import Cluster
from popengine.config.data import DataOrPath, TrainingData, as_source
from popengine.config.reionization import Reionization
from popengine.config.sections import (
    SEVERAL,
    FileName,
    Length,
    Location,
    Names,
    Section,
    Seed,
    Selection,
    validated,
)
from popengine.config.statistics import Observations, Statistics
from popengine.config.yaml_text import read_yaml
from popengine.environment.density import DEFAULT_RADII
from popengine.errors import InputError
from popengine.files import PathLike, absolute
from popengine.selection import PAPER_CUT

HALOS = "halos"  # as a training table: the run's own catalogue
SHARED = "shared"  # as the features: those of the paper's that the haloes and all tables have
TrainingTable = Annotated[
    TrainingData | None, BeforeValidator(lambda given: None if given == HALOS else as_source(given or {}))
]


class Densities(Section):
    radii: Annotated[list[Length], SEVERAL] = list(DEFAULT_RADII)
    tracers: DataOrPath | None = None


class Train(Section):
    tables: Annotated[list[TrainingTable], SEVERAL, Field(min_length=1)]
    features: Names = list(PAPER_FEATURES)
    targets: Names = list(PAPER_TARGETS)
    kind: Literal["ert", "ann", "isotonic"] = "ert"
    where: Selection = dict(PAPER_CUT)
    params: dict[str, Any] | None = None
    grid: dict[str, list[Any]] | None = None
    evaluate: bool = True
    seed: Seed = 0

    @property
    def columns(self) -> list[str]:
        """All that a table must have."""
        return [*self.features, *self.targets, *self.where]


class ModelSection(Section):
    load: Location | None = None
    train: Train | None = None
    mode: Literal["draw", "mean"] | None = None
    rescale: dict[str, float] | None = None
    accept: Names = []
    seed: Seed = 0

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        self._check_one_of("load", "train")
        return self


class Config(Section):
    output: Location
    halos: DataOrPath = Field(default=None)  # type: ignore[assignment]
    reionization: Reionization = Field(default=None)  # type: ignore[assignment]
    densities: Densities = Field(default=None)  # type: ignore[assignment]
    models: dict[FileName, ModelSection] = Field(default={}, max_length=64)
    statistics: Statistics = Statistics()
    observations: Observations = []
    cluster: Cluster = Cluster()

    @model_validator(mode="after")
    def _one_kind_of_run(self) -> Self:
        if not self.halos and not self.reionization:
            raise InputError("halos is missing")
        if self.reionization and (others := self.model_fields_set - {"output", "reionization", "cluster"}):
            raise InputError(f"reionization names its own snapshots and model, so {min(others)} needs another config")
        return self

    @model_validator(mode="after")
    def _distinct_files(self) -> Self:
        if len({name.lower() for name in self.models}) < len(self.models):
            raise InputError("two models' names differ only in case, which some file systems cannot tell apart")
        return self


def load_config(path: PathLike) -> Config:
    """Read a YAML file. Its paths are relative to its own folder."""
    path = absolute(path)
    return validated(Config, read_yaml(path), folder=path.parent, origin=f"{path.name}: ")
