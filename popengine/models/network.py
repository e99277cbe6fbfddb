"""A multi-layer perceptron (Sullivan et al. 2018)."""

from functools import cached_property

import numpy as np

from popengine.kernels.perceptron import ACTIVATIONS, Perceptron
from popengine.models.arrays import checked_array
from popengine.models.model import Model


class Network(Model):
    """Its arrays are `layer_0`, `layer_1` and so on: each is (inputs + 1, units), with the biases last."""

    kind = "ann"

    @property
    def layers(self) -> list[np.ndarray]:
        return [self.arrays[f"layer_{number}"] for number in range(len(self.description.activations))]

    @cached_property
    def _perceptron(self) -> Perceptron:
        return Perceptron(self.layers, self.description.activations)

    def standardised_mean(self, inputs: np.ndarray) -> np.ndarray:
        return self._perceptron(inputs)

    def _check_own_arrays(self) -> None:
        activations, width = self.description.activations, len(self.description.features)
        if not activations or not set(activations) <= set(ACTIVATIONS):
            raise ValueError(f"its activations are not among {', '.join(ACTIVATIONS)}")
        for number in range(len(activations)):
            width = checked_array(self.arrays, f"layer_{number}", (np.float32,), (width + 1, None)).shape[1]
        if width != len(self.description.targets):
            raise ValueError("its last layer does not match its targets")
