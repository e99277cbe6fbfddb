"""For each halo, the largest other whose sphere holds its centre."""

import numpy as np

from popengine.kernels.compiler import helper, kernel
from popengine.kernels.curve import hilbert_keys
from popengine.kernels.tree import BOX, MAX_DEPTH, Tree, build_tree

_LEAF_SIZE = 8  # most spheres are far smaller than a leaf


class Enclosers:
    """The running answer for fixed haloes: (N, 3) points in Hilbert order, with radii as fractions of the box.

    Only a sphere larger than a halo's own can enclose it. Of equal ones the least id wins, so batches may come in
    any order. `ids` holds a halo's own until it is enclosed.
    """

    def __init__(self, points: np.ndarray, radii: np.ndarray, ids: np.ndarray) -> None:
        self._points, self._own = points, radii * np.float64(BOX)
        self._tree = build_tree(points, hilbert_keys(points), leaf_size=_LEAF_SIZE)
        self._largest, self.ids = self._own.copy(), ids.copy()

    def add(self, centres: np.ndarray, radii: np.ndarray, ids: np.ndarray) -> None:
        spheres, stack = (centres, radii * np.float64(BOX), ids), np.empty(MAX_DEPTH, np.int64)
        _walk(self._tree, self._points, self._own, spheres, self._largest, self.ids, stack)


@kernel
def _walk(
    tree: Tree,
    points: np.ndarray,
    own: np.ndarray,
    spheres: tuple[np.ndarray, np.ndarray, np.ndarray],
    largest: np.ndarray,
    found: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Each sphere walks the tree of haloes, so that one large radius does not widen the search of all the others."""
    rows, second_child, centre, half_width = tree
    centres, radii, ids = spheres
    for sphere in range(len(radii)):
        radius = radii[sphere]
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node, near = stack[depth], 0.0
            for axis in range(3):
                near += max(_gap(centres[sphere, axis], centre[node, axis]) - half_width[node, axis], 0.0) ** 2
            if not near < radius * radius:
                continue
            if second_child[node]:
                stack[depth], stack[depth + 1] = second_child[node], node + 1
                depth += 2
                continue
            for row in range(rows[node, 0], rows[node, 1]):
                wins = radius > largest[row] or (radius == largest[row] and ids[sphere] < found[row])
                if wins and radius > own[row]:
                    squared = 0.0
                    for axis in range(3):
                        squared += _gap(centres[sphere, axis], points[row, axis]) ** 2
                    if squared < radius * radius:
                        largest[row], found[row] = radius, ids[sphere]


@helper
def _gap(one: int, other: int) -> float:
    """To the nearest periodic image, exactly."""
    return abs(float(np.int32(np.int64(one) - np.int64(other))))
