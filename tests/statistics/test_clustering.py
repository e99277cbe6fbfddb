import astropy.cosmology.units as cu
import astropy.units as u
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popengine as pe
from popengine.statistics import pair_counts
from tests.twins import awkward_positions, brute_pairs, chunk_sizes, counts, reaches, seeds


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pair_counts, "PIECE_ROWS", 60)
    monkeypatch.setattr(pair_counts, "_ROWS_WORTH_SHARING", 20)


def check_against_brute_force(ingest, counter, seed, count, chunk_rows, rp_max, pi_max, axis):
    position, edges = (
        awkward_positions(seed, count),
        100 * rp_max * np.array([0, 0.0317, 0.2113, 0.6007, 1])[seed % 2 :],
    )
    # Selecting by position leaves some chunks with no member at all.
    galaxies = ingest({"position": position, "side": position[:, 0]}, chunk_rows=chunk_rows)
    found = pe.wp(galaxies, rp_edges=edges, pi_max=100 * pi_max, where={"side": (None, 60)}, axis=axis, counter=counter)
    members = np.roll(position[position[:, 0] < 60], 2 - "xyz".index(axis), axis=1)
    np.testing.assert_array_equal(found["pairs"], brute_pairs(members, edges, 100 * pi_max, 100))
    assert found.meta["galaxies"] == len(members)


@given(seeds, counts, chunk_sizes, reaches, reaches, st.sampled_from("xyz"))
def test_pairs_equal_brute_force_for_any_chunks_and_pieces(ingest, small_pieces, seed, count, rows, rp, pi, axis):
    check_against_brute_force(ingest, "popengine", seed, count, rows, rp, pi, axis)


@given(seeds, counts, chunk_sizes, reaches, reaches, st.sampled_from("xyz"))
def test_corrfunc_on_the_same_pieces_equals_brute_force(
    corrfunc, ingest, small_pieces, seed, count, rows, rp, pi, axis
):
    check_against_brute_force(ingest, "corrfunc", seed, count, rows, rp, pi, axis)


@pytest.mark.parametrize("axis", "xz")
def test_pieces_out_of_reach_are_not_met_and_nothing_is_lost(ingest, monkeypatch, axis):
    galaxies = ingest({"position": np.random.default_rng(0).random((140_000, 3)) * 100}, chunk_rows=2000)
    options = {"rp_edges": [0.1, 1, 3], "pi_max": 14, "axis": axis}
    whole = pe.wp(galaxies, **options)
    read, chunks = galaxies.read_points, []
    monkeypatch.setattr(pair_counts, "PIECE_ROWS", 2000)
    monkeypatch.setattr(galaxies, "read_points", lambda chunk: chunks.append(chunk) or read(chunk))
    np.testing.assert_array_equal(pe.wp(galaxies, **options)["pairs"], whole["pairs"])
    assert 70 < len(chunks) < 70 * 71 / 2 * 0.6
    assert np.abs(whole["wp"].value).max() < 0.03  # the points are unclustered


@pytest.mark.parametrize(("count", "pairs"), [(0, 0), (1, 0), (2, 2)])
def test_tiny_samples_give_a_well_formed_table(ingest, count, pairs):
    found = pe.wp(ingest({"position": np.array([[0.5, 0, 99], [99.5, 0, 1]])[:count]}), rp_edges=[0.5, 2, 4], pi_max=5)
    assert found["pairs"].tolist() == [pairs, 0]
    expected = [10 * (1e6 / (np.pi * 3.75 * 10) - 1), -10] if count == 2 else [np.nan, np.nan]
    np.testing.assert_allclose(found["wp"].value, expected)
    assert list(found["note"]) == (["ok", "no pairs"] if count == 2 else ["too few galaxies"] * 2)
    assert np.isfinite(found["covariance"]).all()
    assert (np.isnan(found["wp_error"]) == (count < 2)).all()


@pytest.mark.parametrize("spread", [0, 0.01])
def test_a_bin_holds_more_than_two_to_the_32_pairs(ingest, spread):
    position = 50 + spread * np.random.default_rng(0).random((100_000, 3))
    found = pe.wp(ingest({"position": position}, chunk_rows=30_000), rp_edges=[0, 1, 2], pi_max=1)
    assert found["pairs"].tolist() == [100_000 * 99_999, 0]


@pytest.mark.parametrize(
    "edges",
    [
        {"low": "0.5 Mpc/h", "high": "8 Mpc/h", "bins": 2},
        ["500 kpc/h", "2 Mpc/h", "8 Mpc/h"],
        [0.5, 2, 8] * u.Mpc / cu.littleh,
    ],
)
def test_wp_takes_the_unit_of_its_edges(box, edges):
    plain = pe.wp(box, rp_edges=np.array([0.5, 2, 8]) / 0.6777, pi_max=10 / 0.6777)
    found = pe.wp(box, rp_edges=edges, pi_max="10 Mpc/h")
    assert (found["wp"].unit, found["low"].unit, plain["wp"].unit) == (u.Mpc / cu.littleh,) * 2 + (u.Mpc,)
    np.testing.assert_allclose(found["wp"].value, plain["wp"].value * 0.6777, rtol=1e-12)
    np.testing.assert_allclose(found["centre"].value, [1, 4])


def test_real_eagle_positions_equal_corrfunc_in_double_precision(data, corrfunc, ingest, monkeypatch):
    position = np.load(data / "eagle" / "l50_subhalo_positions.npy").astype(float)
    edges = np.geomspace(0.05, 20, 15)
    expected = corrfunc.wp(50, 20, 2, edges, *position)
    monkeypatch.setattr(pair_counts, "PIECE_ROWS", 80_000)
    found = pe.wp(ingest({"position": position.T}, box_size=50, chunk_rows=40_000), rp_edges=edges, pi_max=20)
    difference = np.abs(found["pairs"] - expected["npairs"].astype(np.int64))
    assert (difference <= np.maximum(4, 1e-5 * expected["npairs"])).all()
    np.testing.assert_allclose(found["wp"].value + 40, expected["wp"] + 40, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pi_max": 25}, "pi_max is 25 Mpc, but a periodic box of 50 Mpc allows less than 25"),
        ({"pi_max": 0}, "must be positive"),
        ({"rp_edges": [1, "20 Mpc/h"]}, "for some edges only"),
        ({"rp_edges": ["1 Mpc/h", "20 Mpc/h"]}, "allows less than 25"),
        ({"rp_edges": [-1, 2]}, "starts at -1"),
        ({"rp_edges": [2, 2]}, "increasing"),
        ({"rp_edges": 2}, "from 2 to"),
        ({"rp_edges": {"low": 0, "high": 2, "bins": 3}}, "above zero"),
        ({"jackknife": 10}, "square number"),
        ({"jackknife": 1}, "square number"),
        ({"where": {"mass": (1, 2)}, "samples": {"a": {}}}, "takes the place of `where`"),
        ({"axis": "w"}, "axis cannot be"),
        ({"counter": "halotools"}, "counter cannot be"),
    ],
)
def test_wrong_settings_are_refused(box, options, message):
    with pytest.raises(pe.InputError, match=message):
        pe.wp(box, **{"rp_edges": [1, 2], "pi_max": 5} | options)
