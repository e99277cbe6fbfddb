"""The distribution of tidal forces, and its fit by two Gaussians (Sullivan et al. 2018, figure 9)."""

from functools import partial
from itertools import combinations

import numpy as np
from astropy.table import QTable
from scipy.optimize import least_squares
from scipy.special import ndtr

from popengine.catalogue.reading import CatalogueLike, as_catalogue
from popengine.execution.chunks import reduce_chunks
from popengine.selection import Where
from popengine.statistics.binning import Binning
from popengine.statistics.distinct import distinct_sample

_STEP = 0.05  # dex
_EDGES = np.round(np.arange(-160, 121) * _STEP, 2)
_LEAST_HALOES = 50  # for a fit
_STARTS = (0.02, 0.2, 0.5, 0.8, 0.98)  # quantiles at which each Gaussian is tried
_NOTABLE = 0.25  # of the tallest peak; a lower bump in the tail is not the upper peak


def tidal_distribution(halos: CatalogueLike, *, where: Where | None = None, all_distinct: bool = False) -> QTable:
    """The distribution of log10 `tidal_force` among distinct haloes, leaving out zeros.

    `where` is as for `mass_function`. `all_distinct` says that a catalogue without `is_satellite` has no subhaloes.

    Returns
    -------
    QTable
        A row for each 0.05 dex: `low`, `high`, `centre`, `count`, `pdf` (per dex), `cdf` (at `high`) and `fit`. `meta`
        has the two `gaussians` (`weight`, `mean` and `sigma`, in log10), the tidal force at the fit's upper `peak`, and
        the `share_below_peak`. With fewer than 50 haloes there is no fit, and those are None.
    """
    halos = as_catalogue(halos)
    halos.require(["tidal_force"], needed_by="The distribution")
    binning = Binning(distinct_sample(halos, where, all_distinct), "tidal_force", _EDGES)
    tally = reduce_chunks(halos, partial(_tally, binning), np.add, binning.empty_tally, name="tidal-distribution")
    counts = tally[0, :-1]
    total = max(counts.sum(), 1)
    columns = {"pdf": counts / total / _STEP, "cdf": counts.cumsum() / total, "fit": np.full(len(counts), np.nan)}
    about = dict.fromkeys(["gaussians", "peak", "share_below_peak"])
    if total >= _LEAST_HALOES:
        fitted = _fit(counts)
        peak, columns["fit"] = _upper_peak(fitted), _shares(fitted, _EDGES) / _STEP
        parts = [(fitted[0], *fitted[1:3]), (1 - fitted[0], *fitted[3:])]
        about = {
            "gaussians": [
                {"weight": float(weight), "mean": float(mean), "sigma": float(sigma)}
                for weight, mean, sigma in sorted(parts, key=lambda part: part[1])
            ],
            "peak": 10**peak,
            "share_below_peak": float(np.interp(peak, _EDGES[1:], columns["cdf"])),
        }
    table = binning.table("tidal_distribution", tally, columns, tidal_force=halos.provenance.tidal_force, **about)
    filled = np.flatnonzero(counts)
    return table[filled[0] : filled[-1] + 1] if len(filled) else table[:0]


def _tally(binning: Binning, chunk: int) -> np.ndarray:
    return binning.place(chunk, binning.sample.catalogue.reader(chunk))[2]


def _shares(parameters: np.ndarray, edges: np.ndarray) -> np.ndarray:
    weight, mean, sigma, other_mean, other_sigma = parameters
    below = weight * ndtr((edges - mean) / sigma) + (1 - weight) * ndtr((edges - other_mean) / other_sigma)
    return np.maximum(np.diff(below), 0)


def _fit(counts: np.ndarray) -> np.ndarray:
    """In square roots, which have the same Poisson error in every bin, so that a small peak counts."""
    shares, softening = counts / counts.sum(), 3 / 8 / counts.sum()
    places = np.interp(_STARTS, shares.cumsum(), _EDGES[1:])
    width = np.clip((places[-1] - places[0]) / 6, _STEP, 2)
    bounds = [0, *[_EDGES[0], _STEP / 2] * 2], [1, *[_EDGES[-1], 5] * 2]

    def misfit(parameters: np.ndarray) -> np.ndarray:
        return np.sqrt(_shares(parameters, _EDGES) + softening) - np.sqrt(shares + softening)

    fits = [least_squares(misfit, [0.5, a, width, b, width], bounds=bounds) for a, b in combinations(places, 2)]
    return min(fits, key=lambda fit: fit.cost).x


def _upper_peak(parameters: np.ndarray) -> float:
    edges = np.arange(_EDGES[0] - 1, _EDGES[-1] + 1, 0.002)
    heights = _shares(parameters, edges)
    inner = heights[1:-1]
    peaks = np.flatnonzero((inner >= heights[:-2]) & (inner > heights[2:]) & (inner > _NOTABLE * heights.max()))
    return float(edges[peaks[-1] + 1 : peaks[-1] + 3].mean())
