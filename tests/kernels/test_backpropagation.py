import numpy as np
import pytest

from popengine.kernels.backpropagation import MOMENTUM, RATE, Backpropagation

RNG = np.random.default_rng(0)
INPUTS, TARGETS, WEIGHTS = RNG.normal(size=(5, 4)), RNG.uniform(-1, 1, 5), RNG.normal(0, 0.3, 6 * 7 + 1)


def layers(weights):
    return weights[:35].reshape(5, 7), weights[35:]


def cost(weights, row):
    hidden, output = layers(weights)
    return (np.tanh(np.tanh(INPUTS[row] @ hidden[:4] + hidden[4]) @ output[:7] + output[7]) - TARGETS[row]) ** 2 / 2


def gradient(weights, row):
    return np.array([cost(weights + step, row) - cost(weights - step, row) for step in 1e-6 * np.eye(43)]) / 2e-6


def test_steps_follow_finite_differences_with_momentum():
    found, expected, change = WEIGHTS.copy(), WEIGHTS.copy(), 0
    descent = Backpropagation(*layers(found), patience=None)
    for row in [3, 0, 4, 4, 1]:
        (error,) = descent.learn(INPUTS, TARGETS, np.array([row]))
        assert error**2 / 2 == pytest.approx(cost(expected, row))
        change = MOMENTUM * change - RATE * gradient(expected, row)
        expected += change
        assert found == pytest.approx(expected, abs=1e-9)


def test_the_rate_falls_only_if_adaptive_and_only_while_the_error_stays_low():
    def rate(patience, targets):
        descent = Backpropagation(*layers(WEIGHTS.copy()), patience=patience)
        descent.learn(np.repeat(INPUTS[:1], 2, axis=0), np.array(targets), np.arange(2900) % 2)
        return descent.rate

    assert rate(1000, [0.5, 0.5]) == RATE / 4
    assert rate(10, [0.5, 0.5]) == 0.005
    assert rate(None, [0.5, 0.5]) == rate(10, [0.5, -0.5]) == RATE
