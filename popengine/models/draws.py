"""Galaxies with realistic scatter, for any kind of model.

A halo takes a *donor*: one training galaxy from its leaf in one random tree. The donor's zeros stay zero. Its other
values move along a smooth trend, from the donor's halo mass to this halo's, so that draws are continuous and
carry on beyond the training range.

The arrays are the trees; the training `galaxies` and their `anchors` (the standardised mass, or whichever feature
the trend follows); `members`, which lists them leaf by leaf from `first_member`; and the `trend` of each
standardised target at evenly spaced anchors.
"""

import numpy as np

from popengine.kernels.decision import find_leaves, grouped, tree_inputs
from popengine.kernels.donors import gather_donors, pick_donors
from popengine.kernels.lanes import WIDTH
from popengine.models.arrays import Arrays, check_offsets, checked_array
from popengine.models.description import Description
from popengine.models.trees import check_trees


class Draws:
    def __init__(self, description: Description, arrays: Arrays, trees: list[np.ndarray]) -> None:
        assert description.trend
        self._targets, self._trend, self._arrays, self._trees = description.targets, description.trend, arrays, trees
        self._their_places = self._along_trend(arrays["anchors"])

    def __call__(self, tree_features: np.ndarray, anchors: np.ndarray, bits: np.ndarray) -> list[np.ndarray]:
        """Each target in its stored unit, from 64 random bits for each row."""
        donors, places = self._donors(tree_features, bits), self._along_trend(anchors)
        found = gather_donors(donors, self._arrays["galaxies"], self._their_places, places, self._arrays["trend"])
        return [target.shifted(*row) for target, *row in zip(self._targets, *found, strict=True)]

    def _along_trend(self, anchors: np.ndarray) -> np.ndarray:
        return (anchors - self._trend.start) / self._trend.step

    def _donors(self, features: np.ndarray, bits: np.ndarray) -> np.ndarray:
        """The high 32 bits choose the tree."""
        chosen = ((bits >> np.uint64(32)) * np.uint64(len(self._trees)) >> np.uint64(32)).view(np.int64)
        places, firsts = grouped(chosen, len(self._trees), in_multiples_of=WIDTH)
        by_tree = np.split(tree_inputs(features, places, firsts[-1]), firsts[1:-1] // WIDTH)
        leaves = np.concatenate([find_leaves([tree], own)[0] for tree, own in zip(self._trees, by_tree, strict=True)])
        return pick_donors(leaves, places, bits, self._arrays["first_member"], self._arrays["members"])


def check_draws(description: Description, arrays: Arrays, *, tree_features: int) -> None:
    targets = len(description.targets)
    galaxies = len(checked_array(arrays, "galaxies", (np.float32, np.float64), (None, targets)))
    checked_array(arrays, "anchors", (np.float32,), (galaxies,))
    members = checked_array(arrays, "members", (np.uint32,), (None,))
    first_member = checked_array(arrays, "first_member", (np.uint32,), (None,))
    check_offsets(first_member, len(members))
    check_trees(arrays, inputs=tree_features, leaves=len(first_member) - 1)
    if members.max() >= galaxies:
        raise ValueError("it has too few galaxies")
    table = checked_array(arrays, "trend", (np.float32,), (None, targets))
    if len(table) < 2 or not description.trend or description.trend.feature >= len(description.features):
        raise ValueError("its trend is incomplete")
