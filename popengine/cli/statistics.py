"""Commands that measure."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import popengine as pe
from popengine.cli import terminal
from popengine.cli.options import (
    ClusterOptions,
    Output,
    Store,
    Where,
    edges,
    on_cluster,
    option,
    parsed,
    settings_of,
)


@on_cluster
def mass_function(
    cluster: ClusterOptions,
    galaxies: Store,
    log_edges: Annotated[str, option("'{start: 8, stop: 12.6, step: 0.2}', or a list.")],
    column: Annotated[str, Option(help="What to count by.")] = "stellar_mass",
    where: Where = None,
    output: Output = None,
) -> None:
    """Measure the number density of galaxies per dex."""
    settings = settings_of("MassFunction", column=column, log_edges=edges(log_edges), **parsed(where=where))
    _measure(pe.mass_function, galaxies, dict(settings), output, cluster)


@on_cluster
def wp(
    cluster: ClusterOptions,
    galaxies: Store,
    rp_edges: Annotated[str, option("'{low: 0.1 Mpc/h, high: 50 Mpc/h, bins: 15}', or a list.")],
    pi_max: Annotated[str, option("As in '20 Mpc/h'.", "LENGTH")],
    where: Where = None,
    axis: Annotated[str, Option(help="The line of sight.")] = "z",
    counter: Annotated[str, Option(help="popengine or corrfunc.")] = "popengine",
    output: Output = None,
) -> None:
    """Measure the projected correlation function."""
    settings = settings_of(
        "Wp", rp_edges=edges(rp_edges), pi_max=pi_max, axis=axis, counter=counter, **parsed(where=where)
    )
    _measure(pe.wp, galaxies, settings.model_dump(exclude={"samples"}), output, cluster)


def _measure(statistic: Any, path: Path, options: dict[str, Any], output: Path | None, cluster: ClusterOptions) -> None:
    from popengine.files import refuse_foreign
    from popengine.report.tables import as_text, is_our_table, write_table

    catalogue = pe.open_catalogue(path)
    if output:
        refuse_foreign(output, is_our_table)
    with cluster.started():
        table = statistic(catalogue, **options)
    if output:
        write_table(table, output)
    else:
        terminal.say(as_text(table))
