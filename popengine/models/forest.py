"""Extremely randomised trees (Lovell et al. 2022)."""

from functools import cached_property

import numpy as np

from popengine.kernels.decision import average_leaves, find_leaves, grouped, tree_inputs
from popengine.kernels.lanes import WIDTH
from popengine.models.arrays import checked_array
from popengine.models.model import Model
from popengine.models.trees import check_trees

_GROUPS_AT_ONCE = 500  # their inputs and leaves then stay in cache; a power of two would make the rows collide there


class Forest(Model):
    """Its arrays are the trees, and their standardised `leaf_means`. Its draws use the same trees."""

    kind = "ert"
    # Many rows to a leaf, so that a tree is used well while it is in cache.
    # At a power of two, columns would collide there.
    block_rows = 2**18 + 17 * WIDTH

    @cached_property
    def _flat_means(self) -> np.ndarray:
        return np.append(self.arrays["leaf_means"], np.zeros(WIDTH, np.float32))

    def standardised_mean(self, inputs: np.ndarray) -> np.ndarray:
        rows, targets = inputs.shape[1], len(self.description.targets)
        # Rows that share a leaf of one tree take similar paths through the rest, and share their cache lines.
        places, _ = grouped(find_leaves(self._trees[:1], tree_inputs(inputs))[0, :rows].astype(np.int64), 0)
        similar = tree_inputs(inputs, places, rows)
        means = [
            average_leaves(self._flat_means, targets, find_leaves(self._trees, similar[start:][:_GROUPS_AT_ONCE]))
            for start in range(0, len(similar), _GROUPS_AT_ONCE)
        ]
        return np.concatenate(means).take(places, axis=0).T

    def donor_features(self, inputs: np.ndarray, anchor: int) -> np.ndarray:
        return inputs

    def _check_own_arrays(self) -> None:
        means = checked_array(self.arrays, "leaf_means", (np.float32,), (None, len(self.description.targets)))
        check_trees(self.arrays, inputs=len(self.description.features), leaves=len(means))
