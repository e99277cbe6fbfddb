"""The last step of any ingest: tasks that each write some consecutive chunks, and then the index."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from popengine.catalogue.header import Header
from popengine.catalogue.index import cells_of
from popengine.catalogue.staging import Output
from popengine.execution.graph import map_tasks
from popengine.kernels.curve import hilbert_keys
from popengine.kernels.vectors import taken
from popengine.transfer.sorting import sort_order

_LEAST_TASKS = 32  # where there are that many chunks

Gather = Callable[[Any], tuple[Callable[[str], np.ndarray], int]]
"""From a task's source to a reader of columns that hold its rows in any order, and how many rows precede them."""


def chunk_groups(header: Header, most_rows: int) -> list[tuple[range, int, int]]:
    """Each task's chunks, first row and end. They ignore the workers, so that a rerun has the same tasks."""
    count = header.chunk_count
    size = max(1, min(most_rows // header.chunk_rows, count // _LEAST_TASKS))
    groups = [range(count)[first : first + size] for first in range(0, count, size)]
    return [(chunks, header.chunk_slice(chunks[0]).start, header.chunk_slice(chunks[-1]).stop) for chunks in groups]


def write_chunks(header: Header, output: Output, gather: Gather, tasks: Sequence[tuple[range, Any]]) -> None:
    header.create_arrays(output.folder)
    arrays = [header.array(output.folder, name) for name in header.columns]
    written = map_tasks(
        partial(_write, header, output.folder, gather),
        tasks,
        name="sort",
        kept=output.scratch / "receipts",
        still_good=lambda done: all(array.has(chunk) for array in arrays for chunk in range(*done[:2])),
    )
    cell_rows = np.zeros(8**header.index_level + 1, np.int64)
    for *_, first_cell, counts in written:
        cell_rows[1 + first_cell :][: len(counts)] += counts
    header.index_array(output.folder).write(0, cell_rows.cumsum())


def _write(header: Header, folder: Path, gather: Gather, task: tuple[range, Any]) -> tuple[int, int, int, np.ndarray]:
    """Returns the range of the chunks, their first cell, and their rows in each cell from there."""
    chunks, (read, skip) = task[0], gather(task[1])
    sorted_by = {name: read(name) for name in ("position", "id")}
    keys = hilbert_keys(sorted_by["position"])
    order = sort_order(keys, sorted_by["id"])[skip:][: len(chunks) * header.chunk_rows]
    for name in header.columns:
        values = sorted_by[name] if name in sorted_by else read(name)
        for place, chunk in enumerate(chunks):
            wanted = order[place * header.chunk_rows :][: header.chunk_rows]
            header.array(folder, name).write(chunk, taken(values, wanted))
    cells = cells_of(keys[order], header.index_level)
    return chunks.start, chunks.stop, int(cells[0]), np.bincount(cells - cells[0])
