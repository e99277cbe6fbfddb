"""The forward pass of a multi-layer perceptron, sixteen rows at a time.

Every row runs the same instructions, so its result does not depend on its place in a block, as it does with
BLAS. Hidden values never leave the first-level cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from popengine.kernels.compiler import helper, kernel
from popengine.kernels.lanes import WIDTH, broadcast, full, load, multiply_add, padded, store

ACTIVATIONS = ("identity", "relu", "tanh", "logistic")
_IDENTITY, _RELU, _TANH = range(3)


# tanh(x) / x as a ratio of quartics in x^2, highest power first: a minimax fit up to `_SATURATED`, where tanh is 1
# in float32. The fit is good to 1e-8, so float32 rounding sets the error, at 4e-7.
_ABOVE = tuple(map(np.float32, [1.42502667e-08, 2.12369611e-05, 0.00353315425, 0.134125085, 1]))
_BELOW = tuple(map(np.float32, [8.13724635e-07, 0.000334744909, 0.0260194178, 0.467458322, 1]))
_SATURATED = 8.5


class Perceptron:
    """A layer is (its inputs + 1, units), the biases last."""

    def __init__(self, layers: Sequence[np.ndarray], activations: Sequence[str]) -> None:
        # Unit by unit, so that one unit's weights are consecutive.
        self._weights = np.concatenate([layer.T.ravel() for layer in layers], dtype=np.float32)
        kinds = map(ACTIVATIONS.index, activations)
        self._plan = np.array([(len(w) - 1, w.shape[1], kind) for w, kind in zip(layers, kinds, strict=True)])

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(inputs, N) float32 to (outputs, N)."""
        whole = padded(inputs) if inputs.shape[1] % WIDTH else np.ascontiguousarray(inputs)
        outputs = np.empty((self._plan[-1, 1], whole.shape[1]), np.float32)
        _forward(whole, self._weights, self._plan, outputs, np.empty((2, self._plan[:, :2].max() * WIDTH), np.float32))
        return outputs[:, : inputs.shape[1]]


@kernel
def _forward(inputs: np.ndarray, weights: np.ndarray, plan: np.ndarray, outputs: np.ndarray, work: Any) -> None:
    """There are always four sums in flight, which hides the latency of a multiply-add."""
    count = inputs.shape[1]
    for first in range(0, count, WIDTH):
        source, target, at = 0, work.shape[1], 0
        for unit in range(len(inputs)):
            store(work, unit * WIDTH, load(inputs, unit * count + first))
        for layer in range(len(plan)):
            feeds, units, activation = plan[layer, 0], plan[layer, 1], plan[layer, 2]
            for unit in range(0, units - 3, 4):
                a, b, c, d = _four_sums(work, source, feeds, weights, at + unit * (feeds + 1))
                if activation == _TANH:  # in one block, so that the four can overlap
                    a, b, c, d = _tanh(a), _tanh(b), _tanh(c), _tanh(d)
                else:
                    a, b = _activate(a, activation), _activate(b, activation)
                    c, d = _activate(c, activation), _activate(d, activation)
                store(work, target + unit * WIDTH, a)
                store(work, target + (unit + 1) * WIDTH, b)
                store(work, target + (unit + 2) * WIDTH, c)
                store(work, target + (unit + 3) * WIDTH, d)
            for unit in range(units - units % 4, units):
                total = _one_sum(work, source, feeds, weights, at + unit * (feeds + 1))
                store(work, target + unit * WIDTH, _activate(total, activation))
            source, target, at = target, source, at + (feeds + 1) * units
        for unit in range(len(outputs)):
            store(outputs, unit * count + first, load(work, source + unit * WIDTH))


@helper
def _four_sums(work: Any, source: int, feeds: int, weights: np.ndarray, at: int) -> Any:
    step = feeds + 1
    a, b = broadcast(weights, at + feeds), broadcast(weights, at + step + feeds)
    c, d = broadcast(weights, at + 2 * step + feeds), broadcast(weights, at + 3 * step + feeds)
    for feed in range(feeds):
        value = load(work, source + feed * WIDTH)
        a = multiply_add(value, broadcast(weights, at + feed), a)
        b = multiply_add(value, broadcast(weights, at + step + feed), b)
        c = multiply_add(value, broadcast(weights, at + 2 * step + feed), c)
        d = multiply_add(value, broadcast(weights, at + 3 * step + feed), d)
    return a, b, c, d


@helper
def _one_sum(work: Any, source: int, feeds: int, weights: np.ndarray, at: int) -> Any:
    """The four parts of the sum take turns."""
    a, b = broadcast(weights, at + feeds), full(np.float32(0))
    c = d = b
    for feed in range(feeds):
        a, b, c, d = b, c, d, multiply_add(load(work, source + feed * WIDTH), broadcast(weights, at + feed), a)
    return (a + b) + (c + d)


@helper
def _activate(x: Any, activation: int) -> Any:
    if activation == _IDENTITY:
        return x
    if activation == _RELU:
        return max(x, 0)
    if activation == _TANH:
        return _tanh(x)
    return _tanh(x * 0.5) * 0.5 + 0.5


@helper
def _tanh(x: Any) -> Any:
    x = min(max(x, -_SATURATED), _SATURATED)
    square, above, below = x * x, full(_ABOVE[0]), full(_BELOW[0])
    for power in range(1, len(_ABOVE)):
        above, below = multiply_add(above, square, _ABOVE[power]), multiply_add(below, square, _BELOW[power])
    return x * above / below
