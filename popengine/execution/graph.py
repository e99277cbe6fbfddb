"""Tasks with readable names, computed at once on whichever Dask scheduler is active."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask.base
import dask.local
import dask.threaded
import numpy as np
from dask.task_spec import Task, TaskRef

from popengine.catalogue.stopwatch import spent_on
from popengine.execution.progress import TaskTime, record, report
from popengine.execution.receipts import Receipts, decoded, working_folder
from popengine.execution.scheduler import active_client, chosen_workers, shares_memory
from popengine.execution.workers import THIS_PROCESS, get_ready
from popengine.files import make_folder


def map_tasks(
    function: Callable[..., Any],
    items: Iterable[Any],
    *,
    name: str,
    here: bool = False,
    shared: Sequence[np.ndarray] = (),
    kept: Path | None = None,
    still_good: Callable[[Any], bool] = lambda result: True,
) -> list[Any]:
    """`function` of each item, in order. Any `shared` arrays follow the item, and go to each worker only once.

    `here` keeps the tasks in this process, for data that lives in it. With a folder in which they are `kept`, results
    must be as plain as `Receipts` demands. A later call with as many items, under the same name, then runs only those
    whose result is absent or is not `still_good`.
    """
    if kept is None:
        return _compute(function, list(items), name, here or shares_memory(), shared)
    make_folder(kept)
    receipts, items, results = Receipts(kept), list(items), {}
    labels = [f"{name}.{len(items)}.{place}" for place in range(len(items))]
    for label in labels:
        with suppress(KeyError):
            if still_good(result := receipts.get(label)):
                results[label] = result
    undone = {label: item for label, item in zip(labels, items, strict=True) if label not in results}
    found = map_tasks(partial(_keep, function, receipts), undone.items(), name=name, here=here, shared=shared)
    results |= zip(undone, map(decoded, found), strict=True)
    return [results[label] for label in labels]


def _keep(function: Callable[..., Any], receipts: Receipts, task: tuple[str, Any], *shared: np.ndarray) -> bytes:
    return receipts.put(task[0], function(task[1], *shared))


def _compute(function: Callable[..., Any], items: list[Any], name: str, here: bool, shared: Any) -> list[Any]:
    if not items:
        return []
    group = f"{name}-{uuid.uuid4().hex}"  # tasks touch files, so no two calls may share a result
    client, keys = None if here else active_client(), [(group, place) for place in range(len(items))]
    graph: dict[Any, Any] = {}
    if client and shared and (folder := working_folder(group)):  # unlike scattered data, a file outlives any worker
        Receipts(folder).put("shared", shared)
        graph[f"data-{group}"], shared = Task(f"data-{group}", Receipts(folder).get, "shared"), TaskRef(f"data-{group}")
    elif client and shared:
        (shared,) = client.scatter([shared], hash=False)
    graph |= {key: Task(key, _run, THIS_PROCESS, function, item, shared) for key, item in zip(keys, items, strict=True)}
    report(name, 0, len(keys))
    if client:
        outcomes = _compute_on(client, graph, keys, name)
    else:
        get = dask.base.get_scheduler() or dask.threaded.get
        outcomes = (dask.threaded.get if here and get is not dask.local.get_sync else get)(graph, keys)
        report(name, len(keys), len(keys))
    for _, taken in outcomes:
        record(taken)
    return [result for result, _ in outcomes]


def _run(sender: tuple[str, str], function: Callable[..., Any], item: Any, shared: Any) -> tuple[Any, TaskTime]:
    get_ready(sender)
    start, reading, writing = time.perf_counter(), spent_on("reading"), spent_on("writing")
    result = function(item, *shared)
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
