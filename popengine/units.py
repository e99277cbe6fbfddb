"""From the units that users write, with h and comoving lengths, to the stored ones."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u

from popengine.columns import LENGTH, Column
from popengine.errors import InputError
from popengine.simulation import Simulation

_FRAMED_LENGTH = re.compile(r"(?<![A-Za-z])([cp])([kMG]pc)")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SPELLINGS = {r"m_?(sun|sol|odot)": "Msun", "mpc": "Mpc", "kpc": "kpc", "littleh": "h"}


class Unit(NamedTuple):
    """A unit such as `1e10 Msun/h` or `ckpc/h`, taken apart."""

    plain: u.UnitBase  # without h
    h_power: float
    comoving: bool | None  # None where no c or p prefix says


def parse_unit(unit: Any, *, name: str) -> Unit:
    """Read text or an astropy unit. `h` is the Hubble parameter, never an hour."""
    if isinstance(unit, u.Quantity):
        unit = u.Unit(unit)
    text = str(unit)
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(rf"(?<![A-Za-z])([cp]?)(?i:{pattern})(?![A-Za-z])", rf"\1{spelling}", text)
    frames = {prefix for prefix, _ in _FRAMED_LENGTH.findall(text)}
    try:
        if len(text) > 100 or len(frames) > 1:
            raise ValueError
        with warnings.catch_warnings(action="ignore", category=u.UnitsWarning):  # about two slashes
            parsed = unit if isinstance(unit, u.CompositeUnit) else u.Unit(_FRAMED_LENGTH.sub(r"\2", text))
        if not isinstance(parsed, u.UnitBase) or not 0 < parsed.scale < math.inf:
            raise ValueError
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            f"{name}: cannot read the unit {text[:100]!r}. Write it like Mpc, ckpc/h, 1e10 Msun/h or km/s. "
            "Logarithms are not accepted: popengine stores linear values."
        ) from None
    plain, h_power = u.Unit(parsed.scale), 0
    for base, power in zip(parsed.bases, parsed.powers, strict=True):
        if base.name in ("h", "littleh"):
            h_power += power
        else:
            plain *= base**power
    return Unit(plain, h_power, frames.pop() == "c" if frames else None)


def own_column(unit: Any, *, name: str) -> Column:
    """How a column of the user's own is stored: in the unit given, less its number and its h."""
    parsed = parse_unit(unit, name=name)
    return Column(str(u.CompositeUnit(1, parsed.plain.bases, parsed.plain.powers)), bool(parsed.comoving))


def factor(unit: Any, column: Column, simulation: Simulation, *, name: str) -> float:
    """What to multiply values in `unit` by, to have them as `column` is stored."""
    parsed = parse_unit(unit, name=name)
    try:
        scale = float(parsed.plain.to(column.unit))
    except u.UnitsError:
        wanted = f"convertible to {column.unit}" if column.unit else "a pure number"
        raise InputError(f"{name} is given in {str(unit) or 'no unit'}, but must be {wanted}.") from None
    if parsed.h_power:
        if simulation.cosmology.h is None:
            raise InputError(f"{name} is given in {unit}, but h is not known. State it in `cosmology`.")
        scale *= simulation.cosmology.h**parsed.h_power
    if parsed.comoving not in (None, column.comoving):
        if simulation.redshift is None:
            raise InputError(f"{name} is given in {unit}, which needs the redshift. State `redshift`.")
        bases = zip(parsed.plain.bases, parsed.plain.powers, strict=True)
        length_power = sum(power for base, power in bases if base.name.endswith("pc"))
        scale *= (1 + simulation.redshift) ** (length_power if column.comoving else -length_power)
    return scale


def split_quantity(value: Any, *, name: str) -> tuple[float, Any]:
    """The number in a bare number, a Quantity or text such as "20 Mpc/h", and its unit or None."""
    number, unit = value, None
    if isinstance(value, u.Quantity):
        number, unit = value.value, value.unit
    elif isinstance(value, str) and (match := re.fullmatch(rf"\s*({_NUMBER})\s*([A-Za-z(].*?)?\s*", value)):
        number, unit = match.groups()
    try:
        if np.ndim(number) or math.isnan(float(number)):
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        raise InputError(f'{name} is {value!r}, but must be a number, or text such as "20 Mpc/h".') from None
    return float(number), unit


def to_stored(value: Any, column: Column, simulation: Simulation, *, name: str) -> float:
    """One value in the stored unit of `column`, which a bare number is taken to have."""
    number, unit = split_quantity(value, name=name)
    return number if unit is None else number * factor(unit, column, simulation, name=name)


def to_length(value: Any, simulation: Simulation, *, name: str) -> float:
    """A positive length in comoving Mpc."""
    length = to_stored(value, LENGTH, simulation, name=name)
    if not 0 < length < math.inf:
        raise InputError(f"{name} is {length:g} Mpc, but must be positive and finite.")
    return length


def as_sequence(values: Any) -> Sequence[Any]:
    """One value or several, as several."""
    if isinstance(values, np.ndarray):
        return np.atleast_1d(values)  # type: ignore[return-value]
    return list(values) if isinstance(values, list | tuple | range) else [values]


def astropy_unit(unit: Any) -> u.UnitBase:
    """For a table's column: `unit` with astropy's `littleh` for h."""
    parsed = parse_unit(unit, name="unit")
    if not parsed.h_power:
        return parsed.plain
    from astropy.cosmology.units import littleh  # slow to import

    return parsed.plain * littleh**parsed.h_power
