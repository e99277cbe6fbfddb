"""From a model that gives the mean to a whole one, which can draw and knows what it was trained on."""

from collections.abc import Mapping

import numpy as np
from dask.system import CPU_COUNT

from popengine.kernels.decision import find_leaves, tree_inputs
from popengine.models.completeness import find_completeness
from popengine.models.coverage import find_coverage
from popengine.models.description import Domain
from popengine.models.model import Model
from popengine.models.relations import find_relation
from popengine.models.trees import walkable_trees
from popengine.simulation import Simulation
from popengine.training.copying import forest_arrays
from popengine.training.estimators import fit_estimator
from popengine.training.trend import choose_anchor, fit_trend

_DONOR_TREES = {"n_estimators": 12, "min_samples_leaf": 8}
_MOST_FOR_DOMAIN = 2**19  # rows; more would not change a median

Columns = Mapping[str, np.ndarray]


def with_draws(model: Model, known: Columns, inputs: np.ndarray, outputs: np.ndarray, seed: int) -> Model:
    """`known` are the rows that it was fitted to, and `inputs` and `outputs` the same standardised."""
    targets = model.description.targets
    anchor = choose_anchor(model.description.features, inputs, outputs)
    features, trees = model.donor_features(inputs, anchor), model.arrays
    if "nodes" not in trees:
        # The anchor is an output too, which keeps each leaf narrow in it and so each shift small.
        grown = fit_estimator("ert", _DONOR_TREES, seed, features, np.vstack([outputs, inputs[anchor]]), CPU_COUNT)
        trees = forest_arrays(grown)
    rows, members, sizes = tree_inputs(features), [], []
    for tree in walkable_trees(trees):
        leaves = find_leaves([tree], rows)[0, : inputs.shape[1]]
        members.append(np.argsort(leaves, kind="stable").astype(np.uint32))
        sizes.append(np.bincount(leaves - leaves.min()))
    galaxies = np.column_stack([known[target.name].astype(target.dtype) for target in targets])
    mates = np.array([members[0][:-1], members[0][1:]])[:, np.diff(np.repeat(np.arange(len(sizes[0])), sizes[0])) == 0]
    trend, table = fit_trend(anchor, inputs[anchor], outputs, galaxies.T != 0, mates)
    arrays = {
        "nodes": trees["nodes"],
        "first_node": trees["first_node"],
        "members": np.concatenate(members),
        "first_member": np.concatenate([[0], *sizes]).cumsum().astype(np.uint32),
        "galaxies": galaxies,
        "anchors": inputs[anchor].copy(),
        "trend": table,
    }
    return model.extended(arrays, trend=trend)


def with_domain(model: Model, known: Columns, below_cut: np.ndarray, simulations: dict[str, Simulation]) -> Model:
    """`known` are shuffled. `below_cut` holds the mass and stellar mass of a like share of the haloes below the cut."""
    count = len(known[model.features[0]])
    some = {name: values[:_MOST_FOR_DOMAIN] for name, values in known.items()}
    has_mass = "mass" in known and bool(np.isfinite(known["mass"]).any())
    if not has_mass:
        some.pop("mass", None)
    relations = {name: find_relation(name, some) for name in model.features if name not in ("mass", "is_satellite")}
    ranged = dict.fromkeys([*model.features, *["mass"] * has_mass])
    completeness = []
    if has_mass and "stellar_mass" in model.targets:
        lost = below_cut[:, : below_cut.shape[1] * min(count, _MOST_FOR_DOMAIN) // count]
        completeness = find_completeness(*np.hstack([lost, [some["mass"], some["stellar_mass"]]]))
    domain = Domain(
        simulations=simulations,
        ranges={name: (float(np.nanmin(known[name])), float(np.nanmax(known[name]))) for name in ranged},
        relations={name: relation for name, relation in relations.items() if relation},
        complete_above=completeness,
    )
    return model.extended({"coverage": find_coverage(known)} if has_mass else {}, domain=domain)
