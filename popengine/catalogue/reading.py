"""An open catalogue."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from popengine.catalogue.arrays import ChunkedArray
from popengine.catalogue.header import Header, read_attributes, read_header
from popengine.catalogue.index import CellIndex
from popengine.catalogue.staging import unfinished_beside
from popengine.columns import DERIVED, STANDARD, Column, derivable
from popengine.errors import InputError, RecoverableError, listed, require_columns
from popengine.files import PathLike, absolute
from popengine.kernels.tree import BOX
from popengine.simulation import Cosmology, Provenance

if TYPE_CHECKING:
    import dask.array

MAX_ANCESTORS = 64


class Catalogue:
    """Haloes, particles or galaxies on disk. `open_catalogue` and each stage return one.

    `catalogue[name]` is a column as a Dask array, in the unit `catalogue.units[name]`. A derived catalogue
    shows its parent's columns as its own; one that it replaces stays in `catalogue.parent`. The object holds
    only paths and metadata, so it is cheap to send to a worker.
    """

    def __init__(self, path: Path, header: Header, parent: Catalogue | None) -> None:
        self.path, self.header, self.parent = path, header, parent

    @property
    def box_size(self) -> float:
        """The side of the periodic box, in comoving Mpc."""
        return self.header.box_size

    @property
    def redshift(self) -> float | None:
        return self.header.redshift

    @property
    def cosmology(self) -> Cosmology:
        return self.header.cosmology

    @property
    def provenance(self) -> Provenance:
        return self.header.provenance

    @property
    def partial(self) -> bool:
        """Whether some of the simulation's haloes are known to be absent."""
        return self.header.partial

    @property
    def fingerprint(self) -> str:
        return self.header.fingerprint

    @property
    def counts(self) -> dict[str, int]:
        """For galaxies: how many there are, and how many haloes have none for each reason."""
        return dict(self.header.galaxies.counts) if self.header.galaxies else {}

    @cached_property
    def columns(self) -> dict[str, Column]:
        stored = {
            name: column.definition
            for catalogue in reversed(list(self.lineage()))
            for name, column in catalogue.header.columns.items()
        }
        for name in derivable(stored):
            dtype = np.result_type(*(str(stored[source].dtype) for source in DERIVED[name].sources))
            stored[name] = STANDARD[name]._replace(dtype=dtype.name)
        return stored | {"position": stored["position"]._replace(dtype="float64")}

    @property
    def units(self) -> dict[str, str]:
        return {name: column.unit for name, column in self.columns.items()}

    def keys(self) -> list[str]:
        return list(self.columns)

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return self.header.rows

    def __getitem__(self, name: str) -> dask.array.Array:
        import dask.array as da

        self.require([name], needed_by="The lookup")
        column = self.columns[name]
        empty = np.empty((0, column.width) if column.width else (0,), column.dtype)
        if not len(self):
            return da.from_array(empty)
        sizes = tuple(map(self.rows_in, range(self.header.chunk_count)))
        return da.map_blocks(
            partial(_read_block, self, name),
            chunks=(sizes, *((width,) for width in empty.shape[1:])),
            dtype=empty.dtype,
            meta=empty,
            token=f"read-{name}",
        )

    def __repr__(self) -> str:
        kind = "synthetic " * self.provenance.synthetic + "partial " * self.partial
        return f"<{kind}Catalogue {self.path}: {len(self):,} rows, {self.box_size:g} Mpc; {listed(self)}>"

    def lineage(self) -> Iterator[Catalogue]:
        """This catalogue, then its parent, and so on back to the one that was ingested."""
        catalogue: Catalogue | None = self
        while catalogue is not None:
            yield catalogue
            catalogue = catalogue.parent

    def require(self, names: Iterable[str], *, needed_by: str) -> None:
        require_columns(names, self.columns, needed_by=needed_by, holder=self.path)

    def rows_in(self, chunk: int) -> int:
        rows = self.header.chunk_slice(chunk)
        return rows.stop - rows.start

    def read(self, name: str, chunk: int) -> np.ndarray:
        """One chunk of a column."""
        if name == "position":
            return self.read_points(chunk) * (self.box_size / BOX)
        return self._read_stored(name, chunk)

    def reader(self, chunk: int) -> Callable[[str], np.ndarray]:
        """Reads columns of one chunk, each only once."""
        return cache(partial(self.read, chunk=chunk))

    def read_points(self, chunk: int) -> np.ndarray:
        """One chunk of positions as they are stored: (N, 3) uint32 fractions of the box."""
        return self._read_stored("position", chunk)

    def read_index(self) -> CellIndex:
        *_, root = self.lineage()
        first_row = _read_index(root.header.index_array(root.path), root.fingerprint)
        root._check_unchanged()
        return CellIndex(root.header.index_level, first_row)

    def _read_stored(self, name: str, chunk: int) -> np.ndarray:
        for owner in self.lineage():
            if name in owner.header.columns:
                try:
                    return owner.header.array(owner.path, name).read(chunk)
                finally:
                    owner._check_unchanged()
        return DERIVED[name].of(partial(self._read_stored, chunk=chunk))

    def _check_unchanged(self) -> None:
        if (read_attributes(self.path) or {}).get("fingerprint") != self.fingerprint:
            raise RecoverableError(f"{self.path} was replaced or removed after it was opened. Open it again.")


def _read_block(catalogue: Catalogue, name: str, block_id: Any = None) -> np.ndarray:
    return catalogue.read(name, block_id[0])


@lru_cache(maxsize=4)
def _read_index(array: ChunkedArray, fingerprint: str) -> np.ndarray:
    return array.read(0)


CatalogueLike = Catalogue | PathLike


def as_catalogue(catalogue: CatalogueLike) -> Catalogue:
    if isinstance(catalogue, Catalogue):
        return catalogue
    if hasattr(catalogue, "keys"):
        raise InputError(f"Expected a catalogue, but got a {type(catalogue).__name__}. `ingest` it first.")
    return open_catalogue(catalogue)


def open_catalogue(path: PathLike, *, parent: CatalogueLike | None = None) -> Catalogue:
    """Open a store that popengine wrote. No rows are read until they are needed.

    Parameters
    ----------
    path
        The store.
    parent
        For a derived catalogue whose parent has moved: where it is now.
    """
    return _open(absolute(path), parent, MAX_ANCESTORS)


def _open(path: Path, parent: CatalogueLike | None, allowance: int) -> Catalogue:
    if not path.exists():
        if unfinished_beside(path):
            raise InputError(f"{path} is unfinished. Run the stage that writes it again.")
        raise InputError(f"There is no catalogue at {path}.")
    header = read_header(path)
    if header.parent is None:
        if parent is not None:
            raise InputError(f"{path} is not derived from another catalogue. Leave out `parent`.")
        if not {"position", "id"} <= header.columns.keys():
            raise InputError(f"{path} is damaged: it lists no position or id.")
        return Catalogue(path, header, None)
    if not allowance:
        raise InputError(f"{path} ends a chain of more than {MAX_ANCESTORS} parents, which is the limit.")
    if not isinstance(parent, Catalogue):
        home = absolute(path / header.parent.path if parent is None else parent)
        if not home.exists():
            raise InputError(f"{path} needs its parent, {home}, which is missing. If it moved, pass `parent`.")
        parent = _open(home, None, allowance - 1)
    if parent.fingerprint != header.parent.fingerprint:
        raise InputError(
            f"{parent.path} is not the parent that {path} was made from: its fingerprint differs. Make "
            f"{path.name} again, or pass the right `parent`."
        )
    return Catalogue(path, header, parent)
