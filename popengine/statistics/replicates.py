"""Jackknife replicates of a correlation function in a periodic box, with no random points.

Leaving out a region gives the volume edges, so DD/RR - 1 no longer serves: it overstates errors up to fivefold.
The replicates are Landy-Szalay, whose DR and RR come from geometry. A galaxy's DR with a region is the share of its
annulus (or shell) that lies in the region. A replicate drops the pairs within its region, and a share of those that
cross the region's border (Mohammad & Percival 2022).
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

CELLS_ACROSS_REGION = 32  # of the grid on which galaxies are placed for DR
_RADII, _ANGLES = 16, 16  # of the quadrature over a quarter of a bin


class RegionCounts(NamedTuple):
    """Of two samples, which may be one."""

    own: np.ndarray  # (regions, bins) pairs with both galaxies in the region
    crossing: np.ndarray  # (regions, bins) pairs with just one in it
    grids: np.ndarray  # (2, cells) galaxies of each sample in each cell of the fine grid
    shared: np.ndarray  # (regions,) galaxies that are in both samples, and so do not pair with themselves


def by_region(grid: np.ndarray, across: int) -> np.ndarray:
    """The last axis, a whole square grid, as (regions, cells of a region)."""
    cells = round(grid.shape[-1] ** 0.5) // across
    blocks = grid.reshape(*grid.shape[:-1], across, cells, across, cells).swapaxes(-3, -2)
    return blocks.reshape(*grid.shape[:-1], across**2, cells**2)


def xi_replicates(counts: RegionCounts, edges: np.ndarray, shares: np.ndarray, *, spherical: bool) -> np.ndarray:
    """(bins, regions). `edges` are fractions of the box, and `shares` are the bins' volumes over the box's.

    They are NaN if some region holds every pair that there could be.
    """
    regions = len(counts.own)
    across, dropped = round(regions**0.5), regions / (2 + 2**0.5 * (regions - 1))

    def remaining(whole: np.ndarray | float, own: np.ndarray | float, crossing: np.ndarray | float) -> np.ndarray:
        return np.asarray(whole - own - dropped * crossing)

    def possible(one: np.ndarray | float, other: np.ndarray | float) -> np.ndarray:
        """The share of all pairs that remains, given each sample's share in the region."""
        return remaining(1, one * other, one * (1 - other) + other * (1 - one))

    galaxies = by_region(counts.grids, across).astype(np.float64)
    in_region = galaxies.sum(axis=2, keepdims=True)
    totals = in_region.sum(axis=1, keepdims=True)
    fractions = in_region / totals
    pairs = totals.prod() * possible(*fractions) - (counts.shared.sum() - counts.shared[:, None])
    whole = counts.own.sum(axis=0) + counts.crossing.sum(axis=0) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        dd = remaining(whole, counts.own, counts.crossing) / np.where(pairs > 0.1, pairs, np.nan) / shares

    # The region at an offset from each region, for each offset.
    x, y = np.divmod(np.arange(regions), across)
    at_offset = (x[:, None] + x) % across * across + (y[:, None] + y) % across
    placed, fractions, replicates = galaxies / totals, fractions[..., 0], []
    for counted, (low, high) in zip(dd.T, pairwise(edges), strict=True):
        overlaps = _overlaps(low, high, across, spherical)
        stays = overlaps[0].mean()
        rr = remaining(1, stays / regions, 2 * (1 - stays) / regions) / possible(1 / regions, 1 / regions)
        reaching = placed @ overlaps.T  # (sample, region of the galaxies, its offset from the region reached)
        own, into = reaching[:, :, 0], reaching[:, at_offset, np.arange(regions)].sum(axis=2)
        dr = remaining(1, own, fractions - own + into - own) / possible(fractions, 1 / regions)
        replicates.append((counted - dr.sum(axis=0) + rr) / rr)
    return np.array(replicates)


@lru_cache(maxsize=32)
def _overlaps(low: float, high: float, across: int, spherical: bool) -> np.ndarray:
    """(regions, cells): the share of a bin, around a point anywhere in a cell, that lies in the first region."""
    cells, angles, power = across * CELLS_ACROSS_REGION, _midpoints(_ANGLES) * np.pi / 2, 3 if spherical else 2
    # A shell is uniform in the cosine of latitude, and only its shadow on the plane matters.
    shadows = np.sqrt(1 - _midpoints(32) ** 2) if spherical else 1
    radii = np.outer((low**power + (high**power - low**power) * _midpoints(128)) ** (1 / power), shadows)
    steps = np.quantile(radii, _midpoints(_RADII))[:, None] * cells
    along_x, along_y = (_inside(np.ravel(steps * turn(angles)), cells) for turn in (np.cos, np.sin))
    return by_region((along_x.T @ along_y).ravel() / len(along_x), across)


def _midpoints(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _inside(steps: np.ndarray, cells: int) -> np.ndarray:
    """(steps, cells): the share of each cell that lies in the first region, along one axis, after a step either way."""
    start = (np.arange(cells) + np.array([steps, -steps])[..., None] + 1) % cells - 1
    return np.clip(np.minimum(start + 1, CELLS_ACROSS_REGION) - np.maximum(start, 0), 0, 1).mean(axis=0)
