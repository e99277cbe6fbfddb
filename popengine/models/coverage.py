"""Which haloes are unlike any that a model was trained on, judged jointly in mass, satellite status and host mass.

The array `coverage` says, for each cell of those three, whether a training halo lay nearby. The last cell of each
axis stands for "not known".
"""

from collections.abc import Mapping

import numpy as np

CONTEXT = ("mass", "is_satellite", "host_m200c")

_CELLS = 240  # four to each doubling of mass, from 1 Msun
SHAPE = (3, _CELLS + 1, _CELLS + 1)
_NEAR = {1: 3, 2: 4}  # cells along an axis: about 0.25 dex in mass, and 0.3 dex in host mass


def mass_cells(mass: np.ndarray) -> np.ndarray:
    """From a float's exponent and first two bits, which cost far less than a logarithm."""
    with np.errstate(over="ignore"):
        bits = mass.astype(np.float32, copy=False).view(np.int32)
    return ((bits >> 21 & 1023) - 4 * 127).clip(np.int32(0), np.int32(_CELLS))


def _cells(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    kind = columns["is_satellite"].astype(np.int32) if "is_satellite" in columns else 2
    host = mass_cells(columns["host_m200c"]) if "host_m200c" in columns else _CELLS
    return (kind * SHAPE[1] + mass_cells(columns["mass"])) * SHAPE[2] + host


def find_coverage(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    covered = np.zeros(SHAPE, bool)
    covered.flat[_cells(columns)] = True
    # A training halo of unknown status or host could have had any.
    covered[:2] |= covered[2]
    covered[:, :, :-1] |= covered[:, :, -1:]
    for axis, cells in _NEAR.items():
        known = np.moveaxis(covered, axis, 0)[:-1]
        for _ in range(cells):
            known[1:] |= known[:-1].copy()
            known[:-1] |= known[1:].copy()
    covered[2], covered[:, :, -1] = covered.any(axis=0), covered.any(axis=2)
    covered[2, :, -1], covered[:, -1] = covered.any(axis=(0, 2)), True
    return covered


def is_uncovered(coverage: np.ndarray, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    return ~coverage.take(_cells(columns))
