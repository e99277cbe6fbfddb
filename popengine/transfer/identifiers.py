"""Refusing repeated ids. They would share their random draws, and usually mean that rows were read twice."""

from collections.abc import Sequence
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from popengine.errors import InputError
from popengine.execution.chunks import TASK_ROWS
from popengine.execution.graph import map_tasks
from popengine.readers.source import Source
from popengine.transfer.sorting import PAGE_ROWS, Pages, Run, Window, spill


class IdRun(NamedTuple):
    run: Run
    page_ids: np.ndarray
    last: int
    repeat: int | None


def spill_ids(path: Path, ids: np.ndarray) -> IdRun | None:
    if not len(ids):
        return None
    ids = np.sort(ids)
    return IdRun(spill(path, {"id": ids}), ids[::PAGE_ROWS].copy(), int(ids[-1]), first_repeat(ids))


def refuse_repeats(id_runs: Sequence[IdRun], source: Source, blocks: Sequence[Any], folder: Path) -> None:
    repeats = [id_run.repeat for id_run in id_runs]
    ascending = sorted(id_runs, key=lambda id_run: id_run.last)
    if any(earlier.last >= later.page_ids[0] for earlier, later in pairwise(ascending)):
        runs, page_ids = [id_run.run for id_run in id_runs], [id_run.page_ids for id_run in id_runs]
        pages, rows = Pages(runs, page_ids, page_ids), sum(run.rows for run in runs)
        windows = [pages.window(start, start + TASK_ROWS + 1) for start in range(0, rows, TASK_ROWS)]
        repeats += map_tasks(partial(_repeat_in, runs), windows, name="check-ids", kept=folder / "receipts")
    if found := [repeat for repeat in repeats if repeat is not None]:
        refuse_repeat(min(found), source, blocks)


def refuse_repeat(repeat: int, source: Source, blocks: Sequence[Any]) -> NoReturn:
    places = (
        source.locate(block, int(row))
        for block in blocks
        for piece, columns in source.pieces(block)
        for row in piece.rows[columns["id"] == repeat]
    )
    raise InputError(
        f"The id {repeat} is a duplicate: it is in {' and in '.join(islice(places, 2))}. Each row needs "
        "its own; without an id column, rows are numbered."
    )


def _repeat_in(runs: Sequence[Run], window: Window) -> int | None:
    return first_repeat(np.sort(window.read(runs, "id")))


def first_repeat(ascending: np.ndarray) -> int | None:
    repeats = ascending[1:][ascending[1:] == ascending[:-1]]
    return int(repeats[0]) if len(repeats) else None
