import dask
import numpy as np
import pytest
from scipy.stats import qmc

import popengine as pe
from popengine.statistics.regions import regions_across
from tests.twins import awkward_positions, separations


def clustered(seed, count):
    """Clumps of two sizes in a box of 100. Their number is fixed, as a periodic simulation's mean density is."""
    rng = np.random.default_rng(seed)
    centres = rng.random((400, 3)) * 100
    parent = np.repeat(np.arange(len(centres)), rng.poisson(count / 400, len(centres)))
    return (centres[parent] + rng.normal(size=(len(parent), 3)) * rng.choice([1, 5], len(parent))[:, None]) % 100


@pytest.mark.parametrize("count", [1000, 8000])
def test_errors_match_the_true_scatter_of_independent_boxes(ingest, count):
    found, edges = [], np.geomspace(1, 100 / 7, 5)
    with dask.config.set(scheduler="synchronous"):
        for seed in range(120):
            position = clustered(seed, count)
            box = ingest({"position": position})
            wp, xi = pe.wp(box, rp_edges=edges, pi_max=20), pe.xi(box, r_edges=edges)
            found.append(
                np.hstack([[np.asarray(t[n]), np.asarray(t[f"{n}_error"])] for t, n in [(wp, "wp"), (xi, "xi")]])
            )
    values, errors = np.swapaxes(found, 0, 1)
    ratios = np.sqrt((errors**2).mean(axis=0)) / values.std(axis=0, ddof=1)
    assert 0.75 < ratios.min() <= ratios.max() < 1.3, ratios


def test_mass_function_errors_match_the_true_scatter_where_poisson_errors_do_not(ingest):
    found = []
    for rng in map(np.random.default_rng, range(120)):
        clumps = rng.poisson(300)  # of ten galaxies each, all of one mass
        table = {
            "position": np.repeat(rng.random((clumps, 3)) * 100, 10, axis=0),
            "mass": np.repeat(rng.uniform(1, 99, clumps), 10),
        }
        phi = pe.mass_function(ingest(table), column="mass", log_edges=[0, 1, 2])
        found.append([phi[name].value for name in ("phi", "phi_jackknife_error", "phi_error")])
    values, *errors = np.swapaxes(found, 0, 1)
    jackknife, poisson = np.sqrt(np.square(errors).mean(axis=1)) / values.std(axis=0, ddof=1)
    assert poisson.max() < 0.4 < 0.75 < jackknife.min() <= jackknife.max() < 1.3


@pytest.mark.parametrize("crossed", [False, True])
@pytest.mark.parametrize("pi_max", [20, None])
def test_replicates_equal_landy_szalay_with_random_points_and_weighted_pairs(ingest, pi_max, crossed):
    position, edges, across = clustered(0, 900), np.array([8, 20, 35]), 3
    side = np.arange(len(position)) % 3
    selections = {"where": {"side": (0, 2)}, "cross": {"side": (1, 3)}} if crossed else {}
    galaxies = ingest({"position": position, "side": side})
    if pi_max:
        found = pe.wp(galaxies, rp_edges=edges, pi_max=pi_max, jackknife=9, **selections)["replicates"].value / (
            2 * pi_max
        )
    else:
        found = pe.xi(galaxies, r_edges=edges, jackknife=9, **selections)["replicates"]

    def region(points):
        return (points[..., :2] % 100 * across / 100).astype(int) @ [across, 1]

    def weights(one, other):
        """(regions, ...): of pairs whose ends lie in these regions."""
        ends = np.array([(one == k) * 1 + (other == k) for k in range(9)])
        return np.choose(ends, [1, 1 - 9 / (2 + 2**0.5 * 8), 0])

    regions = np.arange(9)
    one, other = (position[side < 2], position[side > 0]) if crossed else (position, position)
    gaps = separations(one, other, 100)
    distance = np.linalg.norm(gaps[..., : 2 if pi_max else 3], axis=2)
    pair_weights = weights(region(one)[:, None], region(other)) * gaps.any(axis=2)
    for row, (low, high) in enumerate(zip(edges, edges[1:], strict=False)):  # noqa: RUF007
        steps = (2 * qmc.Sobol(3, seed=0).random(2048) - 1) * high * [1, 1, not pi_max]
        steps = steps[(np.linalg.norm(steps, axis=1) >= low) & (np.linalg.norm(steps, axis=1) < high)]
        share = (np.pi * (high**2 - low**2) * 2 * pi_max if pi_max else 4 / 3 * np.pi * (high**3 - low**3)) / 1e6
        inside = (distance >= low) & (distance < high) & (gaps[..., 2] < (pi_max or 99))
        dd = (pair_weights * inside).sum(axis=(1, 2)) / pair_weights.sum(axis=(1, 2)) / share
        lattice = (np.indices((60, 60, 1)).reshape(3, -1).T + 0.5) * 100 / 60
        dr1, dr2, rr = (
            weights(region(p)[:, None], region(p[:, None] + steps)).mean(axis=(1, 2))
            / weights(region(p)[:, None], regions).mean(axis=(1, 2))
            for p in (one, other, lattice)
        )
        expected = (dd - dr1 - dr2 + rr) / rr
        np.testing.assert_allclose(found[row], expected, atol=0.12 * expected.std())


def test_covariance_and_errors_follow_from_the_replicates(box):
    wp = pe.wp(box, rp_edges=[0.5, 1, 2, 5], pi_max=10, jackknife=25)
    phi = pe.mass_function(box, column="mass", log_edges=[10, 11, 12, 13], jackknife=25)
    for table, error in [(wp, "wp_error"), (phi, "phi_jackknife_error")]:
        assert (table["covariance"].shape, table["replicates"].shape, table.meta["jackknife"]) == ((3, 3), (3, 25), 25)
        np.testing.assert_allclose(table["covariance"].value, 24 * np.cov(table["replicates"].value, bias=True))
        np.testing.assert_allclose(table[error].value ** 2, table["covariance"].value.diagonal())
    position, mass = box["position"].compute(), box["mass"].compute()
    outside = (position[:, 0] >= 10) | (position[:, 1] // 10 != 2)
    np.testing.assert_allclose(
        phi["replicates"].value[:, 2], np.histogram(mass[outside], 10.0 ** np.arange(10, 14))[0] / (50**3 * 24 / 25)
    )
    plain = pe.wp(box, rp_edges=[0.5, 1, 2, 5], pi_max=10, jackknife=0)
    assert "wp_error" not in plain.colnames
    np.testing.assert_array_equal(plain["wp"], wp["wp"])


@pytest.mark.parametrize("cross", [None, {}])
def test_corrfunc_gives_the_same_replicates(corrfunc, ingest, cross):
    galaxies = ingest({"position": awkward_positions(4, 900)})
    for statistic, options in [(pe.wp, {"rp_edges": [0, 3, 22], "pi_max": 9}), (pe.xi, {"r_edges": [0, 3, 22]})]:
        ours, theirs = (
            statistic(galaxies, jackknife=25, cross=cross, counter=c, **options) for c in ("popengine", "corrfunc")
        )
        np.testing.assert_array_equal(ours["replicates"], theirs["replicates"])


def test_galaxies_all_in_one_region_have_no_errors_and_say_so(ingest):
    found = pe.wp(ingest({"position": np.random.default_rng(0).random((50, 3))}), rp_edges=[0, 2], pi_max=5)
    assert (found["note"][0], np.isnan(found["wp_error"][0]), found["covariance"].value.tolist()) == (
        "all in one region",
        True,
        [[0]],
    )
    assert np.isfinite(found["wp"][0])


@pytest.mark.parametrize(
    ("bins", "reach", "across"),
    [(10, 0.01, 8), (10, 0.08, 6), (10, 0.45, 4), (17, 0.45, 5), (70, 0, 9), (999, 0, 16)],
)
def test_auto_keeps_regions_twice_as_wide_as_the_reach_and_more_than_the_bins(bins, reach, across):
    assert regions_across("auto", bins=bins, reach=reach) == across
