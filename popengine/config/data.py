"""Where haloes, particles and training tables come from."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    model_validator,
)

from popengine.config.sections import (
    Label,
    Length,
    Locations,
    Names,
    Section,
    Seed,
    Selection,
    with_unit,
)
from popengine.transfer.ingestion import DEFAULT_CHUNK_ROWS


def _particle_mass_with_unit(provenance: dict[str, Any]) -> dict[str, Any]:
    if provenance.get("particle_mass") is not None:
        with_unit(provenance["particle_mass"], "Msun")
    return provenance


class Synthetic(Section):
    box_size: Length
    seed: Seed = 0
    galaxies: bool = False
    clusters: int = 0
    columns: Names | None = None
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
    subsample: float = 1.0
    seed: Seed = 0
    where: Selection = {}
    chunk_rows: int = DEFAULT_CHUNK_ROWS

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        self._check_one_of("source", "synthetic")
        return self


def as_source(given: Any) -> Any:
    """A bare path stands for `{source: path}`."""
    return {"source": given} if isinstance(given, str | Path) else given


DataOrPath = Annotated[Data, BeforeValidator(as_source)]


class Links(Section):
    source: Locations | None = None
    format: str | None = None
    columns: dict[str, Any] | None = None


class Particles(Links):
    catalogue: Locations | None = None
    snapshot: Locations | None = None


class Linkers(Section):
    dmo_particles: Annotated[Particles, BeforeValidator(as_source)] | None = None
    hydro_particles: Annotated[Particles, BeforeValidator(as_source)] | None = None
    links: Annotated[Links, BeforeValidator(as_source)] | None = None

    @property
    def linkers(self) -> dict[str, Any]:
        """As `match` takes them."""
        sections = {name: getattr(self, name) for name in Linkers.model_fields}
        return {name: section and section.model_dump(exclude_none=True) for name, section in sections.items()}


class Match(Linkers):
    hydro: DataOrPath


class Contamination(Section):
    radius: Length
    above: Annotated[Any, AfterValidator(lambda mass: with_unit(mass, "Msun"))] = None


class TrainingData(Data):
    """One simulation of a training set."""

    name: Label | None = None
    match: Match | None = None
    tracers: DataOrPath | None = None
    contamination: Contamination | None = None
