"""A periodic KD-tree over points that are already in curve order, and the distances that walks of it use."""

from typing import Any, NamedTuple

import numpy as np

from popengine.kernels.compiler import helper, kernel
from popengine.kernels.lanes import broadcast, magnitude, signed_float

BOX = 2**32  # the box's side, in the units of a point

# Bounds are widened by this share, far above float32 rounding. A node is then taken or dropped whole only if
# each of its points would have been, and no result depends on the shape of the tree.
_MARGIN = 1e-5
_SHRINK, _GROW = np.float32(1 - _MARGIN), np.float32(1 + _MARGIN)

MAX_DEPTH = 128  # 63 bits of key, then halvings of coincident points


class Tree(NamedTuple):
    """Nodes in depth-first order: a node's first child follows it."""

    rows: np.ndarray  # (nodes, 2) start and stop
    second_child: np.ndarray  # (nodes,) 0 for a leaf
    centre: np.ndarray  # (nodes, 3) uint32, of the bounding box
    half_width: np.ndarray  # (nodes, 3) float32, rounded up


def build_tree(points: np.ndarray, keys: np.ndarray, *, leaf_size: int, region_shift: int = 63) -> Tree:
    """The tree of one or more `points`, whose curve `keys` ascend.

    A node splits where the highest bit that differs among its keys changes, which is the midplane of a cell.
    Nothing is moved, so the cost is a binary search for each node and one pass for the bounds. No leaf holds
    keys that differ from bit `region_shift` up.
    """
    # Room for the worst case costs nothing: pages that are never touched take no memory.
    rows, second_child = np.empty((2 * len(points), 2), np.int32), np.empty(2 * len(points), np.int32)
    nodes = _split(keys, leaf_size, region_shift, rows, second_child, np.empty((MAX_DEPTH, 3), np.int64))
    rows, second_child = rows[:nodes].copy(), second_child[:nodes].copy()
    low, high = np.empty((2, nodes, 3), np.int64)
    _bound(points, rows, second_child, low, high)
    centre = (low + high) >> 1
    return Tree(rows, second_child, centre.astype(np.uint32), (high - centre).astype(np.float32) * _GROW)


@kernel
def _split(
    keys: np.ndarray, leaf_size: int, region_shift: int, rows: np.ndarray, second_child: np.ndarray, stack: Any
) -> int:
    nodes = depth = start = 0
    stop = len(keys)
    while True:
        rows[nodes, 0], rows[nodes, 1], second_child[nodes] = start, stop, 0
        nodes += 1
        if stop - start > leaf_size or (keys[start] ^ keys[stop - 1]) >> region_shift:
            middle = _midplane(keys, start, stop)
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = middle, stop, nodes - 1
            depth, stop = depth + 1, middle
        elif depth:
            depth -= 1
            start, stop = stack[depth, 0], stack[depth, 1]
            second_child[stack[depth, 2]] = nodes
        else:
            return nodes


@helper
def _midplane(keys: np.ndarray, start: int, stop: int) -> int:
    first, last = keys[start], keys[stop - 1]
    if first == last:
        return (start + stop) >> 1
    while stop - start > 1:
        middle = (start + stop) >> 1
        # A key shares the deciding bit with whichever end it differs from least.
        if keys[middle] ^ first < keys[middle] ^ last:
            start = middle
        else:
            stop = middle
    return stop


@kernel
def _bound(points: np.ndarray, rows: np.ndarray, second_child: np.ndarray, low: Any, high: Any) -> None:
    for node in range(len(rows) - 1, -1, -1):
        second = second_child[node]
        for axis in range(3):
            if second:
                least = min(low[node + 1, axis], low[second, axis])
                most = max(high[node + 1, axis], high[second, axis])
            else:
                least, most = BOX, 0
                for row in range(rows[node, 0], rows[node, 1]):
                    least, most = min(least, points[row, axis]), max(most, points[row, axis])
            low[node, axis], high[node, axis] = least, most


def squared_limits(lengths: np.ndarray) -> np.ndarray:
    """Lengths, as fractions of the box, in the form that `squared_gap` is compared with."""
    squares = ((lengths * BOX) ** 2).astype(np.float32)
    # Coincident points lie within any positive distance, however small.
    return np.where(lengths > 0, np.maximum(squares, np.float32(0.5)), np.float32(0))


@helper
def squared_gap(one: Any, other: Any) -> Any:
    """The squared periodic separation of lanes along one axis. Every distance is a sum of these, x first."""
    gap = signed_float(one - other)
    return gap * gap


@helper
def gap_bounds(one: Any, other: Any, half_width: Any) -> tuple[Any, Any]:
    """Values below and above `squared_gap`, for anything within `half_width` of `other`."""
    gap = magnitude(signed_float(one - other))
    near, far = max(gap * _SHRINK - half_width, 0), gap * _GROW + half_width
    return near * near, far * far


@helper
def node_bounds(x: Any, y: Any, z: Any, centre: np.ndarray, half_width: np.ndarray, at: int) -> Any:
    near_x, far_x = gap_bounds(x, broadcast(centre, at), broadcast(half_width, at))
    near_y, far_y = gap_bounds(y, broadcast(centre, at + 1), broadcast(half_width, at + 1))
    near_z, far_z = gap_bounds(z, broadcast(centre, at + 2), broadcast(half_width, at + 2))
    return near_x + near_y + near_z, far_x + far_y + far_z


@helper
def squared_distance(x: Any, y: Any, z: Any, points: np.ndarray, at: int) -> Any:
    across = squared_gap(x, broadcast(points, at)) + squared_gap(y, broadcast(points, at + 1))
    return across + squared_gap(z, broadcast(points, at + 2))
