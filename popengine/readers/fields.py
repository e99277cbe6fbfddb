"""Which of a source's columns become which of ours, and how their values convert."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from popengine.columns import DERIVED, STANDARD, Column, carries_h, checked_name, folded, is_safe_name, standard
from popengine.errors import InputError, choices, listed
from popengine.readers.reader import RawColumn, Reader
from popengine.simulation import Simulation
from popengine.units import factor, own_column, parse_unit

logger = logging.getLogger(__name__)

MAX_COLUMNS = 1000
COMPONENTS = {"position": ["x", "y", "z"], "velocity": ["vx", "vy", "vz"]}


class Part(NamedTuple):
    """A raw column, or one entry of each of its rows."""

    name: str
    entry: int | None = None


class Field(NamedTuple):
    """One of our columns."""

    parts: tuple[Part, ...]  # one, or a vector's three
    column: Column
    factors: tuple[float, ...]  # one for each part
    negated: bool = False


def plan_fields(
    reader: Reader,
    simulation: Simulation,
    *,
    columns: Mapping[str, Any],
    units: Mapping[str, Any],
    only: Collection[str] | None,
    demand_units: bool,
) -> dict[str, Field]:
    """The fields to read: those mapped, those with standard names, and with no mapping of a file, the rest.

    `only` limits them to the ones named, and to those that derived ones among them come from.
    """
    parts = {name: _mapped_parts(reader, name, theirs) for name, theirs in columns.items()}
    parts = _found_parts(
        reader, parts, asked=[*units, *(only or ())], keep_all=only is None and (not columns or reader.in_memory)
    )
    if stray := [name for name in units if name not in parts]:
        raise InputError(f"units names {stray[0]}, but no column has that name. {choices(stray[0], parts)}")
    if only is not None:
        needed = {
            *only,
            *(source for name in (DERIVED.keys() & only) - parts.keys() for source in DERIVED[name].sources),
        }
        parts = {name: found for name, found in parts.items() if _our_name(name, columns) in needed}
    if len(parts) > MAX_COLUMNS:
        raise InputError(
            f"{reader.label} has {len(parts):,} columns; the limit is {MAX_COLUMNS:,}. Map fewer in `columns`."
        )
    fields = {}
    for given, found in parts.items():
        name = _our_name(given, columns)
        field = _field(reader, simulation, name, found, units.get(given), demand_units or reader.has_code_units)
        fields[checked_name(name)] = field._replace(negated=name != given)
    return fields


def _our_name(name: str, columns: Mapping[str, Any]) -> str:
    return "is_satellite" if name == "is_central" and name in columns else name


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
    if {"is_central", "is_satellite"} <= mapped.keys():
        raise InputError("columns maps both is_central and is_satellite. Map one: it gives the other.")
    taken = {*mapped, *(["is_satellite"] if "is_central" in mapped else [])}

    def unused(raw: str | None) -> bool:
        return raw is not None and all(Part(raw) not in found for found in parts.values())

    for name in dict.fromkeys([*STANDARD, *filter(standard, reader.columns), *asked]):
        if name in taken:
            continue
        if unused(raw := _lookup(reader, name)):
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


def _field(
    reader: Reader, simulation: Simulation, name: str, parts: tuple[Part, ...], unit: Any, demand_units: bool
) -> Field:
    raws = [reader.columns[part.name] for part in parts]
    for part, raw in zip(parts, raws, strict=True):
        if raw.dtype.kind not in "biuf":
            held = f"text such as {raw.example[:40]!r}" if raw.example else f"values of type {raw.dtype}"
            raise InputError(f"Column {part.name} of {reader.label} holds {held}, not numbers such as 1234.5.")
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
    if demand_units and carries_h(name) and any(unit is None for unit in units):
        raise InputError(
            f"The unit of {name} is not stated, and a lost factor of h would go unnoticed. Name it in `units`, "
            f"even if it is plain {column.unit}."
        )
    factors = tuple(1.0 if unit is None else _factor(unit, column, simulation, name) for unit in units)
    dtype = np.result_type(*(raw.dtype for raw in raws))
    if dtype.kind == "f" or standard(name) or set(factors) != {1.0}:
        dtype = np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 and name != "position" else np.float64)
    return Field(parts, column._replace(dtype=column.dtype or dtype.name), factors)


def _factor(unit: Any, column: Column, simulation: Simulation, name: str) -> float:
    parsed = parse_unit(unit, name=name)
    is_physical_radius = standard(name) is not None and column.unit == "kpc"
    if is_physical_radius and parsed.h_power and parsed.comoving is None and abs(simulation.redshift or 0) > 1e-3:
        raise InputError(
            f"{name} is given in {unit}, which at redshift {simulation.redshift:g} could be comoving or physical. "
            "Write ckpc/h or pkpc/h in `units`."
        )
    return factor(unit, column, simulation, name=name)
