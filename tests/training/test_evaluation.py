import numpy as np
import pytest
from scipy import stats
from sklearn.isotonic import IsotonicRegression

import popengine as pe
from popengine.columns import PAPER_TARGETS


def test_scores_are_those_of_the_held_out_values(model):
    for target, values in zip(model.description.targets, model.arrays["held_out"].swapaxes(0, 1), strict=True):
        true, mean = np.log10(np.where(values[:2] > 0, values[:2], target.floor))
        expected = {
            "pearson": stats.pearsonr(true, mean).statistic,
            "r2": 1 - np.sum((true - mean) ** 2) / np.sum((true - target.mean) ** 2),
            "mse": np.mean((true - mean) ** 2),
            "within_0p2": np.mean(np.abs(true - mean) < 0.2),
        }
        assert model.scores[target.name] == pytest.approx(expected, rel=1e-3)
        assert model.evaluation.draws[target.name]["ks"] == pytest.approx(
            stats.ks_2samp(values[0], values[2]).statistic
        )


def test_changing_the_held_out_rows_changes_the_scores_and_nothing_else(training_table):
    table = training_table[:2000].copy()
    options = {"grid": {"n_estimators": [2, 3]}, "where": {}}
    model = pe.train(table, **options)
    held_out = np.isin(table["stellar_mass"], model.arrays["held_out"][0, 0]) & (table["stellar_mass"] > 0)
    for name in ("mass", "vmax", "stellar_mass", "gas_mass"):
        table[name][held_out] *= 7
    again = pe.train(table, **options)
    assert again.fingerprint == model.fingerprint
    assert again.description.training.search == model.description.training.search
    assert again.scores != model.scores


def test_the_isotonic_kind_is_scikit_learns_and_is_the_baseline(isotonic, forest):
    (feature,), target = isotonic.description.features, isotonic.description.targets[0]
    known = (
        isotonic.arrays["anchors"] * feature.scale + feature.mean,
        target.transformed(isotonic.arrays["galaxies"][:, 0]),
    )
    vmax = np.geomspace(10, 3000, 300)
    expected = IsotonicRegression(out_of_bounds="clip").fit(*known).predict(np.log10(vmax))
    np.testing.assert_allclose(
        np.log10(isotonic.predict({"vmax": vmax}, mode="mean")["stellar_mass"]), expected, atol=2e-3
    )
    assert forest.evaluation.baselines["vmax"]["sfr"] == pytest.approx(isotonic.scores["sfr"], rel=1e-3)


@pytest.mark.parametrize("kind", ["ert", "ann"])
def test_importance_finds_each_targets_feature_and_scores_tell_simulations_apart(kind):
    rng = np.random.default_rng(0)

    def simulation(rows, noise):
        a, b, idle = rng.normal(size=(3, rows))
        return {"a": a, "b": b, "idle": idle, "y": a + rng.normal(0, noise, rows), "z": b}

    tables = [simulation(3000, 0.1), simulation(300, 1)]
    model = pe.train(tables, features=["a", "b", "idle"], targets=["y", "z"], kind=kind, where={}, params={})
    found = model.evaluation
    np.testing.assert_allclose(
        [found.importance[name] for name in ("y", "z", "overall")], [[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0]], atol=0.07
    )
    assert found.simulations["table 1"]["y"]["mse"] < 0.05 < 0.6 < found.simulations["table 2"]["y"]["mse"]
    errors = [found.learning_curve[size]["z"]["mse"] for size in sorted(found.learning_curve)]
    assert list(found.learning_curve) == [41, 165, 660, 2640]
    assert errors[-1] < errors[0]


def test_the_figures_are_drawn_from_the_saved_file(model, tmp_path):
    model.save(tmp_path / "model")
    names = [path.stem for path in pe.save_evaluation(tmp_path / "model", tmp_path / "figures")]
    assert names == ["scores", "predicted", "distributions", "importance", "learning_curve"]
    (tmp_path / "figures" / "twins.png").write_text("mine")
    with pytest.raises(pe.InputError, match="did not write"):
        pe.save_evaluation(model, tmp_path / "figures")


def test_zooms_restore_the_massive_end_that_a_small_box_lacks(new_path):
    def matched(**options):
        pair = pe.synthetic_pair(**options)
        dmo, hydro = (pe.ingest(table, new_path()) for table in pair[:2])
        return pe.match(dmo, hydro, new_path(), dmo_particles=pair.dmo_particles, hydro_particles=pair.hydro_particles)

    small, zooms = matched(box_size=30, seed=1), matched(box_size=10, clusters=30, seed=2)
    large, edges = pe.synthetic_box(new_path(), box_size=250, galaxies=True), [10, 11, 11.6, 13]
    alone, together = (pe.train(tables, params={"n_estimators": 15}) for tables in (small, [small, zooms]))
    without, with_zooms, drawn = (
        pe.mass_function(pe.populate(large, model, new_path(), mode=mode), log_edges=edges)["count"]
        / pe.mass_function(large, log_edges=edges)["count"]
        for model, mode in [(alone, "mean"), (together, "mean"), (together, "draw")]
    )
    assert without[-1] < 0.1 < 0.5 < with_zooms[-1]  # the mean lacks the scatter that feeds the tail
    assert (without[0], with_zooms[0]) == pytest.approx((1, 1), abs=0.15)
    np.testing.assert_allclose(drawn, 1, atol=0.25)

    assert list(together.evaluation.twins) == [small.path.name]  # the zooms are no fair volume
    curves = together.evaluation.twins[small.path.name]
    assert np.sum(curves["mass_function"].predicted) == pytest.approx(np.sum(curves["mass_function"].true), rel=0.1)
    options = {"rp_edges": np.geomspace(0.075, 7.5, 10), "pi_max": 7.5, "where": {"stellar_mass": (1e9, 10**9.5)}}
    twins = pe.populate(small, together, new_path()), pe.open_catalogue(small.path / small.header.twin.path)
    direct = [pe.wp(twin, **options)["wp"].value for twin in twins]
    np.testing.assert_allclose([curves["wp 9-9.5"].predicted, curves["wp 9-9.5"].true], direct)
    assert {path.stem for path in pe.save_evaluation(together, new_path())} >= {"twins", "simulations"}
    assert together.targets == list(PAPER_TARGETS)
