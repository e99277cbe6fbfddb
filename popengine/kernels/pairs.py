"""Counts of pairs, in cylinders along z or in spheres, by jackknife region."""

import math
from typing import Any, NamedTuple

import numpy as np

from popengine.kernels.compiler import helper, kernel
from popengine.kernels.lanes import WIDTH, any_lane, broadcast, first_lane, full, load, store, where, widen
from popengine.kernels.prisms import Columns, slab_of, slab_scale
from popengine.kernels.tree import BOX, MAX_DEPTH, Tree, gap_bounds, squared_gap, squared_limits

_LANE = np.arange(WIDTH, dtype=np.uint32)


class _Search(NamedTuple):
    """What is counted, and the running counts for one pair of regions, which are cumulative in the edges."""

    limits: np.ndarray  # squared edges. Three of zero come first, so that they can always be taken four at a time.
    depth: int  # the greatest |dz|
    spherical: bool
    below: np.ndarray  # (edges, WIDTH): pairs inside an edge
    beyond: np.ndarray  # pairs inside an edge and all later ones


def count_pairs(
    one: Columns, other: Columns | None, edges: np.ndarray, pi_max: float | None, share: tuple[int, int] = (0, 1)
) -> np.ndarray:
    """Pairs of a point of `one` and a point of `other`, in each bin [low, high).

    The bins are of projected separation with |dz| < `pi_max`, or without that, of distance. Without `other`, it counts
    the ordered pairs within `one`, each point with itself too. `share=(k, n)` does the k-th of n parts of the work.
    Lengths are fractions of the box.

    The result is (2, regions, bins): the pairs with both points in a region, and those with just one.
    """
    leaves = np.flatnonzero(one.tree.second_child == 0)[share[0] :: share[1]].copy()
    limits = np.concatenate([np.zeros(3, np.float32), squared_limits(edges)])
    depth = math.ceil((edges[-1] * 1.00001 if pi_max is None else pi_max) * BOX) - 1
    lanes, totals = np.zeros((2, len(limits) + 1, WIDTH), np.int64), np.zeros((2, one.regions, len(limits)), np.int64)
    search = _Search(limits, min(depth, BOX // 2 - 1), pi_max is None, lanes[0], lanes[1])
    _walk(one, leaves, other or one, other is None, search, totals, np.empty(MAX_DEPTH, np.int64))
    return np.diff(totals[..., 3:])


@kernel
def _walk(
    one: Columns, leaves: np.ndarray, other: Columns, same: bool, search: _Search, totals: np.ndarray, stack: np.ndarray
) -> None:
    """Meet each column of `one` with the columns of `other` in reach, and find the edges that cut the two.

    No column straddles a region, and the tree keeps a region's columns together. So the counts need be credited to
    regions only now and then, which is why errors cost so little.
    """
    tree, limits, regions = other.tree, search.limits, (0, 0)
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
            near, far = first_lane(near_x + near_y), first_lane(far_x + far_y)
            if near >= limits[-1] or np.float32(search.depth) ** 2 < first_lane(near_z):
                continue
            if tree.second_child[node]:
                stack[pending], stack[pending + 1] = tree.second_child[node], node + 1
                pending += 2
                continue
            if regions != (one.region[leaf], other.region[node]):
                _credit(search, totals, regions)
                regions = one.region[leaf], other.region[node]
            outer = len(limits)
            while far < limits[outer - 1] and not search.spherical:
                outer -= 1
            inner = outer
            while near < limits[inner - 1]:
                inner -= 1
            weight = 2 if same and node != leaf else 1
            if search.spherical:
                _meet_in_spheres(one, leaf, other, node, search, inner, near, weight)
            else:
                _meet_in_cylinders(one, leaf, other, node, search, inner, outer, weight)
    _credit(search, totals, regions)


@helper
def _credit(search: _Search, totals: np.ndarray, regions: tuple[int, int]) -> None:
    carried, crosses = 0, regions[0] != regions[1]
    for edge in range(len(search.limits)):
        carried += _taken(search.beyond, edge)
        count = carried + _taken(search.below, edge)
        totals[int(crosses), regions[0], edge] += count
        totals[1, regions[1], edge] += count * crosses


@helper
def _taken(counts: np.ndarray, edge: int) -> int:
    total = 0
    for lane in range(WIDTH):
        total += counts[edge, lane]
    store(counts, edge * WIDTH, full(0))
    return total


@helper
def _column_bounds(one: Tree, leaf: int, other: Tree, node: int, axis: int) -> Any:
    half_width = one.half_width[leaf, axis] + other.half_width[node, axis]
    return gap_bounds(full(one.centre[leaf, axis]), other.centre[node, axis], half_width)


@helper
def _meet_in_cylinders(
    one: Columns, leaf: int, other: Columns, node: int, search: _Search, inner: int, outer: int, weight: int
) -> None:
    """Count the pairs of two columns, which only the edges from `inner` up to `outer` cut.

    With no edge or one, which is most meetings, sixteen pairs cost one to three cycles.
    """
    limits, depth, _, below, beyond = search
    bottom, scale = slab_scale(other.xyz, other.tree.rows[node, 0], other.tree.rows[node, 1])
    for first in range(one.tree.rows[leaf, 0], one.tree.rows[leaf, 1], WIDTH):
        block, runs = _partners(one, leaf, first, other, node, bottom, scale, depth)
        if runs[0] >= runs[1] and runs[2] >= runs[3]:
            continue
        if inner == outer:
            _add(beyond, outer, _sweep(block, other.xyz, runs, limits, outer, False)[0], weight)
        elif inner == outer - 1:
            counts = _sweep(block, other.xyz, runs, limits, outer, False)
            _add(beyond, outer, counts[0], weight)
            _add(below, inner, counts[1], weight)
        elif inner == outer - 2:
            counts = _sweep(block, other.xyz, runs, limits, outer, False)
            _add(beyond, outer, counts[0], weight)
            _add(below, outer - 1, counts[1], weight)
            _add(below, inner, counts[2], weight)
        else:
            for top in range(outer, inner, -4):
                counts = _sweep(block, other.xyz, runs, limits, top, False)
                _add(beyond, outer, counts[0], weight * (top == outer))
                if not _add_four(below, top, counts, weight):
                    break


@helper
def _meet_in_spheres(
    one: Columns, leaf: int, other: Columns, node: int, search: _Search, inner: int, near: float, weight: int
) -> None:
    """Four edges at a time, from the outside in, looking only as far along z as the largest of them reaches."""
    bottom, scale = slab_scale(other.xyz, other.tree.rows[node, 0], other.tree.rows[node, 1])
    for first in range(one.tree.rows[leaf, 0], one.tree.rows[leaf, 1], WIDTH):
        for top in range(len(search.limits), inner, -4):
            depth = min(math.ceil(math.sqrt(search.limits[top - 1] * 1.00001 - near)), search.depth)
            block, runs = _partners(one, leaf, first, other, node, bottom, scale, depth)
            if not _add_four(search.below, top, _sweep(block, other.xyz, runs, search.limits, top, True), weight):
                break


@helper
def _partners(
    one: Columns, leaf: int, first: int, other: Columns, node: int, bottom: int, scale: float, depth: int
) -> Any:
    """Sixteen points of one column in lanes, and the rows of another that may lie within `depth` of them along z.

    Those are one run, or two across the box's face.
    """
    xyz, stride, end = one.xyz, one.xyz.shape[1], one.tree.rows[leaf, 1]
    start, stop = np.int64(other.tree.rows[node, 0]), np.int64(other.tree.rows[node, 1])
    low, high = np.int64(xyz[2, first]) - depth, np.int64(xyz[2, min(first + WIDTH, end) - 1]) + depth
    begin = other.slab_start[min(max(start + slab_of(low % BOX, bottom, scale), start), stop)]
    finish = other.slab_start[min(max(start + slab_of(high % BOX, bottom, scale) + 1, start), stop)]
    size = min(finish - begin + (stop - start) * (high // BOX - low // BOX), stop - start)
    # |dz| <= depth as one unsigned comparison; lanes past the column's end get a window of nothing.
    window = where(load(_LANE, 0) < end - first, full(np.uint32(2 * depth + 1)), 0)
    z = load(xyz, 2 * stride + first)
    block = load(xyz, first), load(xyz, stride + first), z, z - depth, window
    return block, (np.int64(begin), min(begin + size, stop), start, begin + size - stop + start)


@helper
def _sweep(block: Any, xyz: np.ndarray, runs: Any, limits: np.ndarray, top: int, spherical: bool) -> Any:
    """Each lane's partners in its window of z: all of them, then those inside the four edges below `top`.

    The compiler drops the work for any count that the caller leaves unused.
    """
    x, y, z, floor, window = block
    stride = xyz.shape[1]
    limit_1, limit_2 = broadcast(limits, top - 1), broadcast(limits, top - 2)
    limit_3, limit_4 = broadcast(limits, top - 3), broadcast(limits, top - 4)
    total = inside_1 = inside_2 = inside_3 = inside_4 = full(np.uint32(0))
    for run in range(2):
        for row in range(runs[2] if run else runs[0], runs[3] if run else runs[1]):
            close = broadcast(xyz, 2 * stride + row) - floor < window
            squared = squared_gap(x, broadcast(xyz, row)) + squared_gap(y, broadcast(xyz, stride + row))
            if spherical:
                squared = squared + squared_gap(z, broadcast(xyz, 2 * stride + row))
            total = where(close, total + 1, total)
            inside_1 = where(close & (squared < limit_1), inside_1 + 1, inside_1)
            inside_2 = where(close & (squared < limit_2), inside_2 + 1, inside_2)
            inside_3 = where(close & (squared < limit_3), inside_3 + 1, inside_3)
            inside_4 = where(close & (squared < limit_4), inside_4 + 1, inside_4)
    return total, inside_1, inside_2, inside_3, inside_4


@helper
def _add(counts: np.ndarray, edge: int, found: Any, weight: int) -> None:
    store(counts, edge * WIDTH, load(counts, edge * WIDTH) + widen(found * weight))


@helper
def _add_four(below: np.ndarray, top: int, counts: Any, weight: int) -> bool:
    """Returns whether anything lay inside the smallest of the four, and so may lie inside smaller edges."""
    _add(below, top - 1, counts[1], weight)
    _add(below, top - 2, counts[2], weight)
    _add(below, top - 3, counts[3], weight)
    _add(below, top - 4, counts[4], weight)
    return any_lane(counts[4] >= 1)
