"""scikit-learn's estimators, behind one interface: standardised (features, N) in, and (targets, N) out."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.isotonic import IsotonicRegression
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from popengine.errors import InputError, choices, one_of, whole_number
from popengine.models.trees import MAX_TREES

_ESTIMATORS = {"ert": ExtraTreesRegressor, "ann": MLPRegressor, "isotonic": IsotonicRegression}
DEFAULT_PARAMS: dict[str, dict[str, Any]] = {
    "ert": {"n_estimators": 45, "min_samples_leaf": 2, "min_samples_split": 10},  # inside the paper's grid
    "ann": {
        "hidden_layer_sizes": [45],
        "activation": "tanh",
        "learning_rate_init": 0.003,
        "max_iter": 1000,
        # scikit-learn's own rule stops before the rare massive haloes are fitted.
        "tol": 1e-5,
        "n_iter_no_change": 20,
    },
    "isotonic": {"increasing": "auto", "out_of_bounds": "clip"},
}


def as_plain(given: Any, *, name: str) -> dict[str, Any]:
    try:
        return json.loads(json.dumps(dict(given or {}), default=lambda v: np.asarray(v).tolist(), allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        raise InputError(f"{name} is {given!r}, but must map scikit-learn's names to plain values.") from None


def checked_params(kind: str, params: Mapping[str, Any] | None) -> dict[str, Any]:
    """The user's over our defaults, as plain data."""
    estimator, given = _ESTIMATORS[one_of(kind, _ESTIMATORS, name="kind")](), as_plain(params, name="params")
    if unknown := [name for name in given if name not in estimator.get_params()]:
        advice = choices(unknown[0], estimator.get_params())
        raise InputError(f"params names {unknown[0]}, which {type(estimator).__name__} does not take. {advice}")
    settings = DEFAULT_PARAMS[kind] | given
    try:
        estimator.set_params(**settings)._validate_params()
    except ValueError as error:
        raise InputError(f"params: {error}") from None
    if kind == "ert":
        whole_number(settings["n_estimators"], 1, MAX_TREES, name="params.n_estimators")
    return settings


@contextmanager
def fitting_conditions() -> Iterator[None]:
    """One BLAS thread, with which a small network trains sooner and comes out the same on any number of cores.

    Both settings are the whole process's. Tasks that are threads must run inside one outer use of this, which puts
    them right afterwards.
    """
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Confidence interval of the Spearman|An input array is constant")
        yield


def fit_estimator(
    kind: str, params: dict[str, Any], seed: int, inputs: np.ndarray, outputs: np.ndarray, threads: int = 1
) -> Any:
    ours = {"ert": {"random_state": seed, "n_jobs": threads}, "ann": {"random_state": seed}, "isotonic": {}}[kind]
    estimator, y = _ESTIMATORS[kind](**ours | params), outputs[0] if len(outputs) == 1 else outputs.T
    try:
        if kind == "ert":
            return estimator.fit(inputs.T, y)
        with fitting_conditions():
            if kind == "ann":
                return estimator.fit(inputs.T, y)
            return MultiOutputRegressor(estimator).fit(inputs.T, outputs.T)
    except (ValueError, TypeError) as error:
        raise InputError(f"scikit-learn cannot fit with these params: {error}") from None


def predicted(estimator: Any, inputs: np.ndarray) -> np.ndarray:
    return estimator.predict(inputs.T).reshape(inputs.shape[1], -1).T
