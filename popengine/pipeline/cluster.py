"""The Dask cluster of a command: a running one, one of batch jobs, or a local one that nobody else can reach."""

import importlib.util
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from popengine.config.cluster import Cluster
from popengine.errors import InputError
from popengine.pipeline.jobs import LOOPBACK_PORT, on_jobs

logger = logging.getLogger(__name__)

_WORKER_MEMORY = 2 * 10**9  # enough for any stage at the default chunk size
_CONNECT_SECONDS = 10
_FILE_SECONDS = 60  # a job script starts its scheduler and its command at once


def connected(settings: Cluster) -> AbstractContextManager[Client]:
    """Make a cluster that has at least one worker the active Dask scheduler for a while."""
    if settings.is_local:
        return _local(settings)
    if jobs := settings.slurm or settings.pbs:
        return on_jobs("slurm" if settings.slurm else "pbs", jobs)
    return _running(settings)


def local_size(settings: Cluster) -> tuple[int, int]:
    """Workers and the bytes for each, within what this process may use: cgroups and affinity count."""
    memory = parse_bytes(settings.memory_limit) if settings.memory_limit else None
    workers = settings.workers or max(min(CPU_COUNT, MEMORY_LIMIT // (memory or _WORKER_MEMORY)), 1)
    return workers, memory or MEMORY_LIMIT // workers


def planned_size(settings: Cluster) -> tuple[int, int] | None:
    """As `local_size`, for any cluster that is yet to be started."""
    if jobs := settings.slurm or settings.pbs:
        return jobs.jobs.max * jobs.cores, jobs.worker_memory
    return local_size(settings) if settings.is_local else None


@contextmanager
def _local(settings: Cluster) -> Iterator[Client]:
    workers, memory = local_size(settings)
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            # Each of the three kinds of server binds every interface unless it is told otherwise.
            host="127.0.0.1",
            dashboard_address=LOOPBACK_PORT,
            worker_dashboard_address=LOOPBACK_PORT,
            silence_logs=logging.CRITICAL,  # a task's error is raised here, and is said once
        ) as cluster,
        Client(cluster) as client,
    ):
        dashboard = f"; dashboard at {cluster.dashboard_link}" * bool(importlib.util.find_spec("bokeh"))
        logger.info("Local cluster: %d x %s%s", workers, format_bytes(memory), dashboard)
        client.run(_ignore_interrupts)
        yield client


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too, and each would print a traceback before it is stopped in good order."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _running(settings: Cluster) -> Iterator[Client]:
    where: dict[str, Any] = {"address": settings.scheduler}
    if file := settings.scheduler_file:
        where, deadline = {"scheduler_file": str(file)}, time.monotonic() + _FILE_SECONDS
        while not file.exists():  # Dask would wait for ever
            if time.monotonic() > deadline:
                raise InputError(f"No scheduler file appeared at {file} in {_FILE_SECONDS} s. Did the scheduler start?")
            time.sleep(0.1)
    try:
        client = Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)  # or a failed one stays so
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler by {settings.scheduler or file}: {error}") from None
    with client, dask.config.set(scheduler=client):
        if not client.nthreads():
            logger.warning("The scheduler has no workers yet. Waiting for one.")
            client.wait_for_workers(1)
        yield client
