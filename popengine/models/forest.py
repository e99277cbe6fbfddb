"""Extremely randomised trees (Lovell et al. 2022)."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from popengine.kernels.decision import average_leaves, find_leaves, sortable, tree_inputs, unpack_nodes
from popengine.kernels.lanes import WIDTH
from popengine.models.model import Model

MAX_TREES = 2**14
_GROUPS_AT_ONCE = 500  # their inputs and leaves then stay in cache; a power of two would make the rows collide there


class Forest(Model):
    """The mean averages a halo's leaves. A draw takes one training galaxy from its leaf in one tree.

    Its arrays are `nodes` (see `kernels.decision`) with each tree's `first_node`; the standardised
    `leaf_means`; and the training `galaxies`, whose rows `members` lists leaf by leaf from `first_member`.
    """

    kind = "ert"
    modes = ("draw", "mean")
    block_rows = 2**18  # many rows to a leaf, so that a tree is used well while it is in cache

    @cached_property
    def _trees(self) -> list[np.ndarray]:
        return [self.arrays["nodes"][start:stop] for start, stop in pairwise(self.arrays["first_node"])]

    @cached_property
    def _flat_means(self) -> np.ndarray:
        return np.append(self.arrays["leaf_means"], np.zeros(WIDTH, np.float32))

    def _mean(self, inputs: np.ndarray) -> np.ndarray:
        features, rows, targets = sortable(inputs), inputs.shape[1], len(self.description.targets)
        # Rows that share a leaf of one tree take similar paths through the rest, and share their cache lines.
        first_leaves = find_leaves(self._trees[:1], tree_inputs(features))[0, :rows]
        order = np.sort(first_leaves.astype(np.int64) << 31 | np.arange(rows)) & 2**31 - 1
        similar = tree_inputs(features, order)
        means = [
            average_leaves(self._flat_means, targets, find_leaves(self._trees, similar[start:][:_GROUPS_AT_ONCE]))
            for start in range(0, len(similar), _GROUPS_AT_ONCE)
        ]
        place = np.empty_like(order)
        place[order] = np.arange(rows)
        return np.concatenate(means).take(place, axis=0).T

    def _draw(self, inputs: np.ndarray, bits: np.ndarray) -> np.ndarray:
        features, chosen = sortable(inputs), _below(bits >> np.uint64(32), len(self._trees)).astype(np.uint16)
        order, leaves = np.argsort(chosen, kind="stable"), []
        for tree, rows in zip(self._trees, np.split(order, np.bincount(chosen).cumsum()), strict=False):
            if len(rows):
                leaves.append(find_leaves([tree], tree_inputs(features, rows))[0, : len(rows)])
        found = np.concatenate(leaves)
        first = self.arrays["first_member"].take(found)
        size = self.arrays["first_member"][1:].take(found) - first
        donors = np.empty(len(order), np.uint32)
        donors[order] = self.arrays["members"].take(first + _below(bits.take(order) & np.uint64(2**32 - 1), size))
        return self.arrays["galaxies"].take(donors, axis=0).T

    def check(self) -> None:
        targets = len(self.description.targets)
        nodes = self._checked_array("nodes", (np.uint64,), (None,))
        leaves = len(self._checked_array("leaf_means", (np.float32,), (None, targets)))
        galaxies = self._checked_array("galaxies", (np.float32, np.float64), (None, targets))
        members = self._checked_array("members", (np.uint32,), (None,))
        first_node = self._checked_array("first_node", (np.int64,), (None,))
        first_member = self._checked_array("first_member", (np.uint32,), (leaves + 1,))
        if not (_divides(first_node, len(nodes)) and _divides(first_member, len(members))):
            raise ValueError("its offsets do not match its arrays")
        if members.max() >= len(galaxies) or len(self._trees) > MAX_TREES:
            raise ValueError("it has too few galaxies, or too many trees")
        for tree in self._trees:
            here, (threshold, tested, child) = np.arange(len(tree), dtype=np.uint64), unpack_nodes(tree)
            is_leaf = (tested == 0) & (child == here) & (threshold < leaves)
            leads_on = (tested > 0) & (child > here) & (child + 1 < len(tree))
            if not (is_leaf | leads_on).all() or tested.max() > len(self.description.features):
                raise ValueError("a node of its trees leads nowhere")


def _below(bits: np.ndarray, limit: np.ndarray | int) -> np.ndarray:
    """32 random bits as a whole number below `limit`."""
    return (bits * np.asarray(limit, np.uint64) >> np.uint64(32)).view(np.int64)


def _divides(offsets: np.ndarray, length: int) -> bool:
    """Whether the offsets cut so many entries into parts, none of them empty."""
    return offsets[0] == 0 and offsets[-1] == length and bool((offsets[1:] > offsets[:-1]).all())
