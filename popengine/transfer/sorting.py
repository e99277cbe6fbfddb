"""An out-of-core sort whose output can be cut at exact ranks.

Each block is sorted and spilled as one file, a *run*. Only every 256th key stays in memory. Those say which
slice of each run can hold a given range of ranks, so the tasks that merge are independent and read little more
than they write.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from popengine.catalogue.stopwatch import timing
from popengine.files import atomic
from popengine.kernels.vectors import taken

PAGE_ROWS = 256


class Run(NamedTuple):
    """Sorted rows on disk, one column after another."""

    path: Path
    rows: int
    layout: dict[str, tuple[int, np.dtype]]  # a column's first byte, and the type of one row

    @timing("reading")
    def read(self, name: str, start: int, into: np.ndarray) -> None:
        offset, dtype = self.layout[name]
        with self.path.open("rb") as file:
            file.seek(offset + start * dtype.itemsize)
            if file.readinto(into.reshape(-1).view(np.uint8).data) != into.nbytes:
                raise OSError(f"{self.path} is truncated")

    def column(self, name: str) -> np.ndarray:
        values = np.empty(self.rows, self.layout[name][1])
        self.read(name, 0, values)
        return values

    def is_whole(self) -> bool:
        size = self.rows * sum(dtype.itemsize for _, dtype in self.layout.values())
        return self.path.is_file() and self.path.stat().st_size == size


def spill(path: Path, columns: Mapping[str, np.ndarray], order: np.ndarray | None = None) -> Run:
    layout = {}
    with atomic(path) as temporary, temporary.open("wb") as file:
        for name, values in columns.items():
            ordered = values if order is None else taken(values, order)
            layout[name] = (file.tell(), np.dtype((values.dtype, values.shape[1:])))
            with timing("writing"):
                file.write(ordered.reshape(-1).view(np.uint8).data)
    return Run(path, len(ordered), layout)


def sort_order(keys: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """As `np.lexsort([ties, keys])` for keys of 63 bits, and several times faster.

    NumPy sorts integers much sooner than it argsorts them. So each key's low bits give way to its row number,
    and the few rows that this leaves undecided are put right afterwards.
    """
    if not len(keys):
        return np.empty(0, np.int64)
    row_bits, offsets = (len(keys) - 1).bit_length(), keys - keys.min()
    dropped = max(int(offsets.max()).bit_length() + row_bits - 63, 0)
    packed = np.sort(offsets >> dropped << row_bits | np.arange(len(keys)))
    order, coarse = packed & (1 << row_bits) - 1, packed >> row_bits
    same = coarse[1:] == coarse[:-1]
    undecided = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = order[undecided]
    order[undecided] = rows[np.lexsort([ties[rows], keys[rows]])]
    return order


class Window(NamedTuple):
    """Slices of runs. Once merged, their rows from `skip` on begin with the ranks that were asked for."""

    starts: np.ndarray
    stops: np.ndarray
    skip: int

    def read(self, runs: Sequence[Run], name: str) -> np.ndarray:
        ends = np.cumsum(self.stops - self.starts)
        values = np.empty(ends[-1], runs[0].layout[name][1])
        for run, start, stop, end in zip(runs, self.starts, self.stops, ends, strict=True):
            if stop > start:
                run.read(name, start, values[end - (stop - start) : end])
        return values


class Pages:
    """The pages of all runs, in the order of their first rows."""

    def __init__(self, runs: Sequence[Run], keys: Sequence[np.ndarray], ties: Sequence[np.ndarray]) -> None:
        """`keys` and `ties` hold those of each run's every `PAGE_ROWS`-th row."""
        self._rows = np.array([run.rows for run in runs])
        order = np.lexsort([np.concatenate(ties), np.concatenate(keys)])
        places = np.split(np.argsort(order), np.cumsum([len(first) for first in keys])[:-1])
        sizes = np.concatenate([np.minimum(run.rows - np.arange(0, run.rows, PAGE_ROWS), PAGE_ROWS) for run in runs])
        self._rows_before = np.concatenate([[0], np.cumsum(sizes[order])])
        # One ascending array answers, for all runs at once, how many of a run's pages come before a place.
        self._bases = np.arange(len(runs)) * (len(order) + 1)
        self._places = np.concatenate([base + place for base, place in zip(self._bases, places, strict=True)])

    def window(self, start: int, stop: int) -> Window:
        """The slices that hold every rank from `start` up to `stop`.

        The pages before any page hold all rows that precede its first. All of their rows do precede it, but
        for those in the last such page of each run.
        """
        first = np.searchsorted(self._rows_before, start, side="right") - 1
        last = np.searchsorted(self._rows_before[:-1], stop + len(self._rows) * PAGE_ROWS)
        starts = np.maximum(self._pages_before(first) - 1, 0) * PAGE_ROWS
        stops = np.minimum(self._pages_before(last) * PAGE_ROWS, self._rows)
        return Window(starts, stops, start - int(starts.sum()))

    def _pages_before(self, place: np.integer) -> np.ndarray:
        return np.searchsorted(self._places, self._bases + place) - np.searchsorted(self._places, self._bases)
