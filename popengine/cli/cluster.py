"""The options that say where a command's tasks run."""

import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from popengine.cli import terminal
from popengine.cli.options import Text, option, parsed, settings_of


class ClusterOptions(NamedTuple):
    workers: Annotated[int | None, option("Of the local cluster. By default, one for each core allowed.", "N")] = None
    memory_limit: Annotated[Text, option("For each local worker, as in 3GB.", "SIZE")] = None
    scheduler: Annotated[Text, option("Use this running Dask scheduler, and start no cluster.", "ADDRESS")] = None
    scheduler_file: Annotated[Path | None, option("Likewise, by the file that it or dask-mpi wrote.", "FILE")] = None
    slurm: Annotated[Text, option("Submit the workers as jobs: '{jobs: 4, cores: 16, memory: 48GB}'.")] = None
    pbs: Annotated[Text, option("Likewise.")] = None

    def settings(self, configured: Any = None) -> Any:
        """These options, over a config's `cluster`."""
        given = settings_of("Cluster", **self._asdict() | parsed(slurm=self.slurm, pbs=self.pbs))
        return configured.overridden_by(given) if configured else given

    @contextmanager
    def started(self, *, settings: Any = None) -> Iterator[Any]:
        from popengine.pipeline.cluster import connected

        gc.freeze()  # what the imports made lasts to the end, and searching it for garbage slows even the exit
        with terminal.stopping_in_order(), connected(settings or self.settings()) as client, terminal.progress_bars():
            yield client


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
