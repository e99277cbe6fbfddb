"""Pair counts of a sample of any size, as a graph.

The sample's positions are gathered, chunk by chunk, into pieces of about equal size. A task counts within one
piece, or between two that lie in reach of each other, so it never holds more than two.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.index import parts_touched
from popengine.catalogue.reading import Catalogue
from popengine.execution.chunks import map_chunks, spans
from popengine.execution.graph import Graph, thread_count
from popengine.statistics.counters import Counter
from popengine.statistics.sample import Sample

PIECE_ROWS = 2**21
_ROWS_WORTH_SHARING = 2**14
_PLANNING_LEVEL = 5  # of the index: pieces are large, so coarse cells find their neighbours soon enough


class PairCounts(NamedTuple):
    pairs: np.ndarray  # each counted twice
    members: int
    skipped: int
    extrapolated: int


def count_sample(sample: Sample, counter: Counter, axes: list[int]) -> PairCounts:
    """`axes` orders the box's three so that the line of sight comes last."""
    catalogue = sample.catalogue
    tallies = np.array(map_chunks(catalogue, partial(_tally, sample), name="select"), np.int64).reshape(-1, 3)
    members, skipped, extrapolated = map(int, tallies.sum(axis=0))
    if members < 2:
        return PairCounts(np.zeros(len(counter.edges) - 1, np.int64), members, skipped, extrapolated)

    graph, pieces = Graph(), _pieces(tallies[:, 0])
    prepared = []
    for chunks in pieces:
        groups = spans([chunk for chunk in chunks if tallies[chunk, 0]], catalogue.header.chunk_rows)
        parts = [graph.add("gather", partial(_gather, sample, axes), group) for group in groups]
        prepared.append(graph.add("arrange", partial(_arrange, counter), *parts))
    reach = np.empty(3)
    reach[axes] = counter.edges[-1], counter.edges[-1], counter.pi_max
    meetings = list(_meetings(catalogue, pieces, reach))
    # A few large pieces would leave workers idle, so then each meeting is shared out.
    shares = max(1, min(4 * thread_count() // len(meetings), members // _ROWS_WORTH_SHARING, counter.most_shares))
    tasks, weights = [], []
    for one, other in meetings:
        for share in range(shares):
            count = partial(counter.count, share=(share, shares))
            tasks.append(graph.add("pair-counts", count, prepared[one], None if one == other else prepared[other]))
            weights.append(1 if one == other else 2)
    return PairCounts(np.dot(weights, graph.compute(tasks, name="pair-counts")), members, skipped, extrapolated)


def _tally(sample: Sample, chunk: int) -> list[Any]:
    read = sample.reader(chunk)
    members, skipped = sample.members(chunk, read)
    extrapolated = np.count_nonzero(members & read("extrapolated")) if sample.marks_extrapolation else 0
    return [np.count_nonzero(members), skipped, extrapolated]


def _pieces(members: np.ndarray) -> list[range]:
    """Consecutive chunks with about `PIECE_ROWS` members, and never none."""
    filled = np.flatnonzero(members)
    before = (members.cumsum() - members)[filled]
    piece = before * -(-members.sum() // PIECE_ROWS) // members.sum()
    starts = filled[np.flatnonzero(np.diff(piece, prepend=-1))].tolist()
    return [range(start, stop) for start, stop in pairwise([*starts, int(filled[-1]) + 1])]


def _meetings(catalogue: Catalogue, pieces: list[range], reach: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each piece with itself, and with every later one in reach."""
    index = catalogue.read_index().coarsened(_PLANNING_LEVEL)
    boundaries = np.array([piece.start for piece in pieces] + [pieces[-1].stop]) * catalogue.header.chunk_rows
    boundaries = np.minimum(boundaries, len(catalogue))
    for one, rows in enumerate(pairwise(boundaries)):
        near = parts_touched(index.rows_near(index.cells_holding(*rows), reach), boundaries)
        yield from ((one, int(other)) for other in near[near >= one])


def _gather(sample: Sample, axes: list[int], chunks: range) -> np.ndarray:
    parts = []
    for chunk in chunks:
        members, _ = sample.members(chunk, sample.reader(chunk))
        parts.append(sample.catalogue.read_points(chunk).compress(members, axis=0))
    points = np.concatenate(parts)
    return points if axes == sorted(axes) else points.take(axes, axis=1)


def _arrange(counter: Counter, *parts: np.ndarray) -> object:
    return counter.prepare(np.concatenate(parts))
