"""What the held-out rows say of a model (Lovell et al. 2022, sections 4 and 6, and appendix B)."""

from collections.abc import Mapping
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import ks_2samp

from popengine.columns import STANDARD
from popengine.execution.graph import map_tasks
from popengine.models.description import Evaluation, Scores
from popengine.models.model import HELD_OUT, Model
from popengine.models.variables import standardised
from popengine.training.estimators import DEFAULT_PARAMS, fit_estimator, fitting_conditions, predicted
from popengine.training.scoring import defined, score
from popengine.training.transforms import fit_variable

BASELINES = ("mass", "vmax")
_SHARES = (1 / 64, 1 / 16, 1 / 4)  # of the fitted rows, for the learning curve
_LEAST_ROWS = 10
_IMPORTANCE_ROWS, _IMPORTANCE_TREES = 30_000, 10  # importances settle long before predictions do
_MOST_KEPT = 20_000  # held-out rows, for figures


class Rows(NamedTuple):
    """One side of the split, shuffled."""

    columns: Mapping[str, np.ndarray]
    inputs: np.ndarray
    outputs: np.ndarray
    origin: np.ndarray


def evaluated(model: Model, estimator: Any, fitted: Rows, held_out: Rows) -> Model:
    """The model with its evaluation. Whatever is fitted here sees only the `fitted` rows."""
    training, targets = model.description.training, model.description.targets
    means = model.standardised_mean(held_out.inputs)
    by_mode = [held_out.columns, *(model.apply(held_out.columns, mode, 0) for mode in ("mean", "draw"))]
    values = np.array([[table[name] for name in model.targets] for table in by_mode], np.float64)
    refits = _refit(model, fitted, held_out)
    importance = refits.importance or _permutation_importance(model, held_out)
    if model.kind == "ert":
        importance = {"overall": estimator.feature_importances_.tolist()} | importance
    evaluation = Evaluation(
        baselines={name: found for name in BASELINES if (found := _baseline(model, name, fitted, held_out))},
        simulations={
            name: score(targets, held_out.outputs[:, own], means[:, own])
            for number, name in enumerate(model.simulations)
            if (own := held_out.origin == number).any()
        },
        draws={
            name: defined(
                {
                    "ks": ks_2samp(true, drawn, method="asymp").statistic,
                    "zeros": np.mean(drawn == 0),
                    "true_zeros": np.mean(true == 0),
                }
            )
            for name, true, drawn in zip(model.targets, values[0], values[2], strict=True)
        },
        importance=importance,
        learning_curve=refits.learning_curve | {len(fitted.origin): training.scores},
    )
    return model.extended({HELD_OUT: values[..., :_MOST_KEPT].copy()}, training=training.replace(evaluation=evaluation))


def _baseline(model: Model, name: str, fitted: Rows, held_out: Rows) -> Scores | None:
    if name not in fitted.columns or not all(np.isfinite(rows.columns[name]).all() for rows in (fitted, held_out)):
        return None
    variable = fit_variable(name, STANDARD[name], fitted.columns[name])
    known, new = (standardised([variable], [rows.columns[name]]) for rows in (fitted, held_out))
    estimator = fit_estimator("isotonic", DEFAULT_PARAMS["isotonic"], 0, known, fitted.outputs)
    return score(model.description.targets, held_out.outputs, predicted(estimator, new))


class _Refits(NamedTuple):
    learning_curve: dict[int, Scores]
    importance: dict[str, list[float]]  # for each target of a forest


def _refit(model: Model, fitted: Rows, held_out: Rows) -> _Refits:
    training, data = model.description.training, (fitted.inputs, fitted.outputs, held_out.inputs)
    sizes = [size for share in _SHARES if (size := int(share * len(fitted.origin))) >= _LEAST_ROWS]
    alone = range(len(model.targets) * (model.kind == "ert"))
    tasks: list[Any] = [partial(_fit_some, model.kind, training.params, training.seed, size) for size in sizes]
    tasks += [partial(_importance, training.params, training.seed, target) for target in alone]
    with fitting_conditions():
        found = map_tasks(call, tasks, name="evaluate", shared=data)
    return _Refits(
        {
            size: score(model.description.targets, held_out.outputs, one)
            for size, one in zip(sizes, found, strict=False)
        },
        dict(zip(model.targets, found[len(sizes) :], strict=False)),
    )


def _fit_some(kind: str, params: dict[str, Any], seed: int, size: int, *data: np.ndarray) -> np.ndarray:
    inputs, outputs, new = data
    if kind == "ann" and size < 100:
        params = params | {"early_stopping": False}  # too few to hold any back
    if kind == "ert":
        params = params | {"oob_score": False}
    return predicted(fit_estimator(kind, params, seed, inputs[:, :size], outputs[:, :size]), new)


def _importance(params: dict[str, Any], seed: int, target: int, *data: np.ndarray) -> list[float]:
    """As the paper finds it: from a forest of this one target."""
    inputs, outputs = (matrix[:, :_IMPORTANCE_ROWS] for matrix in data[:2])
    fewer = {"n_estimators": min(params["n_estimators"], _IMPORTANCE_TREES), "oob_score": False, "max_samples": None}
    return fit_estimator("ert", params | fewer, seed, inputs, outputs[[target]]).feature_importances_.tolist()


def _permutation_importance(model: Model, rows: Rows) -> dict[str, list[float]]:
    """Each feature's share of the error that is added by shuffling one feature at a time."""
    inputs, outputs = rows.inputs[:, :_IMPORTANCE_ROWS], rows.outputs[:, :_IMPORTANCE_ROWS]

    def errors(shuffled: int | None) -> np.ndarray:
        changed = np.array([np.roll(row, number == shuffled) for number, row in enumerate(inputs)])
        return ((model.standardised_mean(changed) - outputs) ** 2).mean(axis=1, dtype=np.float64)

    added = np.maximum(np.array([errors(number) for number in range(len(inputs))]) - errors(None), 0).T
    named = {"overall": added.sum(axis=0), **dict(zip(model.targets, added, strict=True))}
    return {name: (values / (values.sum() or 1)).tolist() for name, values in named.items()}
