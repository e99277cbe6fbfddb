"""The baseline: each target as a monotonic function of one feature (Lovell et al. 2022, appendix B)."""

import numpy as np

from popengine.models.arrays import checked_array
from popengine.models.model import Model


class Isotonic(Model):
    """Its arrays are `curve_0`, `curve_1` and so on: for each target, (2, knots) of the feature and the value."""

    kind = "isotonic"

    def standardised_mean(self, inputs: np.ndarray) -> np.ndarray:
        curves = (self.arrays[f"curve_{number}"] for number in range(len(self.description.targets)))
        return np.array([np.interp(inputs[0], *curve) for curve in curves], np.float32)

    def _check_own_arrays(self) -> None:
        for number in range(len(self.description.targets)):
            checked_array(self.arrays, f"curve_{number}", (np.float32,), (2, None))
