"""Training a network of one hidden layer, one sample at a time (Sullivan et al. 2018, sections 4.2 and 4.3)."""

import math

import numpy as np

from popengine.kernels.compiler import helper, kernel

RATE, MOMENTUM = 0.15, 0.25
# The paper gives no values for these three; they are those of its authors' program.
_THRESHOLD, _TIGHTENING, _LEAST_RATE = 0.2, 1.25, 0.005
_MEMORY = 100  # steps that the recent error is averaged over


class Backpropagation:
    """Gradient descent with momentum on half the squared error, with tanh on both layers.

    `hidden` is (inputs + 1, units) and `output` (units + 1,), with the biases last; both change in place. Once the
    recent RMS error has stayed below a threshold for `patience` steps, the rate falls by two, the momentum by four,
    and the threshold tightens. A `patience` of None keeps them fixed.
    """

    def __init__(self, hidden: np.ndarray, output: np.ndarray, *, patience: int | None) -> None:
        self.hidden, self.output, self._patience = hidden, output, patience or math.inf
        self._changes = np.zeros_like(hidden), np.zeros_like(output)
        self._schedule = np.array([RATE, MOMENTUM, _THRESHOLD, 1.0, 0.0])

    @property
    def rate(self) -> float:
        return float(self._schedule[0])

    def learn(self, inputs: np.ndarray, targets: np.ndarray, order: np.ndarray) -> np.ndarray:
        """A step for each row in `order` of the (N, inputs) float64 samples. Returns each one's error before it."""
        errors, work = np.empty(len(order)), np.empty((2, self.hidden.shape[1]))
        weights = self.hidden, self.output, *self._changes
        _descend(inputs, targets, order, *weights, self._schedule, float(self._patience), errors, work)
        return errors


@kernel
def _descend(
    inputs: np.ndarray,
    targets: np.ndarray,
    order: np.ndarray,
    hidden: np.ndarray,
    output: np.ndarray,
    hidden_change: np.ndarray,
    output_change: np.ndarray,
    schedule: np.ndarray,
    patience: float,
    errors: np.ndarray,
    work: np.ndarray,
) -> None:
    """Each step needs the last one's weights, so only the loops over units are vectorised. tanh bounds the speed."""
    rate, momentum, threshold, recent, calm = schedule
    feeds, units = inputs.shape[1], hidden.shape[1]
    values, slopes = work[0], work[1]
    for step, row in enumerate(order):
        for unit in range(units):
            values[unit] = hidden[feeds, unit]
        for feed in range(feeds):
            given = inputs[row, feed]
            for unit in range(units):
                values[unit] += given * hidden[feed, unit]
        total = output[units]
        for unit in range(units):
            values[unit] = _tanh(values[unit])
            total += values[unit] * output[unit]
        result = _tanh(total)
        errors[step] = targets[row] - result
        downhill = rate * errors[step] * (1 - result * result)

        for unit in range(units):
            slopes[unit] = downhill * output[unit] * (1 - values[unit] * values[unit])
            output_change[unit] = downhill * values[unit] + momentum * output_change[unit]
        output_change[units] = downhill + momentum * output_change[units]
        for unit in range(units + 1):
            output[unit] += output_change[unit]
        for feed in range(feeds + 1):
            given = inputs[row, feed] if feed < feeds else 1.0
            for unit in range(units):
                hidden_change[feed, unit] = given * slopes[unit] + momentum * hidden_change[feed, unit]
                hidden[feed, unit] += hidden_change[feed, unit]

        recent += (errors[step] ** 2 - recent) / _MEMORY
        calm = calm + 1 if recent < threshold * threshold else 0
        if calm >= patience and rate > _LEAST_RATE:
            rate, momentum, threshold, calm = max(rate / 2, _LEAST_RATE), momentum / 4, threshold / _TIGHTENING, 0
    schedule[0], schedule[1], schedule[2], schedule[3], schedule[4] = rate, momentum, threshold, recent, calm


@helper
def _tanh(x: float) -> float:
    """From one exponential, which takes less than the library's tanh."""
    return 1 - 2 / (math.exp(2 * x) + 1)
