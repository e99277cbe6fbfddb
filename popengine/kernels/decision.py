"""Walks of decision trees.

A node is two uint32: a threshold, and a link that holds its first child above the number of the input that it
tests. The second child follows the first. Input 0 is always zero, which exceeds nothing: a leaf tests it and
links to itself, so a walk needs no branch for having arrived, and the leaf's threshold is free to hold its
number.
"""

from typing import Any

import numpy as np

from popengine.kernels.compiler import kernel
from popengine.kernels.lanes import WIDTH, full, load, store, widen

INPUT_BITS = 6
INPUT_MASK = 2**INPUT_BITS - 1
MAX_FEATURES = INPUT_MASK
MAX_NODES = 2 ** (32 - INPUT_BITS)  # in one tree

_ABREAST = 16  # independent walks, enough to hide the latency of each one's loads
_STRIDE = 4  # steps between looks at whether all have arrived


def sortable(values: np.ndarray) -> np.ndarray:
    """Finite float32 as uint32 in the same order, since integers compare sooner."""
    bits = (values + np.float32(0)).view(np.int32)  # adding zero turns -0 into 0
    return (bits ^ (bits >> 31 | np.int32(-(2**31)))).view(np.uint32)


def tree_inputs(features: np.ndarray) -> np.ndarray:
    """(features, N) float32 as the (N, 1 + features) rows that `find_leaves` reads."""
    inputs = np.zeros((features.shape[1], 1 + len(features)), np.uint32)
    for first in range(0, len(inputs), 4096):  # transposed in pieces that stay in cache
        inputs[first : first + 4096, 1:] = sortable(features[:, first : first + 4096]).T
    return inputs


def find_leaves(nodes: np.ndarray, inputs: np.ndarray, leaves: np.ndarray) -> None:
    """Fill `leaves` with the number of the leaf that each row reaches in one tree."""
    whole = len(inputs) - len(inputs) % _ABREAST
    at = np.empty(_ABREAST, np.uint64)
    _walk(nodes, inputs[:whole].ravel(), inputs.shape[1], leaves[:whole], at)
    if whole < len(inputs):
        rest, found = np.resize(inputs[whole:], (_ABREAST, inputs.shape[1])), np.empty(_ABREAST, np.uint32)
        _walk(nodes, rest.ravel(), inputs.shape[1], found, at)
        leaves[whole:] = found[: len(inputs) - whole]


@kernel
def _walk(nodes: np.ndarray, inputs: np.ndarray, width: int, leaves: np.ndarray, at: np.ndarray) -> None:
    unsigned: Any = np.uint64  # a signed index would be checked for being negative at every step
    for first in range(0, len(leaves), _ABREAST):
        for lane in range(_ABREAST):
            at[lane] = 0
        walking = True
        while walking:
            for _ in range(_STRIDE):
                row = unsigned(first * width)
                for lane in range(_ABREAST):
                    threshold, link = nodes[at[lane], 0], unsigned(nodes[at[lane], 1])
                    second = inputs[row + (link & unsigned(INPUT_MASK))] > threshold
                    at[lane] = (link >> unsigned(INPUT_BITS)) + unsigned(second)
                    row += unsigned(width)
            tested = 0
            for lane in range(_ABREAST):
                tested |= nodes[at[lane], 1]
            walking = tested & INPUT_MASK != 0
        for lane in range(_ABREAST):
            leaves[first + lane] = nodes[at[lane], 0]


def average_leaves(values: np.ndarray, targets: int, leaves: np.ndarray) -> np.ndarray:
    """The (N, targets) float32 mean over trees of the values in `leaves`, which is (trees, N).

    `values` is flat, leaf by leaf, and ends in `WIDTH` spare entries.
    """
    means = np.empty((leaves.shape[1], targets), np.float32)
    _average(values, leaves, means, np.empty(WIDTH))
    return means


@kernel
def _average(values: np.ndarray, leaves: np.ndarray, means: np.ndarray, sums: np.ndarray) -> None:
    rows, targets = means.shape
    for first in range(0, targets, WIDTH):
        for row in range(rows):
            total = full(0.0)
            for tree in range(len(leaves)):
                total += widen(load(values, leaves[tree, row] * targets + first))
            store(sums, 0, total)
            for target in range(first, min(first + WIDTH, targets)):
                means[row, target] = sums[target - first] / len(leaves)
