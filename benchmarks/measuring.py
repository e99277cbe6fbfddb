"""Clocks, memory gauges and tables that the benchmarks share."""

import platform
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import psutil


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    """CPU seconds of all this process's threads, which a noisy neighbour disturbs least, and the result."""
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


@contextmanager
def peak_memory(pids: Sequence[int]) -> Iterator[list[int]]:
    """The most bytes that each process held, sampled every 20 ms."""
    processes, peaks, done = [psutil.Process(pid) for pid in pids], [0] * len(pids), threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peaks[:] = [max(peak, process.memory_info().rss) for peak, process in zip(peaks, processes, strict=True)]

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def print_machine(*packages: str, data: str = "SYNTHETIC") -> None:
    from llvmlite.binding import get_host_cpu_name

    versions = ", ".join(f"{package} {version(package)}" for package in ("popengine", "numba", *packages))
    print(f"{data} data. {platform.machine()} {get_host_cpu_name()}, Python {platform.python_version()}, {versions}\n")


def print_row(*cells: Any, header: bool = False) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")
