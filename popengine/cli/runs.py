"""Commands for whole runs, and for looking at what they make."""

from pathlib import Path
from typing import Annotated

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
def verify(
    cluster: ClusterOptions,
    path: Annotated[Path, Argument(help="A catalogue, or a run's folder.")],
    discard: Annotated[bool, Option("--discard", help="Delete damaged chunks, for a rerun to make again.")] = False,
) -> None:
    """Check every chunk against its checksum."""
    from popengine.execution.verification import verify

    with cluster.started():
        stores, chunks, damaged = verify(path, discard=discard)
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
    for name in table.colnames[4:]:
        table[name].info.format = ".2f"
    terminal.say("\n".join(table.pformat(-1, -1)))
    terminal.say(f"These times, of SYNTHETIC data, are in {folder}: scaling.ecsv and scaling.png")


def info(path: Annotated[Path, Argument(help="A catalogue or a model.")]) -> None:
    """Describe a catalogue or a model."""
    show(pe.load_model(path) if path.is_file() else pe.open_catalogue(path))


def _run(cluster: ClusterOptions, config: Path) -> None:
    from popengine.config.run import load_config
    from popengine.pipeline.planning import Plan
    from popengine.pipeline.running import execute

    plan = Plan(load_config(config))
    with cluster.started(settings=cluster.settings(plan.config.cluster)):
        results = execute(plan)
    synthetic = any(made.provenance.synthetic for made in [results.halos, *results.galaxies.values()])
    origin = " from SYNTHETIC data" * synthetic
    terminal.say(f"Results{origin} for {len(results.halos):,} haloes are in {results.output}: open report.html")


COMMANDS = [demo, run, verify, benchmark, info]
