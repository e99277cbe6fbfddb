"""From a fitted estimator to a model of plain arrays."""

from typing import Any

import numpy as np

from popengine.errors import InputError
from popengine.kernels.decision import MAX_NODES, pack_nodes, sortable
from popengine.models.description import Description
from popengine.models.forest import Forest
from popengine.models.isotonic import Isotonic
from popengine.models.model import Model
from popengine.models.network import Network


def as_model(kind: str, estimator: Any, description: Description) -> Model:
    """One that gives the estimator's mean, and cannot draw yet."""
    if kind == "ert":
        return Forest(description, forest_arrays(estimator))
    if kind == "isotonic":
        curves = [np.array([one.X_thresholds_, one.y_thresholds_], np.float32) for one in estimator.estimators_]
        return Isotonic(description, {f"curve_{number}": curve for number, curve in enumerate(curves)})
    if estimator.out_activation_ != "identity":
        raise InputError("params.loss must be squared_error: targets are standardised, so some are negative.")
    arrays = {f"layer_{number}": layer for number, layer in enumerate(network_layers(estimator))}
    activations = [estimator.activation] * (len(arrays) - 1) + ["identity"]
    return Network(description.replace(activations=activations), arrays)


def network_layers(estimator: Any) -> list[np.ndarray]:
    layers = zip(estimator.coefs_, estimator.intercepts_, strict=True)
    return [np.ascontiguousarray(np.vstack(layer), np.float32) for layer in layers]


def forest_arrays(estimator: Any) -> dict[str, np.ndarray]:
    first_leaves = np.cumsum([0, *(fitted.tree_.n_leaves for fitted in estimator.estimators_)])
    trees, means = zip(*map(_copy_tree, (fitted.tree_ for fitted in estimator.estimators_), first_leaves), strict=True)
    return {
        "nodes": np.concatenate(trees),
        "first_node": np.cumsum([0, *map(len, trees)], dtype=np.int64),
        "leaf_means": np.concatenate(means),
    }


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
