"""Galaxies with realistic scatter, for any kind of model.

A halo takes a *donor*: one training galaxy from its leaf in one random tree. The donor's zeros stay zero. Its other
values move along a smooth trend, from the donor's halo mass to this halo's, so that draws are continuous and
carry on beyond the training range.

The arrays are the trees; the training `galaxies` and their `anchors` (the standardised mass, or whichever feature
the trend follows); `members`, which lists them leaf by leaf from `first_member`; and the `trend` of each
standardised target at evenly spaced anchors.
"""

import numpy as np

from popengine.kernels.decision import find_leaves, sortable, tree_inputs
from popengine.models.arrays import Arrays, check_offsets, checked_array
from popengine.models.description import Description, Trend
from popengine.models.trees import check_trees, split_trees


class Draws:
    def __init__(self, description: Description, arrays: Arrays) -> None:
        assert description.trend
        self._targets, self._trend, self._arrays = description.targets, description.trend, arrays
        self._trees = split_trees(arrays)
        self._at_donors = trend_at(self._trend, arrays["trend"], arrays["anchors"])

    def __call__(self, tree_features: np.ndarray, anchors: np.ndarray, bits: np.ndarray) -> list[np.ndarray]:
        """Each target in its stored unit, from 64 random bits for each row."""
        donors = self._donors(sortable(tree_features), bits)
        shifts = trend_at(self._trend, self._arrays["trend"], anchors) - self._at_donors.take(donors, axis=0)
        galaxies = self._arrays["galaxies"].take(donors, axis=0)
        return [target.shifted(*row) for target, *row in zip(self._targets, galaxies.T, shifts.T, strict=True)]

    def _donors(self, features: np.ndarray, bits: np.ndarray) -> np.ndarray:
        chosen = _below(bits >> np.uint64(32), len(self._trees)).astype(np.uint16)
        order, leaves = np.argsort(chosen, kind="stable"), []
        for tree, rows in zip(self._trees, np.split(order, np.bincount(chosen).cumsum()), strict=False):
            if len(rows):
                leaves.append(find_leaves([tree], tree_inputs(features, rows))[0, : len(rows)])
        found = np.concatenate(leaves)
        first = self._arrays["first_member"].take(found)
        size = self._arrays["first_member"][1:].take(found) - first
        donors = np.empty(len(order), np.intp)
        donors[order] = self._arrays["members"].take(first + _below(bits.take(order) & np.uint64(2**32 - 1), size))
        return donors


def trend_at(trend: Trend, table: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(N, targets): linear between the table's rows, and along its first and last steps beyond them."""
    place = (anchors - trend.start) / trend.step
    row = np.clip(np.floor(place), 0, len(table) - 2)
    index = row.astype(np.intp)
    return table.take(index, axis=0) + (place - row)[:, None] * np.diff(table, axis=0).take(index, axis=0)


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


def _below(bits: np.ndarray, limit: np.ndarray | int) -> np.ndarray:
    """32 random bits as a whole number below `limit`."""
    return (bits * np.asarray(limit, np.uint64) >> np.uint64(32)).view(np.int64)
