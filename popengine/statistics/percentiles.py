"""The median and spread of one column against another, streamed.

A value is counted under its sign, its exponent and the first bits of its mantissa. Those counts merge exactly,
and place every order statistic within 0.1%, or 0.0004 dex.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.table import QTable

from popengine.catalogue.reading import CatalogueLike
from popengine.execution.chunks import reduce_chunks
from popengine.selection import Where
from popengine.statistics.binning import Binning, check_scalar

PERCENTILES = {"p16": 16, "median": 50, "p84": 84}
_DROPPED_BITS = 43  # of a float64, which leaves nine of its mantissa
_CELLS = 2 ** (63 - _DROPPED_BITS)  # of each sign


class _Counts(NamedTuple):
    tally: np.ndarray
    keys: np.ndarray  # ascending: the bin, then the cell
    counts: np.ndarray


def relation(
    galaxies: CatalogueLike, *, y: str, log_edges: Any, x: str = "stellar_mass", where: Where | None = None
) -> QTable:
    """The median of column `y`, and its 16th and 84th percentiles, in bins of column `x`.

    `log_edges` and `where` are as for `mass_function`. Zeros of `y` count, and rows without a value are skipped. A
    zoom or a partial catalogue will do.

    Returns
    -------
    QTable
        A row for each bin: `low`, `high` and `centre` (log10 of `x`), `count`, and `p16`, `median` and `p84` in the
        unit of `y`, as NumPy's percentiles are defined. They are NaN in an empty bin, which `note` marks.
    """
    binning = Binning.of(galaxies, where, x, log_edges)
    catalogue = binning.sample.catalogue
    check_scalar(y, catalogue.columns)
    nothing = _Counts(binning.empty_tally, np.empty(0, np.int64), np.empty(0, np.int64))
    tally, keys, counts = reduce_chunks(catalogue, partial(_count, binning, y), _merge, nothing, name="relation")
    sizes, before = tally[0, :-1], counts.cumsum()
    values, columns = np.append(_middles(keys % (2 * _CELLS) - _CELLS), np.nan), {}
    for name, percent in PERCENTILES.items():
        rank = percent / 100 * (sizes - 1)
        lower, upper = (
            values[np.searchsorted(before, sizes.cumsum() - sizes + end(rank), "right")] for end in (np.floor, np.ceil)
        )
        columns[name] = np.where(sizes > 0, lower + (upper - lower) * (rank % 1), np.nan) * u.Unit(catalogue.units[y])
    return binning.table("relation", tally, columns, y=y, y_unit=catalogue.units[y])


def _count(binning: Binning, y: str, chunk: int) -> _Counts:
    read = binning.sample.catalogue.reader(chunk)
    rows, bins, tally = binning.place(chunk, read, y)
    values = read(y)[rows].astype(np.float64)
    # Rounded to the nearest, so that a value of few digits, such as a flag or a class, is its cell's own.
    cells = np.abs(values).view(np.int64) + 2 ** (_DROPPED_BITS - 1) >> _DROPPED_BITS
    keys = bins * 2 * _CELLS + _CELLS + np.where(values < 0, -cells, cells)
    return _Counts(tally, *np.unique(keys, return_counts=True))


def _merge(one: _Counts, other: _Counts) -> _Counts:
    keys = np.union1d(one.keys, other.keys)
    counts = np.zeros(len(keys), np.int64)
    for part in (one, other):
        counts[np.searchsorted(keys, part.keys)] += part.counts
    return _Counts(one.tally + other.tally, keys, counts)


def _middles(cells: np.ndarray) -> np.ndarray:
    return np.sign(cells) * (np.abs(cells) << _DROPPED_BITS).view(np.float64)
