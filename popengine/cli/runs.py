"""Commands for whole runs, and for looking at what they make."""

from pathlib import Path
from typing import Annotated

from typer import Argument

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


def info(path: Annotated[Path, Argument(help="A catalogue or a model.")]) -> None:
    """Describe a catalogue or a model."""
    show(pe.load_model(path) if path.is_file() else pe.open_catalogue(path))


def _run(cluster: ClusterOptions, config: Path) -> None:
    from popengine.config.run import load_config
    from popengine.pipeline.planning import Plan
    from popengine.pipeline.running import execute

    plan = Plan(load_config(config))
    with cluster.started(**dict(plan.config.cluster)):
        results = execute(plan)
    synthetic = any(made.provenance.synthetic for made in [results.halos, *results.galaxies.values()])
    origin = " from SYNTHETIC data" * synthetic
    terminal.say(f"Results{origin} for {len(results.halos):,} haloes are in {results.output}: open report.html")


COMMANDS = [demo, run, info]
