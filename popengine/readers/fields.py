"""Which of a source's columns become which of ours, and how their values convert."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from popengine.columns import (
    DERIVED,
    STANDARD,
    Column,
    carries_h,
    checked_name,
    folded,
    is_safe_name,
    numbers_snapshots,
    standard,
)
from popengine.errors import InputError, choices, listed
from popengine.readers.reader import RawColumn, Reader
from popengine.simulation import Simulation
from popengine.units import factor, own_column, parse_unit

logger = logging.getLogger(__name__)

MAX_COLUMNS = 1000
COMPONENTS = {"position": ["x", "y", "z"], "velocity": ["vx", "vy", "vz"]}

# Names that `columns` may map in place of ours.
_STAND_INS = {"is_central": "is_satellite", "subgroup_number": "is_satellite", "upid": "parent_id", "pid": "parent_id"}
_HOST_COLUMNS = {"is_satellite", "host_m200c"}


class Part(NamedTuple):
    """A raw column, or one entry of each of its rows."""

    name: str
    entry: int | None = None


class Field(NamedTuple):
    """One of our columns."""

    parts: tuple[Part, ...]  # one, or a vector's three
    column: Column
    factors: tuple[float, ...]  # one for each part
    origin: str  # in words
    mapped_as: str | None = None  # one of _STAND_INS


def plan_fields(
    reader: Reader,
    simulation: Simulation,
    *,
    columns: Mapping[str, Any],
    units: Mapping[str, Any],
    only: Collection[str] | None,
    also: Collection[str],
    demand_units: bool,
) -> dict[str, Field]:
    """The fields to read: those mapped, those with standard names, and with no mapping of a file, the rest.

    `only` limits them to the ones named, and to those that derived ones among them come from. `also` names more
    to read, if the source has them.
    """
    parts = {name: _mapped_parts(reader, name, theirs) for name, theirs in columns.items()}
    asked = [*units, *also, *(filter(numbers_snapshots, reader.columns) if only is None and not reader.offered else ())]
    asked += [name for name in only or () if name not in reader.unsettled]
    parts = _found_parts(reader, parts, asked=asked, keep_all=only is None and (not columns or reader.in_memory))
    if stray := [name for name in units if name not in parts]:
        raise InputError(f"units names {stray[0]}, but no column has that name. {choices(stray[0], parts)}")
    if only is not None:
        needed = {
            *only,
            *(source for name in (DERIVED.keys() & only) - parts.keys() for source in DERIVED[name].sources),
        }
        ours = {_our_name(name, columns) for name in parts}
        if needed & _HOST_COLUMNS - ours and (reader.enclosing_radius or "parent_id" in ours):
            needed |= {"id", "parent_id", "m200c", *["position"] * bool(reader.enclosing_radius)}
        parts = {name: found for name, found in parts.items() if _our_name(name, columns) in needed}
    if len(parts) > MAX_COLUMNS:
        raise InputError(
            f"{reader.label} has {len(parts):,} columns; the limit is {MAX_COLUMNS:,}. Map fewer in `columns`."
        )
    fields = {}
    for given, found in parts.items():
        name = _our_name(given, columns)
        field = _field(reader, simulation, name, found, units.get(given))
        fields[checked_name(name)] = field._replace(mapped_as=given if name != given else None)
    _check_units_stated(reader, fields, units, demand_units or reader.has_code_units, simulation)
    return fields


def _our_name(name: str, columns: Mapping[str, Any]) -> str:
    return _STAND_INS.get(name, name) if name in columns else name


def _check_units_stated(
    reader: Reader, fields: dict[str, Field], units: Mapping[str, Any], demanded: bool, simulation: Simulation
) -> None:
    def lacks_unit(name: str, part: Part) -> bool:
        is_needed = part.name in reader.unsettled or (demanded and carries_h(name))
        return is_needed and units.get(name) is None and reader.columns[part.name].unit is None

    if lacking := [name for name, field in fields.items() if any(lacks_unit(name, part) for part in field.parts)]:
        has_box = simulation.box_size or reader.box_in_position_units or "position" not in lacking
        raise InputError(
            f"The unit of {listed(lacking)} is not stated, and a lost factor of h would go unnoticed. Name it in "
            f"`units`, even if it is plain {fields[lacking[0]].column.unit}."
            + ("" if has_box else " State box_size too.")
        )


def _lookup(reader: Reader, name: str) -> str | None:
    """The raw column of that name, however it is spelled."""
    name = reader.aliases.get(name.lstrip("/"), name)
    if name in reader.columns:
        return name
    matches = [raw for raw in reader.columns if folded(raw) == folded(name)]
    if len(matches) > 1:
        raise InputError(f"{name} could be {' or '.join(matches)} of {reader.label}. Say which in `columns`.")
    return matches[0] if matches else None


def _mapped_parts(reader: Reader, ours: str, theirs: Any) -> tuple[Part, ...]:
    names = list(theirs) if isinstance(theirs, list | tuple) else [theirs]
    if len(names) not in (1, 3) or not all(isinstance(name, str) for name in names):
        raise InputError(f"columns.{ours} is {theirs!r}, but must be one name, or a vector's three.")
    if len(set(names)) < len(names):
        raise InputError(f"columns.{ours} names a column twice: {listed(names)}.")
    parts = []
    for name in names:
        entry = re.fullmatch(r"(.+)\[(\d{1,6})\]", name)
        if raw := _lookup(reader, name):
            parts.append(Part(raw))
        elif entry and (raw := _lookup(reader, entry[1])) and (int(entry[2]),) < reader.columns[raw].row_shape[:1]:
            parts.append(Part(raw, int(entry[2])))
        else:
            raise InputError(
                f"columns maps {ours} to {name}, which {reader.label} lacks. {choices(name, reader.columns)}"
            )
    return tuple(parts)


def _found_parts(
    reader: Reader, mapped: dict[str, tuple[Part, ...]], *, asked: list[str], keep_all: bool
) -> dict[str, tuple[Part, ...]]:
    parts = dict(mapped)
    taken = [_our_name(name, mapped) for name in mapped]
    if alike := [name for name in mapped if taken.count(_our_name(name, mapped)) > 1]:
        raise InputError(f"columns maps both {' and '.join(alike)}. Map one: it gives the other.")

    def unused(raw: str | None) -> bool:
        return raw is not None and all(Part(raw) not in found for found in parts.values())

    if reader.offered is None:
        usual = [*STANDARD, *filter(standard, reader.columns)]
    else:
        usual = [name for name in reader.offered if name not in reader.unsettled]
    for name in dict.fromkeys([*usual, *asked]):
        if name in taken:
            continue
        raw = _lookup(reader, name)
        if raw is None and name == "parent_id" and "id" in parts:
            raw = _lookup(reader, "upid")  # but never `pid`, which may be a particle's id
        if unused(raw) or name in (reader.offered or ()):
            parts[name] = (Part(str(raw)),)
        elif name in COMPONENTS and all(map(unused, raws := [_lookup(reader, axis) for axis in COMPONENTS[name]])):
            parts[name] = tuple(Part(str(raw)) for raw in raws)
    rest = [raw for raw in reader.columns if unused(raw) and raw not in parts and raw not in taken]
    if keep_all and reader.is_one_table:
        parts |= {raw: (Part(raw),) for raw in rest if is_safe_name(raw) and _is_storable(reader.columns[raw])}
        if dropped := [raw for raw in rest if raw not in parts]:
            logger.warning(
                "Leaving out %s: a column needs a plain name, and one or three numbers a row.", listed(dropped)
            )
    return parts


def _is_storable(raw: RawColumn) -> bool:
    return raw.dtype.kind in "biuf" and raw.row_shape in [(), (3,)]


def _field(reader: Reader, simulation: Simulation, name: str, parts: tuple[Part, ...], unit: Any) -> Field:
    raws = [reader.columns[part.name] for part in parts]
    for part, raw in zip(parts, raws, strict=True):
        if raw.dtype.kind not in "biuf":
            held = f"text such as {raw.example[:40]!r}" if raw.example else f"values of type {raw.dtype}"
            raise InputError(f"Column {part.name} of {reader.label} holds {held}, not numbers such as 1234.5.")
        if part.name in reader.unsettled and unit is not None and simulation.redshift is None:
            raise InputError(f"The unit of {name} may depend on the redshift, which {reader.label} lacks. State it.")
    shapes = {raw.row_shape[part.entry is not None :] for part, raw in zip(parts, raws, strict=True)}
    shape = max(shapes) if len(parts) == 1 else (3, *max(shapes))
    units = [raw.unit if unit is None else unit for raw in raws]
    column = standard(name)
    if column is None:
        column = Column() if units[0] is None else own_column(units[0], name=name)
        column = column._replace(width=3 * (shape == (3,)))
    if shape != (column.width,) * bool(column.width):
        wanted = (
            "three values for each row: shape (N, 3), or three names in `columns`"
            if column.width
            else "one value for each row"
        )
        raise InputError(f"{name} needs {wanted}, but has rows of shape {shape} in {reader.label}.")
    factors = tuple(1.0 if unit is None else _factor(unit, column, simulation, name) for unit in units)
    dtype = np.result_type(*(raw.dtype for raw in raws))
    if dtype.kind == "f" or standard(name) or set(factors) != {1.0}:
        dtype = np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 and name != "position" else np.float64)
    return Field(parts, column._replace(dtype=column.dtype or dtype.name), factors, _origin(reader, parts, units[0]))


def _origin(reader: Reader, parts: tuple[Part, ...], unit: Any) -> str:
    names = [(reader.offered or {}).get(name, name) + ("" if entry is None else f"[{entry}]") for name, entry in parts]
    return ", ".join(names) + (f" in {unit}" if str(unit or "") else "")


def _factor(unit: Any, column: Column, simulation: Simulation, name: str) -> float:
    parsed = parse_unit(unit, name=name)
    is_physical_radius = standard(name) is not None and column.unit == "kpc"
    if is_physical_radius and parsed.h_power and parsed.comoving is None and abs(simulation.redshift or 0) > 1e-3:
        raise InputError(
            f"{name} is given in {unit}, which at redshift {simulation.redshift:g} could be comoving or physical. "
            "Write ckpc/h or pkpc/h in `units`."
        )
    return factor(unit, column, simulation, name=name)
