"""Counts of pairs by projected separation, within a distance along the line of sight (z)."""

import math
from typing import Any, NamedTuple

import numpy as np

from popengine.kernels.compiler import helper, kernel
from popengine.kernels.curve import plane_keys
from popengine.kernels.lanes import WIDTH, any_lane, broadcast, full, load, store, where, widen
from popengine.kernels.tree import BOX, MAX_DEPTH, Tree, build_tree, gap_bounds, squared_gap, squared_limits

_LANE = np.arange(WIDTH, dtype=np.uint32)
_SLIMNESS = 0.8  # measured; the cost is flat from 0.7 to 1


class Columns(NamedTuple):
    """Points grouped by the leaves of a KD-tree in x and y, and sorted by z within each."""

    tree: Tree
    xyz: np.ndarray  # (3, N + WIDTH) uint32
    slab_start: np.ndarray  # a column of n points is cut into n equal slabs of z: the first row of each


def build_columns(points: np.ndarray, *, rp_max: float, pi_max: float) -> Columns:
    """Arrange one or more (N, 3) points for `count_pairs`. Lengths are fractions of the box."""
    row = np.arange(len(points))
    # Sorting a key with the row in its low bits is several times faster than an argsort.
    keyed = np.sort(plane_keys(points) << 31 | row)
    points = points.take(keyed & 2**31 - 1, axis=0)
    tree = build_tree(points, keyed >> 31, leaf_size=_column_size(points, rp_max, pi_max))
    keyed = points[:, 2].astype(np.int64) << 31 | row
    for start, stop in tree.rows[tree.second_child == 0].tolist():
        keyed[start:stop].sort()
    xyz = np.zeros((3, len(points) + WIDTH), np.uint32)
    xyz[:, : len(points)] = points.take(keyed & 2**31 - 1, axis=0).T
    columns = Columns(tree, xyz, np.empty(len(points) + 1, np.int32))
    _index_slabs(columns)
    return columns


def _column_size(points: np.ndarray, rp_max: float, pi_max: float) -> int:
    """Points to a column, such that sixteen in a row fill about the shape of the search cylinder."""
    extent = np.maximum(np.ptp(points[:: 1 + len(points) // 1024], axis=0) / BOX, 1e-6)
    density = len(points) / extent.prod()
    width = _SLIMNESS * (WIDTH * rp_max / (density * pi_max)) ** (1 / 3)
    return int(np.clip(density * width**2 * extent[2], 4 * WIDTH, 2**14))


def count_pairs(
    one: Columns, other: Columns | None, edges: np.ndarray, pi_max: float, share: tuple[int, int] = (0, 1)
) -> np.ndarray:
    """Pairs of a point of `one` and a point of `other`, in each bin [low, high) with |dz| < `pi_max`.

    Without `other`, the ordered pairs of two points of `one`. `share=(k, n)` does the k-th of n parts of the
    work. Lengths are fractions of the box.
    """
    leaves = np.flatnonzero(one.tree.second_child == 0)[share[0] :: share[1]].copy()
    below, beyond = np.zeros((2, len(edges) + 4, WIDTH), np.int64)
    limits = np.concatenate([np.zeros(3, np.float32), squared_limits(edges)])
    depth = math.ceil(pi_max * BOX) - 1
    _walk(one, leaves, other or one, other is None, limits, depth, below, beyond, np.empty(MAX_DEPTH, np.int64))
    cumulative = (below.sum(axis=1) + beyond.sum(axis=1).cumsum())[3:-1]
    if other is None:
        cumulative[edges > 0] -= np.diff(one.tree.rows[leaves]).sum()  # each point met itself
    return np.diff(cumulative)


@helper
def _slab_scale(xyz: np.ndarray, start: int, stop: int) -> tuple[Any, Any]:
    bottom = np.int64(xyz[2, start])
    return bottom, (stop - start) / (np.int64(xyz[2, stop - 1]) - bottom + 1)


@helper
def _slab(z: Any, bottom: int, scale: float) -> int:
    return math.floor((z - bottom) * scale)


@kernel
def _index_slabs(columns: Columns) -> None:
    tree, xyz, slab_start = columns
    for node in range(len(tree.rows)):
        if not tree.second_child[node]:
            start, stop = tree.rows[node, 0], tree.rows[node, 1]
            bottom, scale = _slab_scale(xyz, start, stop)
            slab_start[start : stop + 1] = stop
            for row in range(stop - 1, start - 1, -1):
                slab_start[start + _slab(np.int64(xyz[2, row]), bottom, scale)] = row
            for slab in range(stop - 1, start - 1, -1):
                slab_start[slab] = min(slab_start[slab], slab_start[slab + 1])


@kernel
def _walk(
    one: Columns,
    leaves: np.ndarray,
    other: Columns,
    same: bool,
    limits: np.ndarray,
    depth: int,
    below: np.ndarray,
    beyond: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Meet each column of `one` with the columns of `other` in reach, and find the edges that cut the two.

    Counts are cumulative: `below[e]` takes pairs inside edge e, and `beyond[e]` pairs inside e and all later
    edges. Three edges of zero come first, so that edges can always be taken four at a time.
    """
    tree = other.tree
    for leaf in leaves:
        stack[0], pending = 0, 1
        while pending:
            pending -= 1
            node = stack[pending]
            if same and tree.rows[node, 1] <= tree.rows[leaf, 0]:
                continue  # that column has met this one, and counted the pairs twice
            near_x, far_x = _column_bounds(one.tree, leaf, tree, node, 0)
            near_y, far_y = _column_bounds(one.tree, leaf, tree, node, 1)
            near_z, _ = _column_bounds(one.tree, leaf, tree, node, 2)
            near, far = near_x + near_y, far_x + far_y
            if any_lane(near >= limits[-1]) or any_lane(full(np.float32(depth) ** 2) < near_z):
                continue
            if tree.second_child[node]:
                stack[pending], stack[pending + 1] = tree.second_child[node], node + 1
                pending += 2
                continue
            outer = len(limits)
            while any_lane(far < limits[outer - 1]):
                outer -= 1
            inner = outer
            while any_lane(near < limits[inner - 1]):
                inner -= 1
            weight = 2 if same and node != leaf else 1
            _meet(one, leaf, other, node, limits, inner, outer, depth, weight, below, beyond)


@helper
def _column_bounds(one: Tree, leaf: int, other: Tree, node: int, axis: int) -> Any:
    half_width = one.half_width[leaf, axis] + other.half_width[node, axis]
    return gap_bounds(full(one.centre[leaf, axis]), other.centre[node, axis], half_width)


@helper
def _meet(
    one: Columns,
    leaf: int,
    other: Columns,
    node: int,
    limits: np.ndarray,
    inner: int,
    outer: int,
    depth: int,
    weight: int,
    below: np.ndarray,
    beyond: np.ndarray,
) -> None:
    """Count the pairs of two columns, which only the edges from `inner` up to `outer` cut.

    Sixteen points of the first lie in the lanes. Their partners in the second are a run of rows, or two runs
    across the box's face. With no edge or one, which is most meetings, a row costs one to three cycles.
    """
    xyz, stride = one.xyz, one.xyz.shape[1]
    start, stop = np.int64(other.tree.rows[node, 0]), np.int64(other.tree.rows[node, 1])
    bottom, scale = _slab_scale(other.xyz, start, stop)
    end = one.tree.rows[leaf, 1]
    for first in range(one.tree.rows[leaf, 0], end, WIDTH):
        low, high = np.int64(xyz[2, first]) - depth, np.int64(xyz[2, min(first + WIDTH, end) - 1]) + depth
        begin = other.slab_start[min(max(start + _slab(low % BOX, bottom, scale), start), stop)]
        finish = other.slab_start[min(max(start + _slab(high % BOX, bottom, scale) + 1, start), stop)]
        size = finish - begin + (stop - start) * (high // BOX - low // BOX)
        size = min(size, stop - start)
        if size <= 0:
            continue
        # |dz| <= depth as one unsigned comparison; lanes past the column's end get a window of nothing.
        window = where(load(_LANE, 0) < end - first, full(np.uint32(2 * depth + 1)), 0)
        block = load(xyz, first), load(xyz, stride + first), load(xyz, 2 * stride + first) - depth, window
        runs = np.int64(begin), min(begin + size, stop), start, begin + size - stop + start
        if inner == outer:
            _add(beyond, outer, _sweep(block, other.xyz, runs, limits, outer)[0], weight)
        elif inner == outer - 1:
            counts = _sweep(block, other.xyz, runs, limits, outer)
            _add(beyond, outer, counts[0], weight)
            _add(below, inner, counts[1], weight)
        elif inner == outer - 2:
            counts = _sweep(block, other.xyz, runs, limits, outer)
            _add(beyond, outer, counts[0], weight)
            _add(below, outer - 1, counts[1], weight)
            _add(below, inner, counts[2], weight)
        else:
            for top in range(outer, inner, -4):
                counts = _sweep(block, other.xyz, runs, limits, top)
                _add(beyond, outer, counts[0], weight * (top == outer))
                _add(below, top - 1, counts[1], weight)
                _add(below, top - 2, counts[2], weight)
                _add(below, top - 3, counts[3], weight)
                _add(below, top - 4, counts[4], weight)
                if not any_lane(counts[4] >= 1):
                    break  # nor is anything inside the smaller edges


@helper
def _sweep(block: Any, xyz: np.ndarray, runs: Any, limits: np.ndarray, top: int) -> Any:
    """Each lane's partners in its window of z: all of them, then those inside the four edges below `top`.

    The compiler drops the work for any count that the caller leaves unused.
    """
    x, y, floor, window = block
    stride = xyz.shape[1]
    limit_1, limit_2 = broadcast(limits, top - 1), broadcast(limits, top - 2)
    limit_3, limit_4 = broadcast(limits, top - 3), broadcast(limits, top - 4)
    total = inside_1 = inside_2 = inside_3 = inside_4 = full(np.uint32(0))
    for run in range(2):
        for row in range(runs[2] if run else runs[0], runs[3] if run else runs[1]):
            close = broadcast(xyz, 2 * stride + row) - floor < window
            squared = squared_gap(x, broadcast(xyz, row)) + squared_gap(y, broadcast(xyz, stride + row))
            total = where(close, total + 1, total)
            inside_1 = where(close & (squared < limit_1), inside_1 + 1, inside_1)
            inside_2 = where(close & (squared < limit_2), inside_2 + 1, inside_2)
            inside_3 = where(close & (squared < limit_3), inside_3 + 1, inside_3)
            inside_4 = where(close & (squared < limit_4), inside_4 + 1, inside_4)
    return total, inside_1, inside_2, inside_3, inside_4


@helper
def _add(counts: np.ndarray, edge: int, found: Any, weight: int) -> None:
    store(counts, edge * WIDTH, load(counts, edge * WIDTH) + widen(found * weight))
