"""The passes of a draw that gather from a model's training galaxies."""

import math
from typing import Any

import numpy as np

from popengine.kernels.compiler import helper, kernel


@kernel
def pick_donors(
    leaves: np.ndarray, places: np.ndarray, bits: np.ndarray, first_member: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """For each row, the member of the leaf at its place that its low 32 random `bits` choose."""
    donors = np.empty(len(places), np.uint32)
    for row in range(len(places)):
        leaf = leaves[places[row]]
        first = np.uint64(first_member[leaf])
        size = np.uint64(first_member[leaf + np.uint32(1)]) - first
        donors[row] = members[first + (np.uint64(np.uint32(bits[row])) * size >> np.uint64(32))]
    return donors


@kernel
def gather_donors(
    donors: np.ndarray, galaxies: np.ndarray, their_places: np.ndarray, places: np.ndarray, trend: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The donors' values, and the trend's change from their places along it to the rows': both (targets, N)."""
    targets = galaxies.shape[1]
    values, shifts = np.empty((targets, len(donors)), galaxies.dtype), np.empty((targets, len(donors)), np.float32)
    for row in range(len(donors)):
        donor = donors[row]
        own, theirs = _segment(places[row], len(trend)), _segment(their_places[donor], len(trend))
        for target in range(targets):
            values[target, row] = galaxies[donor, target]
            shifts[target, row] = _along(trend, own, target) - _along(trend, theirs, target)
    return values, shifts


@helper
def _segment(place: Any, knots: int) -> Any:
    """The trend is linear between its rows, and along its first and last steps beyond them."""
    knot = math.floor(min(max(place, np.float32(0)), np.float32(knots - 2)))
    return np.uint64(knot), place - np.float32(knot)


@helper
def _along(trend: np.ndarray, segment: Any, target: int) -> Any:
    knot, share = segment
    return trend[knot, target] + share * (trend[knot + np.uint64(1), target] - trend[knot, target])
