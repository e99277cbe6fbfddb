"""From tables of haloes and their galaxies to a model."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from dask.system import CPU_COUNT

from popengine.columns import PAPER_FEATURES, PAPER_TARGETS
from popengine.errors import InputError, checked_seed, listed
from popengine.kernels.decision import MAX_FEATURES
from popengine.models.description import MAX_TARGETS, Description, Training
from popengine.models.file import MAX_BYTES
from popengine.models.model import Model
from popengine.models.variables import standardised
from popengine.readers.stored import CatalogueReader
from popengine.selection import PAPER_CUT, Where
from popengine.training.assembly import with_domain, with_draws
from popengine.training.copying import as_model
from popengine.training.estimators import fit_estimator
from popengine.training.evaluation import Rows, evaluated
from popengine.training.sample import Sample, Table, gather, open_tables
from popengine.training.scoring import score
from popengine.training.search import best_of, candidates_of, search
from popengine.training.transforms import fit_variable
from popengine.training.twin_check import check_on_twin
from popengine.units import as_sequence

logger = logging.getLogger(__name__)

ALGORITHM = 1
HELD_OUT = 0.2


def train(
    tables: Any,
    *,
    features: Sequence[str] = PAPER_FEATURES,
    targets: Sequence[str] = PAPER_TARGETS,
    kind: str = "ert",
    where: Where | None = PAPER_CUT,
    params: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
    evaluate: bool = True,
) -> Model:
    """Learn galaxies' properties from their haloes'.

    Parameters
    ----------
    tables
        One table or a list of them, one for each simulation: catalogues such as `match` makes, or mappings of names
        to arrays. Values are linear, and in the stored units unless they carry their own. Rows that lack a value,
        or whose `contamination` is above zero, are left out and counted.
    features, targets
        Names of columns; by default the paper's eight and six.
    kind
        "ert" for extremely randomised trees, "ann" for a neural network, or "isotonic" for a monotonic function of
        one feature.
    where
        The haloes to learn from, by default those with `mass` >= 1e10 Msun; ``{}`` is all. The model keeps this
        selection, and `populate` applies it. Leave lighter haloes in the tables: they show what the cut loses.
    params
        For scikit-learn's estimator, over popengine's defaults. Giving them, even as ``{}``, skips a forest's
        grid search.
    grid
        Names to lists of values, to search in place of the paper's grid.
    seed
        Decides the fit, and which 20% of the rows are held out. Nothing is fitted to those.
    evaluate
        Whether to go beyond `scores`, to the `evaluation`: baselines, draws, importances, a learning curve, scores
        for each simulation, and the statistics of a periodic pair. It about doubles the time of one fit.
    """
    features, targets = checked_names(features, targets, kind)
    candidates, seed = candidates_of(kind, params, grid), checked_seed(seed)
    opened, ranges = open_tables(tables, features + targets, where)
    sample, rng = gather(opened, features + targets, ranges), np.random.default_rng(seed)
    held_out_rows, fitted_rows = split_rows(len(sample.origin), rng)
    if 4 * max(one.get("n_estimators", 0) for one in candidates) * len(fitted_rows) > MAX_BYTES:
        raise InputError(f"That forest would be over the limit of {MAX_BYTES >> 30} GiB. Lower params.n_estimators.")

    variables = [
        fit_variable(name, sample.columns[name], sample.values[name][fitted_rows]) for name in features + targets
    ]
    description = Description(features=variables[: len(features)], targets=variables[len(features) :], where=ranges)
    fitted, held_out = (_rows(sample, rows, description) for rows in (fitted_rows, held_out_rows))
    searched = search(kind, candidates, seed, fitted.inputs, fitted.outputs) if len(candidates) > 1 else None
    chosen = best_of(searched) if searched else candidates[0]
    estimator = fit_estimator(kind, chosen, seed, fitted.inputs, fitted.outputs, CPU_COUNT)
    if kind == "ann" and estimator.n_iter_ >= estimator.max_iter:
        logger.warning("The network was still improving after %d passes. Raise params.max_iter.", estimator.max_iter)

    model = with_draws(as_model(kind, estimator, description), fitted.columns, fitted.inputs, fitted.outputs, seed)
    below_cut = sample.below_cut[:, split_rows(sample.below_cut.shape[1], rng)[1]]
    training = Training(
        params=chosen,
        seed=seed,
        rows={"fitted": len(fitted_rows), "held_out": len(held_out_rows), **sample.left_out},
        scores=score(description.targets, held_out.outputs, model.standardised_mean(held_out.inputs)),
        search=searched,
    )
    model = with_domain(model, fitted.columns, below_cut, sample.simulations).extended(training=training)
    return _with_twins(evaluated(model, estimator, fitted, held_out), opened) if evaluate else model


def checked_names(features: Any, targets: Any, kind: str) -> tuple[list[str], list[str]]:
    features, targets = list(as_sequence(features)), list(as_sequence(targets))
    for role, names, most in [("features", features, MAX_FEATURES), ("targets", targets, MAX_TARGETS)]:
        if not 0 < len(names) <= most or not all(isinstance(name, str) for name in names):
            raise InputError(f"{role} must be a list of 1 to {most} column names, but is [{listed(names, 5)}].")
    every = features + targets
    if repeated := [name for name in every if every.count(name) > 1]:
        raise InputError(f"{repeated[0]} is named twice among the features and targets. Name it once.")
    if fixed := {"id", "is_satellite", "extrapolated", "overall"}.intersection(targets):
        raise InputError(f"{min(fixed)} cannot be a target: popengine has its own use for that name.")
    if kind == "isotonic" and len(features) > 1:
        raise InputError(f"An isotonic model takes one feature, such as mass or vmax, but is given {len(features)}.")
    return [str(name) for name in features], [str(name) for name in targets]


def split_rows(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows held out, and the rows fitted, each shuffled."""
    return np.split(rng.permutation(count), [round(HELD_OUT * count)])


def _rows(sample: Sample, rows: np.ndarray, description: Description) -> Rows:
    columns = {name: values[rows] for name, values in sample.values.items()}
    inputs, outputs = (
        standardised(variables, [columns[variable.name] for variable in variables])
        for variables in (description.features, description.targets)
    )
    return Rows(columns, inputs, outputs, sample.origin[rows])


def _with_twins(model: Model, tables: Mapping[str, Table]) -> Model:
    readers = {name: table.source.reader for name, table in tables.items()}
    twins = {
        name: curves
        for name, reader in readers.items()
        if isinstance(reader, CatalogueReader) and (curves := check_on_twin(model, reader.catalogue))
    }
    assert model.evaluation
    return model.extended(training=model.description.training.replace(evaluation=model.evaluation.replace(twins=twins)))
