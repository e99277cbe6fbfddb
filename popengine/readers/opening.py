"""From whatever the user gave to a `Source`."""

import numbers
import os
from collections.abc import Collection, Mapping
from typing import Any

from popengine.catalogue.header import read_attributes
from popengine.catalogue.reading import Catalogue, open_catalogue
from popengine.columns import STANDARD, Column
from popengine.errors import InputError, checked_seed, one_of
from popengine.files import absolute
from popengine.readers.fields import COMPONENTS, plan_fields
from popengine.readers.finder import FinderReader, Request
from popengine.readers.formats import FORMATS, find_files, guess_format, open_files
from popengine.readers.memory import MemoryReader, is_table
from popengine.readers.particles import ParticleReader
from popengine.readers.reader import Reader
from popengine.readers.source import Source
from popengine.readers.stored import CatalogueReader
from popengine.simulation import Provenance, Simulation, agreed, as_cosmology
from popengine.units import as_sequence, split_quantity, to_length, to_stored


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
    subsample: float = 1.0,
    seed: int = 0,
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
    if isinstance(subsample, bool) or not isinstance(subsample, numbers.Real) or not 0 < float(subsample) <= 1:
        raise InputError(f"subsample is {subsample!r}, but must be a share above 0 and up to 1, such as 0.002.")
    stated = as_cosmology(cosmology), (provenance or {}).get("particle_mass")
    request = Request(expected, bool(partial), bool(zoom), *stated, float(subsample), checked_seed(seed))
    reader = _open_reader(source, format, request)
    if request.subsample < 1 and not isinstance(reader, ParticleReader):
        raise InputError(f"subsample is for snapshots of particles, and {reader.label} is none. Select by `where`.")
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
    if reader.box_in_position_units and "position" in fields and known.box_size is None:
        in_file = reader.box_in_position_units * fields["position"].factors[0]
        simulation = simulation.replace(box_size=agreed(in_file, simulation.box_size, name="box_size"))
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
    return open_files(files, format or guess_format(files[0]), request)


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
