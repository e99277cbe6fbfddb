"""Published measurements, in the units of a run's own, to be drawn over them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from popengine.columns import Column
from popengine.errors import InputError
from popengine.readers.small_table import read_columns
from popengine.simulation import Simulation
from popengine.units import factor, parse_unit


class Axis(NamedTuple):
    """How a table gives one quantity."""

    column: int | str
    unit: str
    log: bool = False
    h_power: float = 0  # how it would change with the h that its authors assumed
    error: int | str | None = None
    low: int | str | None = None
    high: int | str | None = None


class Observation(NamedTuple):
    """Linear values, in the stored units."""

    label: str
    x: np.ndarray
    y: np.ndarray
    bounds: np.ndarray | None = None  # (2, N)
    sample: str | None = None  # the only one that it is drawn with
    is_fit: bool = False


def read_observation(
    label: str, path: Path, x: Axis, y: Axis, h: float | None, stored: tuple[Column, Column], simulation: Simulation
) -> Observation:
    x_values, _ = _read_axis(path, x, h, stored[0], simulation, "x")
    y_values, bounds = _read_axis(path, y, h, stored[1], simulation, "y")
    return Observation(label, x_values, y_values, bounds)


def _read_axis(
    path: Path, axis: Axis, h: float | None, stored: Column, simulation: Simulation, name: str
) -> tuple[np.ndarray, np.ndarray | None]:
    if (axis.low is None) != (axis.high is None) or None not in (axis.low, axis.error):
        raise InputError(f"{name} may have `error`, or both `low` and `high`.")
    if axis.h_power and parse_unit(axis.unit, name=name).h_power:
        raise InputError(f"{name} has h in its unit, so it needs no h_power.")
    values, *spread = read_columns(path, [c for c in (axis.column, axis.error, axis.low, axis.high) if c is not None])
    rows = np.array([values, values - spread[0], values + spread[0]] if axis.error is not None else [values, *spread])
    if axis.log and np.nanmax(rows, initial=0) > 300:
        raise InputError(f"{name} is said to be a logarithm, but reaches {np.nanmax(rows):g} in {path.name}.")
    scale = factor(axis.unit, stored, simulation, name=name)
    if axis.h_power:
        scale *= _h_ratio(simulation, h, name) ** axis.h_power
    rows = (10**rows if axis.log else rows) * scale
    return rows[0], np.sort(rows[1:], axis=0) if spread else None


def _h_ratio(simulation: Simulation, assumed: float | None, name: str) -> float:
    if assumed is None or simulation.cosmology.h is None:
        raise InputError(f"{name} depends on h, so both the table's `h` and the simulation's cosmology must be stated.")
    return simulation.cosmology.h / assumed


def baldry2012(simulation: Simulation) -> Observation:
    """The double-Schechter fit to GAMA's stellar mass function at z < 0.06, moved from h = 0.7 to the box's."""
    h = _h_ratio(simulation, 0.7, "Baldry et al. (2012)")
    mass = np.geomspace(1e8, 10**11.8, 100)
    scaled = mass / 10**10.66
    phi = np.log(10) * np.exp(-scaled) * (3.96e-3 * scaled ** (1 - 0.35) + 0.79e-3 * scaled ** (1 - 1.47))
    return Observation("Baldry et al. (2012), fit", mass / h**2, phi * h**3, is_fit=True)
