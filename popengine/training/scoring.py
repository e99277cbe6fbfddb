"""Scores of predictions against the truth, after each target's transform: in dex, with zeros at their floor."""

from collections.abc import Mapping, Sequence

import numpy as np

from popengine.models.description import Scores
from popengine.models.variables import Variable

CLOSE = 0.2  # dex


def score(targets: Sequence[Variable], truth: np.ndarray, predictions: np.ndarray) -> Scores:
    """Of standardised (targets, N) values."""
    scores = {}
    for target, true, predicted in zip(targets, truth.astype(np.float64), predictions.astype(np.float64), strict=True):
        error = (predicted - true) * target.scale
        true_offsets, offsets = true - true.mean(), predicted - predicted.mean()
        with np.errstate(divide="ignore", invalid="ignore"):
            scores[target.name] = defined(
                {
                    "pearson": true_offsets @ offsets / np.sqrt((true_offsets @ true_offsets) * (offsets @ offsets)),
                    # The paper's equation 2 measures from the training mean, which is zero here.
                    "r2": 1 - np.mean((predicted - true) ** 2) / np.mean(true**2),
                    "mse": np.mean(error**2),
                    "within_0p2": np.mean(np.abs(error) < CLOSE) if target.floor else np.nan,
                }
            )
    return scores


def defined(values: Mapping[str, float | np.floating]) -> dict[str, float | None]:
    return {name: float(value) if np.isfinite(value) else None for name, value in values.items()}
