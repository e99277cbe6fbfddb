"""One snapshot of a series: checked from its metadata, and then given the inputs that the network needs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from popengine.catalogue.header import StoredColumn
from popengine.catalogue.reading import Catalogue
from popengine.columns import Column
from popengine.config.data import Data
from popengine.config.reionization import SYNTHETIC, Prescription
from popengine.environment import tides
from popengine.environment.redshift_grid import RedshiftGrid
from popengine.environment.reionization import GasState, reionize
from popengine.environment.virial import known_redshift
from popengine.errors import InputError
from popengine.pipeline.inputs import Input
from popengine.readers.opening import open_source
from popengine.selection import as_ranges
from popengine.synthetic.early import EarlyReader


def opened_snapshot(settings: Data, *, only: list[str] | None = None) -> Input:
    """As `Input.opened`, but a synthetic box is the early one."""
    if not (box := settings.synthetic):
        return Input.opened(settings, only=only)
    stray = settings.model_fields_set - {"synthetic", "redshift", "where", "chunk_rows"}
    if stray := stray | box.model_fields_set - {"box_size", "seed", "galaxies"}:
        raise InputError(f"A synthetic snapshot takes no {min(stray)}.")
    if settings.redshift is None:
        raise InputError("A synthetic snapshot needs a `redshift`.")
    source = open_source(EarlyReader(box.box_size, settings.redshift, seed=box.seed, galaxies=box.galaxies))
    return Input(settings, source, as_ranges(settings.where, source.columns, source.simulation))


class PlannedSnapshot:
    """`stores` has the columns of each derived catalogue that will be stored for it, by stage."""

    def __init__(self, settings: Data, prescription: Prescription | None) -> None:
        self.input, self._prescription = opened_snapshot(settings), prescription
        self.simulation, self.label = self.input.source.simulation, self.input.source.reader.label
        self.redshift = known_redshift(self.simulation, needed_by="A series")
        self.name = f"z{round(self.redshift, 3):g}"
        self.stores: dict[str, dict[str, StoredColumn]] = {}
        if "tidal_force" not in self.columns:
            tides.check_tides(self.simulation, self.columns, holder=self.label)
            self.stores["tides"] = tides.COLUMNS
        if prescription:
            RedshiftGrid.checked(self._reionization_redshift(prescription), prescription.dataset)
            parameters = prescription.temperature, prescription.shielded_fraction
            self.stores["gas"] = GasState.checked(self.simulation, self.columns, *parameters, holder=self.label).columns

    @property
    def columns(self) -> dict[str, Column]:
        added = {name: column.definition for store in self.stores.values() for name, column in store.items()}
        return self.input.columns | added

    def with_tides(self, path_of: Callable[[str], Path]) -> Catalogue:
        halos = self.input.as_catalogue(path_of("halos"))
        return tides.tidal_forces(halos, path_of("tides"), overwrite=True) if "tides" in self.stores else halos

    def with_gas(self, halos: Catalogue, path: Path) -> Catalogue:
        if not self._prescription:
            return halos
        options = dict(self._prescription) | {"redshift": self._reionization_redshift(self._prescription)}
        return reionize(halos, path, overwrite=True, **options)

    def _reionization_redshift(self, prescription: Prescription) -> Any:
        if not (isinstance(prescription.redshift, str) and prescription.redshift == SYNTHETIC):
            return prescription.redshift
        if not isinstance(reader := self.input.source.reader, EarlyReader):
            raise InputError(f"Only a synthetic snapshot can have the reionization redshift `{SYNTHETIC}`.")
        return reader.reionization_redshifts()
