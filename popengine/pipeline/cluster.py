"""The Dask cluster of a command: a running one, or a local one that nobody else can reach."""

import importlib.util
import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from popengine.config.cluster import Cluster
from popengine.errors import InputError

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_WORKER_MEMORY = 2 * 10**9  # enough for any stage at the default chunk size
_LEAST_WORKER_MEMORY = 5 * 10**8
_CONNECT_SECONDS = 10


@contextmanager
def connected(settings: Cluster) -> Iterator[Client]:
    """Make a cluster the active Dask scheduler for a while."""
    with ExitStack() as stack:
        if settings.scheduler:
            yield stack.enter_context(_connect(settings.scheduler))
            return
        workers, memory = local_size(settings)
        stack.enter_context(dask.config.set(_local_options()))
        cluster = stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory,
                # Each of the three kinds of server binds every interface unless it is told otherwise.
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                silence_logs=logging.CRITICAL,  # a task's error is raised here, and is said once
            )
        )
        dashboard = f"; dashboard at {cluster.dashboard_link}" * bool(importlib.util.find_spec("bokeh"))
        logger.info("Local cluster: %d x %s%s", workers, format_bytes(memory), dashboard)
        client = stack.enter_context(Client(cluster))
        client.run(_ignore_interrupts)
        yield client


def local_size(settings: Cluster) -> tuple[int, int]:
    """Workers and the bytes for each, within what this process may use: cgroups and affinity count."""
    try:
        memory = parse_bytes(settings.memory_limit) if settings.memory_limit else None
    except ValueError:
        memory = 0
    if memory is not None and memory < _LEAST_WORKER_MEMORY:
        raise InputError(f"memory_limit is {settings.memory_limit}, but must be like 3GB, and at least 500MB.")
    workers = settings.workers or max(min(CPU_COUNT, MEMORY_LIMIT // (memory or _WORKER_MEMORY)), 1)
    return workers, memory or MEMORY_LIMIT // workers


def _local_options() -> dict[str, Any]:
    # Dask has glibc return freed memory at once, so that every chunk would fault its pages in afresh.
    malloc = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}
    key = "distributed.nanny.pre-spawn-environ"
    return {key: dask.config.get(key) | malloc, "distributed.worker.profile.enabled": False}


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too, and each would print a traceback before it is stopped in good order."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _connect(address: str) -> Client:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    if not client.nthreads():
        logger.warning("The scheduler at %s has no workers yet. Waiting for one.", address)
    return client
