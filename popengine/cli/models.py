"""Commands from a pair of simulations to galaxies."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import popengine as pe
from popengine.cli import terminal
from popengine.cli.cluster import ClusterOptions, on_cluster
from popengine.cli.options import (
    Columns,
    Cosmology,
    Format,
    NewStore,
    Overwrite,
    Partial,
    Provenance,
    Redshift,
    Seed,
    Store,
    Text,
    Units,
    items,
    option,
    parsed,
    settings_of,
)
from popengine.cli.terminal import show


@on_cluster
def match(
    cluster: ClusterOptions,
    dmo: Store,
    hydro: Store,
    path: NewStore,
    dmo_particles: Annotated[
        Text, option("A table, '{catalogue: GLOB}' or '{catalogue: GLOB, snapshot: GLOB}'.")
    ] = None,
    hydro_particles: Annotated[Text, option("Likewise.")] = None,
    links: Annotated[
        Text, option("In place of particles: a table, or '{source: FILE, columns: {dmo_id: NAME}}'.")
    ] = None,
    targets: Annotated[list[str] | None, option("Columns to bring over. By default, the paper's six.", "NAMES")] = None,
    output: Annotated[
        Path | None, option("An ECSV file for the matched fraction, which is printed too.", "FILE")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Give each DMO subhalo the galaxy of its hydro twin."""
    from popengine.files import refuse_foreign
    from popengine.report.tables import as_text, is_our_table, write_table

    given = parsed(dmo_particles=dmo_particles, hydro_particles=hydro_particles, links=links)
    pair, linkers = (pe.open_catalogue(dmo), pe.open_catalogue(hydro)), settings_of("Linkers", **given).linkers
    if output:
        refuse_foreign(output, is_our_table)
    with cluster.started():
        matched = pe.match(*pair, path, targets=items(targets), overwrite=overwrite, **linkers)
        show(matched)
        fraction = pe.matched_fraction(matched)
    terminal.say(as_text(fraction))
    if output:
        write_table(fraction, output)


@on_cluster
def train(
    cluster: ClusterOptions,
    tables: Annotated[list[Path], Argument(help="Files or catalogues: one for each table.")],
    path: Annotated[Path, Argument(help="Where to save the model.")],
    features: Annotated[list[str] | None, option("As in mass,vmax. By default, the paper's eight.", "NAMES")] = None,
    targets: Annotated[
        list[str] | None, option("As in stellar_mass,sfr. By default, the paper's six.", "NAMES")
    ] = None,
    kind: Annotated[str, Option(help="ert (a forest), ann (a network) or isotonic.")] = "ert",
    where: Annotated[Text, option("The model's selection.  [default: '{mass: [1e10 Msun, null]}']")] = None,
    params: Annotated[Text, option("For scikit-learn: '{n_estimators: 45}'. Any, even '{}', skip the search.")] = None,
    grid: Annotated[Text, option("To search in place of the paper's: '{min_samples_leaf: [2, 8]}'.")] = None,
    evaluate: Annotated[bool, Option(help="Evaluate the model, and draw the figures.")] = True,
    figures: Annotated[Path | None, option("The folder for them.  [default: PATH.figures]", "FOLDER")] = None,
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
    from popengine.report.evaluation import checked_figure_paths
    from popengine.training.sample import OPTIONAL

    described = parsed(columns=columns, units=units, cosmology=cosmology, provenance=provenance)
    data = [
        {"source": table, "format": format, "redshift": redshift, "partial": partial, **described} for table in tables
    ]
    names = {"features": items(features), "targets": items(targets)}
    options = parsed(where=where, params=params, grid=grid)
    settings = settings_of("Train", tables=data, kind=kind, seed=seed, evaluate=evaluate, **names, **options)
    figures = figures or path.with_name(f"{path.name}.figures")
    refuse_foreign(path, is_model_file)
    checked_figure_paths(figures)
    sources = [Input.opened(table, only=[*settings.columns, *OPTIONAL]).source for table in settings.tables]
    with cluster.started():
        model = pe.train(sources, **settings.model_dump(exclude={"tables"}))
    model.save(path)
    show(model)
    if evaluate:
        terminal.say(f"{len(pe.save_evaluation(model, figures))} figures are in {figures}")


@on_cluster
def populate(
    cluster: ClusterOptions,
    halos: Store,
    model: Annotated[Path, Argument(help="A model's file, or Sullivan's .weights file.")],
    path: NewStore,
    mode: Annotated[Text, option("draw or mean. By default the model draws if it can.", "NAME")] = None,
    seed: Seed = 0,
    rescale: Annotated[Text, option("Factors for features: '{potential_energy: 1000}'.")] = None,
    accept: Annotated[list[str] | None, option("Differences to go on despite, as in physics,vmax.", "NAMES")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Give a galaxy to each halo in a model's selection."""
    catalogue, loaded = pe.open_catalogue(halos), pe.load_model(model)
    allowed = {"accept": items(accept), **parsed(rescale=rescale)}
    with cluster.started():
        show(pe.populate(catalogue, loaded, path, mode=mode, seed=seed, overwrite=overwrite, **allowed))


COMMANDS = [match, train, populate]
