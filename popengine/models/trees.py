"""An ensemble of trees: the arrays `nodes` (see `kernels.decision`), and each tree's `first_node`."""

from itertools import pairwise

import numpy as np

from popengine.kernels.decision import unpack_nodes, walkable
from popengine.models.arrays import Arrays, check_offsets, checked_array

MAX_TREES = 2**14


def walkable_trees(arrays: Arrays) -> list[np.ndarray]:
    return list(map(walkable, _split(arrays)))


def _split(arrays: Arrays) -> list[np.ndarray]:
    return [arrays["nodes"][start:stop] for start, stop in pairwise(arrays["first_node"])]


def check_trees(arrays: Arrays, *, inputs: int, leaves: int) -> None:
    """Every walk must end, at one of so many leaves, having tested only so many inputs."""
    nodes = checked_array(arrays, "nodes", (np.uint64,), (None,))
    first_node = checked_array(arrays, "first_node", (np.int64,), (None,))
    check_offsets(first_node, len(nodes))
    if len(first_node) > MAX_TREES + 1:
        raise ValueError(f"it has more than {MAX_TREES:,} trees")
    for tree in _split(arrays):
        here, (threshold, tested, child) = np.arange(len(tree), dtype=np.uint64), unpack_nodes(tree)
        is_leaf = (tested == 0) & (child == here) & (threshold < leaves)
        leads_on = (tested > 0) & (child > here) & (child % 2 == 1) & (child + 1 < len(tree))
        if not (is_leaf | leads_on).all() or tested.max() > inputs:
            raise ValueError("a node of its trees leads nowhere")
