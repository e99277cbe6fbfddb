"""scikit-learn's estimators: fitted, then copied into plain arrays."""

import json
import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from popengine.errors import InputError, choices, one_of, whole_number
from popengine.kernels.decision import MAX_NODES, find_leaves, pack_nodes, sortable, tree_inputs
from popengine.models.forest import MAX_TREES, Forest
from popengine.models.model import Description
from popengine.models.network import Network

logger = logging.getLogger(__name__)

_ESTIMATORS = {"ert": ExtraTreesRegressor, "ann": MLPRegressor}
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
}


def checked_params(kind: str, params: Mapping[str, Any] | None) -> dict[str, Any]:
    """The user's over our defaults, as plain data."""
    estimator = _ESTIMATORS[one_of(kind, _ESTIMATORS, name="kind")]()
    try:
        given = json.loads(json.dumps(dict(params or {}), default=lambda value: value.tolist(), allow_nan=False))
    except (TypeError, ValueError, AttributeError):
        raise InputError(f"params is {params!r}, but must map scikit-learn's names to plain values.") from None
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


def fit_estimator(kind: str, params: dict[str, Any], seed: int, inputs: np.ndarray, outputs: np.ndarray) -> Any:
    """`inputs` are (features, N) and `outputs` (targets, N), both standardised."""
    threads = {"n_jobs": CPU_COUNT} if kind == "ert" else {}
    estimator = _ESTIMATORS[kind](**{"random_state": seed} | threads | params)
    # With one BLAS thread a small network trains sooner, and comes out the same on any number of cores.
    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        try:
            estimator.fit(inputs.T, outputs[0] if len(outputs) == 1 else outputs.T)
        except (ValueError, TypeError) as error:
            raise InputError(f"scikit-learn cannot fit with these params: {error}") from None
    if kind == "ann" and estimator.n_iter_ >= estimator.max_iter:
        logger.warning("The network was still improving after %d passes. Raise params.max_iter.", estimator.max_iter)
    return estimator


def as_network(estimator: MLPRegressor, description: Description) -> Network:
    if estimator.out_activation_ != "identity":
        raise InputError("params.loss must be squared_error: targets are standardised, so some are negative.")
    layers = zip(estimator.coefs_, estimator.intercepts_, strict=True)
    arrays = {f"layer_{k}": np.ascontiguousarray(np.vstack(layer), np.float32) for k, layer in enumerate(layers)}
    activations = [estimator.activation] * (len(arrays) - 1) + ["identity"]
    return Network(description.replace(activations=activations), arrays)


def as_forest(
    estimator: ExtraTreesRegressor, description: Description, inputs: np.ndarray, galaxies: np.ndarray
) -> Forest:
    """`inputs` are those that it was fitted to, and `galaxies` their (N, targets) values in stored units."""
    rows = tree_inputs(sortable(inputs))
    trees, means, members, sizes = [], [], [], []
    first_leaf = 0
    for fitted in estimator.estimators_:
        nodes, leaf_means = _copy_tree(fitted.tree_, first_leaf)
        leaves = find_leaves([nodes], rows)[0, : len(galaxies)]
        trees.append(nodes)
        means.append(leaf_means)
        members.append(np.argsort(leaves, kind="stable").astype(np.uint32))
        sizes.append(np.bincount(leaves - first_leaf))
        first_leaf += len(leaf_means)
    arrays = {
        "nodes": np.concatenate(trees),
        "first_node": np.cumsum([0, *map(len, trees)], dtype=np.int64),
        "leaf_means": np.concatenate(means),
        "members": np.concatenate(members),
        "first_member": np.concatenate([[0], *sizes]).cumsum().astype(np.uint32),
        "galaxies": galaxies,
    }
    return Forest(description, arrays)


def _copy_tree(tree: Any, first_leaf: int) -> tuple[np.ndarray, np.ndarray]:
    """A tree's nodes with siblings made adjacent, and the means of its leaves."""
    if tree.node_count > MAX_NODES:
        raise InputError(f"A tree has over {MAX_NODES:,} nodes, which is the limit. Raise params.min_samples_leaf.")
    is_leaf = tree.children_left < 0
    old = np.append(0, np.column_stack([tree.children_left, tree.children_right])[~is_leaf])
    new = np.argsort(old)
    # scikit-learn compares float32 inputs with float64 thresholds; rounding down keeps every row in the same leaf.
    nearest = tree.threshold.astype(np.float32)
    thresholds = np.where(nearest > tree.threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    nodes = pack_nodes(
        np.where(is_leaf, first_leaf + is_leaf.cumsum() - 1, sortable(thresholds)),
        np.where(is_leaf, 0, tree.feature + 1),
        np.where(is_leaf, new, new[tree.children_left]),
    )
    return nodes[old], tree.value[is_leaf, :, 0].astype(np.float32)
