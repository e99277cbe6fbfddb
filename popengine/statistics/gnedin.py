"""Gnedin's (2000) curve of baryon fraction against mass, fitted by least squares to sums over haloes.

Haloes are summed in cells of 0.005 dex, across which the curve is straight. The sums are whole numbers, so they merge
exactly, and the fit to them is the fit to the single haloes.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

POOR, RICH = 0.4, 0.6  # of the cosmic mean: resolved bins must lie beyond both
LEAST_HALOES = 10  # in a resolved bin
BINS_PER_DEX, BINS = 5, 100  # from 1 Msun
ALPHAS = (0.1, 30.0)

_CELLS_PER_BIN = 40
_CELLS, _CELLS_PER_DEX = BINS * _CELLS_PER_BIN, BINS_PER_DEX * _CELLS_PER_BIN
_QUANTUM = 2.0**-28  # sums of values up to 1 then fit an int64 for 3e10 haloes


class Cells(NamedTuple):
    """Where some haloes lie in mass."""

    number: np.ndarray
    within: np.ndarray  # from 0 to 1

    @classmethod
    def of(cls, mass: np.ndarray) -> "Cells":
        places = np.log10(mass.astype(np.float64)) * _CELLS_PER_DEX
        numbers = places.astype(np.int64).clip(0, _CELLS - 1)
        return cls(numbers, (places - numbers).clip(0, 1))

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Of values from 0 to 1. One chunk's sum is below 2^53, so it is exact in float64."""
        return np.bincount(self.number, np.rint(values / _QUANTUM), _CELLS).astype(np.int64)

    def moments(self, fractions: np.ndarray) -> np.ndarray:
        """(4, cells): the number, and the sums of the place in the cell, the baryon fraction and its square."""
        fractions = fractions.astype(np.float64)
        sums = map(self.sum, (self.within, fractions, fractions**2))
        return np.array([np.bincount(self.number, minlength=_CELLS), *sums])


def no_sums(*shape: int) -> np.ndarray:
    return np.zeros((*shape, _CELLS), np.int64)


def in_bins(sums: np.ndarray) -> np.ndarray:
    return sums.reshape(*sums.shape[:-1], BINS, _CELLS_PER_BIN).sum(axis=-1)


def averages(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return sums * _QUANTUM / np.where(counts > 0, counts, np.nan)


def mean_and_variance(moments: np.ndarray, cosmic_mean: float) -> tuple[np.ndarray, np.ndarray]:
    """In units of the cosmic mean, for cells or for bins."""
    mean, square = averages(moments[2:], moments[0])
    return mean / cosmic_mean, np.maximum(square - mean**2, 0) / cosmic_mean**2


def gnedin(log_mass: np.ndarray, log_mc: float, alpha: float) -> np.ndarray:
    """Equation 21 of Sullivan et al. (2018), in units of the cosmic mean."""
    return expit(alpha * math.log(10) * (log_mass - log_mc) - math.log(2 ** (alpha / 3) - 1)) ** (3 / alpha)


class Fit(NamedTuple):
    log_mc: float
    log_mc_error: float
    alpha: float
    alpha_error: float
    log_fitted_from: float  # the least mass in the fit


class NotConstrained(NamedTuple):
    reason: str


def fit_curve(moments: np.ndarray, cosmic_mean: float, alpha: float | None, fit_all: bool) -> Fit | NotConstrained:
    """The fit starts at the heaviest poor bin, unless `fit_all`.

    Real fractions level off above zero where the curve does not, and the lightest haloes outnumber the rest. So a fit
    to all of them follows the catalogue's mass floor, and this one cannot.
    """
    poor, rich = _poor_and_rich(moments, cosmic_mean)
    if not len(poor) or not len(rich):
        sides = " or ".join([f"below {POOR}"] * (not len(poor)) + [f"above {RICH}"] * (not len(rich)))
        return NotConstrained(f"no resolved mass bin lies {sides} of the cosmic mean")
    if poor[0] > rich[-1]:
        return NotConstrained("the baryon fraction falls with mass")

    last_poor, filled = poor[poor < rich[-1]][-1], np.flatnonzero(moments[0])
    filled = filled if fit_all else filled[filled >= last_poor]
    cells = moments[:, filled]
    log_mass = (filled + averages(cells[1], cells[0])) / _CELLS_PER_DEX
    (mean, variance), root = mean_and_variance(cells, cosmic_mean), np.sqrt(cells[0])
    free = 1 if alpha else 2
    found = least_squares(
        lambda p: root * (gnedin(log_mass, p[0], alpha or p[1]) - mean),
        [last_poor / _CELLS_PER_DEX, 2][:free],
        bounds=([0, ALPHAS[0]][:free], [BINS / BINS_PER_DEX, ALPHAS[1]][:free]),
        xtol=1e-12,
    )
    if not filled[0] <= found.x[0] * _CELLS_PER_DEX <= rich[-1] + _CELLS_PER_BIN:
        return NotConstrained("the best fit lies outside the resolved masses")
    # The scatter changes with mass, so each halo's own residual stands for its error: the sandwich estimate.
    inverse = np.linalg.pinv(found.jac.T @ found.jac)
    spread = found.jac.T * (variance + (found.fun / root) ** 2) @ found.jac
    errors = np.sqrt(np.abs(np.diag(inverse @ spread @ inverse)))
    slope = (alpha, 0) if alpha else (found.x[1], errors[1])
    return Fit(*map(float, (found.x[0], errors[0], *slope, filled[0] / _CELLS_PER_DEX)))


def _poor_and_rich(moments: np.ndarray, cosmic_mean: float) -> tuple[np.ndarray, np.ndarray]:
    """The first cells of such resolved bins. A bin may start at any cell that holds a halo, so no floor cuts one."""
    padded = np.pad(moments, [(0, 0), (0, _CELLS_PER_BIN - 1)])
    bins = np.lib.stride_tricks.sliding_window_view(padded, _CELLS_PER_BIN, axis=1).sum(axis=-1)
    resolved = np.flatnonzero((moments[0] > 0) & (bins[0] >= LEAST_HALOES))
    levels = mean_and_variance(bins, cosmic_mean)[0][resolved]
    return resolved[levels < POOR], resolved[levels > RICH]
