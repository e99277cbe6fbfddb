"""From whatever the user gave to a `Source`."""

import glob
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from popengine.catalogue.header import read_attributes
from popengine.catalogue.reading import Catalogue, open_catalogue
from popengine.columns import STANDARD, Column
from popengine.errors import InputError, one_of
from popengine.files import absolute
from popengine.readers.fields import COMPONENTS, plan_fields
from popengine.readers.finder import FinderReader, Request
from popengine.readers.memory import MemoryReader, is_table
from popengine.readers.reader import Reader
from popengine.readers.source import Source
from popengine.readers.stored import CatalogueReader
from popengine.simulation import Provenance, Simulation, agreed, as_cosmology
from popengine.units import as_sequence, split_quantity, to_length, to_stored

FORMATS = ("csv", "hdf5", "subfind", "rockstar")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".list", ".ascii")


def open_source(
    source: Any,
    *,
    format: str | None = None,
    columns: Mapping[str, Any] | None = None,
    units: Mapping[str, Any] | None = None,
    box_size: Any = None,
    redshift: float | None = None,
    cosmology: Any = None,
    partial: bool = False,
    zoom: bool = False,
    provenance: Mapping[str, Any] | None = None,
    only: Collection[str] | None = None,
    also: Collection[str] = (),
    demand_units: bool = False,
) -> Source:
    """Read a source's metadata, and check the user's description against it. The options are `ingest`'s.

    `only` names the columns of interest, and `also` some beyond the usual ones. `demand_units` refuses a length or
    mass whose unit nobody states.
    """
    if isinstance(source, Source):
        return source
    for name, mapping in [("columns", columns), ("units", units), ("provenance", provenance)]:
        if not isinstance(mapping, Mapping | None) or not all(isinstance(key, str) for key in mapping or {}):
            raise InputError(f"{name} is {mapping!r}, but must be a mapping with names for keys.")
    columns, units = columns or {}, units or {}
    mapped = [str(name) for theirs in columns.values() for name in as_sequence(theirs)]
    expected = {*STANDARD, *COMPONENTS["position"], *mapped, *units, *(only or ())}
    reader = _open_reader(source, format, Request(expected, bool(partial), bool(zoom), as_cosmology(cosmology)))
    known = reader.simulation
    known = known.replace(partial=known.partial or bool(partial), zoom=known.zoom or bool(zoom))
    simulation = _completed(known, box_size, redshift, cosmology, _remapped(reader, columns) | dict(provenance or {}))
    fields = plan_fields(
        reader,
        simulation,
        columns=columns,
        units=units,
        only=only,
        also=list(map(str, also)),
        demand_units=demand_units,
    )
    return Source(reader, fields, simulation)


def open_id_table(source: Any, names: list[str], **options: Any) -> Source:
    """Those of the named columns that a table has, as whole numbers."""
    opened = open_source(source, only=names, **options)
    fields = {name: field._replace(column=Column(dtype="int64")) for name, field in opened.fields.items()}
    return Source(opened.reader, fields, opened.simulation)


def _open_reader(source: Any, format: str | None, request: Request) -> Reader:
    if format is not None:
        format = one_of(str(format).lower(), FORMATS, name="format")
    if isinstance(source, Reader):
        return source
    if isinstance(source, Catalogue):
        return CatalogueReader(source)
    if is_table(source):
        return MemoryReader(source)
    if isinstance(source, str | os.PathLike) and read_attributes(absolute(source)):
        return CatalogueReader(open_catalogue(source))
    files = find_files(source)
    match format or _guess_format(files[0]):
        case "csv":
            from popengine.readers.text import TextReader

            return TextReader(files, request.expected)
        case "rockstar":
            from popengine.readers.rockstar import RockstarReader

            return RockstarReader(files, request)
        case "hdf5":
            from popengine.readers.hdf5 import Hdf5Reader

            return Hdf5Reader(files)
    from popengine.readers.subfind import SubfindReader

    return SubfindReader(files, partial=request.partial)


def find_files(source: Any) -> list[Path]:
    """The files of some paths, globs or folders. Those of one glob are in natural order: 2 before 10."""
    entries = source if isinstance(source, list | tuple) else [source]
    if not entries or not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise InputError("A source must be a file, a glob, a list of them, or a table that maps names to arrays.")
    files = [file for entry in entries for file in _expand(Path(entry).expanduser().absolute())]
    seen = set()
    for file in files:
        if file.resolve() in seen:
            raise InputError(f"{file} is given twice, which would double its haloes.")
        if not os.access(file, os.R_OK):
            raise InputError(f"You have no permission to read {file}.")
        seen.add(file.resolve())
    return files


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        matches = list(path.glob("*.hdf5"))
    else:
        # The folders that exist are taken literally, even if their names hold brackets.
        root = next(folder for folder in path.parents if folder.is_dir())
        matches = [root / name for name in glob.glob(str(path.relative_to(root)), root_dir=root)]  # noqa: PTH207
    if not (files := [match for match in matches if match.is_file()]):
        raise InputError(f"{path} holds no .hdf5 files." if path.is_dir() else f"No file matches {path}.")
    return sorted(files, key=lambda file: [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", str(file))])


def _guess_format(path: Path) -> str:
    if Path(path.name.lower().removesuffix(".gz")).suffix in _TEXT_SUFFIXES:
        from popengine.readers.rockstar import is_rockstar

        return "rockstar" if is_rockstar(path) else "csv"
    import h5py

    from popengine.readers.hdf5 import opened
    from popengine.readers.subfind_files import is_subfind

    if path.suffix.lower() not in (".h5", ".hdf5") and not h5py.is_hdf5(path):
        raise InputError(f"Cannot tell the format of {path}. State `format`: one of {', '.join(FORMATS)}.")
    with opened(path) as file:
        return "subfind" if is_subfind(file) else "hdf5"


def _remapped(reader: Reader, columns: Mapping[str, Any]) -> dict[str, str]:
    """A finder's definition of a column does not hold for another that the user maps in its place."""
    if not isinstance(reader, FinderReader):
        return {}
    meanings = {}
    for ours, key in [
        ("mass", "mass_definition"),
        ("tidal_force", "tidal_force"),
        ("stellar_mass", "stellar_aperture"),
    ]:
        theirs = str(columns.get(ours, ours))
        if theirs != ours and theirs.lower() != (reader.offered or {}).get(ours, "").lower():
            meanings[key] = reader.meanings.get(theirs.lower(), theirs)
    return meanings


def _completed(known: Simulation, box_size: Any, redshift: Any, cosmology: Any, added: Mapping[str, Any]) -> Simulation:
    """What the source says of its simulation, with what the user adds."""
    if redshift is not None:
        redshift, _ = split_quantity(redshift, name="redshift")
    stated = as_cosmology(cosmology)
    fields = {
        "cosmology": {name: agreed(value, getattr(stated, name), name=name) for name, value in known.cosmology},
        "redshift": agreed(known.redshift, redshift, name="redshift"),
    }
    simulation = Simulation.checked(dict(known) | fields, name="source")
    provenance = known.provenance.plain() | dict(added)
    if added.get("particle_mass") is not None:
        provenance["particle_mass"] = to_stored(
            added["particle_mass"], STANDARD["mass"], simulation, name="particle_mass"
        )
    box_size = None if box_size is None else to_length(box_size, simulation, name="box_size")
    return simulation.replace(
        box_size=agreed(known.box_size, box_size, name="box_size"),
        provenance=Provenance.checked(provenance, name="provenance"),
    )
