"""Passes over the data whose tasks spill runs, and are not done again while those runs are whole."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from popengine.execution.chunks import TASK_ROWS
from popengine.execution.graph import map_tasks
from popengine.transfer.sorting import Run


def rows_per_task(run_count: int) -> int:
    """For tasks that read a slice of every run: few, to spare memory, unless the slices would then be tiny.

    It ignores the workers, since a kept result must mean the same to a rerun that has more of them.
    """
    return min(max(2**12 * run_count, 2**20), TASK_ROWS)


def run_pass(
    function: Callable[[Any], Any],
    items: Iterable[Any],
    folder: Path,
    *,
    name: str,
    kinds: Sequence[type],
    here: bool = False,
) -> list[Any]:
    """`function` of each item. A result is plain data, runs in `folder`, and named tuples of these `kinds`."""
    restore = partial(_restored, folder, {kind.__name__: kind for kind in kinds})

    def still_good(result: Any) -> bool:
        runs: list[Run] = []
        restore(result, runs)
        return all(run.is_whole() for run in runs)

    kept = folder / "receipts"
    results = map_tasks(partial(_plain_result, function), items, name=name, here=here, kept=kept, still_good=still_good)
    return [restore(result, []) for result in results]


def _plain_result(function: Callable[[Any], Any], item: Any) -> Any:
    return _plain(function(item))


def _plain(value: Any) -> Any:
    if isinstance(value, Run):
        layout = {name: (offset, dtype.base.str, dtype.shape) for name, (offset, dtype) in value.layout.items()}
        return {"__run__": (value.path.name, value.rows, layout)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {"__kind__": type(value).__name__, "fields": _plain(list(value))}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _restored(folder: Path, kinds: dict[str, type], value: Any, runs: list[Run]) -> Any:
    """The reverse of `_plain`. It adds each run that it meets to `runs`."""
    match value:
        case {"__run__": (name, rows, layout)}:
            columns = {key: (offset, np.dtype((base, tuple(shape)))) for key, (offset, base, shape) in layout.items()}
            runs.append(Run(folder / name, rows, columns))
            return runs[-1]
        case {"__kind__": kind, "fields": fields}:
            return kinds[kind](*_restored(folder, kinds, fields, runs))
        case list():
            return [_restored(folder, kinds, entry, runs) for entry in value]
    return value
