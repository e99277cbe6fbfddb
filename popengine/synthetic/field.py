"""A periodic Gaussian field that can be evaluated on any part of a box, without the rest.

It is a sum of octaves. Each is white noise on a lattice, smoothed to the lattice's spacing, and the noise at a
node is a hash of the node. Their variances make its correlations roughly those of log density at z = 0.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from popengine.fingerprints import random_key
from popengine.kernels.hashing import hashed

OCTAVES = {80.0: 0.012, 40.0: 0.07, 20.0: 0.21, 10.0: 0.42, 5.0: 0.8, 2.5: 1.2}  # spacing in Mpc: variance
_SMOOTHING = 0.6  # of the spacing


def octave_sums(axes: Sequence[np.ndarray], box_size: float, seed: int) -> Iterator[tuple[float, np.ndarray, float]]:
    """From the coarsest octave down: its spacing, the field so far on the grid of `axes`, and its variance."""
    field, total = np.zeros([len(axis) for axis in axes]), 0.0
    for spacing, variance in OCTAVES.items():
        nodes = round(box_size / spacing)
        if nodes > 2:  # a coarser octave would only change the number of haloes in the box
            (x, along_x), (y, along_y), (z, along_z) = (_weights(axis / box_size * nodes, nodes) for axis in axes)
            bits = hashed((x[:, None, None] * nodes + y[:, None]) * nodes + z, random_key(seed, spacing))
            noise = ndtri(((bits >> np.uint64(12)) + 0.5) / 2**52)
            smooth = np.einsum("ijk,ai,bj,ck->abc", noise, along_x, along_y, along_z, optimize=True)
            field, total = field + np.sqrt(variance) * smooth, total + variance
        yield spacing, field, total


def _weights(places: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes near these places along one axis, and weights that give each place unit variance."""
    gap = np.abs((places[:, None] - np.arange(nodes) + nodes / 2) % nodes - nodes / 2)
    weights = np.where(gap < 4 * _SMOOTHING, np.exp(-0.5 * (gap / _SMOOTHING) ** 2), 0)
    near = np.flatnonzero(weights.any(axis=0))
    return near, weights[:, near] / np.linalg.norm(weights, axis=1, keepdims=True)
