"""Points arranged for counting pairs: in narrow columns along z, none of which straddles a jackknife region."""

import math
from typing import Any, NamedTuple

import numpy as np

from popengine.kernels.compiler import helper, kernel
from popengine.kernels.curve import REGION_SHIFT, plane_keys
from popengine.kernels.lanes import WIDTH
from popengine.kernels.tree import BOX, Tree, build_tree

_ROW_BITS = 25  # of a piece, which is at most four million points and one chunk
_SLIMNESS = 0.8  # measured; the cost is flat from 0.7 to 1


class Columns(NamedTuple):
    """Points grouped by the leaves of a KD-tree in x and y, and sorted by z within each."""

    tree: Tree
    xyz: np.ndarray  # (3, N + WIDTH) uint32
    slab_start: np.ndarray  # a column of n points is cut into n equal slabs of z: the first row of each
    region: np.ndarray  # of each leaf, row by row in a square grid
    regions: int


def build_columns(points: np.ndarray, *, rp_max: float, pi_max: float, regions_across: int = 1) -> Columns:
    """Arrange one or more (N, 3) points for `count_pairs`. Lengths are fractions of the box."""
    row = np.arange(len(points))
    # Sorting a key with the row in its low bits is several times faster than an argsort.
    keyed = np.sort(plane_keys(points, regions_across) << _ROW_BITS | row)
    points = points.take(keyed & 2**_ROW_BITS - 1, axis=0)
    tree = build_tree(
        points, keyed >> _ROW_BITS, leaf_size=_column_size(points, rp_max, pi_max), region_shift=REGION_SHIFT
    )
    x, y = tree.centre[:, :2].T.astype(np.int64) * regions_across >> 32
    keyed = points[:, 2].astype(np.int64) << _ROW_BITS | row
    for start, stop in tree.rows[tree.second_child == 0].tolist():
        keyed[start:stop].sort()
    xyz = np.zeros((3, len(points) + WIDTH), np.uint32)
    xyz[:, : len(points)] = points.take(keyed & 2**_ROW_BITS - 1, axis=0).T
    columns = Columns(tree, xyz, np.empty(len(points) + 1, np.int32), x * regions_across + y, regions_across**2)
    _index_slabs(columns)
    return columns


def _column_size(points: np.ndarray, rp_max: float, pi_max: float) -> int:
    """Points to a column, such that sixteen in a row fill about the shape of the search cylinder."""
    extent = np.maximum(np.ptp(points[:: 1 + len(points) // 1024], axis=0) / BOX, 1e-6)
    density = len(points) / extent.prod()
    width = _SLIMNESS * (WIDTH * rp_max / (density * pi_max)) ** (1 / 3)
    return int(np.clip(density * width**2 * extent[2], 4 * WIDTH, 2**14))


@helper
def slab_scale(xyz: np.ndarray, start: int, stop: int) -> tuple[Any, Any]:
    bottom = np.int64(xyz[2, start])
    return bottom, (stop - start) / (np.int64(xyz[2, stop - 1]) - bottom + 1)


@helper
def slab_of(z: Any, bottom: int, scale: float) -> int:
    return math.floor((z - bottom) * scale)


@kernel
def _index_slabs(columns: Columns) -> None:
    tree, xyz, slab_start = columns.tree, columns.xyz, columns.slab_start
    for node in range(len(tree.rows)):
        if not tree.second_child[node]:
            start, stop = tree.rows[node, 0], tree.rows[node, 1]
            bottom, scale = slab_scale(xyz, start, stop)
            slab_start[start : stop + 1] = stop
            for row in range(stop - 1, start - 1, -1):
                slab_start[start + slab_of(np.int64(xyz[2, row]), bottom, scale)] = row
            for slab in range(stop - 1, start - 1, -1):
                slab_start[slab] = min(slab_start[slab], slab_start[slab + 1])
