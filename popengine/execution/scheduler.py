"""Whichever Dask scheduler is active, and how much of it a stage may count on."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import dask.base
import dask.local
import dask.system
import dask.threaded

from popengine.execution.progress import holding
from popengine.execution.workers import check_cluster

_chosen_workers: ContextVar[list[str] | None] = ContextVar("chosen_workers", default=None)
_expected_threads: ContextVar[int] = ContextVar("expected_threads", default=1)


def active_client() -> Any:
    """None unless the scheduler is a distributed one."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "nthreads") else None


def shares_memory() -> bool:
    """Whether tasks run in this process."""
    return dask.base.get_scheduler() in (None, dask.threaded.get, dask.local.get_sync)


def thread_count() -> int:
    """About how many tasks can run at once. It shapes the tasks, and never the results."""
    if client := active_client():
        chosen = chosen_workers()
        return max(sum(client.nthreads(chosen).values()), 1 if chosen else _expected_threads.get())
    if dask.base.get_scheduler() is dask.local.get_sync:
        return 1
    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def expecting_threads(count: int) -> AbstractContextManager[int]:
    """Shape tasks for a cluster that will grow to this size."""
    return holding(_expected_threads, count)


def only_on(workers: list[str]) -> AbstractContextManager[list[str]]:
    """Keep tasks to the workers at these addresses."""
    return holding(_chosen_workers, workers)


def chosen_workers() -> list[str] | None:
    return _chosen_workers.get()


def check_workers(paths: Iterable[Path]) -> None:
    """Refuse a cluster that has another popengine, or that cannot see these paths."""
    if client := active_client():
        check_cluster(client, paths)
