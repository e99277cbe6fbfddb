"""Extremely randomised trees (Lovell et al. 2022)."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from popengine.kernels.decision import INPUT_BITS, INPUT_MASK, average_leaves, find_leaves, tree_inputs
from popengine.kernels.lanes import WIDTH
from popengine.models.model import Model

MAX_TREES = 2**14
_MOST_LEAF_NUMBERS = 2**23  # held at once, for all trees and some rows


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
        rows, trees, targets = tree_inputs(inputs), self._trees, len(self.description.targets)
        # Rows that share a leaf of one tree take similar paths through the rest, and share their cache lines.
        first_leaves = np.empty(len(rows), np.uint32)
        find_leaves(trees[0], rows, first_leaves)
        order = np.sort(first_leaves.astype(np.int64) << 31 | np.arange(len(rows))) & 2**31 - 1
        means = np.empty((targets, len(rows)), np.float32)
        for some in np.array_split(order, 1 + len(rows) * len(trees) // _MOST_LEAF_NUMBERS):
            similar, leaves = rows.take(some, axis=0), np.empty((len(trees), len(some)), np.uint32)
            leaves[0] = first_leaves[some]
            for tree, found in zip(trees[1:], leaves[1:], strict=True):
                find_leaves(tree, similar, found)
            means[:, some] = average_leaves(self._flat_means, targets, leaves).T
        return means

    def _draw(self, inputs: np.ndarray, bits: np.ndarray) -> np.ndarray:
        chosen = _below(bits >> np.uint64(32), len(self._trees)).astype(np.uint16)
        order = np.argsort(chosen, kind="stable")
        rows, found = tree_inputs(inputs).take(order, axis=0), np.empty(len(order), np.uint32)
        stops = np.bincount(chosen, minlength=len(self._trees)).cumsum()
        for tree, (start, stop) in zip(self._trees, pairwise([0, *stops]), strict=True):
            find_leaves(tree, rows[start:stop], found[start:stop])
        first = self.arrays["first_member"].take(found)
        size = self.arrays["first_member"][1:].take(found) - first
        donors = np.empty(len(order), np.uint32)
        donors[order] = self.arrays["members"].take(first + _below(bits.take(order) & np.uint64(2**32 - 1), size))
        return self.arrays["galaxies"].take(donors, axis=0).T

    def check(self) -> None:
        targets = len(self.description.targets)
        nodes = self._checked_array("nodes", (np.uint32,), (None, 2))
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
            here, child, tested = (
                np.arange(len(tree), dtype=np.uint32),
                tree[:, 1] >> INPUT_BITS,
                tree[:, 1] & INPUT_MASK,
            )
            is_leaf = (tested == 0) & (child == here) & (tree[:, 0] < leaves)
            leads_on = (tested > 0) & (child > here) & (child + 1 < len(tree))
            if not (is_leaf | leads_on).all() or tested.max() > len(self.description.features):
                raise ValueError("a node of its trees leads nowhere")


def _below(bits: np.ndarray, limit: np.ndarray | int) -> np.ndarray:
    """32 random bits as a whole number below `limit`."""
    return (bits * np.asarray(limit, np.uint64) >> np.uint64(32)).view(np.int64)


def _divides(offsets: np.ndarray, length: int) -> bool:
    """Whether the offsets cut so many entries into parts, none of them empty."""
    return offsets[0] == 0 and offsets[-1] == length and bool((offsets[1:] > offsets[:-1]).all())
