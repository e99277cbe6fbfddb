"""Which dark-matter particles each subhalo holds, most bound first."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.index import rows_of
from popengine.errors import InputError, choices
from popengine.readers.formats import find_files
from popengine.readers.hdf5 import opened
from popengine.readers.opening import open_id_table
from popengine.readers.reader import file_stamps, row_slices
from popengine.readers.subfind_files import in_chunk_order

_FORMS = [{"catalogue", "snapshot"}, {"source", "columns", "format"}]
_DARK = 1  # the particle type


class Membership(ABC):
    files: Sequence[Path] = ()
    in_memory = False

    @abstractmethod
    def blocks(self) -> Sequence[Any]:
        """In order: a subhalo's particles are consecutive, though they may span blocks."""

    @abstractmethod
    def read(self, block: Any) -> tuple[np.ndarray, np.ndarray]:
        """The subhalo's id and the particle's, as int64, for each particle that is in a subhalo."""

    def identity(self) -> Any:
        return file_stamps(self.files)


def open_membership(given: Any, *, hydro: bool, name: str) -> Membership:
    """From `{catalogue}` (EAGLE), `{catalogue, snapshot}` (AREPO, Gadget-4), `{source, columns}`, or a table."""
    if isinstance(given, Membership):
        return given
    if not isinstance(given, Mapping) or not given.keys() & {"catalogue", "snapshot", "source"}:
        return _Table(given)
    if not any(given.keys() <= form for form in _FORMS) or not given.keys() & {"catalogue", "source"}:
        raise InputError(
            f"{name} must have `catalogue`, `catalogue` and `snapshot`, or `source`; but has {list(given)}."
        )
    if "source" in given:
        return _Table(**given)
    catalogue = find_files(given["catalogue"])
    return _Snapshot(catalogue, find_files(given["snapshot"])) if "snapshot" in given else _Eagle(catalogue, hydro)


class _Table(Membership):
    def __init__(self, source: Any, **options: Any) -> None:
        self._source = open_id_table(source, ["subhalo_id", "particle_id"], **options)
        self._source.require(["subhalo_id", "particle_id"], needed_by="Matching")
        self.files, self.in_memory = self._source.reader.files, self._source.reader.in_memory

    def blocks(self) -> Sequence[Any]:
        return self._source.blocks()

    def read(self, block: Any) -> tuple[np.ndarray, np.ndarray]:
        table = self._source.read(block)
        bound = table["subhalo_id"] >= 0
        return table["subhalo_id"][bound], table["particle_id"][bound]

    def identity(self) -> Any:
        return [self._source.identity(), self._source.fields]


class _Stretch(NamedTuple):
    """Rows of one file's ids, and the subhaloes that have particles among them."""

    path: Path
    rows: slice
    subhalos: np.ndarray
    starts: np.ndarray  # counted from the first of the rows
    stops: np.ndarray


class _Offsets(Membership):
    """One list of ids, over all files, in which each subhalo has an offset and a length."""

    _id_files: Sequence[Path]
    _dataset: str

    @abstractmethod
    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each subhalo's offset and length."""

    def blocks(self) -> list[_Stretch]:
        offsets, lengths = self._intervals()
        subhalos = np.flatnonzero(lengths)
        starts, stops = offsets[subhalos], (offsets + lengths)[subhalos]
        blocks, before = [], 0
        for path in self._id_files:
            with opened(path) as file:
                count = len(file[self._dataset]) if self._dataset in file else 0
            for rows in row_slices(count):
                first = before + rows.start
                some = slice(np.searchsorted(stops, first, "right"), np.searchsorted(starts, before + rows.stop))
                if some.start < some.stop:
                    blocks.append(_Stretch(path, rows, subhalos[some], starts[some] - first, stops[some] - first))
            before += count
        if not len(starts) or starts[0] < 0 or (starts[1:] < stops[:-1]).any() or stops[-1] > before:
            raise InputError(
                f"The subhaloes of {self.files[0].name} do not fit the {before:,} ids in {self._dataset} of "
                f"{self._id_files[0].name} and its fellows. Are the files whole, and of one output?"
            )
        return blocks

    def read(self, block: _Stretch) -> tuple[np.ndarray, np.ndarray]:
        with opened(block.path) as file:
            # Through int64 in HDF5 itself, since NumPy has no type for Gadget-4's 6-byte ids.
            ids = file[self._dataset].astype(np.int64)[block.rows]
        starts, stops = np.clip([block.starts, block.stops], 0, len(ids))
        return np.repeat(block.subhalos, stops - starts), ids[rows_of(starts, stops)]


class _Eagle(_Offsets):
    _dataset = "IDs/ParticleID"

    def __init__(self, catalogue: Sequence[Path], hydro: bool) -> None:
        self.files = self._id_files = in_chunk_order(catalogue, "NTask", "NumFiles", "NumFilesPerSnapshot")
        self._hydro = hydro
        with opened(self.files[0]) as file:
            if "FOF" not in file:
                raise InputError(f"{self.files[0]} is not in EAGLE's form, so it holds no ids. Give `snapshot` too.")

    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        offsets, lengths = (_joined(self.files, f"Subhalo/{name}") for name in ("SubOffset", "SubLength"))
        return np.where(offsets < 0, offsets + 2**32, offsets), lengths  # past 2^31 they overflow an int32

    def read(self, block: _Stretch) -> tuple[np.ndarray, np.ndarray]:
        subhalos, ids = super().read(block)
        # The list mixes all types of particle. EAGLE gives the dark matter even ids, and the baryons odd ones.
        dark = ids % 2 == 0 if self._hydro else slice(None)
        return subhalos[dark], ids[dark]


class _Snapshot(_Offsets):
    """The snapshot is ordered by group, then by subhalo, then by binding energy; a group's unbound particles last."""

    _dataset = f"PartType{_DARK}/ParticleIDs"

    def __init__(self, catalogue: Sequence[Path], snapshot: Sequence[Path]) -> None:
        self._catalogue = in_chunk_order(catalogue, "NumFiles")
        self._id_files = in_chunk_order(snapshot, "NumFilesPerSnapshot")
        self.files = [*self._catalogue, *self._id_files]
        redshifts = []
        for path in (self._catalogue[0], self._id_files[0]):
            with opened(path) as file:
                redshifts.append(float(file["Header"].attrs["Redshift"]))
        if abs(redshifts[0] - redshifts[1]) > 1e-4:
            raise InputError(f"The catalogue is at redshift {redshifts[0]:g}, but the snapshot at {redshifts[1]:g}.")

    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        group_lengths = _joined(self._catalogue, "Group/GroupLenType", entry=_DARK)
        lengths = _joined(self._catalogue, "Subhalo/SubhaloLenType", entry=_DARK)
        group = _joined(self._catalogue, "Subhalo/SubhaloGrNr", "Subhalo/SubhaloGroupNr")
        if len(group) != len(lengths) or group.max() >= len(group_lengths) or (np.diff(group) < 0).any():
            raise InputError(f"The subhaloes of {self.files[0].name} and its fellows do not fit their groups.")
        before = lengths.cumsum() - lengths
        in_group = before - before[np.searchsorted(group, group)]
        return (group_lengths.cumsum() - group_lengths)[group] + in_group, lengths


def _joined(files: Sequence[Path], *names: str, entry: int | None = None) -> np.ndarray:
    """A dataset over all files, under whichever name it has. A file with no rows lacks it."""
    parts, known = [], []
    for path in files:
        with opened(path) as file:
            known += list(file.get(names[0].partition("/")[0], ()))
            parts += [file[name][:] if entry is None else file[name][:, entry] for name in names if name in file][:1]
    if not parts:
        raise InputError(f"{files[0].name} and its fellows lack {names[0]}. {choices(names[0], set(known))}")
    return np.concatenate(parts).astype(np.int64)
