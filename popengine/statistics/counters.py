"""The two ways to count the pairs in or between pieces of a sample. Lengths are fractions of the box."""

import importlib.util
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from popengine.errors import InputError, one_of
from popengine.kernels.pairs import build_columns, count_pairs
from popengine.kernels.tree import BOX

_CORRFUNC = threading.Lock()  # it redirects the process's output and signals while it runs


@dataclass(frozen=True)
class Counter:
    """popengine's own."""

    edges: np.ndarray
    pi_max: float

    most_shares = 64

    def prepare(self, points: np.ndarray) -> Any:
        return build_columns(points, rp_max=self.edges[-1], pi_max=self.pi_max)

    def count(self, one: Any, other: Any, share: tuple[int, int]) -> np.ndarray:
        """Pairs of a point from each piece; without `other`, ordered pairs within `one`."""
        return count_pairs(one, other, self.edges, self.pi_max, share)


class CorrfuncCounter(Counter):
    """Corrfunc's `DDrppi`, in float64."""

    most_shares = 1

    def prepare(self, points: np.ndarray) -> Any:
        # In units of pi_max, because DDrppi counts in whole units along the line of sight.
        return np.ascontiguousarray(points.T) / (BOX * self.pi_max)

    def count(self, one: Any, other: Any, share: tuple[int, int]) -> np.ndarray:
        from Corrfunc.theory import DDrppi

        second = {} if other is None else dict(zip(["X2", "Y2", "Z2"], other, strict=True))
        with _CORRFUNC:
            found = DDrppi(other is None, 1, 1.0, self.edges / self.pi_max, *one, boxsize=1 / self.pi_max, **second)
        pairs = found["npairs"].astype(np.int64)
        if other is None and self.edges[0] == 0:
            pairs[0] -= one.shape[1]  # it pairs each point with itself
        return pairs


COUNTERS = {"popengine": Counter, "corrfunc": CorrfuncCounter}


def counter_named(name: str) -> type[Counter]:
    if one_of(name, COUNTERS, name="counter") == "corrfunc" and importlib.util.find_spec("Corrfunc") is None:
        raise InputError(
            "counter is corrfunc, but Corrfunc is not installed. Install GSL, then `pip install Corrfunc`."
        )
    return COUNTERS[name]
