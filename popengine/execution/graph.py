"""Tasks with readable names, computed at once on whichever Dask scheduler is active."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dask.base
import dask.local
import dask.system
import dask.threaded
from dask.task_spec import Task, TaskRef

from popengine.execution.progress import report
from popengine.execution.receipts import Receipts, decoded
from popengine.files import make_folder

Item = TypeVar("Item")


class Graph:
    def __init__(self) -> None:
        self._tasks: dict[Any, Task] = {}
        self._token = uuid.uuid4().hex  # tasks touch files, so no two calls may share a result

    def add(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """A task. What this returns stands for its result, as an argument of later tasks."""
        key = (f"{name}-{self._token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def share(self, value: Any) -> TaskRef:
        """Data for many tasks, which goes to each worker once."""
        if client := _client_behind(dask.base.get_scheduler()):
            return client.scatter([value], hash=False)[0]
        return self.add("data", lambda: value)

    def compute(self, wanted: Sequence[TaskRef], *, name: str, here: bool = False) -> list[Any]:
        """The results of the `wanted` tasks. `here` keeps them in this process, for data that lives in it."""
        if not wanted:
            return []
        keys = [task.key for task in wanted]
        get = dask.base.get_scheduler() or dask.threaded.get
        if here and get is not dask.local.get_sync:
            get = dask.threaded.get
        report(name, 0, len(keys))
        if client := _client_behind(get):
            return _compute_on(client, self._tasks, keys, name)
        results = list(get(self._tasks, keys))
        report(name, len(keys), len(keys))
        return results


def _client_behind(get: Any) -> Any:
    owner = getattr(get, "__self__", None)
    return owner if hasattr(owner, "nthreads") else None


def _compute_on(client: Any, tasks: dict[Any, Task], keys: list[Any], name: str) -> list[Any]:
    from distributed import as_completed

    futures = client.get(tasks, keys, sync=False)
    try:
        for done, future in enumerate(as_completed(futures, loop=client.loop), start=1):
            if future.status != "finished":
                future.result()
            report(name, done, len(futures))
        return client.gather(futures)
    finally:
        client.cancel(futures)


def shares_memory() -> bool:
    """Whether tasks run in this process."""
    return dask.base.get_scheduler() in (None, dask.threaded.get, dask.local.get_sync)


def thread_count() -> int:
    """About how many tasks can run at once. It shapes the tasks, and never the results."""
    get = dask.base.get_scheduler()
    if client := _client_behind(get):
        return max(sum(client.nthreads().values()), 1)
    return 1 if get is dask.local.get_sync else dask.config.get("num_workers", None) or dask.system.CPU_COUNT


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
    graph = Graph()
    if kept is None:
        return graph.compute([graph.add(name, function, item) for item in items], name=name, here=here)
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
