"""A series of snapshots during reionization, and what is to be done with them."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from popengine.config.data import DataOrPath, as_source
from popengine.config.sections import SEVERAL, Label, Location, Section, Seed, Selection, beside_config
from popengine.environment.prescription import Prescription as Parameters
from popengine.errors import InputError
from popengine.units import as_sequence

SNAPSHOTS = "snapshots"  # as the training tables: the run's own
SYNTHETIC = "synthetic"  # as the reionization redshift: the synthetic box's own grid
MAX_SNAPSHOTS = 256


class Prescription(Section):
    redshift: Any  # a number, or the file of a grid
    dataset: str | None = None
    temperature: Any = Parameters().temperature
    shielded_fraction: float = Parameters().shielded_fraction

    @field_validator("redshift")
    @classmethod
    def _number_or_file(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, str) or given == SYNTHETIC:
            return given
        try:
            return float(given)
        except ValueError:
            return beside_config(given, info)


def _own_or_listed(given: Any) -> Any:
    return None if given in (SNAPSHOTS, [SNAPSHOTS]) else list(as_sequence(given))


class TrainBaryons(Section):
    tables: Annotated[Annotated[list[DataOrPath], Field(min_length=1)] | None, BeforeValidator(_own_or_listed)]
    optimiser: str = "lbfgs"
    hidden: int = 45
    steps: int = 10**6
    cosmic_mean: float | None = None
    where: Selection = {}
    seed: Seed = 0
    evaluate: bool = True


class Network(Section):
    load: Location | None = None
    train: TrainBaryons | None = None
    rescale: dict[str, float] | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        self._check_one_of("load", "train")
        return self


class CharacteristicMass(Section):
    alpha: float | None = None
    fit_all: bool = False
    where: Selection = {}
    all_distinct: bool = False


class Reference(Section):
    """Published characteristic masses. Columns are given by name, or by number from 1."""

    source: Location
    redshift: int | str
    mass: int | str
    unit: str
    log: bool = False
    label: Label | None = None


class Reionization(Section):
    snapshots: Annotated[list[DataOrPath], SEVERAL, Field(min_length=1, max_length=MAX_SNAPSHOTS)]
    each: dict[str, Any] = {}  # keys that all snapshots share
    ionised_fractions: list[Annotated[float, Field(ge=0, le=1)]] | None = None  # of the box, for each snapshot
    model: Network
    prescription: Prescription | None = None
    characteristic_mass: CharacteristicMass = CharacteristicMass()
    low_tides: bool = False
    seed: Seed = 0
    references: Annotated[list[Reference], SEVERAL, Field(max_length=16)] = []

    @model_validator(mode="after")
    def _one_for_each(self) -> Self:
        if self.ionised_fractions is not None and len(self.ionised_fractions) != len(self.snapshots):
            raise InputError(f"ionised_fractions must have {len(self.snapshots)} values, one for each snapshot")
        return self

    @model_validator(mode="before")
    @classmethod
    def _share(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("each"), dict) or "snapshots" not in given:
            return given
        snapshots = map(as_source, as_sequence(given["snapshots"]))
        return given | {"snapshots": [given["each"] | own if isinstance(own, dict) else own for own in snapshots]}
