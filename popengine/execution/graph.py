"""Tasks with readable names, computed at once on whichever Dask scheduler is active."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dask.base
import dask.local
import dask.threaded
from dask.task_spec import Task, TaskRef

from popengine.catalogue.stopwatch import spent_on
from popengine.execution.progress import TaskTime, record, report
from popengine.execution.receipts import Receipts, decoded, working_folder
from popengine.execution.scheduler import active_client, chosen_workers, shares_memory
from popengine.execution.workers import get_ready
from popengine.files import make_folder
from popengine.version import REVISION

Item = TypeVar("Item")


class Graph:
    """Independent tasks, which may share some data. `here` keeps them in this process, for data that lives in it."""

    def __init__(self, *, here: bool = False) -> None:
        self._tasks: dict[Any, Task] = {}
        self._token = uuid.uuid4().hex  # tasks touch files, so no two calls may share a result
        self._here = here or shares_memory()
        self._client = None if here else active_client()

    def add(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        return self._task(name, _run, None if self._here else REVISION, function, *arguments)

    def share(self, arrays: Any) -> TaskRef:
        """An argument for many tasks, which goes to each worker once."""
        if not self._client:
            return self._task("data", lambda: arrays)
        if folder := working_folder():  # unlike scattered data, a file outlives any worker
            Receipts(folder).put("shared", arrays)
            return self._task("data", Receipts(folder).get, "shared")
        return self._client.scatter([arrays], hash=False)[0]

    def compute(self, wanted: Sequence[TaskRef], *, name: str) -> list[Any]:
        if not wanted:
            return []
        keys = [task.key for task in wanted]
        report(name, 0, len(keys))
        if self._client:
            outcomes = _compute_on(self._client, self._tasks, keys, name)
        else:
            get = dask.base.get_scheduler() or dask.threaded.get
            outcomes = (dask.threaded.get if self._here and get is not dask.local.get_sync else get)(self._tasks, keys)
            report(name, len(keys), len(keys))
        for _, taken in outcomes:
            record(taken)
        return [result for result, _ in outcomes]

    def _task(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"{name}-{self._token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)


def _run(revision: str | None, function: Callable[..., Any], *arguments: Any) -> tuple[Any, TaskTime]:
    if revision:
        get_ready(revision)
    start, reading, writing = time.perf_counter(), spent_on("reading"), spent_on("writing")
    result = function(*arguments)
    reading, writing = spent_on("reading") - reading, spent_on("writing") - writing
    return result, TaskTime(reading, time.perf_counter() - start - reading - writing, writing)


def _compute_on(client: Any, tasks: dict[Any, Task], keys: list[Any], name: str) -> list[Any]:
    """Each result is fetched and released at once. Left on its worker, it would be computed again if that died."""
    from distributed import KilledWorker, as_completed

    futures, outcomes = client.get(tasks, keys, sync=False, workers=chosen_workers()), {}
    try:
        for batch in as_completed(futures, loop=client.loop).batches():
            for future, outcome in zip(batch, client.gather(batch), strict=True):
                outcomes[future.key] = outcome
                future.release()
                report(name, len(outcomes), len(keys))
    except KilledWorker as error:
        raise ChildProcessError(
            f"{error.allowed_failures + 1} workers died in turn on one task of {name}, most likely for want of memory. "
            "Give each more, or lower chunk_rows, and run it again: finished chunks are kept."
        ) from None
    finally:
        if len(outcomes) < len(keys):
            client.cancel([future for future in futures if future.key not in outcomes])
    return [outcomes[key] for key in keys]


def map_tasks(
    function: Callable[[Item], Any],
    items: Iterable[Item],
    *,
    name: str,
    here: bool = False,
    kept: Path | None = None,
    still_good: Callable[[Any], bool] = lambda result: True,
) -> list[Any]:
    """`function` of each item, in order.

    With a folder in which they are `kept`, results must be as plain as `Receipts` demands. A later call with as many
    items, under the same name, then runs only those whose result is absent or is not `still_good`.
    """
    if kept is None:
        graph = Graph(here=here)
        return graph.compute([graph.add(name, function, item) for item in items], name=name)
    make_folder(kept)
    receipts, items, results = Receipts(kept), list(items), {}
    labels = [f"{name}.{len(items)}.{place}" for place in range(len(items))]
    for label in labels:
        with suppress(KeyError):
            if still_good(result := receipts.get(label)):
                results[label] = result
    undone = {label: item for label, item in zip(labels, items, strict=True) if label not in results}
    found = map_tasks(partial(_keep, function, receipts), undone.items(), name=name, here=here)
    results |= zip(undone, map(decoded, found), strict=True)
    return [results[label] for label in labels]


def _keep(function: Callable[[Item], Any], receipts: Receipts, task: tuple[str, Item]) -> bytes:
    return receipts.put(task[0], function(task[1]))
