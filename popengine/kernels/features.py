"""Passes over a block of a model's inputs, each of which would take NumPy several."""

from typing import Any

import numpy as np

from popengine.kernels.compiler import helper, kernel

MASS_CELLS = 240  # four to each doubling of mass, from 1 Msun; the next stands for "not known"


@kernel
def rescale(values: np.ndarray, origin: np.float32, factor: np.float32) -> bool:
    """`(values - origin) * factor` in place. Returns whether all are finite."""
    finite = True
    for row in range(len(values)):
        values[row] = (values[row] - origin) * factor
        finite &= abs(values[row]) < np.float32(np.inf)
    return finite


@kernel
def keep_finite(inputs: np.ndarray, usable: np.ndarray) -> None:
    """Clear `usable` for each column of (features, N) that is not all finite."""
    for feature in range(len(inputs)):
        for row in range(len(usable)):
            usable[row] &= abs(inputs[feature, row]) < np.float32(np.inf)


@kernel
def joint_cells(kinds: np.ndarray, mass_bits: np.ndarray, host_bits: np.ndarray) -> np.ndarray:
    """Flat places in a grid of (kind, mass, host's mass), from the int32 bits of float32 masses."""
    cells, side = np.empty(len(kinds), np.int32), np.int32(MASS_CELLS + 1)
    for row in range(len(cells)):
        cells[row] = np.int32(np.int32(kinds[row] * side + _cell(mass_bits[row])) * side) + _cell(host_bits[row])
    return cells


@helper
def _cell(bits: Any) -> Any:
    """From a float's exponent and first two bits, which cost far less than a logarithm."""
    return min(max(np.int32((bits >> 21 & 1023) - 4 * 127), np.int32(0)), np.int32(MASS_CELLS))
