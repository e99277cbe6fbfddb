import astropy.units as u
import numpy as np
import pytest
from hypothesis import given

import popengine as pe
from tests.twins import awkward_positions, chunk_sizes, counts, seeds


@given(seeds, counts, chunk_sizes)
def test_the_mass_function_equals_numpys_histogram(ingest, seed, count, chunk_rows):
    rng, edges = np.random.default_rng(seed), np.array([8, 8.5, 9, 10.25, 12])
    stars, sfr = 10 ** rng.uniform(7, 13, count) * rng.choice([0, 1, 1, np.nan], count), rng.random(count)
    galaxies = ingest(
        {"position": awkward_positions(seed, count), "stellar_mass": stars, "sfr": sfr}, chunk_rows=chunk_rows
    )
    found = pe.mass_function(galaxies, log_edges=edges, where={"sfr": (0.3, None)})
    expected = np.histogram(np.log10(stars[(stars > 0) & (sfr >= 0.3)]), edges)[0]
    np.testing.assert_array_equal(found["count"], expected)
    np.testing.assert_allclose(found["phi"].value, expected / 1e6 / np.diff(edges), rtol=1e-14)
    np.testing.assert_allclose(found["phi_error"].value, np.sqrt(expected) / 1e6 / np.diff(edges), rtol=1e-14)
    assert (found.meta["galaxies"], found.meta["skipped"]) == (
        ((stars >= 0) & (sfr >= 0.3)).sum(),
        np.isnan(stars).sum(),
    )
    assert found["phi"].unit == u.Mpc**-3 / u.dex


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_bins_and_selections_are_half_open_at_the_columns_precision(ingest, dtype):
    galaxies = ingest({"position": np.ones((4, 3)), "weight": np.array([0, 1e10, 1e11, 1e12], dtype)})
    assert pe.mass_function(galaxies, column="weight", log_edges=[-99, 10, 11, 12])["count"].tolist() == [0, 1, 1]
    assert pe.mass_function(galaxies, column="weight", log_edges=[0, 99], where={"weight": (1e11, 1e12)})["count"] == [
        1
    ]


def test_a_range_of_edges_includes_its_stop(box):
    found = pe.mass_function(box, column="mass", log_edges={"start": 8, "stop": 12.6, "step": 0.2})
    assert (len(found), found["low"][10], found["high"][-1]) == (23, 10, 12.6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_edges": [1e9, 1e10]}, "is log10 of the column"),
        ({"log_edges": [10, 9]}, "increasing"),
        ({"log_edges": [10]}, "2 to 10,001 edges"),
        ({"log_edges": {"start": 8, "stop": 9, "step": 1e-9}}, "10,000 steps"),
        ({"log_edges": {"start": 8, "end": 9, "step": 1}}, "exactly the keys"),
        ({"column": "stellar_mass"}, "needs stellar_mass"),
        ({"column": "position"}, "scalar column"),
        ({"where": {"vmx": (1, 2)}}, "Did you mean vmax"),
    ],
)
def test_wrong_settings_are_refused(box, options, message):
    with pytest.raises(pe.InputError, match=message):
        pe.mass_function(box, **{"log_edges": [9, 10], "column": "mass"} | options)
