"""A store's attributes, and the arrays that they promise."""

import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from popengine.catalogue.arrays import ChunkedArray
from popengine.columns import Column, ColumnName
from popengine.errors import InputError, check_format_version
from popengine.kernels.tree import BOX
from popengine.simulation import Record, Simulation
from popengine.version import __version__

FORMAT_VERSION = 1
INDEX_GROUP = "cell_index"
MAX_CHUNK_ROWS = 2**24
MAX_CHUNKS = 2**17
MAX_INDEX_LEVEL = 7


class StoredColumn(Record):
    dtype: str = Field(pattern=r"^(bool|u?int(8|16|32|64)|float(32|64))$")
    width: Literal[0, 3] = 0
    unit: str = ""
    comoving: bool = False

    @classmethod
    def like(cls, column: Column, dtype: Any) -> "StoredColumn":
        return cls.model_validate(column._asdict() | {"dtype": np.dtype(dtype).name})

    @property
    def definition(self) -> Column:
        return Column(self.unit, self.comoving, self.width, self.dtype)


class Parent(Record):
    path: str  # relative to the derived store
    fingerprint: str


class Galaxies(Record):
    """What a model did to the haloes."""

    model: str
    mode: str
    counts: dict[str, int] = {}
    mass_floor: float | None = None
    offsets: dict[str, dict[str, float | bool]] = {}  # of each feature, from its training relation with mass
    accepted: list[str] = []


class Ingested(Record):
    """What ingest understood of its source."""

    format: str
    files: int
    origins: dict[str, str]  # of each column: the source's names and unit
    read: int
    dropped: dict[str, int]  # by the reason
    missing: dict[str, int]  # rows without a value, by column
    flagged: dict[str, int]  # rows that are true, by column
    notes: list[str]


class Header(Simulation):
    popengine_format: int = FORMAT_VERSION
    popengine_version: str = __version__
    fingerprint: str
    recipe: dict[str, Any]
    box_size: float = Field(gt=0)
    rows: int = Field(ge=0)
    chunk_rows: int = Field(ge=1, le=MAX_CHUNK_ROWS)
    index_level: int = Field(ge=0, le=MAX_INDEX_LEVEL)
    columns: dict[ColumnName, StoredColumn]  # this store's own
    ingested: Ingested | None = None
    parent: Parent | None = None
    galaxies: Galaxies | None = None
    twin: Parent | None = None  # the hydro catalogue that this very store was matched with

    @property
    def chunk_count(self) -> int:
        return -(-self.rows // self.chunk_rows)

    @property
    def chunk_edges(self) -> np.ndarray:
        """Each chunk's first row, and then where another would start."""
        return np.arange(self.chunk_count + 1) * self.chunk_rows

    def chunk_slice(self, chunk: int) -> slice:
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))

    def array(self, store: Path, name: str) -> ChunkedArray:
        column = self.columns[name]
        shape = (self.rows, column.width) if column.width else (self.rows,)
        return ChunkedArray(store / name, np.dtype(column.dtype), shape, self.chunk_rows)

    def index_array(self, store: Path) -> ChunkedArray:
        length = 8**self.index_level + 1
        return ChunkedArray(store / INDEX_GROUP / "first_row", np.dtype(np.int64), (length,), length)

    def arrays(self, store: Path) -> list[ChunkedArray]:
        """All that the store must hold. A derived one uses its parent's index."""
        own = [self.array(store, name) for name in self.columns]
        return own if self.parent else [*own, self.index_array(store)]

    def create_arrays(self, store: Path) -> None:
        """Write the metadata of any array that lacks it."""
        import zarr

        for name, column in self.columns.items():
            attributes: dict[str, Any] = {"units": column.unit, "comoving": column.comoving}
            if name == "position":
                attributes["scale_factor"] = self.box_size / BOX
            if not (store / name / "zarr.json").exists():
                self.array(store, name).create(dimension="row", attributes=attributes)
        if not self.parent:
            zarr.create_group(store / INDEX_GROUP, overwrite=True)
            self.index_array(store).create(dimension="cell", attributes={})

    def write(self, store: Path) -> None:
        import zarr

        zarr.open_group(store, mode="a", zarr_format=3).update_attributes(self.plain())


def read_attributes(store: Path) -> dict[str, Any] | None:
    """The attributes of a popengine store, or None if that is not what the path holds."""
    try:
        attributes = json.loads((store / "zarr.json").read_bytes())["attributes"]
        return attributes if isinstance(attributes["popengine_format"], int) else None
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def read_header(store: Path) -> Header:
    attributes = read_attributes(store)
    if attributes is None:
        raise InputError(
            f"{store} is not a finished popengine catalogue, or its zarr.json is damaged. `ingest` makes one."
        )
    check_format_version(attributes["popengine_format"], FORMAT_VERSION, path=store)
    return Header.checked(attributes, name=f"{store} is damaged: attributes")
