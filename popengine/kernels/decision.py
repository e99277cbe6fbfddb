"""Walks of decision trees.

A node is one uint64. From the low end it holds a threshold, the number of the input that it tests, and its first
child, which the second follows. Input 0 is always zero, and so exceeds nothing: a leaf tests it and is its own
child. A walk then needs no branch for having arrived, and the leaf's threshold is free to hold its number.
"""

from typing import Any

import numpy as np

from popengine.kernels.compiler import helper, kernel
from popengine.kernels.lanes import WIDTH, full, load, store, widen

_INPUT_SHIFT, _CHILD_SHIFT = 32, 38
MAX_FEATURES = 2 ** (_CHILD_SHIFT - _INPUT_SHIFT) - 1
MAX_NODES = 2 ** (64 - _CHILD_SHIFT)  # in one tree

_STRIDE = 3  # steps between looks at whether all walks have arrived
_unsigned: Any = np.uint64  # a signed index would be checked for being negative at every step


def pack_nodes(thresholds: np.ndarray, inputs: np.ndarray, children: np.ndarray) -> np.ndarray:
    fields = zip((thresholds, inputs, children), (0, _INPUT_SHIFT, _CHILD_SHIFT), strict=True)
    return np.bitwise_or.reduce([values.astype(np.uint64) << np.uint64(shift) for values, shift in fields])


def unpack_nodes(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return nodes & 2**_INPUT_SHIFT - 1, nodes >> _INPUT_SHIFT & MAX_FEATURES, nodes >> _CHILD_SHIFT


def sortable(values: np.ndarray) -> np.ndarray:
    """Finite float32 as uint32 in the same order, since integers compare sooner."""
    return tree_inputs(values[None])[:, 1].ravel()[: len(values)]


def grouped(keys: np.ndarray, count: int, *, in_multiples_of: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of keys below `count`: each row's place, and each key's first place, then the end."""
    sizes = np.bincount(keys, minlength=count)
    firsts, places = np.append(0, (sizes + -sizes % in_multiples_of).cumsum()), np.empty(len(keys), np.uint32)
    _place(keys, firsts.astype(np.uint32), places)
    return places, firsts


@kernel
def _place(keys: np.ndarray, next_place: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(keys)):
        places[row] = next_place[keys[row]]
        next_place[keys[row]] += 1


def tree_inputs(features: np.ndarray, places: np.ndarray | None = None, size: int = 0) -> np.ndarray:
    """Float32 (features, N) as the `sortable` (groups, 1 + features, WIDTH) that `find_leaves` reads.

    Rows go to their `places`, of which there are `size`. The rest hold zeros.
    """
    if places is None:
        places, size = np.arange(features.shape[1], dtype=np.uint32), features.shape[1]
    inputs = np.zeros((-(-size // WIDTH), 1 + len(features), WIDTH), np.uint32)
    _interleave(np.ascontiguousarray(features).view(np.int32), places, inputs.reshape(-1))
    return inputs


@kernel
def _interleave(bits: np.ndarray, places: np.ndarray, inputs: np.ndarray) -> None:
    count, width = _unsigned(len(bits)), _unsigned(WIDTH)
    for row in range(len(places)):
        at = _unsigned(places[row]) // width * (count + _unsigned(1)) * width + _unsigned(places[row]) % width
        for feature in range(len(bits)):
            value = bits[feature, row] * (bits[feature, row] != -(2**31))  # -0 is 0
            at += width
            inputs[at] = value ^ (value >> 31 | -(2**31))


def walkable(nodes: np.ndarray) -> np.ndarray:
    """A tree as `find_leaves` reads it, with each field in a word of its own, which saves a third of a step.

    Two siblings make a record of six: both thresholds, both children, both inputs. The root is a second sibling.
    """
    thresholds, inputs, children = unpack_nodes(nodes)
    places = np.arange(1, len(nodes) + 1) // 2 * 6 + np.arange(1, len(nodes) + 1) % 2
    words = np.zeros(places[-1] + 5, np.uint32)
    words[places], words[places + 2], words[places + 4] = thresholds, places[children], inputs * WIDTH
    return words


def find_leaves(trees: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """The number of the leaf that each place of the inputs reaches: (trees, places). The trees are `walkable`."""
    leaves = np.empty((len(trees), len(inputs) * WIDTH), np.uint32)
    for words, found in zip(trees, leaves, strict=True):
        _walk(words, inputs.reshape(len(inputs), inputs.shape[1] * WIDTH), found)
    return leaves


@kernel
def _walk(words: np.ndarray, inputs: np.ndarray, leaves: np.ndarray) -> None:
    """Sixteen rows walk in step, which hides the latency of each one's loads. In tuples, they stay out of memory."""
    root = _unsigned(1)
    for group in range(len(inputs)):
        values = inputs[group]
        a = b = c = d = (root, root, root, root)
        while True:
            for _ in range(_STRIDE):
                a, b = _four_steps(words, values, a, 0), _four_steps(words, values, b, 4)
                c, d = _four_steps(words, values, c, 8), _four_steps(words, values, d, 12)
            if not _tested(words, a) | _tested(words, b) | _tested(words, c) | _tested(words, d):
                break
        for lane, node in enumerate(a + b + c + d):
            leaves[_unsigned(group * WIDTH + lane)] = words[node]


@helper
def _four_steps(words: np.ndarray, values: np.ndarray, nodes: Any, lane: int) -> Any:
    a, b = _step(words, values, nodes[0], lane), _step(words, values, nodes[1], lane + 1)
    return a, b, _step(words, values, nodes[2], lane + 2), _step(words, values, nodes[3], lane + 3)


@helper
def _step(words: np.ndarray, values: np.ndarray, node: Any, lane: int) -> Any:
    second = values[_unsigned(words[node + _unsigned(4)]) + _unsigned(lane)] > words[node]
    return _unsigned(words[node + _unsigned(2)]) + _unsigned(second)


@helper
def _tested(words: np.ndarray, nodes: Any) -> Any:
    """Zero if all four are leaves."""
    at = _unsigned(4)
    return words[nodes[0] + at] | words[nodes[1] + at] | words[nodes[2] + at] | words[nodes[3] + at]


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
