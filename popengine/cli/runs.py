"""Commands for whole runs, and for looking at what they make."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import popengine as pe
from popengine.cli import terminal
from popengine.cli.cluster import ClusterOptions, on_cluster
from popengine.cli.terminal import show


@on_cluster
def demo(
    cluster: ClusterOptions,
    folder: Annotated[Path, Argument(help="A new or empty folder.")] = Path("popengine-demo"),
) -> None:
    """Run every stage on a synthetic box."""
    from popengine.pipeline.demo import write_demo_config

    _run(cluster, write_demo_config(folder))


@on_cluster
def run(
    cluster: ClusterOptions,
    config: Annotated[Path, Argument(help="A YAML file.")],
) -> None:
    """Do all that a config describes."""
    _run(cluster, config)


@on_cluster
def plan(cluster: ClusterOptions, config: Annotated[Path, Argument(help="A YAML file.")]) -> None:
    """Say what a run will need, from metadata alone."""
    from popengine.pipeline.sizing import in_bytes

    sizing = _planned(cluster, config)[1]
    rows = [
        [step.name, f"{'<' * step.bounded}{step.rows:,}", *(f"{n:,}" for n in (step.chunks, step.tasks, step.files))]
        + [in_bytes(size) if size else "" for size in (step.disk, step.scratch, sizing.memory_of(step))]
        for step in sizing.steps
    ]
    terminal.show_table(["stage", "rows", "chunks", "tasks", "files", "disk", "scratch", "memory per worker"], rows)
    memory, limit = max(map(sizing.memory_of, sizing.steps), default=0), sizing.workers.memory
    lines = {
        "tasks": f"{sum(step.tasks for step in sizing.steps):,}",
        "files": f"{sum(step.files for step in sizing.steps):,}",
        "disk": f"{in_bytes(sizing.disk_needed())} more at the fullest, and {in_bytes(sizing.free_disk)} is free",
        "memory": f"{in_bytes(memory)} for each worker"
        + (f", of {sizing.workers.number} with {in_bytes(limit)}" if limit else ""),
    }
    if any(step.bounded for step in sizing.steps):
        lines["note"] = "< is before a cut, which only reading can count"
    terminal.show_lines(lines)
    sizing.check()


@on_cluster
def verify(
    cluster: ClusterOptions,
    path: Annotated[Path, Argument(help="A catalogue, or a run's folder.")],
    discard: Annotated[bool, Option("--discard", help="Delete damaged chunks, for a rerun to make again.")] = False,
) -> None:
    """Check every chunk against its checksum."""
    with cluster.started():
        stores, chunks, damaged = pe.verify(path, discard=discard)
    for fault in damaged.values():
        terminal.complain(fault)
    verdict = f"{len(damaged):,} damaged" + ", and now deleted" * discard if damaged else "all sound"
    terminal.say(f"{chunks:,} chunks in {len(stores)} catalogue{'s' * (len(stores) != 1)}: {verdict}.")
    if damaged:
        raise Exit(2)


@on_cluster
def benchmark(
    cluster: ClusterOptions,
    folder: Annotated[Path, Argument(help="On a disk that all workers see.")] = Path("popengine-benchmark"),
    halos_per_worker: Annotated[float, Option(help="The size of the synthetic boxes.", metavar="N")] = 8e6,
) -> None:
    """Measure strong and weak scaling on a cluster."""
    from popengine.files import absolute
    from popengine.pipeline.cluster import planned_size
    from popengine.pipeline.scaling import measure_scaling

    settings, folder = cluster.settings().at_full_size(), absolute(folder)
    with cluster.started(settings=settings) as client:
        workers = size[0] if (size := planned_size(settings)) else len(client.nthreads())
        table = measure_scaling(client, folder, halos_per_worker=halos_per_worker, most_workers=workers)
    rows = [
        [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row] for row in table.as_array().tolist()
    ]
    terminal.show_table(table.colnames, rows)
    terminal.say(f"These times, of SYNTHETIC data, are in {folder}: scaling.ecsv and scaling.png")


def info(path: Annotated[Path, Argument(help="A catalogue or a model.")]) -> None:
    """Describe a catalogue or a model."""
    show(pe.load_model(path) if path.is_file() else pe.open_catalogue(path))


def _planned(cluster: ClusterOptions, config: Path) -> tuple[Any, Any]:
    """A config's plan and its sizing. The workers of a running cluster are not known until it is reached."""
    from popengine.config.run import load_config
    from popengine.pipeline.cluster import planned_size
    from popengine.pipeline.planning import Plan
    from popengine.pipeline.sizing import Sizing, Workers

    plan = Plan(load_config(config))
    return plan, Sizing.of(plan, Workers(*planned_size(cluster.settings(plan.config.cluster)) or (1, None)))


def _run(cluster: ClusterOptions, config: Path) -> None:
    from popengine.pipeline.running import execute

    plan, sizing = _planned(cluster, config)
    sizing.check()  # before any wait in a queue
    with cluster.started(settings=cluster.settings(plan.config.cluster)):
        results = execute(plan)
    made = [results.halos, *results.galaxies.values()]
    kind = "Approximate results" if any(own.provenance.reionization for own in made) else "Results"
    origin = " from SYNTHETIC data" * any(own.provenance.synthetic for own in made)
    extent = f"{len(plan.series.snapshots)} snapshot(s)" if plan.series else f"{len(results.halos):,} haloes"
    terminal.say(f"{kind}{origin} for {extent} are in {results.output}: open report.html")


COMMANDS = [demo, run, plan, verify, benchmark, info]
