"""The options that say where a command's tasks run."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple

from popengine.cli import terminal
from popengine.cli.options import Text, option, settings_of

Scheduler = Annotated[Text, option("Use this running Dask scheduler, and start no cluster.", "ADDRESS")]
Workers = Annotated[int | None, option("Of the local cluster. By default, one for each core allowed.", "N")]
MemoryLimit = Annotated[Text, option("For each local worker, as in 3GB.", "SIZE")]


class ClusterOptions(NamedTuple):
    scheduler: Scheduler = None
    workers: Workers = None
    memory_limit: MemoryLimit = None

    @contextmanager
    def started(self, **defaults: Any) -> Iterator[None]:
        from popengine.pipeline.cluster import connected

        given = {name: value for name, value in self._asdict().items() if value is not None}
        with connected(settings_of("Cluster", **defaults | given)), terminal.progress_bars():
            yield


def on_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the cluster's options, which it receives as its first argument."""

    @functools.wraps(command)
    def with_options(**options: Any) -> None:
        command(ClusterOptions(*(options.pop(name) for name in ClusterOptions._fields)), **options)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [*own, *inspect.signature(ClusterOptions).parameters.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
