import numpy as np
import pytest
from hypothesis import given

import popengine as pe
from tests.twins import by_id, chunk_sizes, seeds


def zoom(seed):
    """Light particles in the middle, and heavy ones around them up to the faces."""
    rng = np.random.default_rng(seed)
    particles = rng.random((900, 3)) * 100
    mass = np.where(np.abs(particles - 50).max(axis=1) < 40, 1e7, rng.choice([8e7, 6.4e8], 900))
    return rng.random((200, 3)) * 100, {"position": particles, "mass": mass}


@given(seeds, chunk_sizes)
def test_a_zooms_densities_and_contamination_do_not_wrap(ingest, new_path, seed, chunk_rows):
    position, particles = zoom(seed)
    halos, tracers = (ingest(t, zoom=True, chunk_rows=chunk_rows) for t in ({"position": position}, particles))
    halos = pe.contamination(
        pe.densities(halos, new_path(), radii=30, tracers=tracers), new_path(), tracers=tracers, radius=12
    )
    distance = np.linalg.norm(position[:, None] - particles["position"], axis=2)
    expected = (distance < 30) @ particles["mass"] / (4 / 3 * np.pi * 30**3)
    np.testing.assert_allclose(by_id(halos, "density_30mpc"), expected, rtol=2e-7)
    np.testing.assert_array_equal(
        by_id(halos, "contamination"), ((distance < 12) & (particles["mass"] > 1e7)).sum(axis=1)
    )


def test_a_zoom_refuses_statistics_and_positions_outside_its_cube(ingest):
    with pytest.raises(pe.InputError, match="periodic box is needed"):
        pe.wp(ingest({"position": zoom(0)[0]}, zoom=True), rp_edges=[1, 2], pi_max=5)
    with pytest.raises(pe.InputError, match="outside the box"):
        ingest({"position": [[-0.1, 1, 1]]}, zoom=True)


def test_training_leaves_out_contaminated_haloes():
    mass = np.geomspace(1e10, 1e13, 200)
    dirty = np.arange(200) % 4 == 0
    tables = [
        {"mass": mass, "stellar_mass": np.where(dirty, 1, mass), "contamination": dirty * 3},
        {"mass": mass, "stellar_mass": mass},
    ]
    model = pe.train(tables, features="mass", targets="stellar_mass", kind="isotonic")
    assert model.description.training.rows["contaminated"] == 50
    assert model.arrays["galaxies"].min() >= 1e10
