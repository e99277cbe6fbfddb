"""The settings of a run, checked as far as they can be without opening any data.

Keys are the Python keywords. The one difference from Python is that a length or a mass must name its unit.
"""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from popengine.columns import PAPER_FEATURES, PAPER_TARGETS, carries_h, standard
from popengine.environment.density import DEFAULT_RADII
from popengine.errors import InputError, choices
from popengine.files import PathLike, absolute
from popengine.selection import PAPER_CUT
from popengine.transfer.ingestion import DEFAULT_CHUNK_ROWS
from popengine.units import as_sequence, parse_unit, split_quantity
from popengine.yaml_text import read_yaml

TRUTH = "truth"  # what results call the haloes' own values, so no model may be called it


def _with_unit(value: Any, example: str = "Mpc") -> Any:
    number, unit = split_quantity(value, name="it")
    if unit is None and number != 0:
        raise InputError(f'{value} has no unit. Write "{value} {example}" or "{value} {example}/h", whichever it is.')
    if unit is not None:
        parse_unit(unit, name="it")
    return value


def _bounds_with_units(where: dict[str, Any]) -> dict[str, Any]:
    for name, bounds in where.items():
        if (column := standard(name)) and carries_h(name):
            for bound in as_sequence(bounds):
                if bound is not None:
                    try:
                        _with_unit(bound, column.unit)
                    except InputError as error:
                        raise InputError(f"{name}: {error}") from None
    return where


def _particle_mass_with_unit(provenance: dict[str, Any]) -> dict[str, Any]:
    if provenance.get("particle_mass") is not None:
        _with_unit(provenance["particle_mass"], "Msun")
    return provenance


def _edges_with_units(edges: Any) -> Any:
    for key, edge in edges.items() if isinstance(edges, dict) else enumerate(as_sequence(edges)):
        if key in ("low", "high") or isinstance(key, int):
            _with_unit(edge)
    return edges


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd()) / path.expanduser()


def _file_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w+.-]{0,63}", name) or name.lower() == TRUTH or name.lower().endswith(".png"):
        raise InputError(
            f"a model's name must be up to 64 letters, digits, dots, dashes and underscores, and not {TRUTH}"
        )
    return name


_SEVERAL = BeforeValidator(lambda values: list(as_sequence(values)))
Length = Annotated[Any, AfterValidator(_with_unit)]
Selection = Annotated[dict[str, Any], AfterValidator(_bounds_with_units)]
Location = Annotated[Path, AfterValidator(_beside_config)]
Locations = Annotated[list[Location], _SEVERAL]
Names = Annotated[list[str], _SEVERAL]
Label = Annotated[str, Field(pattern=r"^\S([^\r\n]{0,62}\S)?$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        given = {} if given is None else given  # a heading with nothing under it
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise InputError(f"there is no key {key!r}. {choices(key, cls.model_fields)}")
        return given

    def _check_one_of(self, *keys: str) -> None:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise InputError(f"give exactly one of {' and '.join(keys)}")


class Synthetic(Section):
    box_size: Length
    seed: Seed = 0
    galaxies: bool = False
    clusters: int = 0
    pair: bool = False  # as a training table: a DMO run and its twin, which the run then matches

    @property
    def reader_options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"pair"}) | {"galaxies": self.galaxies or self.pair}


class Data(Section):
    """Files and their description, a catalogue, or a synthetic box."""

    source: Locations | None = None
    synthetic: Synthetic | None = None
    format: str | None = None
    columns: dict[str, Any] | None = None
    units: dict[str, str] | None = None
    box_size: Length | None = None
    redshift: float | None = None
    cosmology: Any = None
    partial: bool = False
    zoom: bool = False
    provenance: Annotated[dict[str, Any], AfterValidator(_particle_mass_with_unit)] | None = None
    where: Selection = {}
    chunk_rows: int = DEFAULT_CHUNK_ROWS

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        self._check_one_of("source", "synthetic")
        return self


def _as_source(given: Any) -> Any:
    """A bare path stands for `{source: path}`."""
    return {"source": given} if isinstance(given, str | Path) else given


DataOrPath = Annotated[Data, BeforeValidator(_as_source)]


class Links(Section):
    source: Locations | None = None
    format: str | None = None
    columns: dict[str, Any] | None = None


class Particles(Links):
    catalogue: Locations | None = None
    snapshot: Locations | None = None


class Linkers(Section):
    dmo_particles: Annotated[Particles, BeforeValidator(_as_source)] | None = None
    hydro_particles: Annotated[Particles, BeforeValidator(_as_source)] | None = None
    links: Annotated[Links, BeforeValidator(_as_source)] | None = None

    @property
    def linkers(self) -> dict[str, Any]:
        """As `match` takes them."""
        sections = {name: getattr(self, name) for name in Linkers.model_fields}
        return {name: section and section.model_dump(exclude_none=True) for name, section in sections.items()}


class Match(Linkers):
    hydro: DataOrPath


class Contamination(Section):
    radius: Length
    above: Annotated[Any, AfterValidator(lambda mass: _with_unit(mass, "Msun"))] = None


class TrainingData(Data):
    """One simulation of a training set."""

    name: Label | None = None
    match: Match | None = None
    tracers: DataOrPath | None = None
    contamination: Contamination | None = None


HALOS = "halos"  # as a training table: the run's own catalogue
SHARED = "shared"  # as the features: those of the paper's that the haloes and all tables have
TrainingTable = Annotated[
    TrainingData | None, BeforeValidator(lambda given: None if given == HALOS else _as_source(given or {}))
]


class Densities(Section):
    radii: Annotated[list[Length], _SEVERAL] = list(DEFAULT_RADII)
    tracers: DataOrPath | None = None


class Train(Section):
    tables: Annotated[list[TrainingTable], _SEVERAL, Field(min_length=1)]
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


class MassFunction(Section):
    log_edges: Any
    column: str = "stellar_mass"
    where: Selection = {}


class Wp(Section):
    rp_edges: Annotated[Any, AfterValidator(_edges_with_units)]
    pi_max: Length
    samples: Annotated[dict[Label, Selection], Field(min_length=1, max_length=64)] = {}
    where: Selection = {}
    axis: Literal["x", "y", "z"] = "z"
    counter: Literal["popengine", "corrfunc"] = "popengine"

    @model_validator(mode="after")
    def _one_selection(self) -> Self:
        if self.samples and self.where:
            raise InputError("give `where` for one sample or `samples` for several, but not both")
        return self

    @property
    def selections(self) -> dict[str, dict[str, Any]]:
        return self.samples or {"selected" if self.where else "all": self.where}


class Statistics(Section):
    mass_function: MassFunction = Field(default=None)  # type: ignore[assignment]
    wp: Wp = Field(default=None)  # type: ignore[assignment]
    truth: bool = False


class Cluster(Section):
    scheduler: str | None = None
    workers: int | None = Field(default=None, ge=1, le=1024)
    memory_limit: str | None = None


class Config(Section):
    output: Location
    halos: DataOrPath
    densities: Densities = Field(default=None)  # type: ignore[assignment]
    models: dict[Annotated[str, AfterValidator(_file_name)], ModelSection] = Field(default={}, max_length=64)
    statistics: Statistics = Statistics()
    cluster: Cluster = Cluster()

    @model_validator(mode="after")
    def _distinct_files(self) -> Self:
        if len({name.lower() for name in self.models}) < len(self.models):
            raise InputError("two models' names differ only in case, which some file systems cannot tell apart")
        return self


Validated = TypeVar("Validated", bound=Section)


def validated(section: type[Validated], settings: Any, *, folder: Path | None = None, origin: str = "") -> Validated:
    """The settings as that section, or an `InputError` that names the keys at fault."""
    try:
        return section.model_validate(settings, context={"folder": folder or Path.cwd()})
    except ValidationError as error:
        raise InputError(origin + " ".join(map(_explained, error.errors()[:3]))) from None


def _explained(fault: Any) -> str:
    key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "missing":
        return f"{key} is missing."
    message = {
        "value_error": fault["msg"].removeprefix("Value error, "),
        "model_type": f"must hold keys and their values, but is {str(fault['input'])[:60]}",
    }.get(fault["type"], f"{fault['msg']}, but is {str(fault['input'])[:60]}")
    return f"{key}: " * bool(key) + message + "." * (not message.endswith((".", "?")))


def load_config(path: PathLike) -> Config:
    """Read a YAML file. Its paths are relative to its own folder."""
    path = absolute(path)
    return validated(Config, read_yaml(path), folder=path.parent, origin=f"{path.name}: ")
