"""The time that each thread spends reading and writing stores."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_spent = threading.local()


@contextmanager
def timing(activity: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    setattr(_spent, activity, spent_on(activity) + time.perf_counter() - start)


def spent_on(activity: str) -> float:
    """Seconds, since this thread began."""
    return getattr(_spent, activity, 0.0)
