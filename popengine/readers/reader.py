"""What every format provides."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from popengine.simulation import Simulation

BLOCK_ROWS = 2**20
_PAGES, _PAGE_BYTES = 5, 2**12

DROPPED = "/dropped"
"""Among raw columns: a mask of the rows that are no part of the source, for the reason `Reader.drops`."""


class RawColumn(NamedTuple):
    """A column as the source holds it."""

    dtype: np.dtype
    row_shape: tuple[int, ...] = ()
    unit: Any = None  # None where the source does not say
    example: str | None = None  # of a column that is not numeric


class Reader(ABC):
    """A source's raw columns, in blocks that can be read independently. It is sent to workers: keep it small."""

    label: str  # for messages
    format = "table"
    columns: Mapping[str, RawColumn]
    aliases: Mapping[str, str] = MappingProxyType({})  # other names for them
    files: Sequence[Path] = ()
    simulation = Simulation()  # what the source itself says

    notes: Sequence[str] = ()  # for the user
    drops = "dropped"

    offered: Mapping[str, str] | None = None
    """The columns to read unasked, and what each is made of. By default they are found by their names."""

    unsettled: Mapping[str, str] = MappingProxyType({})
    """Offered columns that are read only once the user states their unit, and why."""

    enclosing_radius: str | None = None
    """Where no column tells hosts from subhaloes: the one within which a halo's subhaloes lie."""

    box_in_position_units: float | None = None
    """Where the files give the box in a unit that they do not name."""

    in_memory = False
    """Blocks must be read in this process."""

    in_curve_order = False
    """Blocks hold no ids, are cheap to make twice, and are cells of the Hilbert curve, in its order."""

    is_one_table = True
    """Columns that nobody asked for are worth keeping."""

    has_code_units = False
    """A bare length or mass is surely not in the stored unit."""

    @abstractmethod
    def blocks(self, names: Collection[str]) -> Sequence[Any]:
        """Small descriptions of the blocks, in the source's natural order."""

    def read(self, block: Any, names: Collection[str]) -> dict[str, np.ndarray]:
        """Some raw columns of one block. A reader defines this, or `stream`."""
        raise NotImplementedError

    def stream(self, block: Any, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        """The same in pieces of bounded size, for a block that can only be read from its start, as gzip's."""
        yield self.read(block, names)

    @abstractmethod
    def locate(self, block: Any, row: int) -> str:
        """Where the user would find a block's row, as in "line 12 of halos.csv"."""

    def rows_in(self, block: Any) -> int:
        """Unless a reader says otherwise, a block is a slice of rows, or a tuple that ends in one."""
        rows = block if isinstance(block, slice) else block[-1]
        return rows.stop - rows.start

    def expected_rows(self, names: Collection[str]) -> float:
        """From metadata alone, so an estimate for some formats."""
        return sum(map(self.rows_in, self.blocks(names)))

    def identity(self, names: Collection[str]) -> Any:
        """Something that changes whenever those columns do."""
        return file_stamps(self.files)


def file_stamps(files: Sequence[Path]) -> list[tuple[str, int, int, int]]:
    """They hold no folder, so that data can move."""
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns, _sampled(file)) for file in files]


def _sampled(path: Path) -> int:
    """A checksum of a few pages. The runs of a suite can share their files' names, sizes and times."""
    checksum, size = 0, path.stat().st_size
    if path.is_file():
        with path.open("rb", buffering=0) as file:
            for start in np.linspace(0, max(size - _PAGE_BYTES, 0), _PAGES, dtype=np.int64).tolist():
                file.seek(start)
                checksum = zlib.crc32(file.read(_PAGE_BYTES), checksum)
    return checksum


def row_slices(rows: int) -> list[slice]:
    return [slice(start, min(start + BLOCK_ROWS, rows)) for start in range(0, rows, BLOCK_ROWS)]
