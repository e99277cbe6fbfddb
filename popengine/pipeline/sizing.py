"""What a run will need, from metadata alone: rows, chunks, tasks, files, disk and memory."""

import logging
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.header import read_attributes
from popengine.catalogue.neighbourhood import BATCH_ROWS
from popengine.catalogue.staging import unfinished_beside
from popengine.columns import Column
from popengine.errors import InputError
from popengine.execution.chunks import TASK_ROWS, chunks_per_task
from popengine.execution.scheduler import active_client, thread_count
from popengine.pipeline.inputs import Input
from popengine.pipeline.planning import Plan
from popengine.statistics import pair_counts
from popengine.statistics.counters import Counter
from popengine.transfer.hosts import is_joined

logger = logging.getLogger(__name__)

# Measured, in bytes: an idle worker, and the working arrays for each row that a task holds.
_IDLE_WORKER = 3e8
_SORTING, _CENTRE, _NEIGHBOUR, _PAIRED = 90, 40, 90, 50
_SMALL_FILES = 3e6  # figures, tables and the report

# Of a store's estimate, the share that it will surely take. A model's columns are mostly NaN if it selects few haloes.
_SURE, _SURE_OF_GALAXIES = 0.8, 0.25


class Step(NamedTuple):
    name: str
    rows: int
    chunks: int
    tasks: int
    memory: float  # of one task
    files: int = 0
    disk: float = 0
    scratch: float = 0  # on disk too, until the step ends
    path: Path | None = None
    sure: float = _SURE
    bounded: bool = False  # `rows` and all that follows from it are only upper limits


class Workers(NamedTuple):
    number: int
    memory: int | None  # of the smallest
    threads: int = 1


def active_workers() -> Workers:
    """Threads of this process have no limit of their own."""
    if not (client := active_client()):
        return Workers(thread_count(), None)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limited = [Workers(1, own["memory_limit"], own["nthreads"]) for own in workers if own["memory_limit"]]
    tightest = min(limited, key=lambda own: (own.memory or 0) / own.threads, default=Workers(1, None))
    return tightest._replace(number=max(thread_count() // tightest.threads, 1))


@dataclass(frozen=True)
class Sizing:
    root: Path
    steps: list[Step]
    workers: Workers

    @classmethod
    def of(cls, plan: Plan, workers: Workers) -> "Sizing":
        return cls(plan.layout.root, list(_steps(plan, workers.number * workers.threads)), workers)

    def memory_of(self, step: Step) -> float:
        return _IDLE_WORKER + self.workers.threads * step.memory

    @property
    def free_disk(self) -> int:
        return shutil.disk_usage(self._nearest_folder).free

    def disk_needed(self, *, surely: bool = False) -> float:
        """At the fullest moment, beyond what is there. A store that is there is taken to be reused."""
        kept = peak = 0.0 if self.root.exists() else _SMALL_FILES
        for step in self.steps:
            if step.path and not read_attributes(step.path):
                share = (0 if step.bounded else step.sure) if surely else 1
                there = sum(
                    file.stat().st_size for folder in unfinished_beside(step.path) for file in folder.rglob("*")
                )
                peak = max(peak, kept + share * (step.disk + step.scratch) - there)
                kept += share * step.disk - there
        return max(peak, kept)

    def check(self) -> None:
        """Refuse a run that cannot fit."""
        free, limit = self.free_disk, self.workers.memory
        if self.disk_needed(surely=True) > free:
            raise InputError(
                f"The run needs about {in_bytes(self.disk_needed())} more of disk, but {in_bytes(free)} is free at "
                f"{self._nearest_folder}. Free some, or choose another output."
            )
        files = sum(step.files for step in self.steps if step.path and not step.bounded and not _is_begun(step.path))
        if (disk := os.statvfs(self._nearest_folder)).f_files and files > disk.f_favail:
            raise InputError(
                f"The run makes {files:,} files, but {self._nearest_folder} has room for {disk.f_favail:,}. "
                "Raise chunk_rows."
            )
        for step in self.steps:
            if limit and not step.bounded and self.memory_of(step) > limit:
                raise InputError(
                    f"A worker needs about {in_bytes(self.memory_of(step))} for {step.name}, but may use only "
                    f"{in_bytes(limit)}. Give each more memory or fewer threads, or lower chunk_rows."
                )

    def warn_if_tight(self) -> None:
        if (needed := self.disk_needed()) > (free := self.free_disk):
            logger.warning("The run may need up to %s more of disk, and %s is free.", in_bytes(needed), in_bytes(free))

    @property
    def _nearest_folder(self) -> Path:
        return next(folder for folder in [self.root, *self.root.parents] if folder.is_dir())


def in_bytes(count: float) -> str:
    power = int(np.clip(math.log10(max(count, 1) / 0.9995) // 3, 1, 5))
    return f"{count / 1000**power:.3g} {' kMGTP'[power]}B"


def _is_begun(path: Path) -> bool:
    return path.exists() or bool(unfinished_beside(path))


class _Shape(NamedTuple):
    """Of an ingested catalogue, and so of all that derive from it."""

    rows: int
    chunk_rows: int
    bounded: bool
    threads: int

    @classmethod
    def of(cls, given: Input, threads: int) -> "_Shape":
        rows, chunk_rows = given.extent
        return cls(rows, max(min(chunk_rows, rows), 1), bool(given.cut), threads)

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    def step(self, name: str, memory: float, **fields: Any) -> Step:
        tasks = -(-self.chunks // chunks_per_task(self.chunks, self.chunk_rows, TASK_ROWS, self.threads))
        return Step(name, self.rows, self.chunks, tasks, memory, bounded=self.bounded)._replace(**fields)

    def store(self, name: str, path: Path, columns: Mapping[str, Column], memory: float, **fields: Any) -> Step:
        """Ids and flags compress to about a third, and other columns are not counted on to."""
        width = sum(
            _width(key, column) / (3 if key == "id" or column.dtype == "bool" else 1) for key, column in columns.items()
        )
        return self.step(
            name, memory, files=len(columns) * (self.chunks + 2) + 1, disk=self.rows * width, path=path, **fields
        )

    def held(self, rows: int) -> int:
        """By a task that aims at so many."""
        return min(max(rows, self.chunk_rows), self.rows)


def _width(name: str, column: Column) -> int:
    return np.dtype(np.uint32 if name == "position" else column.dtype or np.float32).itemsize * (column.width or 1)


def _steps(plan: Plan, threads: int) -> Iterator[Step]:
    layout = plan.layout
    if plan.series:
        for snapshot in plan.series.snapshots:
            shape = _Shape.of(snapshot.input, threads)
            yield from _ingest(
                f"halos {snapshot.name}", snapshot.input, layout.snapshot(snapshot.name, "halos"), threads
            )
            for stage, stored in snapshot.stores.items():
                columns = {name: column.definition for name, column in stored.items()}
                memory = _searching(shape, shape, 2) if stage == "tides" else _by_chunk(shape, snapshot.columns)
                yield shape.store(f"{stage} {snapshot.name}", layout.snapshot(snapshot.name, stage), columns, memory)
        return
    shape = _Shape.of(plan.halos, threads)
    yield from _ingest("halos", plan.halos, layout.halos, threads)
    for name, model in plan.models.items():
        for number, table in enumerate(model.tables):
            for stage, given in table.catalogues.items() if table else ():
                yield from _ingest(f"{name}'s {stage} {number}", given, layout.training(name, number, stage), threads)
    if plan.density_columns:
        yield from _ingest("tracers", plan.tracers, layout.tracers, threads)
        memory = _searching(shape, _Shape.of(plan.tracers or plan.halos, threads), min(len(plan.density_columns), 4))
        yield shape.store("densities", layout.densities, plan.density_columns, memory)
    for name, model in plan.models.items():
        memory = _by_chunk(shape, {key: plan.columns[key] for key in model.features} | model.columns) + model.bytes
        yield shape.store(f"populate {name}", layout.galaxies(name), model.columns, memory, sure=_SURE_OF_GALAXIES)
    yield from _ingest("truth", plan.truth, layout.truth, threads)
    for name, measurement in plan.measurements.items():
        step = shape.step(name, 60 * shape.held(0))
        if "samples" in measurement.options:
            tasks = len(pair_counts.parts_of(shape.rows, shape.chunk_rows, threads, Counter.most_shares))
            step = step._replace(tasks=tasks, memory=step.memory + 2 * _PAIRED * shape.held(pair_counts.PIECE_ROWS))
        yield step._replace(tasks=step.tasks * len(measurement.subjects), files=len(measurement.subjects) + 2)


def _ingest(name: str, given: Input | None, path: Path, threads: int) -> Iterator[Step]:
    if given is None or given.is_catalogue:
        return
    shape, columns = _Shape.of(given, threads), given.stored_columns
    step = shape.store(name, path, columns, _SORTING * shape.held(TASK_ROWS))
    # The sort keeps a copy of the rows and of their ids, and joining hosts keeps another.
    copies = 0 if given.source.reader.in_curve_order and not given.cut else 1 + is_joined(given.source)
    spilled = copies * (8 + sum(_width(key, column) for key, column in columns.items()))
    yield step._replace(tasks=2 * step.tasks, scratch=spilled * shape.rows)


def _searching(halos: _Shape, tracers: _Shape, sums: int) -> float:
    neighbours = min(BATCH_ROWS + tracers.chunk_rows, BATCH_ROWS if tracers.bounded else tracers.rows)
    return (_CENTRE + 8 * sums) * halos.held(TASK_ROWS) + _NEIGHBOUR * neighbours


def _by_chunk(shape: _Shape, columns: Mapping[str, Column]) -> float:
    return (20 + 2 * sum(_width(*item) for item in columns.items())) * shape.held(0)
