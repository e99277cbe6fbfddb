"""Which rows lie where: the first row of each cell of a grid, with the cells in curve order."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from popengine.catalogue.header import MAX_INDEX_LEVEL
from popengine.kernels.curve import LEVELS, hilbert_keys

_LEAST_ROWS_PER_CELL = 32  # on average; a finer grid costs more to search than it saves in rows


def index_level(rows: int) -> int:
    """The grid has 2**level cells along each side."""
    return int(np.clip(np.log2(max(rows, 1) / _LEAST_ROWS_PER_CELL) // 3, 0, MAX_INDEX_LEVEL))


def cells_of(keys: np.ndarray, level: int) -> np.ndarray:
    return keys >> 3 * (LEVELS - level)


@cache
def _cell_numbers(level: int) -> np.ndarray:
    """The grid, holding each cell's place along the curve."""
    shape = (2**level,) * 3
    corners = np.indices(shape).reshape(3, -1).T << 32 - level
    return cells_of(hilbert_keys(corners.astype(np.uint32)), level).reshape(shape)


@cache
def cell_places(level: int) -> np.ndarray:
    """(cells, 3): where in the grid each cell along the curve is."""
    numbers = _cell_numbers(level)
    return np.column_stack(np.unravel_index(numbers.ravel().argsort(), numbers.shape))


@dataclass(frozen=True)
class CellIndex:
    level: int
    first_row: np.ndarray  # one entry more than there are cells

    def coarsened(self, level: int) -> "CellIndex":
        level = min(level, self.level)
        return CellIndex(level, self.first_row[:: 8 ** (self.level - level)])

    def cells_holding(self, start: int, stop: int) -> np.ndarray:
        """The cells of the rows from `start` up to `stop`."""
        first, last = np.searchsorted(self.first_row, [start, stop - 1], side="right") - 1
        return first + np.flatnonzero(np.diff(self.first_row[first : last + 2]))

    def rows_near(self, cells: np.ndarray, reach: ArrayLike) -> np.ndarray:
        """Ascending (start, stop) runs that hold every row within `reach` of `cells`, across the faces too.

        `reach` is a fraction of the box, or one for each axis.
        """
        numbers, side = _cell_numbers(self.level), 2**self.level
        marked = np.zeros(numbers.size, bool)
        marked[cells] = True
        grid = marked[numbers]
        for axis, length in enumerate(np.broadcast_to(reach, 3)):
            # A separation a shade over the reach can round to just under it.
            for _ in range(min(int(length * 1.00001 * side) + 1, side // 2)):
                grid = grid | np.roll(grid, 1, axis) | np.roll(grid, -1, axis)
        marked[numbers[grid]] = True
        runs = self.first_row[np.flatnonzero(np.diff(marked, prepend=False, append=False))].reshape(-1, 2)
        return runs[runs[:, 1] > runs[:, 0]]


def rows_of(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Every row of some runs, one run after another."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths)


def parts_touched(runs: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """Which of the parts between ascending row `boundaries` hold a row of the `runs`."""
    starting = np.searchsorted(runs[:, 0], boundaries[1:], side="left")
    ended = np.searchsorted(runs[:, 1], boundaries[:-1], side="right")
    return np.flatnonzero(starting > ended)
