"""Slow, obvious twins of the fast code, and inputs to compare the two on."""

import numpy as np
from hypothesis import strategies as st


def separations(one, other, box_size):
    """(N, M, 3), to the nearest periodic image."""
    gaps = np.abs(one[:, None] - other[None]) % box_size
    return np.minimum(gaps, box_size - gaps)


def brute_density(centres, tracers, mass, radius, box_size):
    inside = np.linalg.norm(separations(centres, tracers, box_size), axis=2) < radius
    return inside @ mass / (4 / 3 * np.pi * radius**3)


def brute_pairs(position, edges, pi_max, box_size, other=None):
    gaps = separations(position, position if other is None else other, box_size)
    counted = gaps[..., 2] < (pi_max or np.inf)  # without pi_max, in spheres
    if other is None:
        np.fill_diagonal(counted, False)
    rp = np.linalg.norm(gaps[..., : 2 if pi_max else 3], axis=2)[counted]
    return np.diff([(rp < edge).sum() for edge in edges])


def by_id(catalogue, *names):
    """Columns in the order of their ids: one array, or a list of them."""
    order = np.argsort(catalogue["id"].compute())
    columns = [catalogue[name].compute()[order] for name in names]
    return columns[0] if len(columns) == 1 else columns


def assert_same_rows(one, other):
    assert set(one) == set(other)
    for name in one:
        np.testing.assert_array_equal(one[name].compute(), other[name].compute(), err_msg=name)


def awkward_positions(seed, count, box_size=100.0):
    """Uniform points and clumps, with some at 0, at L, just outside, and on top of each other."""
    rng = np.random.default_rng(seed)
    position = rng.random((count, 3)) * box_size
    clumped = rng.random(count) < rng.choice([0, 0.5, 1])
    clumps = np.array([[0, 0, 0], rng.random(3)]) * box_size
    scatter = rng.normal(0, box_size * rng.choice([0.003, 0.05]), (count, 3))
    position[clumped] = ((clumps[rng.integers(2, size=count)] + scatter) % box_size)[clumped]
    special = rng.random((count, 3)) < 0.03
    position[special] = rng.choice([0, 1, -1e-9, 1 + 1e-9, -1e-3, 1.001], special.sum()) * box_size
    copies = np.flatnonzero(rng.random(count) < rng.choice([0.05, 0.5]))
    position[copies] = position[rng.integers(min(count, 3) or 1, size=len(copies))]
    return position


seeds = st.integers(0, 2**32 - 1)
counts = st.one_of(st.integers(0, 3), st.integers(4, 700))
chunk_sizes = st.sampled_from([17, 64, 250, 2**20])
reaches = st.sampled_from([0.0137, 0.0713, 0.2311, 0.45, 0.4993])
