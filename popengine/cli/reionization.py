"""Commands for baryon fractions during reionization. `populate` applies the network."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import popengine as pe
from popengine.cli import terminal
from popengine.cli.cluster import ClusterOptions, on_cluster
from popengine.cli.options import (
    ChunkRows,
    Columns,
    Cosmology,
    Format,
    NewStore,
    Output,
    Overwrite,
    Seed,
    Store,
    Text,
    Units,
    Where,
    option,
    parsed,
    settings_of,
)
from popengine.cli.statistics import measure
from popengine.cli.terminal import show

AllDistinct = Annotated[bool, Option("--all-distinct", help="A catalogue without is_satellite has no subhaloes.")]


@on_cluster
def synthetic_early(
    cluster: ClusterOptions,
    path: NewStore,
    box_size: Annotated[str, option("As in '10 Mpc'.", "LENGTH")],
    redshift: Annotated[float, option("From 4 to 20.", "Z")],
    seed: Seed = 0,
    galaxies: Annotated[bool, Option("--galaxies", help="Add made-up gas and baryon fractions, to train on.")] = False,
    chunk_rows: ChunkRows = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a synthetic snapshot of reionization."""
    from popengine.pipeline.snapshots import opened_snapshot

    box = {"box_size": box_size, "seed": seed, "galaxies": galaxies}
    halos = opened_snapshot(settings_of("Data", synthetic=box, redshift=redshift, chunk_rows=chunk_rows))
    with cluster.started():
        show(halos.ingested(path, overwrite=overwrite))


@on_cluster
def tidal_forces(cluster: ClusterOptions, halos: Store, path: NewStore, overwrite: Overwrite = False) -> None:
    """Add the strongest tidal force on each halo."""
    catalogue = pe.open_catalogue(halos)
    with cluster.started():
        show(pe.tidal_forces(catalogue, path, overwrite=overwrite))


@on_cluster
def reionize(
    cluster: ClusterOptions,
    halos: Store,
    path: NewStore,
    redshift: Annotated[str, option("Of reionization: a number, or a 3-D grid in a .npy or HDF5 file.", "Z|FILE")],
    dataset: Annotated[Text, option("The grid's name in an HDF5 file.", "NAME")] = None,
    temperature: Annotated[Text, option("Of photoheated gas.  [default: 15000 K]", "T")] = None,
    shielded_fraction: Annotated[float | None, option("How ionised a massive halo is.  [default: 0.35]", "X")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Add an approximate ionised fraction and temperature."""
    options = {"dataset": dataset, "temperature": temperature, "shielded_fraction": shielded_fraction}
    catalogue, settings = pe.open_catalogue(halos), settings_of("Prescription", redshift=redshift, **options)
    with cluster.started():
        show(pe.reionize(catalogue, path, overwrite=overwrite, **dict(settings)))


def train_baryons(
    tables: Annotated[list[Path], Argument(help="Files or catalogues: one for each snapshot.")],
    path: Annotated[Path, Argument(help="Where to save the model.")],
    optimiser: Annotated[Text, option("lbfgs, or the paper's adaptive or fixed.  [default: lbfgs]", "NAME")] = None,
    hidden: Annotated[int | None, option("Hidden units.  [default: 45]", "N")] = None,
    steps: Annotated[int | None, option("Of back-propagation.  [default: 1000000]", "N")] = None,
    cosmic_mean: Annotated[float | None, option("omega_b / omega_m, if the tables do not say.", "X")] = None,
    where: Where = None,
    evaluate: Annotated[bool, Option(help="Run the other optimisers too, and draw PATH.png.")] = True,
    seed: Seed = 0,
    format: Format = None,
    columns: Columns = None,
    units: Units = None,
    cosmology: Cosmology = None,
) -> None:
    """Learn haloes' baryon fractions from their tides and gas."""
    from popengine.files import refuse_foreign
    from popengine.models.file import is_model_file
    from popengine.pipeline.inputs import Input
    from popengine.report.reionization import training_figure
    from popengine.report.style import check_figure, save_figure
    from popengine.training.baryons import COLUMNS

    described = parsed(columns=columns, units=units, cosmology=cosmology)
    data = [{"source": table, "format": format, **described} for table in tables]
    options = {"optimiser": optimiser, "hidden": hidden, "steps": steps, "cosmic_mean": cosmic_mean, "seed": seed}
    settings = settings_of("TrainBaryons", tables=data, evaluate=evaluate, **options, **parsed(where=where))
    figure = path.with_name(f"{path.name}.png")
    refuse_foreign(path, is_model_file)
    check_figure(figure)
    sources = [
        Input.opened(table, only=[*COLUMNS, *settings.where, "is_satellite"]).source for table in settings.tables
    ]
    model = pe.train_baryons(sources, **settings.model_dump(exclude={"tables"}))
    model.save(path)
    show(model)
    errors = ", ".join(f"{name} {error:.4f}" for name, error in model.description.training.rms.items())
    terminal.say(f"held-out RMS error, over the cosmic mean: {errors}")
    if evaluate:
        save_figure(training_figure(model), figure)


@on_cluster
def tidal_distribution(
    cluster: ClusterOptions, halos: Store, where: Where = None, all_distinct: AllDistinct = False, output: Output = None
) -> None:
    """Measure the distribution of tidal forces, and fit two Gaussians."""
    settings = settings_of("CharacteristicMass", **parsed(where=where))
    options = {"where": settings.where, "all_distinct": all_distinct}
    meta = measure(cluster, pe.tidal_distribution, pe.open_catalogue(halos), options, output).meta
    terminal.say(f"The upper peak is at a tidal force of {meta['peak']:.4g}." if meta["peak"] else "Too few for a fit.")


@on_cluster
def redraw_tides(
    cluster: ClusterOptions,
    halos: Store,
    path: NewStore,
    seed: Seed = 0,
    all_distinct: AllDistinct = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw each halo's tidal force afresh, from below the peak of their distribution."""
    catalogue = pe.open_catalogue(halos)
    with cluster.started():
        distribution = pe.tidal_distribution(catalogue, all_distinct=all_distinct)
        show(pe.redraw_tides(catalogue, path, distribution=distribution, seed=seed, overwrite=overwrite))


@on_cluster
def characteristic_mass(
    cluster: ClusterOptions,
    snapshots: Annotated[list[Path], Argument(help="Catalogues with baryon fractions: one for each snapshot.")],
    alpha: Annotated[float | None, option("The curve's steepness. By default it is fitted.", "X")] = None,
    fit_all: Annotated[bool, Option("--fit-all", help="Fit the lightest haloes too, as the paper does.")] = False,
    where: Where = None,
    all_distinct: AllDistinct = False,
    output: Output = None,
) -> None:
    """Fit the mass at which haloes keep half of their baryons."""
    options = {"alpha": alpha, "fit_all": fit_all, "all_distinct": all_distinct, **parsed(where=where)}
    catalogues = list(map(pe.open_catalogue, snapshots))
    measure(cluster, pe.characteristic_masses, catalogues, dict(settings_of("CharacteristicMass", **options)), output)


COMMANDS = [
    synthetic_early,
    tidal_forces,
    reionize,
    train_baryons,
    tidal_distribution,
    redraw_tides,
    characteristic_mass,
]
