"""From any source to a catalogue."""

from collections.abc import Mapping
from typing import Any

from popengine.catalogue.header import MAX_CHUNK_ROWS
from popengine.catalogue.reading import Catalogue
from popengine.catalogue.staging import Output
from popengine.errors import InputError, listed, whole_number
from popengine.files import PathLike, absolute
from popengine.fingerprints import fingerprint
from popengine.readers.opening import open_source
from popengine.readers.source import Source
from popengine.selection import Where, as_ranges
from popengine.transfer.building import DEFAULT_CHUNK_ROWS, build
from popengine.transfer.hosts import with_hosts

_ALGORITHM = 2


def ingest(
    source: Any,
    path: PathLike,
    *,
    format: str | None = None,
    columns: Mapping[str, Any] | None = None,
    units: Mapping[str, Any] | None = None,
    box_size: Any = None,
    redshift: float | None = None,
    cosmology: Any = None,
    where: Where | None = None,
    partial: bool = False,
    zoom: bool = False,
    provenance: Mapping[str, Any] | None = None,
    subsample: float = 1.0,
    seed: int = 0,
    chunk_rows: int = DEFAULT_CHUNK_ROWS,
    overwrite: bool = False,
) -> Catalogue:
    """Sort haloes or particles into a catalogue, in bounded memory. A rerun after an interruption resumes.

    Parameters
    ----------
    source
        A file, a glob, a list of them, or a table: any mapping of names to arrays, or a catalogue. It needs
        only `position`, of shape (N, 3).
    path
        Where to store the catalogue.
    format
        A finder's: "subfind", "lgadget3", "rockstar", "soap", "compaso" or "compaso-uncleaned". "snapshot" for
        particles. A table's: "csv", "hdf5", "parquet", "fits", "npy" or "zarr". By default it is told from the
        first file.
    columns
        Our names to the source's, as in ``{"mass": "Mt", "position": ["px", "py", "pz"]}``.
    units
        Our names to the source's units, as in ``{"mass": "1e10 Msun/h", "position": "ckpc/h"}``. A column that
        states no unit, here or itself, is taken to be in the stored one.
    box_size, redshift, cosmology
        What the source does not say itself. A bare `box_size` is comoving Mpc; `cosmology` is like
        ``{"h": 0.6777, "omega_m": 0.307}``, or astropy's.
    where
        Keep only rows in these half-open ranges, as in ``{"mass": (1e10, None)}``.
    partial
        Accept a source that lacks some of the box. The catalogue then refuses statistics.
    zoom
        The source is a region, and `box_size` is that of any cube from the origin that holds it. Densities then
        do not wrap, and statistics are refused.
    provenance
        What the numbers mean, as in ``{"finder": "SUBFIND", "physics": "dmo", "particle_mass": "1e8 Msun/h"}``.
    subsample, seed
        The share of a snapshot's particles to keep, as 0.002, with masses raised to match. Their ids and the seed
        decide which.
    chunk_rows
        Rows in each chunk. No result depends on it.
    overwrite
        Whether to replace a catalogue at `path` that was made another way.
    """
    chunk_rows = checked_chunk_rows(chunk_rows)
    source = open_source(
        source,
        format=format,
        columns=columns,
        units=units,
        box_size=box_size,
        redshift=redshift,
        cosmology=cosmology,
        partial=partial,
        zoom=zoom,
        provenance=provenance,
        subsample=subsample,
        seed=seed,
        also=where if isinstance(where, Mapping) else (),
    )
    source = with_hosts(source)
    check_ingestible(source)
    ranges = as_ranges(where, source.columns, source.simulation)
    recipe = {
        "stage": "ingest",
        "algorithm": _ALGORITHM,
        "source": fingerprint(source.identity()),
        "columns": source.fields,
        "simulation": source.simulation.plain(),
        "where": ranges,
        "chunk_rows": chunk_rows,
    }
    return build(source, ranges, chunk_rows, Output(absolute(path), recipe, overwrite))


def checked_chunk_rows(chunk_rows: Any) -> int:
    return whole_number(chunk_rows, 1, MAX_CHUNK_ROWS, name="chunk_rows")


def check_ingestible(source: Source) -> None:
    source.require(["position"], needed_by="A catalogue")
    if source.simulation.box_size is None:
        raise InputError(f"The size of the box is not in {source.reader.label}. State box_size.")
    folded = [name.lower() for name in dict.fromkeys(["id", *source.fields])]
    if alike := [name for name in source.fields if folded.count(name.lower()) > 1]:
        raise InputError(
            f"The columns {listed(alike)} differ only in case, which some file systems cannot tell apart. Rename "
            "one in `columns`."
        )
