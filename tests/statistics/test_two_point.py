import astropy.units as u
import numpy as np
import pytest
from astropy.cosmology import LambdaCDM
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import eval_legendre

import popengine as pe
from popengine.catalogue.reading import Catalogue
from popengine.statistics import pair_counts
from tests.twins import awkward_positions, brute_pairs, chunk_sizes, counts, reaches, seeds

EDGES = np.geomspace(0.2, 12, 7)
HEAVY, LIGHT = {"mass": (1e11, None)}, {"mass": (None, 3e10)}


def positions(box, where):
    low, high = where["mass"]
    mass = box["mass"].compute()
    return box["position"].compute()[(mass >= (low or 0)) & (mass < (high or np.inf))].T.copy()


@given(seeds, counts, chunk_sizes, reaches, st.booleans())
def test_overlapping_cross_counts_equal_brute_force(ingest, monkeypatch, seed, count, chunk_rows, reach, spherical):
    monkeypatch.setattr(pair_counts, "PIECE_ROWS", 60)
    position, side, edges = (
        awkward_positions(seed, count),
        np.arange(count) % 3,
        100 * reach * np.array([0, 0.21, 0.6007, 1]),
    )
    galaxies, chosen = (
        ingest({"position": position, "side": side}, chunk_rows=chunk_rows),
        {"where": {"side": (0, 2)}, "cross": {"side": (1, 3)}},
    )
    found = (
        pe.xi(galaxies, r_edges=edges, **chosen) if spherical else pe.wp(galaxies, rp_edges=edges, pi_max=7.3, **chosen)
    )
    expected = brute_pairs(position[side < 2], edges, None if spherical else 7.3, 100, position[side > 0])
    np.testing.assert_array_equal(found["pairs"], expected - [(side == 1).sum(), 0, 0])
    assert np.isfinite(found["covariance"]).all()


def test_a_sample_crossed_with_itself_is_its_own_correlation(box):
    own, crossed = (pe.wp(box, rp_edges=[0, 1, 5], pi_max=9, where=HEAVY, cross=cross) for cross in (None, HEAVY))
    np.testing.assert_array_equal(own.as_array(), crossed.as_array())


def test_xi_and_cross_counts_equal_corrfuncs(box, corrfunc):
    heavy, light = positions(box, HEAVY), positions(box, LIGHT)
    expected, found = corrfunc.xi(50, 1, EDGES, *heavy), pe.xi(box, r_edges=EDGES, where=HEAVY)
    np.testing.assert_allclose(found["pairs"], expected["npairs"], atol=2)
    np.testing.assert_allclose(found["xi"], expected["xi"], rtol=1e-4)
    second = dict(zip(["X2", "Y2", "Z2"], light, strict=True)) | {"boxsize": 50}
    crossed = pe.xi(box, r_edges=EDGES, where=HEAVY, cross=LIGHT)
    pairs = corrfunc.DD(0, 1, EDGES, *heavy, **second)["npairs"]
    np.testing.assert_allclose(crossed["pairs"], pairs, atol=2)
    randoms = heavy.shape[1] * light.shape[1] * 4 / 3 * np.pi * np.diff(EDGES**3) / 50**3
    np.testing.assert_allclose(crossed["xi"] + 1, pairs / randoms, rtol=1e-4)
    projected = corrfunc.DDrppi(0, 1, 10, EDGES, *heavy, **second)["npairs"].reshape(6, 10).sum(axis=1)
    np.testing.assert_allclose(
        pe.wp(box, rp_edges=EDGES, pi_max=10, where=HEAVY, cross=LIGHT)["pairs"], projected, atol=2
    )


def test_multipoles_equal_corrfuncs_for_any_pieces(box, corrfunc, new_path, monkeypatch):
    position = box["position"].compute()[:, [1, 2, 0]]
    position[:, 2] = (position[:, 2] + box["velocity"].compute()[:, 0] / 67.77) % 50
    pairs = corrfunc.DDsmu(1, 1, EDGES, 1, 200, *position.T.copy(), boxsize=50)["npairs"].reshape(6, 200)
    xi = pairs / (len(box) * (len(box) - 1) * 4 / 3 * np.pi * np.diff(EDGES**3)[:, None] / 200 / 50**3) - 1
    found = pe.multipoles(box, s_edges=EDGES, mu_bins=200, axis="x")
    for order in (0, 2, 4):
        expected = (2 * order + 1) * (xi * eval_legendre(order, (np.arange(200) + 0.5) / 200)).mean(axis=1)
        np.testing.assert_allclose(found[f"xi_{order}"], expected, atol=1e-3 * xi.mean())
    assert found["xi_2"][-2] > 0.05  # fingers of God
    monkeypatch.setattr(pair_counts, "PIECE_ROWS", 2000)
    again = pe.multipoles(pe.ingest(box, new_path(), chunk_rows=700), s_edges=EDGES, mu_bins=200, axis="x")
    np.testing.assert_array_equal(again.as_array(), found.as_array())


@pytest.mark.parametrize("axis", "xyz")
@pytest.mark.parametrize(("redshift", "shift"), [(0, 700 / 70), (1, 700 * 2 / (70 * 3.1**0.5))])
def test_redshift_space_shifts_by_the_hand_value_across_the_face(ingest, axis, redshift, shift):
    along, across = np.eye(3)["xyz".index(axis)], np.eye(3)["xyz".index(axis) - 1]
    for sign, start in [(1, 97), (-1, 3)]:
        table = {
            "position": [start * along, (start + sign * shift) % 100 * along + across],
            "velocity": [sign * 700 * along + 900 * across, [0, 0, 0]],
        }
        galaxies = ingest(table, redshift=redshift, cosmology={"h": 0.7, "omega_m": 0.3})
        options = {"rp_edges": [0.999, 1.001], "pi_max": 1e-5, "axis": axis}
        assert [pe.wp(galaxies, redshift_space=shifted, **options)["pairs"][0] for shifted in (True, False)] == [2, 0]


def test_shifted_galaxies_meet_across_pieces_in_a_curved_universe(ingest, monkeypatch):
    rng, cosmology = np.random.default_rng(0), LambdaCDM(60, 0.4, 0.3)
    position, velocity = rng.random((140_000, 3)) * 100, rng.normal(0, 500, (140_000, 3))
    velocity[:10] = np.nan
    seen = position[10:].copy()
    seen[:, 2] += (velocity[10:, 2] * u.km / u.s * 3 / cosmology.H(2)).to_value(u.Mpc)
    expected = pe.wp(ingest({"position": seen % 100}), rp_edges=[0.3, 1], pi_max=1)
    monkeypatch.setattr(pair_counts, "PIECE_ROWS", 3000)
    monkeypatch.setattr("popengine.execution.chunks._TASKS_PER_THREAD", 99)
    galaxies = ingest({"position": position, "velocity": velocity}, redshift=2, cosmology=cosmology, chunk_rows=3000)
    found = pe.wp(galaxies, rp_edges=[0.3, 1], pi_max=1, redshift_space=True)
    assert (found["pairs"][0], found.meta["skipped"]) == (pytest.approx(expected["pairs"][0], abs=2), 10)


def test_redshift_space_needs_velocities_and_a_cosmology(ingest):
    for options, message in [({}, "needs the redshift"), ({"redshift": 0, "cosmology": {"h": 0.7}}, "needs velocity")]:
        with pytest.raises(pe.InputError, match=message):
            pe.wp(ingest({"position": np.ones((3, 3))}, **options), rp_edges=[1, 2], pi_max=5, redshift_space=True)


def test_several_samples_share_one_read_and_equal_each_alone(box, forest, new_path, monkeypatch):
    galaxies = pe.populate(box, forest, new_path())
    samples = {
        "blue": {"ssfr": (1e-11, None)},
        "red": {"ssfr": (None, 1e-11)},
        "centrals": {"is_satellite": False},
        "none": {"mass": (1e20, None)},
    }
    read, reads = Catalogue.read_points, []
    monkeypatch.setattr(Catalogue, "read_points", lambda self, chunk: reads.append(chunk) or read(self, chunk))
    together = pe.wp(galaxies, rp_edges=EDGES, pi_max=9, samples=samples)
    for_all, reads[:] = sorted(reads), []
    pe.wp(galaxies, rp_edges=EDGES, pi_max=9, where=samples["centrals"])
    assert for_all == sorted(reads)
    for name, where in samples.items():
        alone = pe.wp(galaxies, rp_edges=EDGES, pi_max=9, where=where)
        for column in ("wp", "covariance", "note"):
            np.testing.assert_array_equal(together[together["sample"] == name][column], alone[column])
    stars, sfr = galaxies["stellar_mass"].compute(), galaxies["sfr"].compute()
    assert together.meta["samples"]["red"]["galaxies"] == ((stars > 0) & (sfr < 1e-11 * stars)).sum()
