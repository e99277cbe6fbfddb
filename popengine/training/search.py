"""The grid search of Lovell et al. (2022), section 3.3: ten-fold cross-validation on R^2, as tasks.

It scores exactly as scikit-learn's GridSearchCV does, but fits far fewer trees. With one seed a small forest is the
first trees of a large one, so only the largest is grown.
"""

import json
import logging
from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, ParameterGrid

from popengine.errors import InputError
from popengine.execution.graph import map_tasks
from popengine.models.description import Search
from popengine.training.estimators import as_plain, checked_params, fit_estimator, fitting_conditions, predicted

logger = logging.getLogger(__name__)

FOLDS = 10
MAX_CANDIDATES = 10_000
PAPER_GRID = {"n_estimators": [25, 35, 45, 55], "min_samples_leaf": [2, 4, 6, 8], "min_samples_split": [5, 15, 25, 35]}


def candidates_of(kind: str, params: Mapping[str, Any] | None, grid: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """The checked settings to choose among, in GridSearchCV's order. There is only one if there is no search."""
    values = as_plain(PAPER_GRID if grid is None and params is None and kind == "ert" else grid, name="grid")
    if not all(isinstance(options, list) and options for options in values.values()):
        raise InputError(f"grid must map each name to a list of values, but is {grid!r}.")
    if prod(map(len, values.values())) > MAX_CANDIDATES:
        raise InputError(f"grid has more than {MAX_CANDIDATES:,} combinations, which is the limit.")
    fixed = as_plain(params, name="params")
    return [checked_params(kind, fixed | chosen) for chosen in ParameterGrid(values)]


def search(kind: str, candidates: list[dict[str, Any]], seed: int, inputs: np.ndarray, outputs: np.ndarray) -> Search:
    """The rows must already be shuffled."""
    folds = min(FOLDS, inputs.shape[1] // 2)
    families: dict[str, list[int]] = {}
    for number, candidate in enumerate(candidates):
        families.setdefault(_family(kind, candidate), []).append(number)
    logger.info("Searching %d settings on %d folds. Giving params skips this.", len(candidates), folds)
    tasks = [([candidates[n] for n in members], fold) for members in families.values() for fold in range(folds)]
    with fitting_conditions():
        found = iter(
            map_tasks(partial(_score_fold, kind, seed, folds), tasks, name="grid-search", shared=(inputs, outputs))
        )
    r2 = np.empty(len(candidates))
    for members in families.values():
        r2[members] = np.column_stack([next(found) for _ in range(folds)]).mean(axis=1)
    return Search(folds=folds, candidates=candidates, r2=[float(x) if np.isfinite(x) else None for x in r2])


def best_of(found: Search) -> dict[str, Any]:
    return found.candidates[int(np.argmax([-np.inf if score is None else score for score in found.r2]))]


def _family(kind: str, params: dict[str, Any]) -> str:
    """Equal for settings that grow the same trees."""
    if kind == "ert":
        leaf, split = params["min_samples_leaf"], params["min_samples_split"]
        if isinstance(leaf, int) and isinstance(split, int):
            split = max(split, 2 * leaf)  # no smaller node could be split anyway
        params = params | {"n_estimators": None, "min_samples_split": split}
    return json.dumps(params, sort_keys=True)


def _score_fold(
    kind: str, seed: int, folds: int, task: tuple[list[dict[str, Any]], int], inputs: np.ndarray, outputs: np.ndarray
) -> list[float]:
    family, fold = task
    fitted, scored = list(KFold(folds).split(inputs.T))[fold]
    largest = max(family, key=lambda params: params.get("n_estimators", 0))
    estimator, truth = fit_estimator(kind, largest, seed, inputs[:, fitted], outputs[:, fitted]), outputs[:, scored].T
    if kind != "ert":
        return [r2_score(truth, predicted(estimator, inputs[:, scored]).T)] * len(family)
    rows, total, scores = np.ascontiguousarray(inputs[:, scored].T), np.zeros(truth.shape), {}
    sizes = [params["n_estimators"] for params in family]
    for size, tree in enumerate(estimator.estimators_, start=1):
        total += tree.predict(rows, check_input=False).reshape(truth.shape)
        if size in sizes:
            scores[size] = r2_score(truth, total / size)
    return [scores[size] for size in sizes]
