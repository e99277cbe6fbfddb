import astropy.units as u
import numpy as np
import pytest

import popengine as pe
from popengine.models.variables import standardised
from popengine.training import fitting

QUICK = {"features": ["mass"], "targets": ["stellar_mass"], "params": {"n_estimators": 3}}


def table(rows=500):
    mass = np.geomspace(1e9, 1e14, rows)
    return {"mass": mass, "stellar_mass": np.where(np.arange(rows) % 5, mass / 50, 0)}


def test_the_fit_sees_four_fifths_of_the_selection_after_the_papers_transforms(monkeypatch):
    fit, seen = fitting.fit_estimator, []
    monkeypatch.setattr(fitting, "fit_estimator", lambda *args: seen.extend(args[3:5]) or fit(*args))
    model = pe.train(table(), **QUICK)
    assert model.where == {"mass": (1e10, None)}
    assert model.description.training.rows == {"fitted": 320, "held_out": 80, "incomplete": 0, "contaminated": 0}
    for matrix in seen:
        assert (matrix.shape, matrix.mean(), matrix.std()) == ((1, 320), pytest.approx(0, abs=1e-5), pytest.approx(1))
    feature, target = model.description.features[0], model.description.targets[0]
    mass, stars = 10 ** (seen[0][0] * feature.scale + feature.mean), 10 ** (seen[1][0] * target.scale + target.mean)
    assert mass.min() >= 1e10
    assert (np.isclose(stars, 1e5, rtol=1e-4) | np.isclose(stars, mass / 50, rtol=1e-4)).all()
    assert 0.1 < np.isclose(stars, 1e5, rtol=1e-4).mean() < 0.3


def test_scores_are_of_rows_that_the_fit_never_saw():
    rng = np.random.default_rng(0)
    noise = {"mass": 10 ** rng.uniform(10, 12, 2000), "stellar_mass": 10 ** rng.normal(9, 0.5, 2000)}
    memorising = QUICK | {"params": {"min_samples_leaf": 1, "min_samples_split": 2}}
    scores = pe.train(noise, **memorising).scores["stellar_mass"]
    assert abs(scores["pearson"]) < 0.15
    assert scores["r2"] < 0 < 0.25 < scores["mse"]


@pytest.mark.parametrize("kind", ["ert", "ann"])
def test_the_seed_decides_the_model(kind):
    options = QUICK | {"kind": kind, "params": {"n_estimators": 3} if kind == "ert" else {"max_iter": 5}}
    fingerprints = [pe.train(table(), seed=seed, **options).fingerprint for seed in (1, 1, 2)]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_several_tables_are_one_and_a_catalogue_is_a_table_for_any_chunking(ingest):
    whole = table()
    halves = [{name: values[part] for name, values in whole.items()} for part in (slice(0, 200), slice(200, None))]
    assert pe.train(halves, **QUICK).fingerprint == pe.train(whole, **QUICK).fingerprint
    whole["position"] = np.random.default_rng(0).random((500, 3)) * 100
    assert len({pe.train(ingest(whole, chunk_rows=rows), **QUICK).fingerprint for rows in (64, 1000)}) == 1


def test_rows_without_a_value_are_left_out_and_counted(caplog):
    holed = table()
    holed["stellar_mass"][-10:] = np.nan
    assert pe.train(holed, where={}, **QUICK).description.training.rows["incomplete"] == 10
    assert "leaves out 10" in caplog.text


@pytest.mark.parametrize("kind", ["ert", "ann"])
def test_the_users_own_columns_may_be_signed_constant_or_beyond_float32(kind):
    x = np.random.default_rng(0).uniform(-1, 1, 1500)
    own = {
        "x": x,
        "same": np.full(1500, 7),
        "colour": 3 * x,
        "luminosity": 10 ** (42 + 2 * x),
        "debt": -(10 ** (2 * x)),
    }
    model = pe.train(
        own, features=["x", "same"], targets=["colour", "luminosity", "debt"], kind=kind, where={}, params={}
    )
    found = model.predict({"x": [-0.5, 0.5], "same": [7, 7]}, mode="mean")
    np.testing.assert_allclose(
        [found[name] for name in model.targets], [[-1.5, 1.5], [1e41, 1e43], [-0.1, -10]], rtol=0.1
    )
    assert np.isfinite(standardised(model.description.features, [x, own["same"]])).all()


def test_a_users_column_in_another_unit_is_refused():
    own = table() | {"size": np.arange(500.0) * u.kpc}
    model = pe.train(own, **QUICK | {"features": ["size"]})
    with pytest.raises(pe.InputError, match="size is in Mpc, but the model was trained on kpc"):
        model.predict({"size": [1] * u.Mpc})
    with pytest.raises(pe.InputError, match="different units"):
        pe.train([own, own | {"size": own["size"].to(u.Mpc)}], **QUICK | {"features": ["size"]})


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"features": ["vmax"]}, "needs vmax"),
        ({}, {"features": []}, "1 to 63 column names"),
        ({}, {"targets": ["mass"]}, "mass is named twice"),
        ({"vmax": np.ones(500)}, {"kind": "isotonic", "features": ["mass", "vmax"]}, "takes one feature"),
        ({}, {"grid": {"max_depth": 3}}, "list of values"),
        ({}, {"kind": "forest"}, "kind cannot be"),
        ({}, {"params": {"n_estimator": 3}}, "Did you mean n_estimators"),
        ({}, {"params": {"min_samples_leaf": -1}}, "min_samples_leaf"),
        ({}, {"params": {"n_estimators": 10**9}}, "n_estimators"),
        ({}, {"where": {"vmax": (1, 2)}}, "needs vmax"),
        ({"mass": table()["mass"] / 1e10}, {}, "at least 10 rows"),
        ({"stellar_mass": np.linspace(-1, 1, 500)}, {"where": {}}, "negative values"),
        ({"velocity": np.ones((500, 3))}, {"features": ["velocity"]}, "is a vector"),
    ],
)
def test_bad_input_is_refused(changes, options, message):
    with pytest.raises(pe.InputError, match=message):
        pe.train(table() | changes, **QUICK | options)
