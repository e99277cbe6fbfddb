"""The strongest tide on each halo, from the neighbours that are at least as heavy."""

from typing import Any

import numpy as np

from popengine.kernels.compiler import helper, kernel
from popengine.kernels.curve import hilbert_keys
from popengine.kernels.lanes import WIDTH, any_lane, broadcast, first_lane, full, load, padded, store, where
from popengine.kernels.tree import BOX, MAX_DEPTH, Tree, build_tree, node_bounds, squared_distance

_LEAF_SIZE = 24


class StrongestTides:
    """The running maximum of M / d^3 around fixed centres. A maximum is exact, so batches may come in any order.

    It is kept as its 2/3 power, a *weight* over a squared distance, which needs no root. `centres` are (N, 3)
    points. A box that is not `periodic` is shrunk to half its size, as for `SphereSums`.
    """

    def __init__(self, centres: np.ndarray, masses: np.ndarray, *, periodic: bool = True) -> None:
        self._count, self._halvings = len(centres), int(not periodic)
        self._centres = padded(centres.T) >> self._halvings
        weights = _weights(masses)
        self._own = padded(np.where(weights > 0, weights, np.float32(np.inf)))  # so that these seek nothing
        self._pulls = np.zeros_like(self._own)

    def add(self, neighbours: np.ndarray, masses: np.ndarray) -> None:
        """Consider (M, 3) points in Hilbert order. One at a centre's very position, such as itself, is passed over."""
        if not len(neighbours):
            return
        keys, neighbours, weights = hilbert_keys(neighbours), neighbours >> self._halvings, _weights(masses)
        tree = build_tree(neighbours, keys, leaf_size=_LEAF_SIZE)
        heaviest, stack = np.empty(len(tree.rows), np.float32), np.empty(MAX_DEPTH + 1, np.int64)
        _find_heaviest(tree, weights, heaviest)
        _walk(self._centres, self._own, tree, heaviest, neighbours, weights, self._pulls, stack)

    def reach(self, mass: float) -> float:
        """The fraction of the box beyond which no neighbour of up to this mass could raise any centre's tide."""
        weight = float(_weights(np.array([mass]))[0])
        weakest = float(self._pulls.min(where=self._own <= weight, initial=np.inf))
        return min((weight / weakest) ** 0.5 * 2**self._halvings / BOX, 1) if weakest else 1

    @property
    def inverse_hill_radii(self) -> np.ndarray:
        """(3 M / m)^(1/3) / d, with d as a fraction of the box; 0 with no such neighbour, and NaN with no mass."""
        pulls, own = self._pulls[: self._count].astype(np.float64), self._own[: self._count]
        return np.where(own < np.inf, np.sqrt(pulls / own) * (3 ** (1 / 3) * BOX / 2**self._halvings), np.nan)


def _weights(masses: np.ndarray) -> np.ndarray:
    """M^(2/3), and zero for what is no mass."""
    usable = np.where((masses > 0) & (masses < np.inf), masses, 0).astype(np.float64)
    return np.square(np.cbrt(usable)).astype(np.float32)


@kernel
def _find_heaviest(tree: Tree, weights: np.ndarray, heaviest: np.ndarray) -> None:
    for node in range(len(heaviest) - 1, -1, -1):
        second = tree.second_child[node]
        if second:
            heaviest[node] = max(heaviest[node + 1], heaviest[second])
        else:
            heaviest[node] = weights[tree.rows[node, 0] : tree.rows[node, 1]].max()


@kernel
def _walk(
    centres: np.ndarray,
    own_weights: np.ndarray,
    tree: Tree,
    heaviest: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    pulls: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Sixteen consecutive centres walk the tree together, into the more promising child first.

    A node is dropped if its heaviest point, were it at the node's nearest face, would beat no centre's best so far.
    So a far node is opened only for a massive halo in it, and no distance is ever cut off.
    """
    count = centres.shape[1]
    rows, second_child, _, _ = tree
    for first in range(0, count, WIDTH):
        x, y, z = load(centres, first), load(centres, count + first), load(centres, 2 * count + first)
        own, best = load(own_weights, first), load(pulls, first)
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if not any_lane((broadcast(heaviest, node) >= own) & (best < _bound(x, y, z, tree, heaviest, node))):
                continue
            sooner, later = node + 1, np.int64(second_child[node])
            if later:
                one, other = _bound(x, y, z, tree, heaviest, sooner), _bound(x, y, z, tree, heaviest, later)
                if first_lane(one) < first_lane(other):
                    sooner, later = later, sooner
                stack[depth], stack[depth + 1] = later, sooner
                depth += 2
                continue
            for row in range(rows[node, 0], rows[node, 1]):
                weight, squared = broadcast(weights, row), squared_distance(x, y, z, points, 3 * row)
                counts = (weight >= own) & (full(np.float32(0)) < squared)
                best = where(counts, max(best, weight / squared), best)
        store(pulls, first, best)


@helper
def _bound(x: Any, y: Any, z: Any, tree: Tree, heaviest: np.ndarray, node: int) -> Any:
    near, _ = node_bounds(x, y, z, tree.centre, tree.half_width, 3 * node)
    return broadcast(heaviest, node) / near
