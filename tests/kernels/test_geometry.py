import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from popengine.kernels.curve import hilbert_keys
from popengine.kernels.pairs import count_pairs
from popengine.kernels.prisms import build_columns
from popengine.kernels.spheres import SphereSums
from popengine.kernels.tree import BOX, build_tree
from popengine.kernels.vectors import points_and_extent
from tests.twins import awkward_positions, brute_pairs, reaches, seeds, separations


def sorted_points(seed, count):
    points, _ = points_and_extent(awkward_positions(seed, count, 1.0), 1.0)
    return points[np.argsort(hilbert_keys(points))]


def test_the_curve_steps_from_each_cell_to_a_neighbour():
    cells = np.indices((32, 32, 32)).reshape(3, -1).T
    for shift in (27, 11):  # the coarsest levels, and the finest
        keys = hilbert_keys((cells << shift).astype(np.uint32))
        assert len(np.unique(keys)) == len(cells)
        assert (np.abs(np.diff(cells[np.argsort(keys)], axis=0)).sum(axis=1) == 1).all()


@given(seeds, st.integers(1, 500))
def test_a_trees_leaves_hold_every_point_once_inside_their_bounds(seed, count):
    points = sorted_points(seed, count)
    tree = build_tree(points, hilbert_keys(points), leaf_size=8)
    leaves = tree.rows[tree.second_child == 0]
    assert np.concatenate([np.arange(*rows) for rows in leaves]).tolist() == list(range(count))
    assert np.diff(leaves).max() <= 8
    for (start, stop), centre, half_width in zip(tree.rows, tree.centre, tree.half_width, strict=True):
        assert (np.abs(points[start:stop].astype(int) - centre) <= half_width).all()


@given(seeds, st.integers(1, 300), st.integers(2, 900), reaches)
def test_sphere_sums_in_batches_equal_brute_force(seed, centre_count, tracer_count, reach):
    centres, tracers = sorted_points(seed, centre_count), sorted_points(seed + 1, tracer_count)
    weights, radii = np.random.default_rng(seed).integers(2**50, size=tracer_count), reach * np.array([0.11, 0.53, 1])
    spheres = SphereSums(centres, radii)
    for half in (slice(0, None, 2), slice(1, None, 2)):
        spheres.add(tracers[half].copy(), weights[half].copy())
    distance = np.linalg.norm(separations(centres / BOX, tracers / BOX, 1), axis=2)
    np.testing.assert_array_equal(spheres.sums, [(distance < radius) @ weights for radius in radii])


@given(
    seeds,
    st.integers(1, 1200),
    reaches,
    st.none() | reaches,
    st.sampled_from([1, 3, 40]),
    st.booleans(),
    st.sampled_from([1, 3, 8]),
)
def test_pair_counts_in_shares_equal_brute_force_in_each_region(seed, count, rp_max, pi_max, bins, crossed, across):
    edges = np.append(0, rp_max * np.geomspace(1, 0.0317, bins)[::-1])
    one, other = sorted_points(seed, count), sorted_points(seed + 1, 400) if crossed else None
    shape = {"rp_max": rp_max, "pi_max": pi_max or rp_max, "regions_across": across}
    arranged = [p if p is None else build_columns(p, **shape) for p in (one, other)]
    own, crossing = sum(count_pairs(*arranged, edges, pi_max, (share, 3)) for share in range(3))
    one, other = one / BOX, (other if crossed else one) / BOX
    whole = brute_pairs(one, edges, pi_max, 1, other)
    np.testing.assert_array_equal(own.sum(axis=0) + crossing.sum(axis=0) // 2, whole)
    for region in {0, seed % across**2}:
        ins = [(p[:, :2] * across).astype(int) @ [across, 1] == region for p in (one, other)]
        np.testing.assert_array_equal(own[region], brute_pairs(one[ins[0]], edges, pi_max, 1, other[ins[1]]))
        outside = brute_pairs(one[~ins[0]], edges, pi_max, 1, other[~ins[1]])
        np.testing.assert_array_equal(crossing[region], whole - own[region] - outside)


def test_a_point_exactly_on_an_edge_is_outside_it():
    points = (np.array([[0, 0, 0], [1, 0, 0], [0, 0, 1]]) * (BOX // 8)).astype(np.uint32)
    columns = build_columns(points, rp_max=0.25, pi_max=0.125)
    assert count_pairs(columns, None, np.array([0, 0.125, 0.25]), 0.125)[0, 0].tolist() == [3, 2]  # with themselves
    spheres = SphereSums(points[:1], np.array([0.125]))
    spheres.add(points[np.argsort(hilbert_keys(points))], np.ones(3, np.int64))
    assert spheres.sums.tolist() == [[1]]
