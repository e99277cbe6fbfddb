"""A feature or a target, and the transform between its stored values and the model's."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from popengine.columns import ColumnName
from popengine.kernels.features import rescale
from popengine.simulation import Record

_LN10 = math.log(10)


class Variable(Record):
    """The model sees (t - mean) / scale, where t is the value itself or, given a `floor`, log10 of it.

    With a floor, t is log10(sign * value), and `floor` stands in wherever that product is not positive.
    """

    name: ColumnName
    unit: str = ""
    floor: float | None = Field(default=None, gt=0)
    sign: Literal[1, -1] = 1
    mean: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    dtype: Literal["float32", "float64"] = "float32"  # float64 only for values beyond float32's range
    least: float | None = None  # without a floor: a bound that no draw may cross
    most: float | None = None

    def transformed(self, values: np.ndarray) -> np.ndarray:
        """t, before standardisation, in float64."""
        return self._logarithm(values.astype(np.float64)) / _LN10 if self.floor else values.astype(np.float64)

    def standardise(self, values: np.ndarray, out: np.ndarray) -> None:
        """Into float32 `out`. A missing or infinite value does not come out finite."""
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if not self.floor:
                np.multiply(np.subtract(values, self.mean, dtype=np.float64), 1 / self.scale, out=out)
                return
            values, origin, factor = (
                np.ascontiguousarray(values, self.dtype),
                self.mean * _LN10,
                1 / (self.scale * _LN10),
            )
            # Nearly every block is all positive, which is sooner found out afterwards than before.
            if values.dtype == out.dtype:
                np.log(values if self.sign > 0 else -values, out=out)
                if rescale(out, np.float32(origin), np.float32(factor)):
                    return
            np.multiply(self._logarithm(values) - origin, factor, out=out)

    def restore(self, standardised: np.ndarray) -> np.ndarray:
        values = standardised.astype(self.dtype, copy=False)
        if not self.floor:
            return values * self.scale + self.mean
        with np.errstate(over="ignore"):
            # The mean stays out of the exponent, where it would cost float32 its precision.
            return np.exp(values * (self.scale * _LN10)) * (self.sign * 10**self.mean)

    def shifted(self, values: np.ndarray, by: np.ndarray) -> np.ndarray:
        """Stored values, moved by standardised amounts. Zero stays zero."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.floor:
                # The cap keeps the factor finite, and so keeps zero from becoming NaN.
                return values * np.exp(np.minimum(by * (self.scale * _LN10), 40))
            return np.where(values == 0, 0, np.clip(values + by * self.scale, self.least, self.most))

    def _logarithm(self, values: np.ndarray) -> np.ndarray:
        magnitudes = values * self.sign
        magnitudes[(magnitudes <= 0) & (magnitudes > -np.inf)] = self.floor
        return np.log(magnitudes, out=magnitudes)


def standardised(variables: Sequence[Variable], columns: Sequence[np.ndarray]) -> np.ndarray:
    """The (variables, N) float32 matrix that a model is fitted to, or applied to."""
    matrix = np.empty((len(variables), len(columns[0])), np.float32)
    for variable, values, row in zip(variables, columns, matrix, strict=True):
        variable.standardise(values, out=row)
    return matrix
