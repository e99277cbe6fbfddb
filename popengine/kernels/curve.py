"""Space-filling curves. Each bit of a key halves a cell along one axis, so sorted keys form a KD-tree."""

from functools import cache
from typing import Any

import numpy as np

from popengine.kernels.compiler import helper, kernel

LEVELS = 21  # three bits each fill a signed 64-bit key
REGION_SHIFT = 28
_LEVELS_PER_STEP = 3  # the table for one step then fits the first-level cache


def _descend(entry: int, turn: int, octant: int) -> tuple[int, int, int]:
    """One level of the Hilbert curve: an octant's place in its cell, and the octant's own orientation.

    A cell's orientation is the corner at which the curve enters, and a rotation of the axes. In that frame
    the curve visits the octants in Gray-code order.
    """

    def rotated(bits: int, by: int) -> int:
        return (bits << by % 3 | bits >> 3 - by % 3) & 7

    gray = rotated(octant ^ entry, -turn - 1)
    place = gray ^ gray >> 1 ^ gray >> 2
    entered_at = (0, 0, 0, 3, 3, 6, 6, 5)[place]
    turned_by = (0, 1, 1, 2, 2, 1, 1, 0)[place]
    return place, entry ^ rotated(entered_at, turn + 1), (turn + turned_by + 1) % 3


@cache
def _steps() -> np.ndarray:
    """Maps orientation << 9 | x << 6 | y << 3 | z to the next orientation << 9 | nine bits of key."""
    level = np.array([[_descend(*divmod(state, 3), octant) for octant in range(8)] for state in range(24)])
    state, x, y, z = np.indices((24, 8, 8, 8)).reshape(4, -1)
    digits = np.zeros_like(state)
    for bit in reversed(range(_LEVELS_PER_STEP)):
        place, entry, turn = level[state, (x >> bit & 1) << 2 | (y >> bit & 1) << 1 | z >> bit & 1].T
        digits, state = digits << 3 | place, entry * 3 + turn
    return (state << 9 | digits).astype(np.uint16)


@kernel
def _hilbert_keys(points: np.ndarray, steps: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(points)):
        x, y, z = np.int64(points[row, 0]), np.int64(points[row, 1]), np.int64(points[row, 2])
        key = state = np.int64(0)
        for step in range(1, LEVELS // _LEVELS_PER_STEP + 1):
            shift = 32 - step * _LEVELS_PER_STEP
            found = np.int64(steps[state | (x >> shift & 7) << 6 | (y >> shift & 7) << 3 | z >> shift & 7])
            key, state = key << 9 | found & 511, found & ~511
        keys[row] = key


def hilbert_keys(points: np.ndarray) -> np.ndarray:
    """Each point's place along the Hilbert curve: (N, 3) uint32 to (N,) int64."""
    keys = np.empty(len(points), np.int64)
    _hilbert_keys(np.ascontiguousarray(points), _steps(), keys)
    return keys


@kernel
def _plane_keys(points: np.ndarray, across: int, keys: np.ndarray) -> None:
    for row in range(len(points)):
        keys[row] = _spread(points[row, 0], across) << 1 | _spread(points[row, 1], across)


@helper
def _spread(coordinate: int, across: int) -> Any:
    """Its region and its place in it, with a zero before each bit."""
    bits = np.int64(coordinate) * across >> 32 - REGION_SHIFT // 2
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits << 2) & 0x3333333333333333
    return (bits | bits << 1) & 0x5555555555555555


def plane_keys(points: np.ndarray, across: int) -> np.ndarray:
    """Each point's place along a Morton curve in x and y alone, in at most 38 bits.

    The bits from `REGION_SHIFT` up are the same within each of `across` x `across` regions, at most 32 x 32.
    """
    keys = np.empty(len(points), np.int64)
    _plane_keys(points, across, keys)
    return keys
