"""Which haloes are unlike any that a model was trained on, judged jointly in mass, satellite status and host mass.

The array `coverage` says, for each cell of those three, whether a training halo lay nearby. The last cell of each
axis stands for "not known".
"""

from collections.abc import Mapping

import numpy as np

from popengine.kernels.features import MASS_CELLS, joint_cells

CONTEXT = ("mass", "is_satellite", "host_m200c")

SHAPE = (3, MASS_CELLS + 1, MASS_CELLS + 1)
_NEAR = {1: 3, 2: 4}  # cells along an axis: about 0.25 dex in mass, and 0.3 dex in host mass


def mass_cells(mass: np.ndarray) -> np.ndarray:
    return _cells({"mass": mass}) // SHAPE[2] % SHAPE[1]


def _cells(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    rows = len(columns["mass"])
    kinds = columns["is_satellite"].astype(np.int8) if "is_satellite" in columns else np.full(rows, 2, np.int8)
    hosts = columns["host_m200c"] if "host_m200c" in columns else np.full(rows, np.nan, np.float32)
    with np.errstate(over="ignore"):
        bits = [np.ascontiguousarray(masses, np.float32).view(np.int32) for masses in (columns["mass"], hosts)]
    return joint_cells(kinds, *bits)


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
