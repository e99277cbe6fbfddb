import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor

import popengine as pe
from popengine.training import fitting
from popengine.training.estimators import DEFAULT_PARAMS
from popengine.training.search import PAPER_GRID, candidates_of


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "estimator", "targets", "grid"),
    [
        (
            "ert",
            ExtraTreesRegressor,
            3,
            {"n_estimators": [6, 2], "min_samples_leaf": [2, 8], "min_samples_split": [5, 15]},
        ),
        ("ert", ExtraTreesRegressor, 1, {"n_estimators": [2, 3], "bootstrap": [True, False]}),
        ("ann", MLPRegressor, 2, {"hidden_layer_sizes": [[2], [9]], "max_iter": [8]}),
    ],
)
def test_scores_and_choice_are_gridsearchcvs_on_the_fitted_rows_alone(
    training_table, monkeypatch, kind, estimator, targets, grid
):
    search, seen = fitting.search, []
    monkeypatch.setattr(fitting, "search", lambda *args: seen.extend(args[3:]) or search(*args))
    names = ["stellar_mass", "sfr", "gas_mass"][:targets]
    model = pe.train(training_table[:500], targets=names, kind=kind, grid=grid, seed=3, evaluate=False)
    theirs = GridSearchCV(estimator(random_state=3, **DEFAULT_PARAMS[kind]), grid, cv=10, refit=False)
    theirs.fit(seen[0].T, seen[1].T.squeeze())
    training = model.description.training
    assert seen[0].shape[1] == training.rows["fitted"] == 400
    np.testing.assert_allclose(training.search.r2, theirs.cv_results_["mean_test_score"], rtol=1e-6)
    assert training.params == DEFAULT_PARAMS[kind] | theirs.best_params_


def test_only_a_forest_without_params_searches_the_papers_grid():
    candidates = candidates_of("ert", None, None)
    assert {name: sorted({one[name] for one in candidates}) for name in PAPER_GRID} == PAPER_GRID
    assert len(candidates) == 64
    assert [len(candidates_of(*given, None)) for given in [("ert", {}), ("ann", None), ("isotonic", None)]] == [1] * 3
