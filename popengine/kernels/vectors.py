"""Passes over rows of three numbers, which NumPy makes in several, or a row at a time."""

import numpy as np

from popengine.kernels.compiler import kernel
from popengine.kernels.tree import BOX


def taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As `values[rows]`."""
    if values.shape[1:] != (3,) or values.itemsize not in (4, 8):
        return values.take(rows, axis=0)
    result, bits = np.empty((len(rows), 3), values.dtype), f"u{values.itemsize}"
    _take(np.ascontiguousarray(values).view(bits), np.ascontiguousarray(rows), result.view(bits))
    return result


@kernel
def _take(values: np.ndarray, rows: np.ndarray, result: np.ndarray) -> None:
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        result[place, 0], result[place, 1], result[place, 2] = values[row, 0], values[row, 1], values[row, 2]


def points_and_extent(position: np.ndarray, box_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Positions to the nearest 2^-32 of the box, wrapped so that L becomes 0; and their extent.

    That is the least and greatest coordinate on each axis, (2, 3), and is NaN if any is.
    """
    points, extent = np.empty(position.shape, np.uint32), np.empty((2, 3))
    _convert(np.ascontiguousarray(position), BOX / box_size, points, extent)
    return points, extent


@kernel
def _convert(position: np.ndarray, scale: float, points: np.ndarray, extent: np.ndarray) -> None:
    low_x = low_y = low_z = np.inf
    high_x = high_y = high_z = -np.inf
    has_nan = False
    for row in range(len(position)):
        x, y, z = position[row, 0], position[row, 1], position[row, 2]
        low_x, low_y, low_z = min(low_x, x), min(low_y, y), min(low_z, z)
        high_x, high_y, high_z = max(high_x, x), max(high_y, y), max(high_z, z)
        has_nan |= np.isnan(x + y + z)
        for axis in range(3):
            points[row, axis] = np.int64(np.rint(position[row, axis] * scale))
    extent[0, 0], extent[0, 1], extent[0, 2] = np.nan if has_nan else low_x, low_y, low_z
    extent[1, 0], extent[1, 1], extent[1, 2] = high_x, high_y, high_z
