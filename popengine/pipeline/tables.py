"""A config's training tables: each simulation checked, and then matched, cleaned and given its densities."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from popengine.catalogue.reading import Catalogue
from popengine.columns import DENSITY, Column, density_name, density_radius
from popengine.config.data import TrainingData
from popengine.environment.boundary import contamination
from popengine.environment.density import checked_radii, densities
from popengine.environment.tracers import check_tracers
from popengine.errors import InputError
from popengine.matching.twins import checked_targets, match, open_linkers
from popengine.pipeline.inputs import Input
from popengine.readers.opening import open_source
from popengine.simulation import Simulation
from popengine.synthetic.pair import synthetic_pair
from popengine.training.sample import OPTIONAL, Table
from popengine.transfer.ingestion import ingest

PathOf = Callable[[str], Path]
"""Where the catalogue of a stage goes."""


class PlannedTable:
    """Reads metadata alone, until it is built."""

    def __init__(self, settings: TrainingData, features: list[str], targets: list[str], others: list[str]) -> None:
        self.settings, self._targets = settings, targets
        self.input = Input.opened(settings, only=[*features, *targets, *others, *OPTIONAL])
        lacking = {density_radius(name) for name in features if name not in self.input.columns}
        self._radii = sorted(filter(None, lacking))
        self.is_pair = bool(settings.match or (settings.synthetic and settings.synthetic.pair))
        self._needs_catalogue = bool(self._radii or self.is_pair or settings.contamination)
        if self._needs_catalogue:
            self.input = Input.opened(settings)
        self.columns: dict[str, Column] = self.input.columns
        self._tracers = Input.opened(settings.tracers) if settings.tracers else None
        if self._radii or settings.contamination:
            self._plan_environment()
        if settings.match:
            self._hydro = Input.opened(settings.match.hydro)
            self._hydro.source.simulation.check_same_snapshot(
                self.input.source.simulation, names=("hydro", "the DMO run")
            )
            open_linkers(**settings.match.linkers)
            self.columns |= {name: self._hydro.columns[name] for name in checked_targets(targets, self._hydro.columns)}

    @property
    def simulation(self) -> Simulation:
        """As the model will record it."""
        known = self.input.source.simulation
        return known.replace(provenance=known.provenance.replace(physics="dmo")) if self.is_pair else known

    @property
    def catalogues(self) -> dict[str, Input]:
        """The inputs that will be ingested, by stage."""
        if not self._needs_catalogue:
            return {}
        hydro = {"hydro": self._hydro} if self.settings.match else {}
        return {"halos": self.input} | hydro | ({"tracers": self._tracers} if self._tracers else {})

    @property
    def has_own_tracers(self) -> bool | None:
        """Whether its densities come from a second catalogue; None if it gets none."""
        return bool(self._tracers) if self._radii else None

    def _plan_environment(self) -> None:
        if self.settings.contamination and not self._tracers:
            raise InputError("contamination needs the zoom's particles. Give them as the table's `tracers`.")
        simulation, tracers = self.input.source.simulation, (self._tracers or self.input).source
        check_tracers(simulation, tracers.simulation)
        tracers.require(["mass"], needed_by="A density")
        if self._radii:
            self.columns |= dict.fromkeys(map(density_name, checked_radii(self._radii, simulation)), DENSITY)

    def build(self, path_of: PathOf) -> tuple[Table, Catalogue | None]:
        """The table, and its catalogue if it needed one."""
        settings = self.settings
        name = settings.name or (Path(settings.source[0]).name if settings.source else "synthetic")
        if not self._needs_catalogue:
            return Table(self.input.source, self.input.cut, name), None
        catalogue = self._matched(path_of) if self.is_pair else self.input.as_catalogue(path_of("halos"))
        tracers = self._tracers.as_catalogue(path_of("tracers")) if self._tracers else None
        if self._radii:
            catalogue = densities(catalogue, path_of("densities"), radii=self._radii, tracers=tracers, overwrite=True)
        if settings.contamination and tracers:
            options = dict(settings.contamination)
            catalogue = contamination(catalogue, path_of("contamination"), tracers=tracers, overwrite=True, **options)
        return Table(open_source(catalogue), {}, name), catalogue

    def _matched(self, path_of: PathOf) -> Catalogue:
        if self.settings.match:
            dmo, hydro = self.input.as_catalogue(path_of("halos")), self._hydro.as_catalogue(path_of("hydro"))
            linkers: dict[str, Any] = self.settings.match.linkers
        else:
            assert self.settings.synthetic
            pair = synthetic_pair(**self.settings.synthetic.model_dump(exclude={"galaxies", "pair", "columns"}))
            dmo = ingest(pair.dmo, path_of("halos"), where=self.input.cut, overwrite=True)
            hydro = ingest(pair.hydro, path_of("hydro"), overwrite=True)
            linkers = {"dmo_particles": pair.dmo_particles, "hydro_particles": pair.hydro_particles}
        return match(dmo, hydro, path_of("matched"), targets=self._targets, overwrite=True, **linkers)
