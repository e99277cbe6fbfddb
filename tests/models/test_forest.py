import numpy as np
import pytest

import popengine as pe
from popengine.models.variables import standardised
from popengine.training import fitting
from popengine.training.transforms import PAPER_FLOORS


def test_on_real_data_the_mean_equals_scikit_learns(tng, tng_forest, monkeypatch):
    fit, fitted = fitting.fit_estimator, []
    monkeypatch.setattr(fitting, "fit_estimator", lambda *args: fitted.append(fit(*args)) or fitted[-1])
    model = pe.train(tng, features=tng_forest.features, params={}, evaluate=False)
    assert model.fingerprint == tng_forest.fingerprint
    inputs = standardised(model.description.features, [tng[name] for name in model.features])
    found = model.predict(tng, mode="mean")
    for target, theirs in zip(model.description.targets, fitted[0].predict(inputs.T).T, strict=True):
        assert target.floor == PAPER_FLOORS[target.name]
        assert np.abs(np.log10(found[target.name].astype(float)) - (theirs * target.scale + target.mean)).max() < 2e-6


def test_on_real_data_it_beats_both_baselines(tng_forest):
    baselines = [scores["stellar_mass"]["pearson"] for scores in tng_forest.evaluation.baselines.values()]
    assert len(baselines) == 2
    assert tng_forest.scores["stellar_mass"]["pearson"] > max(0.965, *baselines)


def test_unshifted_draws_of_a_halo_average_to_its_mean(forest, training_table):
    unshifted = forest.extended({"trend": 0 * forest.arrays["trend"]})
    row = training_table[np.argsort(training_table["mass"])[-300]]
    halo = {name: np.repeat(row[name], 40_000) for name in forest.features}
    drawn, mean = unshifted.predict(halo), forest.predict(halo, mode="mean")
    for target in forest.description.targets:
        logs = target.transformed(drawn[target.name])
        assert logs.mean() == pytest.approx(np.log10(mean[target.name][0]), abs=4 * logs.std() / 200 + 1e-6)
