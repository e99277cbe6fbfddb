"""Commands that measure galaxies, or hand them on."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import popengine as pe
from popengine.cli import terminal
from popengine.cli.cluster import ClusterOptions, on_cluster
from popengine.cli.options import (
    Output,
    Store,
    Text,
    Where,
    edges,
    items,
    option,
    parsed,
    settings_of,
)

_LOG_EDGES = option("'{start: 8, stop: 12.6, step: 0.2}', or a list.")
Separations = Annotated[str, option("'{low: 0.1 Mpc/h, high: 50 Mpc/h, bins: 15}', or a list.")]
Samples = Annotated[Text, option("In place of --where: '{red: {ssfr: [null, 1e-11]}, blue: {ssfr: [1e-11, null]}}'.")]
Cross = Annotated[Text, option("A second selection, to correlate with.")]
Axis = Annotated[str, Option(help="The line of sight.")]
RedshiftSpace = Annotated[bool, Option(help="Shift each galaxy by its velocity.")]
Jackknife = Annotated[str, Option(help="A square number of regions, or 0 for none.", metavar="N")]
Counter = Annotated[str, Option(help="popengine or corrfunc.")]


@on_cluster
def mass_function(
    cluster: ClusterOptions,
    galaxies: Store,
    log_edges: Annotated[str, _LOG_EDGES],
    column: Annotated[str, Option(help="What to count by.")] = "stellar_mass",
    where: Where = None,
    jackknife: Jackknife = "auto",
    output: Output = None,
) -> None:
    """Measure the number density of galaxies per dex."""
    options = {"column": column, "log_edges": edges(log_edges), **parsed(where=where, jackknife=jackknife)}
    settings = settings_of("MassFunction", **options)
    measure(cluster, pe.mass_function, pe.open_catalogue(galaxies), dict(settings), output)


@on_cluster
def wp(
    cluster: ClusterOptions,
    galaxies: Store,
    rp_edges: Separations,
    pi_max: Annotated[str, option("As in '20 Mpc/h'.", "LENGTH")],
    where: Where = None,
    samples: Samples = None,
    cross: Cross = None,
    axis: Axis = "z",
    redshift_space: RedshiftSpace = False,
    jackknife: Jackknife = "auto",
    counter: Counter = "popengine",
    output: Output = None,
) -> None:
    """Measure the projected correlation function."""
    chosen = parsed(where=where, samples=samples, cross=cross, jackknife=jackknife)
    options = {"pi_max": pi_max, "axis": axis, "redshift_space": redshift_space, "counter": counter}
    _correlate(cluster, pe.wp, galaxies, settings_of("Wp", rp_edges=edges(rp_edges), **chosen, **options), output)


@on_cluster
def xi(
    cluster: ClusterOptions,
    galaxies: Store,
    r_edges: Separations,
    where: Where = None,
    samples: Samples = None,
    cross: Cross = None,
    jackknife: Jackknife = "auto",
    counter: Counter = "popengine",
    output: Output = None,
) -> None:
    """Measure the real-space correlation function."""
    chosen = parsed(where=where, samples=samples, cross=cross, jackknife=jackknife)
    _correlate(cluster, pe.xi, galaxies, settings_of("Xi", r_edges=edges(r_edges), counter=counter, **chosen), output)


@on_cluster
def multipoles(
    cluster: ClusterOptions,
    galaxies: Store,
    s_edges: Separations,
    mu_bins: Annotated[int, Option(help="From mu = 0 to 1.")] = 100,
    where: Where = None,
    samples: Samples = None,
    cross: Cross = None,
    axis: Axis = "z",
    redshift_space: RedshiftSpace = True,
    output: Output = None,
) -> None:
    """Measure the multipoles of xi(s, mu), with Corrfunc."""
    options = {"s_edges": edges(s_edges), "mu_bins": mu_bins, "axis": axis, "redshift_space": redshift_space}
    settings = settings_of("Multipoles", **options, **parsed(where=where, samples=samples, cross=cross))
    _correlate(cluster, pe.multipoles, galaxies, settings, output)


@on_cluster
def relation(
    cluster: ClusterOptions,
    galaxies: Store,
    name: Annotated[Text, Argument(help="A ready-made relation, such as mass_metallicity.")] = None,
    x: Annotated[Text, option("The column to bin by.  [default: stellar_mass]", "NAME")] = None,
    y: Annotated[Text, option("The column whose median and spread are wanted.", "NAME")] = None,
    of: Annotated[Text, option("In place of --y: a selection, whose fraction is wanted.")] = None,
    log_edges: Annotated[Text, _LOG_EDGES] = None,
    where: Where = None,
    output: Output = None,
) -> None:
    """Measure a scaling relation."""
    from popengine.statistics.scaling import measure_relation, ready_made

    settings = settings_of("Relation", x=x, y=y, log_edges=log_edges and edges(log_edges), **parsed(of=of, where=where))
    options = settings.model_dump(exclude_none=True)
    options = ready_made(name, options) if name else options
    measure(cluster, measure_relation, pe.open_catalogue(galaxies), options, output)


def export(
    galaxies: Store,
    path: Annotated[Path, Argument(help="An .hdf5 or .parquet file.")],
    columns: Annotated[list[str] | None, option("As in position,stellar_mass. By default, all.", "NAMES")] = None,
    where: Where = None,
    format: Annotated[Text, option("hdf5 or parquet. By default it is told from the path.", "NAME")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a selection of galaxies to one self-contained file."""
    selection = settings_of("Relation", **parsed(where=where)).where
    with terminal.progress_bars():
        rows = pe.export(galaxies, path, columns=items(columns), where=selection, format=format, overwrite=overwrite)
    terminal.say(
        f"{rows:,} rows{' of SYNTHETIC data' * pe.open_catalogue(galaxies).provenance.synthetic} are in {path}"
    )


def _correlate(cluster: ClusterOptions, statistic: Any, path: Path, settings: Any, output: Path | None) -> None:
    measure(cluster, statistic, pe.open_catalogue(path), dict(settings) | {"samples": settings.samples or None}, output)


def measure(cluster: ClusterOptions, statistic: Any, subject: Any, options: dict[str, Any], output: Path | None) -> Any:
    """Write or print the table of a `statistic`, and return it."""
    from popengine.files import refuse_foreign
    from popengine.report.tables import as_text, is_our_table, write_table

    if output:
        refuse_foreign(output, is_our_table)
    with cluster.started():
        table = statistic(subject, **options)
    if output:
        write_table(table, output)
    else:
        terminal.say(as_text(table))
    return table


COMMANDS = [mass_function, wp, xi, multipoles, relation, export]
