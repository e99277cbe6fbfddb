"""The smooth trend of each target with halo mass, along which draws are shifted."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from popengine.models.description import Trend
from popengine.models.variables import Variable

_KNOTS = 33
_STIFFNESS = 100.0  # of the curve, in galaxies: it bends only where about so many ask it to
_CAUTION = 30.0  # of its correction within leaves, likewise in pairs
_LEAST_ROWS = 20
_FEW_VALUES = 16  # a target with no more is a set of classes, and is never shifted
_WINDOWS = (0.125, 0.25, 0.375, 0.5)  # of the range: the ends that a slope for beyond it may be fitted to
_TAIL = 0.2  # of the range: the end that is held back to choose among them


def choose_anchor(features: Sequence[Variable], inputs: np.ndarray, outputs: np.ndarray) -> int:
    """Mass, if it is a feature; else the feature that best follows the first target."""
    names = [feature.name for feature in features]
    return names.index("mass") if "mass" in names else int(np.abs(inputs.astype(np.float64) @ outputs[0]).argmax())


def fit_trend(
    feature: int, anchors: np.ndarray, outputs: np.ndarray, nonzero: np.ndarray, mates: np.ndarray
) -> tuple[Trend, np.ndarray]:
    """`mates` are (2, pairs) of rows that share a leaf.

    The table has a row beyond each end of the anchors' range, which sets the slope from there on.
    """
    least, step = float(anchors.min()), float(np.ptp(anchors)) / (_KNOTS - 1) or 1.0
    places, table = (anchors.astype(np.float64) - least) / step, np.zeros((_KNOTS + 2, len(outputs)))
    left, rows = np.minimum(places.astype(int), _KNOTS - 2), np.arange(len(places))
    weights = np.concatenate([1 - (places - left), places - left])
    basis = sparse.csr_array((weights, (np.tile(rows, 2), np.append(left, left + 1))), shape=(len(rows), _KNOTS))
    for curve, values, used in zip(table.T, outputs.astype(np.float64), nonzero, strict=True):
        x, y = places[used], values[used]
        if len(x) < _LEAST_ROWS or not np.ptp(x) or len(np.unique(y)) <= _FEW_VALUES:
            continue
        overall = _penalised(basis[used], y, _STIFFNESS, differences=2)
        # Haloes in one leaf are alike in their other features, so among them mass matters less than it does overall.
        # Shifting by the overall trend would add scatter. It stands only where there are too few pairs to correct it.
        one, other = mates[:, used[mates].all(axis=0)]
        residuals = values - basis @ overall
        correction = _penalised(basis[one] - basis[other], residuals[one] - residuals[other], _CAUTION, differences=1)
        curve[1:-1] = overall + correction
        curve[0], curve[-1] = curve[1] + _end_slope(-x, y), curve[-2] + _end_slope(x, y)
    return Trend(feature=feature, start=least - step, step=step), table.astype(np.float32)


def _penalised(basis: sparse.csr_array, values: np.ndarray, weight: float, *, differences: int) -> np.ndarray:
    """Values at the knots that fit best by least squares, with a penalty on their first or second differences."""
    roughness = np.diff(np.eye(_KNOTS), differences, axis=0)
    return np.linalg.lstsq((basis.T @ basis).toarray() + weight * roughness.T @ roughness, basis.T @ values)[0]


def _end_slope(x: np.ndarray, y: np.ndarray) -> float:
    """The slope to carry on with above the greatest x.

    The top of the training range is held back. Whichever window below it gives the slope that predicts it best is
    then used at the true end. If none does better than no slope at all, as is usual for SFR, the slope is zero.
    """
    span = np.ptp(x)
    cut = min(x.max() - _TAIL * span, np.sort(x)[-_LEAST_ROWS // 2])
    below, above = x < cut, x >= cut
    if below.sum() < _LEAST_ROWS:
        return 0.0
    edge = _top(x[below], _WINDOWS[0] * span)

    def error(window: float) -> float:
        slope = _slope(x[below], y[below], window * span)
        level = np.median((y[below] - slope * x[below])[edge])
        return float(np.abs(y[above] - slope * x[above] - level).mean())

    return _slope(x, y, min((0, *_WINDOWS), key=error) * span)


def _top(x: np.ndarray, width: float) -> np.ndarray:
    return x >= min(x.max() - width, np.sort(x)[-_LEAST_ROWS])


def _slope(x: np.ndarray, y: np.ndarray, width: float) -> float:
    top = _top(x, width)
    return float(np.cov(x[top], y[top])[0, 1] / x[top].var(ddof=1)) if width and np.ptp(x[top]) else 0.0
