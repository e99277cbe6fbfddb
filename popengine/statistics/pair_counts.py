"""Pair counts of samples of any size, as one graph.

The samples' positions are gathered in one read, chunk by chunk, into pieces of about equal size. A task counts
within one piece, or between two that lie in reach of each other, so it never holds more than two.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.index import parts_touched
from popengine.catalogue.reading import Catalogue
from popengine.execution.chunks import spans
from popengine.execution.graph import Graph, map_tasks, thread_count
from popengine.selection import intersection
from popengine.statistics.counters import Counter
from popengine.statistics.regions import grid_cells
from popengine.statistics.replicates import CELLS_ACROSS_REGION, RegionCounts, by_region
from popengine.statistics.sample import Sample
from popengine.statistics.sightline import Sightline

PIECE_ROWS = 2**21
_ROWS_WORTH_SHARING = 2**14
_PLANNING_LEVEL = 5  # of the index: pieces are large, so coarse cells find their neighbours soon enough


class Tally(NamedTuple):
    members: int
    skipped: int
    extrapolated: int


class PairCounts(NamedTuple):
    """Of a sample with itself, when each pair counts twice, or with another."""

    by_region: RegionCounts
    tallies: tuple[Tally, Tally]

    @property
    def pairs(self) -> np.ndarray:
        return self.by_region.own.sum(axis=0) + self.by_region.crossing.sum(axis=0) // 2

    @property
    def possible(self) -> int:
        return self.tallies[0].members * self.tallies[1].members - int(self.by_region.shared.sum())


class _Piece(NamedTuple):
    rows: range  # of the catalogue
    prepared: Any
    grid: Any


def count_samples(
    samples: Sequence[Sample], cross: Sample | None, counter: Counter, sightline: Sightline
) -> list[PairCounts]:
    """Each of the samples with itself, or with `cross`."""
    catalogue, count = samples[0].catalogue, len(samples)
    every = list(samples)
    if cross:
        every += [cross, *(Sample(catalogue, intersection(sample.ranges, cross.ranges)) for sample in samples)]
    groups = spans(range(catalogue.header.chunk_count), catalogue.header.chunk_rows)
    surveyed = map_tasks(partial(_survey, every, sightline), groups, name="select")
    tallies = np.array([found for found, _ in surveyed], np.int64).reshape(len(groups), len(every), 3)
    reach = np.empty(3)
    reach[sightline.axes] = np.add(counter.reach, [0, 0, 2 * max((shift for _, shift in surveyed), default=0)])

    graph = Graph()
    gathered = [graph.add("gather", partial(_gather, every, sightline), group) for group in groups]
    pieces = [
        list(_pieces(graph, counter, catalogue, groups, gathered, n, tallies[:, n, 0])) for n in range(len(every))
    ]
    tasks = []
    for number in range(count):
        meetings = list(_meetings(catalogue, pieces[number], pieces[count] if cross else None, reach))
        # A few large pieces would leave workers idle, so then each meeting is shared out.
        idle = 4 * thread_count() // max(len(meetings), 1)
        shares = max(1, min(idle, tallies[:, number, 0].sum() // _ROWS_WORTH_SHARING, counter.most_shares))
        tasks.append(
            [
                graph.add("pair-counts", partial(_count, counter, weight, (share, shares)), one, other)
                for one, other, weight in meetings
                for share in range(shares)
            ]
        )
    grid_tasks = [[piece.grid for piece in own] for own in pieces]
    results = iter(graph.compute([task for own in tasks + grid_tasks for task in own], name="pair-counts"))
    sums = [
        sum((next(results) for _ in own), np.zeros((2, counter.across**2, counter.bins), np.int64)) for own in tasks
    ]
    grids = [sum((next(results) for _ in own), _grid(counter)) for own in grid_tasks]
    totals = [Tally(*map(int, row)) for row in tallies.sum(axis=0)]

    counted = []
    for number, (own, crossing) in enumerate(sums):
        other, both = (count, count + 1 + number) if cross else (number, number)
        shared = by_region(grids[both], counter.across).sum(axis=1)
        own[:, 0] -= shared * (counter.edges[0] == 0)  # each met itself
        regions = RegionCounts(own, crossing, np.array([grids[number], grids[other]]), shared)
        counted.append(PairCounts(regions, (totals[number], totals[other])))
    return counted


def _members(samples: Sequence[Sample], sightline: Sightline, chunk: int) -> tuple[Any, list[tuple[np.ndarray, int]]]:
    read = samples[0].catalogue.reader(chunk)
    return read, [sample.members(chunk, read, *["speed"] * bool(sightline.per_km_s)) for sample in samples]


def _survey(samples: Sequence[Sample], sightline: Sightline, chunks: range) -> tuple[np.ndarray, float]:
    """Each sample's `Tally`, and the greatest shift into redshift space."""
    tallies, greatest = np.zeros((len(samples), 3), np.int64), 0.0
    for chunk in chunks:
        read, found = _members(samples, sightline, chunk)
        marked = samples[0].marks_extrapolation and read("extrapolated")
        for tally, (mask, skipped) in zip(tallies, found, strict=True):
            tally += np.array([np.count_nonzero(mask), skipped, np.count_nonzero(mask & marked)])
        if sightline.per_km_s:
            greatest = max(greatest, min(np.nanmax(np.abs(sightline.shifts(read)), initial=0), 1))
    return tallies, greatest


def _gather(samples: Sequence[Sample], sightline: Sightline, chunks: range) -> list[np.ndarray]:
    parts = []
    for chunk in chunks:
        read, found = _members(samples, sightline, chunk)
        points = sightline.view(samples[0].catalogue.read_points(chunk), read)
        parts.append([points.compress(mask, axis=0) for mask, _ in found])
    return [np.concatenate(own) for own in zip(*parts, strict=True)]


def _pieces(
    graph: Graph,
    counter: Counter,
    catalogue: Catalogue,
    groups: list[range],
    gathered: list[Any],
    sample: int,
    members: np.ndarray,
) -> Iterator[_Piece]:
    """Consecutive groups of chunks with about `PIECE_ROWS` members, and never none."""
    filled = np.flatnonzero(members)
    if not len(filled):
        return
    number = (members.cumsum() - members)[filled] * -(-members.sum() // PIECE_ROWS) // members.sum()
    for own in np.split(filled, np.flatnonzero(np.diff(number)) + 1):
        parts = [graph.add("gather", operator.itemgetter(sample), gathered[group]) for group in own]
        first, last = (catalogue.header.chunk_slice(chunk) for chunk in (groups[own[0]][0], groups[own[-1]][-1]))
        prepared = graph.add("arrange", partial(_arrange, counter), *parts)
        yield _Piece(range(first.start, last.stop), prepared, graph.add("arrange", partial(_grid, counter), *parts))


def _meetings(
    catalogue: Catalogue, pieces: list[_Piece], others: list[_Piece] | None, reach: np.ndarray
) -> Iterator[tuple[Any, Any, int]]:
    """The pieces in reach of each other, and how often their pairs count. Within one sample, each two meet once."""
    partners = pieces if others is None else others
    if not partners:
        return
    index = catalogue.read_index().coarsened(_PLANNING_LEVEL)
    boundaries = np.array([piece.rows.start for piece in partners] + [partners[-1].rows.stop])
    for number, piece in enumerate(pieces):
        runs = index.rows_near(index.cells_holding(piece.rows.start, piece.rows.stop), reach)
        for near in parts_touched(runs, boundaries):
            if others is not None:
                yield piece.prepared, partners[near].prepared, 1
            elif near >= number:
                yield (piece.prepared, None, 1) if near == number else (piece.prepared, partners[near].prepared, 2)


def _arrange(counter: Counter, *parts: np.ndarray) -> object:
    return counter.prepare(np.concatenate(parts))


def _grid(counter: Counter, *parts: np.ndarray) -> np.ndarray:
    """The points in each cell of the fine grid. Without regions it has one cell."""
    if counter.across == 1:
        return np.array([sum(map(len, parts))])
    cells = counter.across * CELLS_ACROSS_REGION
    return sum(
        (np.bincount(grid_cells(part, cells), minlength=cells**2) for part in parts), np.zeros(cells**2, np.int64)
    )


def _count(counter: Counter, weight: int, share: tuple[int, int], one: Any, other: Any) -> np.ndarray:
    return weight * counter.count(one, other, share)
