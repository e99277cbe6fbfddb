"""A DMO catalogue with the galaxies of its hydrodynamic twin: the table that a model learns from."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from popengine.catalogue.header import Parent, StoredColumn
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import PAPER_TARGETS, Column
from popengine.errors import InputError, listed
from popengine.execution.chunks import Made, derive
from popengine.files import PathLike, absolute
from popengine.fingerprints import fingerprint
from popengine.matching.votes import find_links
from popengine.readers.membership import open_membership
from popengine.readers.opening import open_id_table
from popengine.readers.source import Source
from popengine.units import as_sequence

logger = logging.getLogger(__name__)

MAX_SUBHALOS = 10**8  # their ids and galaxies are held in memory
_ALGORITHM = 1


def match(
    dmo: CatalogueLike,
    hydro: CatalogueLike,
    path: PathLike,
    *,
    dmo_particles: Any = None,
    hydro_particles: Any = None,
    links: Any = None,
    targets: Sequence[str] | None = None,
    overwrite: bool = False,
) -> Catalogue:
    """Give each DMO subhalo the galaxy of its twin in a hydrodynamic run from the same initial conditions.

    Two subhaloes are twins if each holds at least 25 of the other's 50 most bound dark-matter particles.

    Parameters
    ----------
    dmo, hydro
        Catalogues, or their paths. Their `id` must be the number by which the particles or links name a subhalo.
    path
        Where to store the galaxies' columns.
    dmo_particles, hydro_particles
        Which particles each subhalo holds: ``{"catalogue": files}`` for EAGLE;
        ``{"catalogue": files, "snapshot": files}`` for AREPO and Gadget-4; or a table of `subhalo_id` and
        `particle_id`, with each subhalo's rows together and in binding order. A table in a file may be given as
        ``{"source": files, "columns": ...}``.
    links
        In place of particles, a ready-made table of `dmo_id` and `hydro_id`, given likewise. A negative id is no
        link, and if one of the two columns is absent it is the row number, as in TNG's files.
    targets
        The columns of `hydro` to bring over. By default, those of the paper's six that it has.
    overwrite
        Whether to replace a catalogue at `path` that was made another way.

    Returns
    -------
    Catalogue
        The DMO subhaloes, with `hydro_id` and the targets: -1 and NaN where there is no twin.
    """
    dmo, hydro = as_catalogue(dmo), as_catalogue(hydro)
    names = checked_targets(targets, hydro.columns)
    hydro.header.check_same_snapshot(dmo.header, names=("the hydro run", "the DMO run"))
    if dmo.provenance.physics == "hydro":
        raise InputError(f"{dmo.path} is of a hydro run. Give the DMO run first.")
    if max(len(dmo), len(hydro)) > MAX_SUBHALOS:
        raise InputError(f"Matching takes at most {MAX_SUBHALOS:,} subhaloes. Ingest them with a cut in mass.")
    sources = open_linkers(dmo_particles, hydro_particles, links)
    recipe = {
        "stage": "match",
        "algorithm": _ALGORITHM,
        "halos": dmo.fingerprint,
        "hydro": hydro.fingerprint,
        "links": fingerprint([(source.identity(), getattr(source, "fields", None)) for source in sources]),
        "targets": names,
    }
    output = Output(absolute(path), recipe, overwrite)

    def prepare() -> Any:
        found = _read_links(*sources) if links is not None else find_links(sources[0], sources[1], output.scratch)
        _save_lookup(_one_to_one(found), hydro, names, output.scratch)
        return partial(_twins_of, dmo, names, output.scratch)

    def describe(counts: dict[str, int]) -> dict[str, Any]:
        if not counts.get("matched"):
            raise InputError(
                f"No subhalo of {dmo.path} has a twin in {hydro.path}. Check that the runs share their particle ids, "
                "and that each catalogue's id is the subhalo's number in its finder's files."
            )
        provenance = dmo.provenance.replace(
            physics="dmo",
            stellar_aperture=hydro.provenance.stellar_aperture,
            synthetic=dmo.provenance.synthetic or hydro.provenance.synthetic,
            galaxy_marker=names[0],
            complete_above=None,
        )
        twin = Parent(path=os.path.relpath(hydro.path, output.path), fingerprint=hydro.fingerprint)
        return {"provenance": provenance, "twin": twin, "galaxies": None}

    columns = {name: StoredColumn.like(hydro.columns[name], _float_type(hydro, name)) for name in names}
    columns["hydro_id"] = StoredColumn(dtype="int64")
    return derive(dmo, output, columns, prepare, describe=describe, other_inputs=[hydro])


def checked_targets(targets: Sequence[str] | None, columns: Mapping[str, Column]) -> list[str]:
    names = [name for name in PAPER_TARGETS if name in columns] if targets is None else list(as_sequence(targets))
    unfit = [name for name in names if name not in columns or columns[name].width or name in ("id", "hydro_id")]
    if unfit or not names:
        raise InputError(
            f"The hydro catalogue cannot give {listed(unfit or PAPER_TARGETS)}. Name some of its own in `targets`: "
            f"{listed(columns)}."
        )
    return names


def open_linkers(dmo_particles: Any, hydro_particles: Any, links: Any) -> list[Any]:
    """The two memberships, or the one table of links."""
    if (dmo_particles is None, hydro_particles is None) != (links is not None,) * 2:
        raise InputError("Matching needs either dmo_particles and hydro_particles, or links.")
    if links is None:
        return [
            open_membership(dmo_particles, hydro=False, name="dmo_particles"),
            open_membership(hydro_particles, hydro=True, name="hydro_particles"),
        ]
    options = dict(links) if isinstance(links, Mapping) and "source" in links else {"source": links}
    if stray := options.keys() - {"source", "columns", "format"}:
        raise InputError(f"links cannot have {listed(sorted(stray))}: only source, columns and format.")
    source = open_id_table(options.pop("source"), ["dmo_id", "hydro_id"], **options)
    if not source.fields:
        source.require(["dmo_id"], needed_by="A table of links")
    return [source]


def _read_links(source: Source) -> np.ndarray:
    table = source.read_all()
    rows = np.arange(len(next(iter(table.values()))))
    links = np.array([table.get("dmo_id", rows), table.get("hydro_id", rows)])
    return links[:, (links >= 0).all(axis=0)]


def _one_to_one(links: np.ndarray) -> np.ndarray:
    doubtful = _share_a_subhalo(links)
    distinct = np.unique(links[:, doubtful], axis=1)  # a link that is listed twice is still one
    if (clashing := _share_a_subhalo(distinct)).any():
        logger.warning("%s links are left out, since each shares a subhalo with another.", f"{clashing.sum():,}")
    return np.hstack([links[:, ~doubtful], distinct[:, ~clashing]])


def _share_a_subhalo(links: np.ndarray) -> np.ndarray:
    repeats = [ids[1:][ids[1:] == ids[:-1]] for ids in np.sort(links)]
    return np.isin(links[0], repeats[0]) | np.isin(links[1], repeats[1])


def _float_type(hydro: Catalogue, name: str) -> np.dtype:
    return np.result_type(np.dtype(hydro.columns[name].dtype), np.float32)


def _save_lookup(links: np.ndarray, hydro: Catalogue, names: list[str], folder: Path) -> None:
    """The linked galaxies in the order of their DMO ids, as files that the tasks map into memory."""

    def column(name: str) -> np.ndarray:
        return np.concatenate([hydro.read(name, chunk) for chunk in range(hydro.header.chunk_count)] or [np.empty(0)])

    _, linked, rows = np.intersect1d(links[1], column("id"), assume_unique=True, return_indices=True)
    order = np.argsort(links[0, linked])
    np.save(folder / "links.npy", links[:, linked[order]])
    for number, name in enumerate(names):
        np.save(folder / f"target.{number}.npy", column(name)[rows[order]])


def _twins_of(dmo: Catalogue, names: list[str], folder: Path, chunks: range) -> Iterator[Made]:
    dmo_ids, hydro_ids = np.load(folder / "links.npy", mmap_mode="r")
    values = {name: np.load(folder / f"target.{number}.npy", mmap_mode="r") for number, name in enumerate(names)}
    for chunk in chunks:
        ids = dmo.read("id", chunk)
        rows = np.searchsorted(dmo_ids, ids)
        matched = np.searchsorted(dmo_ids, ids, "right") > rows
        columns = {name: np.full(len(ids), np.nan) for name in names} | {"hydro_id": np.full(len(ids), -1)}
        for name, known in (values | {"hydro_id": hydro_ids}).items():
            columns[name][matched] = known[rows[matched]]
        yield Made(columns, {"matched": int(matched.sum())})
