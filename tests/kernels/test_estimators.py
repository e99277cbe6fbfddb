import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neural_network import MLPRegressor

from popengine.kernels.decision import sortable
from popengine.kernels.hashing import hashed
from popengine.kernels.perceptron import ACTIVATIONS, Perceptron
from popengine.models.description import Description
from popengine.models.variables import Variable
from popengine.training.copying import as_model


def problem(features, targets, rows=600):
    rng = np.random.default_rng(features)
    inputs = rng.normal(size=(rows, features)).astype(np.float32)
    description = Description(
        features=[Variable(name=f"x{k}") for k in range(features)],
        targets=[Variable(name=f"y{k}") for k in range(targets)],
    )
    return inputs, np.sin(inputs @ rng.normal(size=(features, targets))).astype(np.float32), description


def predictions(model, inputs):
    found = model.predict(dict(zip(model.features, inputs.T, strict=True)), mode="mean")
    return np.column_stack([found[name] for name in model.targets])


@pytest.mark.parametrize(("features", "targets"), [(1, 2), (8, 6), (63, 20)])
def test_the_forest_equals_scikit_learns_even_on_its_thresholds(features, targets):
    inputs, outputs, description = problem(features, targets)
    estimator = ExtraTreesRegressor(5, random_state=0).fit(inputs, outputs)
    forest = as_model("ert", estimator, description)
    thresholds = np.float32(estimator.estimators_[0].tree_.threshold)
    probes = np.concatenate([np.nextafter(thresholds, towards) for towards in (-9, thresholds, 9)])
    probes = np.vstack([np.repeat(probes[:, None], features, axis=1), 3 * inputs[:-3]])
    np.testing.assert_allclose(predictions(forest, probes), estimator.predict(probes), atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("hidden", [(), (45,), (7, 30, 2)])
def test_the_network_equals_scikit_learns(activation, hidden):
    inputs, outputs, description = problem(4, 3)
    estimator = MLPRegressor(hidden_layer_sizes=hidden, activation=activation, max_iter=10, random_state=0)
    network = as_model("ann", estimator.fit(inputs.astype(float), outputs), description)
    probes = 4 * inputs[:-3]
    np.testing.assert_allclose(predictions(network, probes), estimator.predict(probes.astype(float)), atol=1e-5)


def test_tanh_is_right_to_single_precision_everywhere():
    x = np.float32([*np.linspace(-12, 12, 200_001), -1e30, 1e30])
    found = Perceptron([np.float32([[1], [0]])], ["tanh"])(x[None])[0]
    assert np.abs(found - np.tanh(x.astype(float))).max() < 5e-7


def test_sortable_keeps_the_order_of_floats():
    values = np.float32([-3e38, -1, -1e-45, -0.0, 0.0, 1e-45, 1, 3e38])
    assert np.sign(np.diff(sortable(values).astype(int))).tolist() == [1, 1, 1, 0, 1, 1, 1]


def test_hashes_are_splitmix64s_and_uniform_in_both_halves():
    assert hashed(np.array([1, 2]), 0).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
    bits = hashed(np.arange(-50_000, 50_000), 12345)
    cells = (bits >> np.uint64(60)) * np.uint64(16) + (bits >> np.uint64(28) & np.uint64(15))
    assert stats.chisquare(np.bincount(cells.astype(int))).pvalue > 1e-3
