"""The commands. Options are the config's keys, and are checked as the config's are.

Imports are inside the commands, so that `--help` does not wait for the stack.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import popengine as pe
from popengine import terminal
from popengine.errors import InputError

app = typer.Typer(
    help="Fill dark-matter-only simulations with galaxies, and measure them. Lengths and masses name their units.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _text(help: str, metavar: str = "YAML") -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


Text = str | None
Store = Annotated[Path, Argument(help="A catalogue.")]
NewStore = Annotated[Path, Argument(help="Where to store the result.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a catalogue that was made another way.")]
Seed = Annotated[int, Option(help="Decides all that is random.")]
ChunkRows = Annotated[int | None, _text("Rows in each chunk.  [default: 1048576]", "N")]
Format = Annotated[Text, _text("csv, hdf5 or subfind. By default it is told from the first file.", "NAME")]
Columns = Annotated[Text, _text("Our names to the file's: '{mass: Mt, position: [px, py, pz]}'.")]
Units = Annotated[Text, _text("The file's units: '{mass: 1e10 Msun/h, position: ckpc/h}'.")]
Cosmology = Annotated[Text, _text("'{h: 0.6777, omega_m: 0.307}', or a name such as Planck15.")]
Provenance = Annotated[Text, _text("What the numbers mean: '{finder: SUBFIND, physics: dmo}'.")]
Redshift = Annotated[float | None, _text("If the files do not say.", "Z")]
Partial = Annotated[bool, Option("--partial", help="Accept a source that lacks some of the box.")]
Where = Annotated[Text, _text("Half-open ranges: '{mass: [1e10 Msun, null]}'.")]
Output = Annotated[Path | None, _text("An ECSV file for the table. By default it is printed.", "FILE")]
Scheduler = Annotated[Text, _text("Use this running Dask scheduler, and start no cluster.", "ADDRESS")]
Workers = Annotated[int | None, _text("Of the local cluster. By default, one for each core allowed.", "N")]
MemoryLimit = Annotated[Text, _text("For each local worker, as in 3GB.", "SIZE")]


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"popengine {pe.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    terminal.show_log()


@app.command()
def demo(
    folder: Annotated[Path, Argument(help="A new or empty folder.")] = Path("popengine-demo"),
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Run every stage on a synthetic box."""
    from popengine.pipeline.demo import write_demo_config

    run(write_demo_config(folder), scheduler, workers, memory_limit)


@app.command()
def run(
    config: Annotated[Path, Argument(help="A YAML file.")],
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Do all that a config describes."""
    from popengine.config import load_config
    from popengine.pipeline.planning import Plan
    from popengine.pipeline.running import execute

    plan = Plan(load_config(config))
    given = plan.config.cluster
    with _cluster(scheduler or given.scheduler, workers or given.workers, memory_limit or given.memory_limit):
        results = execute(plan)
    synthetic = any(made.provenance.synthetic for made in [results.halos, *results.galaxies.values()])
    terminal.say(
        f"Results{' from SYNTHETIC data' * synthetic} for {len(results.halos):,} haloes are in {results.output}"
    )


@app.command()
def info(path: Annotated[Path, Argument(help="A catalogue or a model.")]) -> None:
    """Describe a catalogue or a model."""
    _show(pe.load_model(path) if path.is_file() else pe.open_catalogue(path))


@app.command()
def synthetic(
    path: NewStore,
    box_size: Annotated[str, _text("As in '800 Mpc'.", "LENGTH")],
    seed: Seed = 0,
    galaxies: Annotated[bool, Option("--galaxies", help="Add made-up galaxies, to train on.")] = False,
    chunk_rows: ChunkRows = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Make a synthetic stand-in for P-Millennium."""
    from popengine.pipeline.inputs import Input

    box = {"box_size": box_size, "seed": seed, "galaxies": galaxies}
    halos = Input.opened(_settings("Data", synthetic=box, chunk_rows=chunk_rows))
    with _cluster(scheduler, workers, memory_limit):
        _show(halos.ingested(path, overwrite=overwrite))


@app.command()
def ingest(
    source: Annotated[list[Path], Argument(help="Files, or a glob in quotes.")],
    path: NewStore,
    format: Format = None,
    columns: Columns = None,
    units: Units = None,
    box_size: Annotated[Text, _text("As in '75 Mpc/h', if the files do not say.", "LENGTH")] = None,
    redshift: Redshift = None,
    cosmology: Cosmology = None,
    where: Where = None,
    partial: Partial = False,
    provenance: Provenance = None,
    chunk_rows: ChunkRows = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Sort haloes or particles into a catalogue."""
    from popengine.pipeline.inputs import Input

    described = _parsed(columns=columns, units=units, cosmology=cosmology, where=where, provenance=provenance)
    options = {
        "format": format,
        "box_size": box_size,
        "redshift": redshift,
        "partial": partial,
        "chunk_rows": chunk_rows,
    }
    halos = Input.opened(_settings("Data", source=source, **described, **options))
    with _cluster(scheduler, workers, memory_limit):
        _show(halos.ingested(path, overwrite=overwrite))


@app.command()
def densities(
    halos: Store,
    path: NewStore,
    radii: Annotated[list[str] | None, _text("[default: '1 Mpc, 2 Mpc, 4 Mpc, 8 Mpc']", "LENGTHS")] = None,
    tracers: Annotated[Path | None, _text("A catalogue of particles. By default, the haloes.", "PATH")] = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Add the density in spheres around each halo."""
    catalogue, settings = pe.open_catalogue(halos), _settings("Densities", radii=_items(radii))
    with _cluster(scheduler, workers, memory_limit):
        _show(pe.densities(catalogue, path, radii=settings.radii, tracers=tracers, overwrite=overwrite))


@app.command()
def train(
    tables: Annotated[list[Path], Argument(help="Files or catalogues: one for each table.")],
    path: Annotated[Path, Argument(help="Where to save the model.")],
    features: Annotated[list[str], _text("As in mass,vmax.", "NAMES")],
    targets: Annotated[list[str], _text("As in stellar_mass,sfr.", "NAMES")],
    kind: Annotated[str, Option(help="ert (a forest) or ann (a network).")] = "ert",
    where: Annotated[Text, _text("The model's selection.  [default: '{mass: [1e10 Msun, null]}']")] = None,
    params: Annotated[Text, _text("For scikit-learn: '{n_estimators: 45}'.")] = None,
    seed: Seed = 0,
    format: Format = None,
    columns: Columns = None,
    units: Units = None,
    redshift: Redshift = None,
    cosmology: Cosmology = None,
    partial: Partial = False,
    provenance: Provenance = None,
) -> None:
    """Learn galaxies' properties from their haloes'."""
    from popengine.files import refuse_foreign
    from popengine.models.file import is_model_file
    from popengine.pipeline.inputs import Input

    described = _parsed(columns=columns, units=units, cosmology=cosmology, provenance=provenance)
    data = [
        {"source": table, "format": format, "redshift": redshift, "partial": partial, **described} for table in tables
    ]
    names = {"features": _items(features), "targets": _items(targets)}
    settings = _settings("Train", tables=data, kind=kind, seed=seed, **names, **_parsed(where=where, params=params))
    refuse_foreign(path, is_model_file)
    sources = [Input.opened(table, only=settings.columns).source for table in settings.tables]
    model = pe.train(sources, **settings.model_dump(exclude={"tables"}))
    model.save(path)
    _show(model)


@app.command()
def populate(
    halos: Store,
    model: Annotated[Path, Argument(help="A model's file.")],
    path: NewStore,
    mode: Annotated[Text, _text("draw or mean. By default the model draws if it can.", "NAME")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Give a galaxy to each halo in a model's selection."""
    catalogue, loaded = pe.open_catalogue(halos), pe.load_model(model)
    with _cluster(scheduler, workers, memory_limit):
        _show(pe.populate(catalogue, loaded, path, mode=mode, seed=seed, overwrite=overwrite))


@app.command()
def mass_function(
    galaxies: Store,
    log_edges: Annotated[str, _text("'{start: 8, stop: 12.6, step: 0.2}', or a list.")],
    column: Annotated[str, Option(help="What to count by.")] = "stellar_mass",
    where: Where = None,
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Measure the number density of galaxies per dex."""
    settings = _settings("MassFunction", column=column, log_edges=_edges(log_edges), **_parsed(where=where))
    _measure(pe.mass_function, galaxies, dict(settings), output, (scheduler, workers, memory_limit))


@app.command()
def wp(
    galaxies: Store,
    rp_edges: Annotated[str, _text("'{low: 0.1 Mpc/h, high: 50 Mpc/h, bins: 15}', or a list.")],
    pi_max: Annotated[str, _text("As in '20 Mpc/h'.", "LENGTH")],
    where: Where = None,
    axis: Annotated[str, Option(help="The line of sight.")] = "z",
    counter: Annotated[str, Option(help="popengine or corrfunc.")] = "popengine",
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Measure the projected correlation function."""
    settings = _settings(
        "Wp", rp_edges=_edges(rp_edges), pi_max=pi_max, axis=axis, counter=counter, **_parsed(where=where)
    )
    _measure(pe.wp, galaxies, settings.model_dump(exclude={"samples"}), output, (scheduler, workers, memory_limit))


def _parsed(**options: Text) -> dict[str, Any]:
    from popengine.yaml_text import parse_yaml

    return {name: parse_yaml(text, name=f"--{name}") for name, text in options.items() if text is not None}


def _items(texts: list[str] | None) -> list[str] | None:
    """From an option that is repeated, or that lists its values with commas."""
    return texts and [item.strip() for text in texts for item in text.strip("[] ").split(",")]


def _edges(text: str) -> Any:
    return _parsed(edges=text)["edges"] if ":" in text else _items([text])


def _settings(section: str, **options: Any) -> Any:
    from popengine import config

    return config.validated(
        getattr(config, section), {key: value for key, value in options.items() if value is not None}
    )


@contextmanager
def _cluster(scheduler: Text, workers: int | None, memory_limit: Text) -> Iterator[None]:
    from popengine.pipeline.cluster import connected

    with (
        connected(_settings("Cluster", scheduler=scheduler, workers=workers, memory_limit=memory_limit)),
        terminal.progress_bars(),
    ):
        yield


def _measure(
    statistic: Any, path: Path, options: dict[str, Any], output: Path | None, cluster: tuple[Any, ...]
) -> None:
    from popengine.files import refuse_foreign
    from popengine.report.tables import as_text, is_our_table, write_table

    catalogue = pe.open_catalogue(path)
    if output:
        refuse_foreign(output, is_our_table)
    with _cluster(*cluster):
        table = statistic(catalogue, **options)
    if output:
        write_table(table, output)
    else:
        terminal.say(as_text(table))


def _show(made: Any) -> None:
    from popengine.report.summary import catalogue_summary, model_summary

    terminal.show_lines(model_summary(made) if isinstance(made, pe.Model) else catalogue_summary(made))


def main() -> None:
    try:
        app(prog_name="popengine")
    except InputError as error:
        terminal.complain(str(error))
        sys.exit(2)
    except OSError as error:  # such as a full disk
        terminal.complain(str(error))
        sys.exit(1)
