"""Sums of weights within spheres of several radii."""

import numpy as np

from popengine.kernels.compiler import kernel
from popengine.kernels.curve import hilbert_keys
from popengine.kernels.lanes import WIDTH, any_lane, broadcast, full, load, padded, store, where
from popengine.kernels.tree import MAX_DEPTH, Tree, build_tree, node_bounds, squared_distance, squared_limits

MAX_RADII = 32  # a walk keeps one bit for each
_LEAF_SIZE = 48  # a tracer costs a few cycles and a node some tens, so leaves are large


class SphereSums:
    """Running sums around fixed centres. Weights are integers, so batches may come in any order.

    `centres` are (N, 3) points and `radii` ascend, as fractions of the box. A box that is not `periodic` is
    shrunk to half its size, so that nothing in it is ever nearer across a face.
    """

    def __init__(self, centres: np.ndarray, radii: np.ndarray, *, periodic: bool = True) -> None:
        self._count, self._halvings = len(centres), int(not periodic)
        self._centres = padded(centres.T) >> self._halvings
        self._limits = squared_limits(radii / 2**self._halvings)
        self._sums = np.zeros((len(radii), self._centres.shape[1]), np.int64)

    def add(self, tracers: np.ndarray, weights: np.ndarray) -> None:
        """Add one or more tracers: (M, 3) points in Hilbert order, with int64 weights."""
        keys, tracers = hilbert_keys(tracers), tracers >> self._halvings
        tree = build_tree(tracers, keys, leaf_size=_LEAF_SIZE)
        before = np.concatenate([[0], np.cumsum(weights)])
        node_weights = before[tree.rows[:, 1]] - before[tree.rows[:, 0]]
        stack, distances = np.empty((MAX_DEPTH, 2), np.int64), np.empty(_LEAF_SIZE * WIDTH, np.float32)
        _walk(self._centres, self._limits, tree, node_weights, tracers, weights, self._sums, stack, distances)

    @property
    def sums(self) -> np.ndarray:
        """(radii, N): the weight at a distance below each radius."""
        return self._sums[:, : self._count]


@kernel
def _walk(
    centres: np.ndarray,
    limits: np.ndarray,
    tree: Tree,
    node_weights: np.ndarray,
    tracers: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    stack: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Sixteen consecutive centres, neighbours in space, walk the tree together for all radii at once.

    A radius is settled at the first node that none of the sixteen spheres cuts: those that hold the node add
    it whole. Only leaves on a surface are opened, so the cost follows the spheres' area, not their volume.
    """
    count = centres.shape[1]
    rows, second_child, centre, half_width = tree
    for first in range(0, count, WIDTH):
        x, y, z = load(centres, first), load(centres, count + first), load(centres, 2 * count + first)
        stack[0, 0], stack[0, 1], depth = 0, (1 << len(limits)) - 1, 1
        while depth:
            depth -= 1
            node, unsettled = stack[depth, 0], stack[depth, 1]
            near, far = node_bounds(x, y, z, centre, half_width, 3 * node)
            for radius in range(len(limits) - 1, -1, -1):
                touched, held = near < broadcast(limits, radius), far < broadcast(limits, radius)
                if not any_lane(touched):
                    unsettled &= -2 << radius  # nor do the smaller spheres reach it
                    break
                if unsettled >> radius & 1 and not any_lane(touched & (far >= broadcast(limits, radius))):
                    at = radius * count + first
                    store(sums, at, load(sums, at) + where(held, broadcast(node_weights, node), 0))
                    unsettled ^= 1 << radius
            if not unsettled:
                continue
            if second_child[node]:
                stack[depth, 0], stack[depth, 1] = second_child[node], unsettled
                stack[depth + 1, 0], stack[depth + 1, 1] = node + 1, unsettled
                depth += 2
                continue
            start, size = rows[node, 0], rows[node, 1] - rows[node, 0]
            for row in range(size):
                store(distances, row * WIDTH, squared_distance(x, y, z, tracers, 3 * (start + row)))
            for radius in range(len(limits)):
                if unsettled >> radius & 1:
                    limit, total = broadcast(limits, radius), full(np.int64(0))
                    for row in range(size):
                        inside = load(distances, row * WIDTH) < limit
                        total = where(inside, total + broadcast(weights, start + row), total)
                    store(sums, radius * count + first, load(sums, radius * count + first) + total)
