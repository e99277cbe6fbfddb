"""Commands that make catalogues of haloes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import popengine as pe
from popengine.cli.cluster import ClusterOptions, on_cluster
from popengine.cli.options import (
    ChunkRows,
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
    Where,
    items,
    option,
    parsed,
    settings_of,
)
from popengine.cli.terminal import show


@on_cluster
def synthetic(
    cluster: ClusterOptions,
    path: NewStore,
    box_size: Annotated[str, option("As in '800 Mpc'.", "LENGTH")],
    seed: Seed = 0,
    galaxies: Annotated[bool, Option("--galaxies", help="Add made-up galaxies, to train on.")] = False,
    columns: Annotated[list[str] | None, option("To store besides position and id. By default, all.", "NAMES")] = None,
    chunk_rows: ChunkRows = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a synthetic stand-in for P-Millennium."""
    from popengine.pipeline.inputs import Input

    box = {"box_size": box_size, "seed": seed, "galaxies": galaxies, "columns": items(columns)}
    halos = Input.opened(settings_of("Data", synthetic=box, chunk_rows=chunk_rows))
    with cluster.started():
        show(halos.ingested(path, overwrite=overwrite))


@on_cluster
def ingest(
    cluster: ClusterOptions,
    source: Annotated[list[Path], Argument(help="Files, or a glob in quotes.")],
    path: NewStore,
    format: Format = None,
    columns: Columns = None,
    units: Units = None,
    box_size: Annotated[Text, option("As in '75 Mpc/h', if the files do not say.", "LENGTH")] = None,
    redshift: Redshift = None,
    cosmology: Cosmology = None,
    where: Where = None,
    partial: Partial = False,
    zoom: Annotated[bool, Option("--zoom", help="The source is a region, and is not periodic.")] = False,
    provenance: Provenance = None,
    subsample: Annotated[float, Option(help="The share of a snapshot's particles to keep.", metavar="SHARE")] = 1.0,
    seed: Seed = 0,
    chunk_rows: ChunkRows = None,
    overwrite: Overwrite = False,
) -> None:
    """Sort haloes or particles into a catalogue."""
    from popengine.pipeline.inputs import Input

    described = parsed(columns=columns, units=units, cosmology=cosmology, where=where, provenance=provenance)
    options = {
        "format": format,
        "box_size": box_size,
        "redshift": redshift,
        "partial": partial,
        "subsample": subsample,
        "seed": seed,
        "chunk_rows": chunk_rows,
    }
    halos = Input.opened(settings_of("Data", source=source, zoom=zoom, **described, **options))
    with cluster.started():
        show(halos.ingested(path, overwrite=overwrite))


@on_cluster
def densities(
    cluster: ClusterOptions,
    halos: Store,
    path: NewStore,
    radii: Annotated[list[str] | None, option("[default: '1 Mpc, 2 Mpc, 4 Mpc, 8 Mpc']", "LENGTHS")] = None,
    tracers: Annotated[Path | None, option("A catalogue of particles. By default, the haloes.", "PATH")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Add the density in spheres around each halo."""
    catalogue, settings = pe.open_catalogue(halos), settings_of("Densities", radii=items(radii))
    with cluster.started():
        show(pe.densities(catalogue, path, radii=settings.radii, tracers=tracers, overwrite=overwrite))


@on_cluster
def contamination(
    cluster: ClusterOptions,
    halos: Store,
    path: NewStore,
    tracers: Annotated[Path, option("A catalogue of the zoom's particles, of all masses.", "PATH")],
    radius: Annotated[str, option("As in '1 Mpc'.", "LENGTH")],
    above: Annotated[
        Text, option("Heavier particles are of low resolution.  [default: 1.5 x the lightest]", "MASS")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Mark a zoom's haloes near low-resolution particles, for train to leave out."""
    catalogue, settings = pe.open_catalogue(halos), settings_of("Contamination", radius=radius, above=above)
    with cluster.started():
        show(pe.contamination(catalogue, path, tracers=tracers, overwrite=overwrite, **dict(settings)))


COMMANDS = [synthetic, ingest, densities, contamination]
