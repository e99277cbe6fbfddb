"""What SUBFIND's HDF5 forms share: a table of subhaloes, and one of groups, each split over the files."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from popengine.errors import InputError
from popengine.readers.finder import ROW, FinderReader, Offer, Request
from popengine.readers.gadget import gadget_simulation
from popengine.readers.hdf5 import columns_under, opened, promised_rows
from popengine.readers.reader import RawColumn, row_slices
from popengine.readers.subfind_files import ChunkFile, find_chunks, read_form
from popengine.simulation import Provenance


class Subhalos(NamedTuple):
    chunk: ChunkFile
    rows: slice


class Contents(NamedTuple):
    offers: dict[str, Offer]
    particle_mass: float | None  # in the run's unit
    stellar_aperture: str | None  # None without baryons


class SubfindReader(FinderReader):
    """The native columns are the datasets of `Subhalo`, and those of each subhalo's group, as `Group/GroupMass`."""

    def __init__(self, files: Sequence[Path], request: Request) -> None:
        self.files, self.label = files, files[0].name
        self._chunks = find_chunks(files, partial=request.partial)
        # A file with no rows has no datasets.
        filled = next((chunk for chunk in self._chunks if chunk.subhalos), None)
        if filled is None:
            raise InputError(f"{self.label} and the files given with it hold no subhaloes.")
        self._form, settings = read_form(filled.path)
        self.format, self.box_in_position_units = f"SUBFIND in {self._form.code}'s form", settings["BoxSize"]
        grouped = next((chunk for chunk in self._chunks if chunk.groups), filled)
        with opened(filled.path) as file, opened(grouped.path) as other:
            groups = other[self._form.groups]
            self._of_groups = {  # as floats, since a group may be missing
                f"{self._form.groups}/{name}": raw._replace(dtype=np.result_type(raw.dtype, np.float32))
                for name, raw in columns_under(groups).items()
                if raw.dtype.kind in "iuf"
            }
            native = columns_under(file["Subhalo"]) | self._of_groups | {ROW: RawColumn(np.dtype(np.int64))}
            offers, particle_mass, aperture = self.describe(file["Subhalo"], groups, settings)
        self.offer(native, {"id": Offer((ROW,)), **offers})
        physics: Any = "hydro" if aperture else "dmo"
        provenance = Provenance(finder="SUBFIND", mass_definition="bound", physics=physics, stellar_aperture=aperture)
        partial = len(files) < settings["NumFiles"]
        self.simulation = gadget_simulation(settings, provenance, particle_mass=particle_mass, partial=partial)

    @abstractmethod
    def describe(self, subhalos: h5py.Group, groups: h5py.Group, settings: dict[str, Any]) -> Contents:
        """What this form's datasets mean."""

    def blocks(self, names: Collection[str]) -> list[Subhalos]:
        return [Subhalos(chunk, rows) for chunk in self._chunks for rows in row_slices(chunk.subhalos)]

    def read_native(self, block: Subhalos, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        chunk, rows = block
        joined = [name for name in names if name in self._of_groups]
        with opened(chunk.path) as file:
            own = {*names, *[self._form.host] * bool(joined)} - {*joined, ROW}
            columns = {name: promised_rows(file, f"Subhalo/{name}", chunk.subhalos, rows) for name in own}
        if joined:
            columns |= self._join(block, columns[self._form.host].astype(np.int64) - self._form.first_host, joined)
        yield columns | {ROW: chunk.first_subhalo + np.arange(rows.start, rows.stop)}

    def locate(self, block: Subhalos, row: int) -> str:
        return f"row {block.rows.start + row} of {block.chunk.path.name}"

    def _join(self, block: Subhalos, host: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        """Columns of the groups in these rows, which may lie in any file. NaN where that file is missing."""
        columns = {name: np.full((len(host), *self._of_groups[name].row_shape), np.nan) for name in names}
        found, least, most = np.zeros(len(host), bool), int(host.min()), int(host.max())
        for chunk in self._chunks:
            start, stop = max(least - chunk.first_group, 0), min(most + 1 - chunk.first_group, chunk.groups)
            if start < stop:
                row = host - chunk.first_group - start
                found |= (here := (row >= 0) & (row < stop - start))
                with opened(chunk.path) as file:
                    for name, values in columns.items():
                        values[here] = promised_rows(file, name, chunk.groups, slice(start, stop))[row[here]]
        if not self.simulation.partial and not found.all():
            stray = int(found.argmin())
            raise InputError(
                f"The subhalo in {self.locate(block, stray)} has group {host[stray] + self._form.first_host}, which "
                "no file holds."
            )
        return columns
