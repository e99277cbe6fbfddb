"""A network of baryon fractions, trained on haloes from a radiation-hydrodynamics run (Sullivan et al. 2018)."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from popengine.errors import InputError, checked_seed, one_of, whole_number
from popengine.execution.graph import map_tasks
from popengine.kernels.backpropagation import Backpropagation
from popengine.models.baryons import INPUTS, MAX_UNITS, PAPER_INPUTS, PAPER_TARGET, TARGET, BaryonNetwork, cosmic_mean
from popengine.models.description import Description, Domain, History, Training
from popengine.models.model import Model
from popengine.models.variables import Variable, standardised
from popengine.selection import Where, intersection
from popengine.simulation import Provenance, Ranges, Simulation
from popengine.training.copying import network_layers
from popengine.training.estimators import fit_estimator
from popengine.training.fitting import split_rows
from popengine.training.sample import Sample, Table, gather, open_tables
from popengine.training.scoring import score

ALGORITHM = 1
OPTIMISERS = ("lbfgs", "adaptive", "fixed")  # the default first; docs/reionization.md has their scores
COLUMNS = [*INPUTS, TARGET]

_MAX_STEPS = 10**9
_BLOCK_STEPS = 2**18
_HISTORY_BINS = 40
_PATIENCE = 0.15  # of all the steps: the five halvings then end by the last quarter, and sooner scores worse
_LBFGS = {"solver": "lbfgs", "activation": "tanh", "max_iter": 1000, "tol": 1e-7, "alpha": 0.3}
_MOST_FOR_LBFGS = 2**16  # rows, all of which it visits at every iteration

Columns = Mapping[str, np.ndarray]


def train_baryons(
    tables: Any,
    *,
    optimiser: str = OPTIMISERS[0],
    hidden: int = 45,
    steps: int = 10**6,
    cosmic_mean: float | None = None,
    where: Where | None = None,
    seed: int = 0,
    evaluate: bool = True,
) -> Model:
    """Learn `baryon_fraction` from `tidal_force`, `ionised_fraction`, `temperature_ratio` and `virial_ratio`.

    Parameters
    ----------
    tables
        One table or a list of them, such as one for each snapshot, with those five columns as linear values.
        Satellites are left out, and so are rows in which an input is zero or missing.
    optimiser
        "lbfgs" is scikit-learn's. "adaptive" and "fixed" are the paper's back-propagation, with and without its
        falling learning rate.
    hidden
        The number of hidden units.
    steps
        Of back-propagation, each on one halo.
    cosmic_mean
        omega_b / omega_m, for tables that carry no cosmology.
    where
        The haloes to learn from. The model does not keep this selection.
    seed
        Decides the fit, and which 20% of the rows are held out.
    evaluate
        Whether to run the other optimisers too, for their scores and the histories of the paper's figure 11.
    """
    hidden, steps, seed = *checked_settings(optimiser, hidden, steps), checked_seed(seed)
    opened, ranges = open_tables(tables, COLUMNS, where)
    means = np.array([checked_mean(name, table.source.simulation, cosmic_mean) for name, table in opened.items()])
    _check_linear(opened)
    sample = gather({name: _usable(table) for name, table in opened.items()}, COLUMNS, ranges)
    values = sample.values | {TARGET: _checked_fractions(sample) * (means[0] / means[sample.origin])}
    held_out, fitted = (
        {name: values[name][rows] for name in COLUMNS}
        for rows in split_rows(len(sample.origin), np.random.default_rng(seed))
    )

    names = OPTIMISERS if evaluate else (optimiser,)
    fit = partial(_fit, fitted, means[0], hidden, steps, seed)
    fits = dict(zip(names, map_tasks(fit, names, name="train", here=True), strict=True))
    predictions = {name: network.apply(held_out, "mean", 0)[TARGET] for name, (network, _) in fits.items()}
    network, target = fits[optimiser][0], _centred(PAPER_TARGET, fitted)
    training = Training(
        params={"optimiser": optimiser, "hidden": hidden} | ({} if optimiser == "lbfgs" else {"steps": steps}),
        seed=seed,
        rows={"fitted": len(fitted[TARGET]), "held_out": len(held_out[TARGET]), **sample.left_out},
        scores=score([target], *(standardised([target], [one]) for one in (held_out[TARGET], predictions[optimiser]))),
        rms={name: float(_rms(found - held_out[TARGET]) / means[0]) for name, found in predictions.items()},
        histories={name: history for name, (_, history) in fits.items() if history},
    )
    return network.extended(training=training, domain=_domain(sample, fitted))


def checked_settings(optimiser: str, hidden: int, steps: int) -> tuple[int, int]:
    one_of(optimiser, OPTIMISERS, name="optimiser")
    return whole_number(hidden, 1, MAX_UNITS, name="hidden"), whole_number(steps, 1000, _MAX_STEPS, name="steps")


def checked_mean(table: str, simulation: Simulation, given: float | None) -> float:
    if given is not None and not (isinstance(given, float) and 0 < given < 1):
        raise InputError(f"cosmic_mean is {given!r}, but must be omega_b / omega_m, such as 0.157.")
    if simulation.cosmology.omega_b and simulation.cosmology.omega_m:
        return cosmic_mean(simulation)
    if given is None:
        raise InputError(f"The cosmology of {table} lacks omega_b or omega_m. State their ratio as `cosmic_mean`.")
    return given


def _usable(table: Table) -> Table:
    cut: dict[str, Any] = dict.fromkeys(INPUTS, (float(np.finfo(np.float32).tiny), None))
    cut |= {"is_satellite": (0.0, 1.0)} if "is_satellite" in table.source.columns else {}
    return table._replace(cut=intersection(table.cut, cut))


def _check_linear(tables: Mapping[str, Table]) -> None:
    """The authors' own files hold logarithms, of which those below zero would pass for missing values."""
    for label, (source, *_) in tables.items():
        for block in source.blocks()[:1]:
            ionised = source.read(block)["ionised_fraction"]
            if 2 * np.count_nonzero(ionised < 0) > len(ionised):
                raise InputError(f"Most of ionised_fraction in {label} is negative. Inputs must be linear, not log10.")


def _checked_fractions(sample: Sample) -> np.ndarray:
    fractions = sample.values[TARGET]
    if fractions.min() < 0 or fractions.max() > 1:
        raise InputError(
            f"baryon_fraction runs from {fractions.min():g} to {fractions.max():g}, but must be M_b / M_total: "
            "linear, and not in units of the cosmic mean."
        )
    return fractions


def _domain(sample: Sample, fitted: Columns) -> Domain:
    """The network is meant for other redshifts and for DMO haloes, so it keeps nothing that would refuse them."""
    simulations = {
        name: Simulation(provenance=Provenance(synthetic=own.synthetic, tidal_force=own.tidal_force))
        for name, simulation in sample.simulations.items()
        for own in [simulation.provenance]
    }
    ranges: Ranges = {name: (float(fitted[name].min()), float(fitted[name].max())) for name in INPUTS}
    return Domain(simulations=simulations, ranges=ranges)


def _centred(variable: Variable, rows: Columns) -> Variable:
    values = variable.transformed(rows[variable.name])
    return variable.replace(mean=float(values.mean()), scale=max(float(values.std()), 1e-6))


def _rms(errors: np.ndarray) -> np.floating:
    return np.sqrt(np.mean(np.square(errors, dtype=np.float64)))


def _fit(
    rows: Columns, mean: float, hidden: int, steps: int, seed: int, optimiser: str
) -> tuple[BaryonNetwork, History | None]:
    features = [_centred(variable, rows) for variable in PAPER_INPUTS]
    target = _centred(PAPER_TARGET, rows) if optimiser == "lbfgs" else PAPER_TARGET
    inputs = standardised(features, [rows[name] for name in INPUTS]).astype(np.float64)
    outputs = standardised([target], [rows[TARGET]]).astype(np.float64)
    if optimiser == "lbfgs":
        some = slice(_MOST_FOR_LBFGS)
        estimator = fit_estimator(
            "ann", _LBFGS | {"hidden_layer_sizes": [hidden]}, seed, inputs[:, some], outputs[:, some]
        )
        # scikit-learn offers no tanh on the last layer.
        layers, last, history = network_layers(estimator), "identity", None
    else:
        patience = round(_PATIENCE * steps) if optimiser == "adaptive" else None
        layers, history = _backpropagated(
            inputs.T.copy(), outputs[0], hidden, steps, patience, seed, target.scale / mean
        )
        last = "tanh"
    description = Description(features=features, targets=[target], activations=["tanh", last])
    return BaryonNetwork.of(description, layers, mean), history


def _backpropagated(
    inputs: np.ndarray, targets: np.ndarray, hidden: int, steps: int, patience: int | None, seed: int, unit: float
) -> tuple[list[np.ndarray], History]:
    """`unit` turns an error of the output into one in units of the cosmic mean."""
    rng, feeds = np.random.default_rng(seed), inputs.shape[1]
    first, second = rng.normal(0, 0.5, (feeds + 1, hidden)), rng.normal(0, 0.05, hidden + 1)
    descent = Backpropagation(first, second, patience=patience)
    edges = np.unique(np.geomspace(100, steps, _HISTORY_BINS).round().astype(int) // 100 * 100)
    edges[-1] = steps
    sums, counts = np.zeros((2, len(edges))), np.zeros(len(edges))
    passes, done = max(_BLOCK_STEPS // len(targets), 1), 0
    while done < steps:
        order = rng.permuted(np.tile(np.arange(len(targets)), (passes, 1)), axis=1).ravel()[: steps - done]
        squares = (descent.learn(inputs, targets, order) * unit) ** 2
        bins = np.searchsorted(edges, done + np.arange(len(order)), side="right")
        sums += [np.bincount(bins, weights, len(edges)) for weights in (squares, np.sqrt(squares))]
        counts += np.bincount(bins, minlength=len(edges))
        done += len(order)
    mean_square, mean = sums / counts
    scatter = np.sqrt(np.maximum(mean_square - mean**2, 0))
    history = History(steps=edges.tolist(), rms=np.sqrt(mean_square).tolist(), scatter=scatter.tolist())
    return [descent.hidden, descent.output[:, None]], history
