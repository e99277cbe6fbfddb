"""Options that several commands share. They are the config's keys, and are checked as the config's are."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from popengine.cli import terminal


def option(help: str, metavar: str = "YAML") -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


Text = str | None
Store = Annotated[Path, Argument(help="A catalogue.")]
NewStore = Annotated[Path, Argument(help="Where to store the result.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a catalogue that was made another way.")]
Seed = Annotated[int, Option(help="Decides all that is random.")]
ChunkRows = Annotated[int | None, option("Rows in each chunk.  [default: 1048576]", "N")]
Format = Annotated[Text, option("csv, hdf5 or subfind. By default it is told from the first file.", "NAME")]
Columns = Annotated[Text, option("Our names to the file's: '{mass: Mt, position: [px, py, pz]}'.")]
Units = Annotated[Text, option("The file's units: '{mass: 1e10 Msun/h, position: ckpc/h}'.")]
Cosmology = Annotated[Text, option("'{h: 0.6777, omega_m: 0.307}', or a name such as Planck15.")]
Provenance = Annotated[Text, option("What the numbers mean: '{finder: SUBFIND, physics: dmo}'.")]
Redshift = Annotated[float | None, option("If the files do not say.", "Z")]
Partial = Annotated[bool, Option("--partial", help="Accept a source that lacks some of the box.")]
Where = Annotated[Text, option("Half-open ranges: '{mass: [1e10 Msun, null]}'.")]
Output = Annotated[Path | None, option("An ECSV file for the table. By default it is printed.", "FILE")]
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


def parsed(**options: Text) -> dict[str, Any]:
    from popengine.config.yaml_text import parse_yaml

    return {name: parse_yaml(text, name=f"--{name}") for name, text in options.items() if text is not None}


def items(texts: list[str] | None) -> list[str] | None:
    """From an option that is repeated, or that lists its values with commas."""
    return texts and [item.strip() for text in texts for item in text.strip("[] ").split(",")]


def edges(text: str) -> Any:
    return parsed(edges=text)["edges"] if ":" in text else items([text])


def settings_of(section: str, **options: Any) -> Any:
    """The config's section of that name, from the options that were given."""
    from popengine.config import data, run, sections, statistics

    kind = (vars(data) | vars(statistics) | vars(run))[section]
    return sections.validated(kind, {key: value for key, value in options.items() if value is not None})
