"""Jackknife regions: square prisms along the line of sight, which tile the box."""

import math
from typing import Any

import numpy as np

from popengine.errors import InputError

MAX_REGIONS = 1024
_FEWEST_ACROSS, _USUAL_ACROSS, _MOST_ACROSS = 4, 8, 16


def regions_across(jackknife: Any, *, bins: int, reach: float = 0) -> int:
    """Regions along each side of the box; 1 stands for no jackknife. `reach` is a fraction of the box.

    "auto" gives 8, or as few as 4 to keep a region twice as wide as the reach: narrower ones share their large
    structures, and understate the errors. It gives more if the covariance needs more to be invertible.
    """
    if isinstance(jackknife, str) and jackknife == "auto":
        wide_enough = max(int(1 / max(2 * reach, 1 / _USUAL_ACROSS)), _FEWEST_ACROSS)
        return min(max(wide_enough, math.isqrt(bins + 1) + 1), _MOST_ACROSS)
    allowed = {across**2: across for across in range(2, math.isqrt(MAX_REGIONS) + 1)} | {0: 1}
    if not isinstance(jackknife, int | np.integer) or jackknife not in allowed:
        raise InputError(
            f'jackknife is {jackknife!r}, but must be "auto", 0 for no errors, or a square number of regions from 4 '
            f"to {MAX_REGIONS:,}, such as 64."
        )
    return allowed[int(jackknife)]


def grid_cells(points: np.ndarray, across: int) -> np.ndarray:
    """Each point's cell, row by row, in a square grid over its first two axes."""
    x, y = (points[:, axis].astype(np.int64) * across >> 32 for axis in range(2))
    return x * across + y


def covariance_of(replicates: np.ndarray) -> np.ndarray:
    """(bins, bins), from (bins, regions)."""
    regions, offsets = replicates.shape[1], replicates - replicates.mean(axis=1, keepdims=True)
    return (regions - 1) / regions * np.einsum("ik,jk->ij", offsets, offsets)
