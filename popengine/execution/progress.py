"""Word of finished tasks, for whoever is listening. The library itself never prints."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

Listener = Callable[[str, int, int], None]
"""Takes the name of a step, how many of its tasks are done, and how many it has."""


class TaskTime(NamedTuple):
    """Seconds. Reading includes decompressing, and writing compressing."""

    reading: float
    computing: float
    writing: float


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_times: ContextVar[list[TaskTime] | None] = ContextVar("times", default=None)


@contextmanager
def holding(variable: ContextVar[Any], value: Any) -> Iterator[Any]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def reporting_to(listener: Listener) -> AbstractContextManager[Listener]:
    return holding(_listener, listener)


def report(name: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(name, done, total)


def recording_times() -> AbstractContextManager[list[TaskTime]]:
    """A list that gains the time of each task."""
    return holding(_times, [])


def record(time: TaskTime) -> None:
    if (times := _times.get()) is not None:
        times.append(time)
