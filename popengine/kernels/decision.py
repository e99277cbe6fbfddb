"""Walks of decision trees.

A node is one uint64. From the low end it holds a threshold, the number of the input that it tests, and its first
child, which the second follows. Input 0 is always zero, and so exceeds nothing: a leaf tests it and is its own
child. A walk then needs no branch for having arrived, and the leaf's threshold is free to hold its number.
"""

from typing import Any

import numpy as np

from popengine.kernels.compiler import kernel
from popengine.kernels.lanes import WIDTH, full, load, padded, store, widen

_INPUT_SHIFT, _CHILD_SHIFT = 32, 38
MAX_FEATURES = 2 ** (_CHILD_SHIFT - _INPUT_SHIFT) - 1
MAX_NODES = 2 ** (64 - _CHILD_SHIFT)  # in one tree

_STRIDE = 3  # steps between looks at whether all walks have arrived


def pack_nodes(thresholds: np.ndarray, inputs: np.ndarray, children: np.ndarray) -> np.ndarray:
    fields = zip((thresholds, inputs, children), (0, _INPUT_SHIFT, _CHILD_SHIFT), strict=True)
    return np.bitwise_or.reduce([values.astype(np.uint64) << np.uint64(shift) for values, shift in fields])


def unpack_nodes(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return nodes & 2**_INPUT_SHIFT - 1, nodes >> _INPUT_SHIFT & MAX_FEATURES, nodes >> _CHILD_SHIFT


def sortable(values: np.ndarray) -> np.ndarray:
    """Finite float32 as uint32 in the same order, since integers compare sooner."""
    bits = (values + np.float32(0)).view(np.int32)  # adding zero turns -0 into 0
    return (bits ^ (bits >> 31 | np.int32(-(2**31)))).view(np.uint32)


def tree_inputs(features: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Some `rows` of `sortable` (features, N), as the (groups, 1 + features, WIDTH) that `find_leaves` reads."""
    groups = padded(np.arange(features.shape[1]) if rows is None else rows).reshape(-1, WIDTH)
    inputs = np.zeros((len(groups), 1 + len(features), WIDTH), np.uint32)
    for number, values in enumerate(features, start=1):
        inputs[:, number] = values.take(groups)
    return inputs


def find_leaves(trees: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """The number of the leaf that each row reaches: (trees, rows), with the rows that pad the last group."""
    leaves, at = np.empty((len(trees), len(inputs) * WIDTH), np.uint32), np.empty(WIDTH, np.uint64)
    for nodes, found in zip(trees, leaves, strict=True):
        _walk(nodes, inputs.reshape(len(inputs), -1), found, at)
    return leaves


@kernel
def _walk(nodes: np.ndarray, inputs: np.ndarray, leaves: np.ndarray, at: np.ndarray) -> None:
    """Sixteen rows walk in step, which hides the latency of each one's loads. A step takes under two cycles."""
    unsigned: Any = np.uint64  # a signed index would be checked for being negative at every step
    for group in range(len(inputs)):
        values, walking = inputs[group], True
        for lane in range(WIDTH):
            at[lane] = 0
        while walking:
            for _ in range(_STRIDE):
                for lane in range(WIDTH):
                    node = nodes[at[lane]]
                    tested = node >> unsigned(_INPUT_SHIFT) & unsigned(MAX_FEATURES)
                    second = values[tested * unsigned(WIDTH) + unsigned(lane)] > np.uint32(node)
                    at[lane] = (node >> unsigned(_CHILD_SHIFT)) + unsigned(second)
            reached = unsigned(0)
            for lane in range(WIDTH):
                reached |= nodes[at[lane]]
            walking = reached >> unsigned(_INPUT_SHIFT) & unsigned(MAX_FEATURES) != 0
        for lane in range(WIDTH):
            leaves[group * WIDTH + lane] = np.uint32(nodes[at[lane]])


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
                total += widen(load(values, leaves[tree, np.uint64(row)] * targets + first))
            store(sums, 0, total)
            for target in range(first, min(first + WIDTH, targets)):
                means[row, target] = sums[target - first] / len(leaves)
