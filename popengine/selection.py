"""`where`: rows chosen by half-open ranges of columns."""

import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from popengine.columns import Column
from popengine.errors import InputError, choices
from popengine.simulation import Ranges, Simulation
from popengine.units import to_stored

Where = Mapping[str, Any]

PAPER_CUT: Where = MappingProxyType({"mass": (1e10, None)})
"""The haloes that Lovell et al. (2022) train on and populate."""


def as_ranges(where: Where | None, columns: Mapping[str, Column], simulation: Simulation) -> Ranges:
    """Check `where` against these columns, and put its bounds in their stored units."""
    if not isinstance(where, Mapping | None):
        raise InputError(f'where is {where!r}, but must map columns to ranges, as in {{"mass": (1e10, None)}}.')
    ranges: Ranges = {}
    for name, bounds in (where or {}).items():
        if name not in columns:
            raise InputError(f"where selects on {name}, but there is no such column. {choices(name, columns)}")
        if columns[name].width:
            raise InputError(f"where selects on {name}, which is a vector. Select on a scalar column.")
        ranges[name] = _as_range(bounds, columns[name], simulation, name=f"where.{name}")
    return ranges


def _as_range(bounds: Any, column: Column, simulation: Simulation, *, name: str) -> tuple[Any, Any]:
    if isinstance(bounds, bool | np.bool_):
        return (1.0, None) if bounds else (0.0, 1.0)
    if not isinstance(bounds, list | tuple | np.ndarray) or getattr(bounds, "ndim", 1) != 1 or len(bounds) != 2:
        raise InputError(f"{name} is {bounds!r}, but must be a pair (low, high); either may be None.")
    low, high = (
        limit if bound is None else to_stored(bound, column, simulation, name=name)
        for bound, limit in zip(bounds, (-math.inf, math.inf), strict=True)
    )
    if not low < high:
        raise InputError(f"{name} runs from {low:g} to {high:g}, which holds nothing: a range is [low, high).")
    return (low if math.isfinite(low) else None, high if math.isfinite(high) else None)


def intersection(one: Ranges, other: Ranges) -> Ranges:
    both = one | other
    for name in one.keys() & other.keys():
        lows, highs = ([end for end in ends if end is not None] for ends in zip(one[name], other[name], strict=True))
        both[name] = (max(lows, default=None), min(highs, default=None))
    return both


def selected(ranges: Ranges, read: Callable[[str], np.ndarray], rows: int) -> np.ndarray:
    """A mask of the rows in every range. A missing value is in none."""
    mask = np.ones(rows, bool)
    for name, (low, high) in ranges.items():
        # A Python float is compared at the column's precision, so a float32 that reads 1e11 is >= 1e11.
        values = read(name)
        with np.errstate(over="ignore"):
            mask &= values >= (-math.inf if low is None else low)
            if high is not None:
                mask &= values < high
    return mask


def describe(ranges: Ranges) -> str:
    """As in "1e+10 <= mass < 1e+11"."""
    return ", ".join(_described(name, *bounds) for name, bounds in ranges.items()) or "all"


def _described(name: str, low: float | None, high: float | None) -> str:
    if name.startswith("is_") and (low, high) in [(1, None), (0, 1)]:
        return name if low else f"not {name}"
    return ("" if low is None else f"{low:.4g} <= ") + name + ("" if high is None else f" < {high:.4g}")
