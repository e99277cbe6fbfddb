import h5py
import numpy as np
import pytest
from scipy import stats

import popengine as pe
from popengine.models.variables import standardised
from popengine.training import fitting
from popengine.training.transforms import PAPER_FLOORS

FEATURES = ["mass", "vmax", "vmax_radius", "half_mass_radius", "host_m200c", "is_satellite"]
TARGETS = ["stellar_mass", "gas_mass", "black_hole_mass", "sfr", "metallicity"]


@pytest.fixture(scope="module")
def tng(data):
    """Real subhaloes in two halves."""
    with h5py.File(data / "tng100" / "tng100-1_z0_subhalos.hdf5") as file:
        kept = np.flatnonzero((file["SubhaloFlag"][:] > 0) & (file["SubhaloMassType_dm"][:] > 0.6774))
        msun, kpc = 1e10 / 0.6774, 1 / 0.6774
        table = {
            "mass": file["SubhaloMass"][:] * msun,
            "vmax": file["SubhaloVmax"][:],
            "vmax_radius": file["SubhaloVmaxRad"][:] * kpc,
            "half_mass_radius": file["SubhaloHalfmassRad"][:] * kpc,
            "host_m200c": file["Group_M_Crit200"][:] * msun,
            "is_satellite": file["is_satellite"][:],
            "stellar_mass": file["SubhaloMassType_stars"][:] * msun,
            "gas_mass": file["SubhaloMassType_gas"][:] * msun,
            "black_hole_mass": file["SubhaloBHMass"][:] * msun,
            "sfr": file["SubhaloSFR"][:],
            "metallicity": file["SubhaloStarMetallicity"][:],
        }
    halves = np.array_split(np.random.default_rng(0).permutation(kept), 2)
    return [{name: values[half] for name, values in table.items()} for half in halves]


def test_on_real_data_the_mean_equals_scikit_learns(tng, monkeypatch):
    fit, fitted = fitting.fit_estimator, []
    monkeypatch.setattr(fitting, "fit_estimator", lambda *args: fitted.append(fit(*args)) or fitted[-1])
    model = pe.train(tng[0], features=FEATURES, targets=TARGETS)
    inputs = standardised(model.description.features, [tng[1][name] for name in FEATURES])
    found = model.predict(tng[1], mode="mean")
    for target, theirs in zip(model.description.targets, fitted[0].predict(inputs.T).T, strict=True):
        assert target.floor == PAPER_FLOORS[target.name]
        assert np.abs(np.log10(found[target.name].astype(float)) - (theirs * target.scale + target.mean)).max() < 1e-6


def test_on_real_data_draws_have_the_true_zeros_and_distributions_and_the_mean_does_not(tng):
    model, truth = pe.train(tng[0], features=FEATURES, targets=TARGETS), tng[1]
    drawn, mean = model.predict(truth), model.predict(truth, mode="mean")
    for name in TARGETS:
        assert stats.ks_2samp(drawn[name], truth[name]).statistic < 0.03
        assert (drawn[name] == 0).mean() == pytest.approx((truth[name] == 0).mean(), abs=0.03)
        assert (mean[name] > 0).all()
    assert (truth["gas_mass"] == 0).mean() > 0.4


def test_many_draws_of_a_halo_average_to_its_mean(forest, training_table):
    halo = {
        name: np.repeat(training_table[name][np.argsort(training_table["mass"])[-300]], 40_000)
        for name in forest.features
    }
    drawn, mean = forest.predict(halo), forest.predict(halo, mode="mean")
    for target in forest.description.targets:
        logs = target.transformed(drawn[target.name])
        assert logs.mean() == pytest.approx(np.log10(mean[target.name][0]), abs=4 * logs.std() / 200 + 1e-6)
    assert np.log10(drawn["stellar_mass"]).std() > 0.05


def test_a_draw_depends_on_the_seed_and_the_id(forest, training_table):
    table = {name: training_table[name] for name in forest.features}
    first, ids = forest.predict(table)["stellar_mass"], np.arange(len(training_table))
    np.testing.assert_array_equal(forest.predict(table | {"id": ids}, mode="draw", seed=0)["stellar_mass"], first)
    assert (forest.predict(table, seed=1)["stellar_mass"] != first).mean() > 0.7
    assert (forest.predict(table | {"id": ids + 1})["stellar_mass"] != first).mean() > 0.7
