"""Pair counts of samples of any size.

A task takes some consecutive chunks. It counts the pairs among their galaxies, and then reads the rows in reach of
them and counts the pairs between the two. Both come in pieces of bounded size, and all samples share each read. Tasks
hand each other nothing, so the loss of a worker or of the whole run costs only those that were running.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.index import parts_touched, rows_of
from popengine.catalogue.reading import Catalogue
from popengine.execution.chunks import reduce_chunks
from popengine.execution.graph import map_tasks
from popengine.execution.receipts import remembered, working_folder
from popengine.execution.scheduler import check_workers, thread_count
from popengine.selection import intersection
from popengine.statistics.counters import Counter
from popengine.statistics.regions import grid_cells
from popengine.statistics.replicates import CELLS_ACROSS_REGION, RegionCounts, by_region
from popengine.statistics.sample import Sample
from popengine.statistics.sightline import Sightline

PIECE_ROWS = 2**22  # galaxies of all samples together
_TASK_ROWS = 2**25  # of the catalogue. The larger a task, the fewer times each chunk is read as a neighbour.
_TASKS_PER_THREAD = 2
_ROWS_WORTH_SHARING = 2**14
_PLANNING_LEVEL = 6  # of the index: pieces are large, so coarse cells find their neighbours soon enough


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


class Part(NamedTuple):
    """One task's work: its chunks, and which of so many shares of their pairs it counts."""

    chunks: range
    share: tuple[int, int]


def parts_of(rows: int, chunk_rows: int, threads: int, most_shares: int) -> list[Part]:
    """The earlier ones have more neighbours to meet, so the longest start first."""
    chunks, wanted = -(-rows // chunk_rows), _TASKS_PER_THREAD * threads if threads > 1 else 1
    groups = min(max(wanted, -(-rows // _TASK_ROWS)), chunks)
    # A few chunks would leave workers idle, so then each is shared out.
    shares = max(1, min(wanted // max(groups, 1), rows // _ROWS_WORTH_SHARING, most_shares))
    return [
        Part(range(chunks * group // groups, chunks * (group + 1) // groups), (share, shares))
        for group in range(groups)
        for share in range(shares)
    ]


def count_samples(
    samples: Sequence[Sample], cross: Sample | None, counter: Counter, sightline: Sightline
) -> list[PairCounts]:
    """Each of the samples with itself, or with `cross`."""
    catalogue, count = samples[0].catalogue, len(samples)
    check_workers(store.path for store in catalogue.lineage())
    every = list(samples)
    if cross:
        every += [cross, *(Sample(catalogue, intersection(sample.ranges, cross.ranges)) for sample in samples)]
    recipe = [catalogue.fingerprint, [sample.ranges for sample in every], count, type(counter).__name__, vars(counter)]
    folder, reach = working_folder([recipe, sightline]), np.empty(3)
    shift = remembered(folder, "shift", partial(_greatest_shift, catalogue, sightline))
    reach[sightline.axes] = np.add(counter.reach, [0, 0, 2 * shift])
    counting = _Counting(every, count, counter, sightline, reach)
    # What is kept belongs to the tasks of the first attempt, whatever the cluster is now.
    threads = remembered(folder, "threads", thread_count)
    parts = parts_of(len(catalogue), catalogue.header.chunk_rows, threads, counter.most_shares)
    sums, tallies, grids = counting.zeros()
    for pairs, tallied, cells, in_cells in map_tasks(counting, parts, name="pair-counts", kept=folder):
        sums += pairs
        tallies += tallied
        grids.reshape(-1)[cells] += in_cells

    counted, totals = [], [Tally(*map(int, row)) for row in tallies]
    for number, (own, crossing) in enumerate(sums):
        other, both = (count, count + 1 + number) if cross else (number, number)
        shared = by_region(grids[both], counter.across).sum(axis=1)
        own[:, 0] -= shared * (counter.edges[0] == 0)  # each met itself
        regions = RegionCounts(own, crossing, grids[[number, other]], shared)
        counted.append(PairCounts(regions, (totals[number], totals[other])))
    return counted


def _greatest_shift(catalogue: Catalogue, sightline: Sightline) -> float:
    """Into redshift space, as a fraction of the box."""
    if not sightline.per_km_s:
        return 0
    return min(reduce_chunks(catalogue, partial(_shift_in, catalogue, sightline), max, 0.0, name="velocities"), 1)


def _shift_in(catalogue: Catalogue, sightline: Sightline, chunk: int) -> float:
    return float(np.nanmax(np.abs(sightline.shifts(catalogue.reader(chunk))), initial=0))


class _Piece(NamedTuple):
    last_chunk: int
    points: list[np.ndarray]  # of each sample, as they are seen
    tallies: np.ndarray


@dataclass(frozen=True)
class _Counting:
    samples: Sequence[Sample]  # those to measure; then any to cross them with, and what it shares with each
    measured: int
    counter: Counter
    sightline: Sightline
    reach: np.ndarray

    @property
    def _catalogue(self) -> Catalogue:
        return self.samples[0].catalogue

    @property
    def _cells_across(self) -> int:
        """Of the fine grid. Without regions it has one cell."""
        return self.counter.across * CELLS_ACROSS_REGION if self.counter.across > 1 else 1

    def zeros(self) -> list[np.ndarray]:
        """The pairs of each measured sample, and for every sample its `Tally` and its galaxies in each cell."""
        pairs, count = (self.measured, 2, self.counter.across**2, self.counter.bins), len(self.samples)
        return [np.zeros(shape, np.int64) for shape in (pairs, (count, 3), (count, self._cells_across**2))]

    def __call__(self, part: Part) -> tuple[np.ndarray, ...]:
        """As `zeros`, but with only the cells that are filled: their places, and then their counts."""
        (pairs, tallies, grids), first = self.zeros(), part.chunks.start
        for piece in self._pieces(self.samples, part.chunks):
            if not part.share[0]:
                tallies += piece.tallies
                grids += [self._grid(points) for points in piece.points]
            own = self._prepared(piece.points[: self.measured])
            rows = [self._catalogue.header.chunk_slice(chunk) for chunk in (first, piece.last_chunk)]
            first = piece.last_chunk + 1
            for number, other, weight in self._partners(own, rows[0].start, rows[1].stop):
                pairs[number] += weight * self.counter.count(own[number], other, part.share)
        cells = np.flatnonzero(grids)
        return pairs, tallies, cells, grids.reshape(-1)[cells]

    def _partners(self, own: dict[int, Any], start: int, stop: int) -> Iterator[tuple[int, Any, int]]:
        """What each sample's galaxies in these rows must meet, and how often those pairs count. None is themselves."""
        if not own:
            return
        index = self._catalogue.read_index().coarsened(_PLANNING_LEVEL)
        runs = index.rows_near(index.cells_holding(start, stop), self.reach)
        if len(self.samples) > self.measured:
            for piece in self._pieces_in([self.samples[self.measured]], runs):
                yield from ((number, other, 1) for other in self._prepared(piece.points).values() for number in own)
            return
        yield from ((number, None, 1) for number in own)
        later = np.maximum(runs[runs[:, 1] > stop], stop)  # the earlier rows have met these, and counted them twice
        for piece in self._pieces_in(self.samples, later):
            for number in own:
                if len(piece.points[number]):
                    yield number, self.counter.prepare(piece.points[number]), 2

    def _prepared(self, points: Sequence[np.ndarray]) -> dict[int, Any]:
        return {number: self.counter.prepare(own) for number, own in enumerate(points) if len(own)}

    def _grid(self, points: np.ndarray) -> Any:
        across = self._cells_across
        return np.bincount(grid_cells(points, across), minlength=across**2) if across > 1 else [len(points)]

    def _pieces_in(self, samples: Sequence[Sample], runs: np.ndarray) -> Iterator[_Piece]:
        return self._pieces(samples, parts_touched(runs, self._catalogue.header.chunk_edges), runs)

    def _pieces(self, samples: Sequence[Sample], chunks: Any, runs: np.ndarray | None = None) -> Iterator[_Piece]:
        """The samples' members in some chunks, and if `runs` of rows are given, only in those."""
        batch: list[tuple[list[np.ndarray], np.ndarray]] = []
        held = 0
        for chunk in map(int, chunks):
            batch.append(self._members(samples, chunk, runs))
            held += sum(map(len, batch[-1][0]))
            if held >= PIECE_ROWS or chunk == chunks[-1]:
                points = [np.concatenate(own) for own in zip(*(found for found, _ in batch), strict=True)]
                piece, batch, held = _Piece(chunk, points, np.sum([tally for _, tally in batch], axis=0)), [], 0
                yield piece

    def _members(
        self, samples: Iterable[Sample], chunk: int, runs: np.ndarray | None
    ) -> tuple[list[np.ndarray], np.ndarray]:
        read, span = self._catalogue.reader(chunk), self._catalogue.header.chunk_slice(chunk)
        seen, points, tallies = self.sightline.view(self._catalogue.read_points(chunk), read), [], []
        for sample in samples:
            mask, skipped = sample.members(chunk, read, *["speed"] * bool(self.sightline.per_km_s))
            rows = np.flatnonzero(mask)
            if runs is not None:
                rows = rows[rows_of(*np.searchsorted(rows, runs - span.start).T)]
            marked = np.count_nonzero(read("extrapolated")[rows]) if runs is None and sample.marks_extrapolation else 0
            points.append(seen.take(rows, axis=0))
            tallies.append([len(rows), skipped, marked])
        return points, np.array(tallies)
