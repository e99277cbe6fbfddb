"""Bin edges, from the forms that users give them in."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from popengine.columns import LENGTH
from popengine.errors import InputError, whole_number
from popengine.simulation import Simulation
from popengine.units import as_sequence, factor, split_quantity, to_stored

MAX_BINS = 10_000


class Separations(NamedTuple):
    edges: np.ndarray  # in `unit`
    unit: Any
    mpc: float  # in one of `unit`

    def fractions(self, box: Simulation) -> np.ndarray:
        return self.edges * self.mpc / (box.box_size or 1)


def checked_log_edges(given: Any) -> np.ndarray:
    """From the edges themselves, or from a mapping of `start`, `stop` (included) and `step`."""
    if isinstance(given, Mapping):
        start, stop, step = _numbers(_entries(given, ["start", "stop", "step"], "log_edges"), "log_edges")
        if not (step > 0 and 1 <= (steps := (stop - start) / step + 1e-6) <= MAX_BINS + 1):
            raise InputError(
                f"log_edges must rise from start to stop in 1 to {MAX_BINS:,} steps, but is {dict(given)}."
            )
        given = np.round(start + step * np.arange(int(steps) + 1), 12)
    edges = _ascending(_numbers(given, "log_edges"), "log_edges")
    if np.abs(edges).max() > 300:
        raise InputError(f"log_edges reaches {np.abs(edges).max():g}, but is log10 of the column, such as 8 to 12.")
    return edges


def checked_separations(given: Any, simulation: Simulation, *, name: str) -> Separations:
    """From lengths, or from a mapping of `low`, `high` and the number of logarithmic `bins`."""
    bins = None
    if isinstance(given, Mapping):
        *given, bins = _entries(given, ["low", "high", "bins"], name)
    lengths = as_sequence(given)
    if not 2 <= len(lengths) <= MAX_BINS + 1:
        raise InputError(f"{name} must have from 2 to {MAX_BINS + 1:,} edges, but has {len(lengths)}.")
    numbers, units = zip(*(split_quantity(length, name=name) for length in lengths), strict=True)
    if len({unit is None for number, unit in zip(numbers, units, strict=True) if number}) > 1:
        raise InputError(f"{name} gives a unit for some edges only. Give it for each.")
    unit = units[-1] or LENGTH.unit
    mpc = factor(unit, LENGTH, simulation, name=name)
    if len(set(map(str, units))) > 1:
        numbers = tuple(to_stored(length, LENGTH, simulation, name=name) / mpc for length in lengths)
    edges = _ascending(np.array(numbers), name)
    if edges[0] < 0 or (bins is not None and edges[0] == 0):
        raise InputError(f"{name} starts at {edges[0]:g}, but must start above zero (or at zero, if listed).")
    if bins is not None:
        edges = np.geomspace(edges[0], edges[1], whole_number(bins, 1, MAX_BINS, name=f"{name}.bins") + 1)
    simulation.check_reach(edges[-1] * mpc, name=f"The last of {name}")
    return Separations(edges, unit, mpc)


def _entries(given: Mapping[str, Any], keys: list[str], name: str) -> list[Any]:
    if set(given) != set(keys):
        raise InputError(f"{name} must have exactly the keys {', '.join(keys)}, but is {dict(given)}.")
    return [given[key] for key in keys]


def _numbers(given: Any, name: str) -> np.ndarray:
    try:
        return np.array(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be plain numbers, but is {given!r}.") from None


def _ascending(edges: np.ndarray, name: str) -> np.ndarray:
    if edges.ndim != 1 or not 2 <= len(edges) <= MAX_BINS + 1:
        raise InputError(f"{name} must be a list of 2 to {MAX_BINS + 1:,} edges, but has the shape {edges.shape}.")
    if not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        raise InputError(f"{name} must be finite and increasing, but is {np.array2string(edges, threshold=12)}.")
    return edges
