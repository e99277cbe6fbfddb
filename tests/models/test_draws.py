import numpy as np
import pytest
from scipy import stats

import popengine as pe
from popengine.columns import PAPER_TARGETS


def rows(table, mask):
    return {name: values[mask] for name, values in table.items()}


def metallicity_scatter(galaxies):
    resolved = (galaxies["stellar_mass"] > 1e9) & (galaxies["metallicity"] > 0)
    mass, metals = (np.log10(galaxies[name][resolved]) for name in ("stellar_mass", "metallicity"))
    return np.std(metals - np.polyval(np.polyfit(mass - 10, metals, 3), mass - 10))


@pytest.mark.parametrize("kind", ["ert", "ann", "isotonic"])
def test_on_real_haloes_never_trained_on_draws_have_the_true_zeros_and_scatter(tng, tng_forest, kind):
    known = np.random.default_rng(0).random(len(tng["mass"])) < 0.6
    features = ["vmax"] if kind == "isotonic" else tng_forest.features
    model = pe.train(rows(tng, known), features=features, kind=kind, params={}, evaluate=False)
    truth = rows(tng, ~known & (tng["mass"] >= 1e10))
    drawn, mean = model.predict(truth), model.predict(truth, mode="mean")
    for name in PAPER_TARGETS:
        assert stats.ks_2samp(drawn[name], truth[name]).statistic <= 0.04
        assert (drawn[name] == 0).mean() == pytest.approx((truth[name] == 0).mean(), abs=0.03)
        assert (mean[name] > 0).all()
    assert (truth["gas_mass"] == 0).mean() > 0.4
    assert metallicity_scatter(drawn) == pytest.approx(metallicity_scatter(truth), rel=0.15)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_on_real_data_draws_carry_on_beyond_the_training_masses(tng, tng_forest, seed):
    options = {"features": tng_forest.features, "params": {}, "evaluate": False, "seed": seed}
    model, clusters = pe.train(tng, where={"mass": (1e10, 1e13)}, **options), rows(tng, tng["mass"] > 10**13.5)
    drawn, flat = (model.predict(clusters, mode=mode) for mode in ("draw", "mean"))
    misses = [abs(np.log10(np.median(g["stellar_mass"]) / np.median(clusters["stellar_mass"]))) for g in (drawn, flat)]
    assert misses[0] < misses[1] / 2
    assert drawn["extrapolated"].all()


def test_draws_are_continuous(model):
    fresh = pe.synthetic_training_table(box_size=80, clusters=0, seed=9)
    stars = model.predict(fresh)["stellar_mass"]
    assert len(np.unique(stars)) > 0.9 * len(stars) > 2 * model.description.training.rows["fitted"]


def test_a_draw_depends_on_the_seed_and_the_id(model, training_table):
    table = {name: training_table[name] for name in model.features}
    first, ids = model.predict(table)["stellar_mass"], np.arange(len(training_table))
    np.testing.assert_array_equal(model.predict(table | {"id": ids}, mode="draw", seed=0)["stellar_mass"], first)
    assert (model.predict(table, seed=1)["stellar_mass"] != first).mean() > 0.7
    assert (model.predict(table | {"id": ids + 1})["stellar_mass"] != first).mean() > 0.7


def test_a_trend_carries_on_only_for_the_targets_that_bear_it_out():
    rng = np.random.default_rng(0)
    log_mass = rng.uniform(10, 13, 6000)
    known = {
        "mass": 10**log_mass,
        "stellar_mass": 10 ** (log_mass - 2 + rng.normal(0, 0.1, 6000)),
        "sfr": 10 ** (np.minimum(log_mass, 12.3) - 12 + rng.normal(0, 0.1, 6000)),  # rises, then saturates
        "share": np.clip(log_mass / 13 + rng.normal(0, 0.01, 6000), 0, 1),
        "morphology": 1.0 + (log_mass > 11.5),
    }
    model = pe.train(known, features=["mass"], targets=list(known)[1:], params={}, evaluate=False)
    drawn = model.predict({"mass": np.full(2000, 1e15)})
    assert np.log10(drawn["stellar_mass"]).mean() == pytest.approx(13, abs=0.1)
    assert np.log10(drawn["sfr"]).mean() == pytest.approx(0.3, abs=0.1)
    assert drawn["share"].max() == 1
    assert set(model.predict(known)["morphology"]) == {1, 2}
