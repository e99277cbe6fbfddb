import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import popengine as pe
from tests.twins import chunk_sizes, counts, seeds


@given(seeds, counts, chunk_sizes, st.sampled_from(["positive", "with zeros", "negative", "huge", "classes"]))
def test_percentiles_equal_numpys_and_are_identical_for_any_chunking(ingest, seed, count, chunk_rows, kind):
    rng = np.random.default_rng(seed)
    x, y = 10 ** rng.uniform(7.5, 11, count), 10 ** rng.normal(0, 3, count)
    y = {"positive": y, "with zeros": y * (y > 1), "negative": -y, "huge": y * 1e50, "classes": np.rint(x % 3)}[kind]
    y[::9] = np.nan
    table = {"position": rng.random((count, 3)) * 100, "stellar_mass": x, "own": y}
    found, whole = (
        pe.relation(ingest(table, chunk_rows=rows), y="own", log_edges=[8, 9, 10.5, 11, 12])
        for rows in (chunk_rows, 2**20)
    )
    for name in found.colnames:
        np.testing.assert_array_equal(found[name], whole[name])
    for row in found:
        values = y[(x >= 10 ** row["low"]) & (x < 10 ** row["high"]) & ~np.isnan(y)]
        expected = np.percentile(values, [16, 50, 84]) if len(values) else np.nan
        np.testing.assert_allclose(
            [row[name].value for name in ("p16", "median", "p84")], expected, rtol=1e-3, atol=1e-12
        )
        assert (row["count"], row["note"]) == (len(values), "ok" if len(values) else "empty")


@pytest.fixture(scope="module")
def hydro(tmp_path_factory):
    return pe.synthetic_box(tmp_path_factory.mktemp("hydro") / "h", box_size=60, galaxies=True, chunk_rows=5000)


def test_the_ready_made_relations_are_what_they_say(hydro):
    c = {name: hydro[name].compute() for name in hydro}
    stars, centrals = (
        (c["stellar_mass"] >= 1e9) & (c["stellar_mass"] < 1e10),
        (c["host_m200c"] // 1e12 == 0) & (c["host_m200c"] >= 1e11),
    )
    ssfr = c["sfr"][stars] / c["stellar_mass"][stars]
    for name, edges, values in [
        ("black_hole_stellar_mass", [9, 10], c["black_hole_mass"][stars]),
        ("mass_metallicity", [9, 10], c["metallicity"][stars]),
        ("star_forming_sequence", [9, 10], ssfr[ssfr >= 1e-11]),
        ("stellar_halo_mass", [11, 12], c["stellar_mass"][centrals & ~c["is_satellite"]]),
    ]:
        assert pe.scaling_relation(hydro, name, log_edges=edges)["median"].value == pytest.approx(
            np.median(values), rel=1e-3, abs=0
        )
    passive = pe.scaling_relation(hydro, "passive_fraction", log_edges=[9, 10, 14, 15])
    interval = stats.binomtest((ssfr < 1e-11).sum(), len(ssfr)).proportion_ci(0.682689492, "wilson")
    assert list(passive["fraction", "fraction_low", "fraction_high"][0]) == pytest.approx(
        [(ssfr < 1e-11).mean(), *interval]
    )
    assert (np.isnan(passive["fraction"][2]), passive["note"][2]) == (True, "empty")
    of_satellites = pe.scaling_relation(hydro, "star_forming_sequence", log_edges=[9, 10], where={"is_satellite": True})
    assert of_satellites["count"] == ((ssfr >= 1e-11) & c["is_satellite"][stars]).sum()


def test_a_wrong_relation_is_refused(hydro):
    with pytest.raises(pe.InputError, match="Did you mean passive_fraction"):
        pe.scaling_relation(hydro, "passive_frac")
    with pytest.raises(pe.InputError, match="no such scalar column"):
        pe.relation(hydro, y="velocity", log_edges=[9, 10])
