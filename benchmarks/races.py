"""popengine and its fastest peer, set up for each hot stage."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from Corrfunc import theory as corrfunc
from scipy.spatial import cKDTree

import popengine as pe
from benchmarks.measuring import timed
from popengine.models.variables import standardised
from popengine.training import fitting

H = 0.6777
PAPER_EDGES = np.logspace(-1.5, 2.1, 19)[:18] / H
NewPath = Callable[[], Path]


class Race(NamedTuple):
    job: str
    peer: str
    rows: int
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    agree: Callable[[Any, Any], bool]


def density_race(job: str, halos: pe.Catalogue, new_path: NewPath, tracers: pe.Catalogue | None = None) -> Race:
    centres, position = halos["position"].compute(), (tracers or halos)["position"].compute()

    def theirs() -> list[np.ndarray]:
        return neighbour_counts(position, centres, halos.box_size)

    def agree(_: Any, counts: list[np.ndarray]) -> bool:
        # SciPy only counts, so the check is on tracers of unit mass.
        ones = pe.ingest({"position": position, "mass": np.ones(len(position))}, new_path(), box_size=halos.box_size)
        density = pe.densities(halos, new_path(), radii=8, tracers=ones)["density_8mpc"].compute()
        return np.allclose(density * (4 / 3 * np.pi * 8**3), counts[-1], rtol=1e-4, atol=1.01)

    return Race(
        job, "cKDTree counts", len(halos), lambda: pe.densities(halos, new_path(), tracers=tracers), theirs, agree
    )


def neighbour_counts(position: np.ndarray, centres: np.ndarray, box_size: float, cores: int = 1) -> list[np.ndarray]:
    tree = cKDTree(position, boxsize=box_size, leafsize=32, balanced_tree=False)
    return [tree.query_ball_point(centres, radius, return_length=True, workers=cores) for radius in (1, 2, 4, 8)]


def trained(table: Any, **options: Any) -> tuple[pe.Model, Any]:
    """A model, and the scikit-learn estimator that it is a copy of."""
    fit, fitted = fitting.fit_estimator, []
    with mock.patch.object(fitting, "fit_estimator", lambda *args: fitted.append(fit(*args)) or fitted[-1]):
        return pe.train(table, **{"params": {}, "evaluate": False} | options), fitted[0]


def forest_races(halos: pe.Catalogue, new_path: NewPath) -> Iterator[Race]:
    paper = {"params": {"min_samples_leaf": 4, "min_samples_split": 15}}
    large = pe.synthetic_training_table(box_size=150, clusters=100)
    yield from _model_races("forest, 45 trees of 300,000 haloes", large, paper, halos, new_path)
    yield from _model_races("forest, 45 trees of 25,000 haloes", pe.synthetic_training_table(), {}, halos, new_path)


def network_races(halos: pe.Catalogue, new_path: NewPath) -> Iterator[Race]:
    table, four = pe.synthetic_training_table(), ["mass", "vmax", "vmax_radius", "half_mass_radius"]
    small = {"kind": "ann", "features": four, "targets": ["stellar_mass"]}
    yield from _model_races("network, 4-45-1", table, small, halos, new_path)
    yield from _model_races("network, 8-45-6", table, {"kind": "ann"}, halos, new_path)


def _model_races(job: str, table: Any, options: dict, halos: pe.Catalogue, new_path: NewPath) -> Iterator[Race]:
    model, estimator = trained(table, **options)
    description = model.description
    if model.kind == "ert":
        estimator.set_params(n_jobs=1)
    peer, columns = f"{type(estimator).__name__}.predict", {name: halos[name].compute() for name in model.features}
    inputs = standardised(description.features, list(columns.values())).T.copy()

    def agree(galaxies: Any, predicted: np.ndarray, tolerance: float = 1e-5, average: Callable = np.max) -> bool:
        target = description.targets[0]
        theirs = predicted.reshape(len(halos), -1)[:, 0].astype(float) * target.scale + target.mean
        return average(abs(target.transformed(np.asarray(galaxies[target.name])) - theirs)) < tolerance

    if model.kind == "ann":
        inputs = inputs.astype(np.float64)  # as scikit-learn's own scalers leave a table
    for mode in ("mean", "draw") if model.kind == "ert" else ("mean",):
        yield Race(
            f"{job}, {mode}",
            peer,
            len(halos),
            partial(lambda mode: pe.populate(halos, model, new_path(), mode=mode), mode),
            lambda: estimator.predict(inputs),
            agree if mode == "mean" else partial(agree, tolerance=0.2, average=np.median),
        )
    if model.kind == "ann":

        def tuned() -> np.ndarray:
            """In float32, and in blocks that stay in cache, from the same columns to the same physical values."""
            blocks = []
            for start in range(0, len(halos), 8192):
                block = standardised(
                    description.features, [values[start : start + 8192] for values in columns.values()]
                )
                blocks.append(estimator.predict(block.T).reshape(block.shape[1], -1))
                for target, values in zip(description.targets, blocks[-1].T, strict=True):
                    target.restore(values)
            return np.concatenate(blocks)

        in_memory = partial(model.predict, columns, mode="mean")
        yield Race(f"{job}, in memory", peer, len(halos), in_memory, lambda: estimator.predict(inputs), agree)
        yield Race(f"{job}, in memory", f"{peer}, tuned", len(halos), in_memory, tuned, agree)


def wp_races(halos: pe.Catalogue) -> Iterator[Race]:
    for job, least_mass, edges in [
        ("wp, the paper's bins, sparse", 4e11, PAPER_EDGES),
        ("wp, the paper's bins, dense", 5.5e10, PAPER_EDGES),
        ("wp, 14 bins to 25 Mpc/h", 5.5e10, np.geomspace(0.1, 25, 15) / H),
    ]:
        yield from pair_races(job, halos, least_mass, edges, 20 / H)
    yield from pair_races("xi, 14 bins to 25 Mpc/h", halos, 5.5e10, np.geomspace(0.1, 25, 15) / H, None)


def pair_races(
    job: str,
    halos: pe.Catalogue,
    least_mass: float,
    edges: np.ndarray,
    pi_max: float | None,
    regions: tuple[int, ...] = (0, 64),
) -> Iterator[Race]:
    position = halos["position"].compute()[halos["mass"].compute() >= least_mass].T.astype(np.float32, order="C")
    peer = partial(corrfunc.wp, halos.box_size, pi_max) if pi_max else partial(corrfunc.xi, halos.box_size)
    ours = partial(pe.wp, rp_edges=edges, pi_max=pi_max) if pi_max else partial(pe.xi, r_edges=edges)

    def count(refine: tuple[int, int]) -> np.ndarray:
        factors = {"xbin_refine_factor": refine[0], "ybin_refine_factor": refine[0], "zbin_refine_factor": refine[1]}
        return peer(1, edges, *position, **factors)["npairs"]

    best = min([(2, 1), (4, 1), (8, 2)], key=lambda refine: timed(lambda: count(refine))[0])
    for jackknife in regions:
        yield Race(
            job + ", 64 regions" * bool(jackknife),
            "Corrfunc float32",
            position.shape[1],
            partial(ours, halos, where={"mass": (least_mass, None)}, jackknife=jackknife),
            lambda: count(best),
            lambda ours, theirs: np.allclose(ours["pairs"], theirs, rtol=1e-3, atol=8),
        )
