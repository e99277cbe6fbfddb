import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

import popengine as pe
from popengine.statistics import gnedin
from popengine.statistics.mass_history import log_hoeft_mass
from tests.baryon_data import COSMOLOGY, MEAN, dwarfs, weights_file

OPTIONS = {"box_size": 10, "redshift": 6, "cosmology": COSMOLOGY}


def equation_21(mass, log_mc, alpha=2):
    return (1 + (2 ** (alpha / 3) - 1) * (mass / 10**log_mc) ** -alpha) ** (-3 / alpha)


def planted(count, log_mc=7.4, alpha=2, seed=0):
    table = dwarfs(count, seed)
    fractions = equation_21(table["mass"], log_mc, alpha) * np.random.default_rng([seed, 1]).uniform(0.7, 1.3, count)
    return table | {"baryon_fraction": np.where(table["is_satellite"], 0.9, MEAN * fractions)}


@pytest.mark.parametrize("fit_all", [False, True])
@pytest.mark.parametrize(("log_mc", "alpha", "fixed"), [(7.4, 2, 2), (7.1, 1.2, None), (7.8, 3, None)])
def test_the_fit_recovers_planted_values_and_is_that_to_single_haloes(ingest, log_mc, alpha, fixed, fit_all):
    table = planted(60_000, log_mc, alpha)
    meta = pe.characteristic_mass(ingest(table, **OPTIONS), alpha=fixed, fit_all=fit_all).meta
    assert abs(meta["log_mc"] - log_mc) < 4 * meta["log_mc_error"] < 0.02
    assert abs(meta["alpha"] - alpha) <= 4 * meta["alpha_error"] < 0.6
    assert not meta["approximate"]
    for least, tolerance in [(0, 0.01), (10 ** meta["log_fitted_from"], 1e-4)]:
        rows = ~table["is_satellite"] & (table["mass"] >= least)
        single, _ = curve_fit(
            equation_21,
            table["mass"][rows],
            table["baryon_fraction"][rows] / MEAN,
            [7.5, 2][: 2 - bool(fixed)],
            bounds=(0.1, 20),
        )
        assert meta["log_mc"] == pytest.approx(single[0], abs=tolerance)


def test_errors_match_the_scatter_of_independent_samples():
    fits = []
    for seed in range(100):
        table = planted(8000, seed=seed)
        mass, fractions = (table[name][~table["is_satellite"]] for name in ("mass", "baryon_fraction"))
        fits.append(gnedin.fit_curve(gnedin.Cells.of(mass).moments(fractions), MEAN, None, False))
    log_mc, log_mc_error, alpha, alpha_error, _ = np.transpose(fits)
    assert [log_mc_error.mean() / log_mc.std(), alpha_error.mean() / alpha.std()] == pytest.approx([1, 1], abs=0.25)


@given(st.integers(300, 3000))
def test_no_number_depends_on_the_chunking(ingest, chunk_rows):
    table = planted(2000)
    one, other = (pe.characteristic_mass(ingest(table, chunk_rows=rows, **OPTIONS)) for rows in (chunk_rows, 2000))
    assert one.meta | {"catalogue": 0} == other.meta | {"catalogue": 0}
    assert all(np.array_equal(one[name], other[name]) for name in one.colnames)
    rows = ~table["is_satellite"] & (table["mass"] >= 1e7) & (table["mass"] < 10**7.2)
    fractions = table["baryon_fraction"][rows] / MEAN
    (row,) = one[one["low"] == 7]
    assert [row["count"], row["mean"], row["scatter"]] == pytest.approx(
        [rows.sum(), fractions.mean(), fractions.std()], rel=1e-5
    )


def test_a_higher_mass_floor_leaves_the_published_networks_mass_where_it_was_or_unconstrained(data, ingest, new_path):
    table, found = dwarfs(60_000, least=1e6), []
    for floor in np.arange(6, 8.1, 0.25):
        halos = pe.tidal_forces(ingest(table, where={"mass": (10**floor, None)}, **OPTIONS), new_path())
        gas = pe.reionize(halos, new_path(), redshift=9)
        found.append(pe.characteristic_mass(pe.populate(gas, data / "sullivan2018" / "NN50.weights", new_path())).meta)
    assert [meta["log_mc"] for meta in found] == [found[0]["log_mc"]] * 5 + [None] * 4
    assert 7.2 < found[0]["log_mc"] < 7.6
    assert (found[-1]["note"], found[-1]["log_mc_low"]) == ("not constrained", None)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"where": {"mass": (3e7, None)}}, "lies below 0.4 of"),
        ({"provenance": {"particle_mass": 6e5}}, "lies below 0.4 of"),
        ({"where": {"mass": (None, 3e7)}}, "lies above 0.6 of"),
        ({"where": {"mass": (1e19, None)}}, "below 0.4 or above 0.6"),
    ],
)
def test_without_resolved_bins_on_both_sides_there_is_no_number(ingest, options, reason):
    (row,) = pe.characteristic_masses(ingest(planted(20_000), **OPTIONS | options))
    assert row["note"] == "not constrained"
    assert reason in row["reason"]
    assert np.isnan(row["log_mc"])


def test_a_low_plateau_is_remarked_on(ingest):
    table = planted(20_000)
    lowered = table | {"baryon_fraction": 0.66 * table["baryon_fraction"]}
    assert pe.characteristic_mass(ingest(table, **OPTIONS)).meta["reason"] == ""
    assert "no bin rises above 0." in pe.characteristic_mass(ingest(lowered, **OPTIONS)).meta["reason"]


def test_the_spread_is_what_other_prescriptions_really_give(ingest, new_path, tmp_path):
    halos = ingest(dwarfs(8000) | {"tidal_force": np.full(8000, 0.3), "virial_ratio": np.ones(8000)}, **OPTIONS)

    def measured(**parameters):
        gas = pe.reionize(halos, new_path(), redshift=8, **parameters)
        return pe.characteristic_mass(
            pe.populate(gas, weights_file(tmp_path), new_path(), rescale={"temperature_ratio": 1.2})
        ).meta

    meta = measured()
    masses = [
        measured(temperature=v["temperature"], shielded_fraction=v["shielded_fraction"])["log_mc"]
        for v in meta["variants"]
    ]
    assert [variant["log_mc"] for variant in meta["variants"]] == pytest.approx(masses, abs=1e-4)
    assert [meta["log_mc_low"], meta["log_mc_high"]] == pytest.approx([min(masses), max(masses)], abs=1e-4)
    assert meta["log_mc_high"] - meta["log_mc_low"] > 0.3
    assert meta["approximate"]


def test_a_series_is_in_order_of_time_with_its_ionised_fractions(ingest):
    tables = {z: planted(5000, log_mc) for z, log_mc in [(6, 7.6), (9, 7.2)]}
    snapshots = [
        ingest(table | {"ionised_fraction": np.where(table["mass"] < 1e8, 1, 0.3)}, **OPTIONS | {"redshift": z})
        for z, table in tables.items()
    ]
    series = pe.characteristic_masses(snapshots, alpha=2)
    assert series["redshift"].tolist() == [9, 6]
    assert series["log_mc"].tolist() == pytest.approx([7.2, 7.6], abs=0.02)
    mass = tables[6]["mass"][~tables[6]["is_satellite"]]
    assert series["ionised_fraction"][1] == pytest.approx(
        np.average(np.where(mass < 1e8, 1, 0.3), weights=mass), rel=0.01
    )


def test_hoefts_fit():
    assert 10 ** log_hoeft_mass(0, 0.7, 0.3) == pytest.approx(1e10 / 0.7 * 0.73**1.5)
    tau, x = 0.73 * 5**0.18 / np.e, np.array([0.3, 37.5 / 38.2]) - 1
    today, then = (178 + 82 * x - 39 * x**2) / (1 + x)
    assert 10 ** log_hoeft_mass(4, 1, 0.3) == pytest.approx(1e10 * (tau / 5) ** 1.5 * (today / then) ** 0.5, rel=1e-3)


def test_faults_are_named(ingest):
    table = planted(100)
    unmarked = ingest({name: table[name] for name in ("position", "mass", "baryon_fraction")}, **OPTIONS)
    assert pe.characteristic_mass(unmarked, all_distinct=True).meta["galaxies"] == 100
    for halos, options, message in [
        (unmarked, {}, "no is_satellite"),
        (unmarked, {"alpha": 0}, "alpha is 0"),
        (ingest(table), {}, "lacks omega_b, omega_m"),
        (ingest(table | {"baryon_fraction": np.full(100, 1.1)}, **OPTIONS), {}, "not in units of the cosmic mean"),
    ]:
        with pytest.raises(pe.InputError, match=message):
            pe.characteristic_mass(halos, **options)
