"""Counts of galaxies in bins of a column: the mass function, and the fraction that meets a condition."""

from functools import partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from popengine.catalogue.reading import CatalogueLike
from popengine.execution.chunks import reduce_chunks
from popengine.selection import Where, selected
from popengine.simulation import Ranges
from popengine.statistics.binning import Binning
from popengine.statistics.regions import covariance_of, grid_cells, regions_across
from popengine.statistics.sample import Sample

_CORRELATED = 50.0  # Mpc, over which the numbers of galaxies rise and fall together


def mass_function(
    galaxies: CatalogueLike,
    *,
    log_edges: Any,
    column: str = "stellar_mass",
    where: Where | None = None,
    jackknife: int | str = "auto",
) -> QTable:
    """Number density of galaxies per dex of `column`, with Poisson and jackknife errors.

    Parameters
    ----------
    galaxies
        A catalogue of a whole box, or its path. Haloes without a galaxy are skipped and counted.
    log_edges
        log10 of the bins' edges in the column's stored unit, or a mapping of `start`, `stop` and `step`. Bins
        are [low, high).
    column
        What to count by.
    where
        Count only rows in these half-open ranges, as in ``{"ssfr": (1e-11, None)}``.
    jackknife
        A square number of regions, "auto" (16 to 64), or 0 for Poisson errors alone.

    Returns
    -------
    QTable
        A row for each bin: `low`, `high` and `centre` (all log10), `count`, and per comoving Mpc^3 per dex `phi`,
        the Poisson `phi_error`, and `phi_jackknife_error` with its `covariance` and `replicates`. `note` marks
        empty bins. For a model's galaxies, also the share that is `extrapolated`, and whether the bin is
        `complete`: above the stellar mass at which the floor in halo mass loses 5%. `meta` holds the settings.
    """
    binning = Binning.of(galaxies, where, column, log_edges)
    catalogue, edges = binning.sample.catalogue, binning.log_edges
    catalogue.header.check_periodic(needed_by="a mass function")
    across = regions_across(jackknife, bins=binning.bins, reach=_CORRELATED / catalogue.box_size)
    tally, by_region = _summed(binning, partial(_count_by_region, binning, across), (binning.bins, across**2))
    counts = by_region.sum(axis=1)
    per_galaxy = 1 / (catalogue.box_size**3 * np.diff(edges)) / (u.Mpc**3 * u.dex)
    columns = {"phi": counts * per_galaxy, "phi_error": np.sqrt(counts) * per_galaxy}
    if across > 1:
        replicates = (counts[:, None] - by_region) / (1 - 1 / across**2) * per_galaxy[:, None]
        covariance = covariance_of(replicates.value) * per_galaxy.unit**2
        columns |= {
            "phi_jackknife_error": np.sqrt(covariance.diagonal()),
            "covariance": covariance,
            "replicates": replicates,
        }
    return binning.table("mass_function", tally, columns, jackknife=across**2 * (across > 1))


def fraction(
    galaxies: CatalogueLike, *, of: Where, log_edges: Any, column: str = "stellar_mass", where: Where | None = None
) -> QTable:
    """The fraction of galaxies that lie in the ranges `of`, in bins of `column`, as ``of={"ssfr": (None, 1e-11)}``.

    The other options are as for `mass_function`. The table has `count`, `fraction`, and its 68% Wilson interval from
    `fraction_low` to `fraction_high`. They are NaN in an empty bin, which `note` marks.
    """
    binning = Binning.of(galaxies, where, column, log_edges)
    catalogue = binning.sample.catalogue
    condition = Sample.of(catalogue, of)
    tally, meeting = _summed(binning, partial(_count_meeting, binning, condition.ranges), (binning.bins,))
    count = np.where(tally[0] > 0, tally[0], np.nan)[:-1]
    middle, half = (meeting + 0.5) / (count + 1), np.sqrt(meeting * (1 - meeting / count) + 0.25) / (count + 1)
    columns = {"fraction": meeting / count, "fraction_low": middle - half, "fraction_high": middle + half}
    return binning.table("fraction", tally, columns, of=condition.plain_ranges)


def _summed(binning: Binning, count: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    nothing = binning.empty_tally, np.zeros(shape, np.int64)
    return reduce_chunks(binning.sample.catalogue, count, _add, nothing, name="mass-function")


def _add(one: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return one[0] + other[0], one[1] + other[1]


def _count_by_region(binning: Binning, across: int, chunk: int) -> tuple[np.ndarray, np.ndarray]:
    rows, bins, tally = binning.place(chunk, binning.sample.catalogue.reader(chunk))
    regions = grid_cells(binning.sample.catalogue.read_points(chunk).take(rows, axis=0), across) if across > 1 else 0
    return tally, np.bincount(bins * across**2 + regions, minlength=binning.bins * across**2).reshape(binning.bins, -1)


def _count_meeting(binning: Binning, ranges: Ranges, chunk: int) -> tuple[np.ndarray, np.ndarray]:
    read = binning.sample.catalogue.reader(chunk)
    rows, bins, tally = binning.place(chunk, read, *ranges)
    return tally, np.bincount(bins[selected(ranges, lambda name: read(name)[rows], len(rows))], minlength=binning.bins)
