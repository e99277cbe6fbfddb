"""The ways to count the pairs in or between pieces of a sample. Lengths are fractions of the box."""

import importlib.util
import threading
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from popengine.errors import InputError, one_of
from popengine.kernels.pairs import count_pairs
from popengine.kernels.prisms import build_columns
from popengine.kernels.tree import BOX
from popengine.statistics.regions import grid_cells

_CORRFUNC = threading.Lock()  # it redirects the process's output and signals while it runs


@dataclass(frozen=True)
class Counter:
    """popengine's own. Without `pi_max`, the bins are spherical shells."""

    edges: np.ndarray
    pi_max: float | None
    across: int = 1  # jackknife regions along each side

    most_shares = 64

    @property
    def reach(self) -> tuple[float, float, float]:
        """The line of sight last."""
        return self.edges[-1], self.edges[-1], self.pi_max or self.edges[-1]

    @property
    def bins(self) -> int:
        return len(self.edges) - 1

    def prepare(self, points: np.ndarray) -> Any:
        return build_columns(points, rp_max=self.reach[0], pi_max=self.reach[2], regions_across=self.across)

    def count(self, one: Any, other: Any, share: tuple[int, int]) -> np.ndarray:
        """Pairs of a point from each piece; without `other`, ordered pairs within `one`, each point with itself too.

        The result is (2, regions, bins): the pairs within each region, and those that cross its border.
        """
        return count_pairs(one, other, self.edges, self.pi_max, share)


class CorrfuncCounter(Counter):
    """Corrfunc's `DDrppi` or `DD`, in float64, on each region and each pair of regions in reach."""

    most_shares = 1

    def prepare(self, points: np.ndarray) -> Any:
        # In units of the reach along the line of sight, because DDrppi counts in whole units of that.
        regions, scaled = grid_cells(points, self.across), points.T / (BOX * self.reach[2])
        return {int(region): scaled[:, regions == region].copy() for region in np.unique(regions)}

    def count(self, one: Any, other: Any, share: tuple[int, int]) -> np.ndarray:
        counts = np.zeros((2, self.across**2, self.bins), np.int64)
        for (a, first), (b, second) in product(one.items(), (other or one).items()):
            apart = np.abs(np.subtract(divmod(a, self.across), divmod(b, self.across)))
            between = np.minimum(apart, self.across - apart).max() - 1  # whole regions
            if (other is None and b < a) or between > self.reach[0] * self.across:
                continue
            is_auto = other is None and a == b
            options = {} if is_auto else dict(zip(["X2", "Y2", "Z2"], second, strict=True))
            with _CORRFUNC:
                found = self._call(is_auto, self.edges / self.reach[2], first, boxsize=1 / self.reach[2], **options)
            weight = 2 if other is None and a != b else 1
            counts[int(a != b), list({a, b})] += weight * found["npairs"].astype(np.int64)
        return counts

    def _call(self, is_auto: bool, edges: np.ndarray, points: np.ndarray, **options: Any) -> np.ndarray:
        from Corrfunc.theory import DD, DDrppi

        if self.pi_max is None:
            return DD(is_auto, 1, edges, *points, **options)
        return DDrppi(is_auto, 1, 1.0, edges, *points, **options)


@dataclass(frozen=True)
class AngleCounter(CorrfuncCounter):
    """Corrfunc's `DDsmu`. Its bins run through mu within each shell."""

    mu_bins: int = 1

    @property
    def bins(self) -> int:
        return (len(self.edges) - 1) * self.mu_bins

    def _call(self, is_auto: bool, edges: np.ndarray, points: np.ndarray, **options: Any) -> np.ndarray:
        from Corrfunc.theory import DDsmu

        return DDsmu(is_auto, 1, edges, 1.0, self.mu_bins, *points, **options)


COUNTERS = {"popengine": Counter, "corrfunc": CorrfuncCounter}


def counter_named(name: str) -> type[Counter]:
    if one_of(name, COUNTERS, name="counter") == "corrfunc" and importlib.util.find_spec("Corrfunc") is None:
        raise InputError("This needs Corrfunc, which is not installed. Install GSL, then `pip install Corrfunc`.")
    return COUNTERS[name]
