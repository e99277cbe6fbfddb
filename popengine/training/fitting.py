"""From tables of haloes and their galaxies to a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from popengine.errors import InputError, checked_seed, listed
from popengine.kernels.decision import MAX_FEATURES
from popengine.models.file import MAX_BYTES
from popengine.models.model import MAX_TARGETS, Description, Model, Training
from popengine.models.variables import standardised
from popengine.selection import PAPER_CUT, Where
from popengine.training.estimators import as_forest, as_network, checked_params, fit_estimator
from popengine.training.sample import gather, open_tables
from popengine.training.transforms import fit_variable
from popengine.units import as_sequence

ALGORITHM = 1
HELD_OUT = 0.2


def train(
    tables: Any,
    *,
    features: Sequence[str],
    targets: Sequence[str],
    kind: str = "ert",
    where: Where | None = PAPER_CUT,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Model:
    """Learn galaxies' properties from their haloes'.

    Parameters
    ----------
    tables
        One table or a list of them: mappings of names to arrays, or catalogues. Values are linear, and in the
        stored units unless they carry their own. Rows that lack a value are left out and counted.
    features, targets
        Names of columns.
    kind
        "ert" for extremely randomised trees, or "ann" for a neural network.
    where
        The haloes to learn from, by default those with `mass` >= 1e10 Msun; ``{}`` is all. The model keeps this
        selection, and `populate` applies it.
    params
        For scikit-learn's `ExtraTreesRegressor` or `MLPRegressor`, over popengine's defaults.
    seed
        Decides the fit, and which 20% of the rows are held out to score it.
    """
    features, targets = checked_names(features, targets)
    params, seed = checked_params(kind, params), checked_seed(seed)
    opened, ranges = open_tables(tables, features + targets, where)
    sample = gather(opened, features + targets, ranges)
    rows = np.random.default_rng(seed).permutation(len(sample.values[features[0]]))
    held_out, fitted = np.split(rows, [round(HELD_OUT * len(rows))])
    if kind == "ert" and 4 * params["n_estimators"] * len(fitted) > MAX_BYTES:
        raise InputError(f"That forest would be over the limit of {MAX_BYTES >> 30} GiB. Lower params.n_estimators.")

    known = {name: values[fitted] for name, values in sample.values.items()}
    description = Description(
        features=[fit_variable(name, sample.columns[name], known[name]) for name in features],
        targets=[fit_variable(name, sample.columns[name], known[name]) for name in targets],
        where=sample.where,
    )
    inputs = standardised(description.features, [known[name] for name in features])
    outputs = standardised(description.targets, [known[name] for name in targets])
    estimator = fit_estimator(kind, params, seed, inputs, outputs)
    if kind == "ert":
        galaxies = np.column_stack([known[target.name].astype(target.dtype) for target in description.targets])
        model: Model = as_forest(estimator, description, inputs, galaxies)
    else:
        model = as_network(estimator, description)

    training = Training(
        params=params,
        seed=seed,
        rows={"fitted": len(fitted), "held_out": len(held_out), "incomplete": sample.incomplete},
        scores=_scores(model, {name: values[held_out] for name, values in sample.values.items()}),
        simulations=sample.simulations,
    )
    return model.with_training(training)


def checked_names(features: Any, targets: Any) -> tuple[list[str], list[str]]:
    features, targets = list(as_sequence(features)), list(as_sequence(targets))
    for role, names, most in [("features", features, MAX_FEATURES), ("targets", targets, MAX_TARGETS)]:
        if not 0 < len(names) <= most or not all(isinstance(name, str) for name in names):
            raise InputError(f"{role} must be a list of 1 to {most} column names, but is [{listed(names, 5)}].")
    every = features + targets
    if repeated := [name for name in every if every.count(name) > 1]:
        raise InputError(f"{repeated[0]} is named twice among the features and targets. Name it once.")
    if fixed := {"id", "is_satellite", "extrapolated"}.intersection(targets):
        raise InputError(f"{min(fixed)} cannot be a target: it is not a continuous quantity.")
    return [str(name) for name in features], [str(name) for name in targets]


def _scores(model: Model, truth: dict[str, np.ndarray]) -> dict[str, dict[str, float | None]]:
    """Of the mean, after the transform: in dex for a logarithmic target. None where a score is undefined."""
    predictions = model.predict(truth, mode="mean")
    scores = {}
    for target in model.description.targets:
        true, predicted = target.transformed(truth[target.name]), target.transformed(predictions[target.name])
        squared_error = np.mean((predicted - true) ** 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            found = {
                "pearson": np.corrcoef(true, predicted)[0, 1],
                "r2": 1 - squared_error / np.mean((true - target.mean) ** 2),  # the paper's equation 2
                "rms": np.sqrt(squared_error),
            }
        scores[target.name] = {name: float(score) if np.isfinite(score) else None for name, score in found.items()}
    return scores
