import numpy as np
import pytest
from hypothesis import given
from scipy.spatial import cKDTree

import popengine as pe
from popengine.catalogue import neighbourhood
from tests.twins import assert_same_rows, awkward_positions, brute_density, by_id, chunk_sizes, counts, reaches, seeds


def table(seed, count):
    return {"position": awkward_positions(seed, count), "mass": 10 ** np.random.default_rng(seed).uniform(7, 15, count)}


@given(seeds, counts, chunk_sizes, reaches)
def test_densities_equal_brute_force_and_are_identical_for_any_chunking(
    ingest, new_path, monkeypatch, seed, count, chunk_rows, reach
):
    halos, radii = table(seed, count), [100 * reach, 0.5]
    whole = pe.densities(ingest(halos), new_path(), radii=radii)
    for radius in radii:
        expected = brute_density(halos["position"], halos["position"], halos["mass"], radius, 100)
        np.testing.assert_allclose(by_id(whole, f"density_{radius:g}mpc".replace(".", "p")), expected, rtol=2e-7)
    with monkeypatch.context() as patch:
        patch.setattr(neighbourhood, "BATCH_ROWS", 90)
        assert_same_rows(pe.densities(ingest(halos, chunk_rows=chunk_rows), new_path(), radii=radii), whole)


@given(seeds, counts, counts, chunk_sizes)
def test_particles_as_tracers_equal_brute_force(ingest, new_path, seed, halo_count, particle_count, chunk_rows):
    position, particles = awkward_positions(seed, halo_count), table(seed + 1, particle_count)
    tracers = ingest(particles, chunk_rows=chunk_rows)
    found = pe.densities(ingest({"position": position}, chunk_rows=200), new_path(), radii="9 Mpc", tracers=tracers)
    expected = brute_density(position, particles["position"], particles["mass"], 9, 100)
    np.testing.assert_allclose(by_id(found, "density_9mpc"), expected, rtol=2e-7)
    assert found.provenance.density_tracers["density_9mpc"].kind == "other"


def test_the_default_radii_and_a_halos_own_mass(ingest, new_path):
    found = pe.densities(ingest({"position": [[1, 2, 3]], "mass": [3e12]}), new_path())
    for radius in (1, 2, 4, 8):
        assert found[f"density_{radius}mpc"].compute() == pytest.approx(3e12 / (4 / 3 * np.pi * radius**3))


def test_real_eagle_positions_equal_scipys_but_for_tracers_on_a_surface(data, ingest, new_path):
    position = np.load(data / "eagle" / "l50_subhalo_positions.npy").T.astype(float)
    halos = ingest({"position": position, "mass": np.ones(len(position))}, box_size=50, chunk_rows=40_000)
    found, tree = pe.densities(halos, new_path()), cKDTree(position % 50, boxsize=50)
    order = halos["id"].compute()  # SciPy is faster on sorted queries
    for radius in (1, 2, 4, 8):
        counts = np.rint(found[f"density_{radius}mpc"].compute() * (4 / 3 * np.pi * radius**3))
        differing = counts != tree.query_ball_point(position[order], radius, return_length=True, workers=2)
        assert differing.mean() < 2e-3
        fewest, most = (
            tree.query_ball_point(position[order][differing], radius * (1 + slack), return_length=True)
            for slack in (-2e-7, 2e-7)
        )
        assert ((fewest <= counts[differing]) & (counts[differing] <= most)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radii": [50]}, "allows less than 50 Mpc"),
        ({"radii": [0]}, "must be positive"),
        ({"radii": []}, "from 1 to 32"),
        ({"radii": [1, "1000 kpc"]}, "twice"),
        ({"tracers": {"box_size": 101}}, "of one simulation"),
        ({"tracers": {"redshift": 1}}, "of one snapshot"),
        ({"tracers": {"partial": True}}, "partial"),
        ({"tracers": {"columns": {"weight": "mass"}}}, "needs mass"),
    ],
)
def test_wrong_settings_are_refused(ingest, new_path, options, message):
    if "tracers" in options:
        options = {"tracers": ingest(table(0, 9), **options["tracers"])}
    with pytest.raises(pe.InputError, match=message):
        pe.densities(ingest(table(0, 9), redshift=0), new_path(), **options)


@pytest.mark.parametrize("mass", [np.nan, np.inf, -1])
def test_a_tracer_without_a_mass_is_refused(ingest, new_path, mass):
    with pytest.raises(pe.InputError, match="tracer with id 1 has a mass"):
        pe.densities(ingest({"position": np.ones((2, 3)), "mass": [1, mass]}), new_path())
