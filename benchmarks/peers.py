"""Each hot stage beside its fastest peer, on one core, in one run.

popengine goes through its public functions, with reading and writing. A peer gets its input in memory, in the
order and precision that suit it best, and keeps its output there. The two take turns, the best time of each
counts, and their answers must agree.
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import dask
import numpy as np
from Corrfunc import theory as corrfunc
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

import popengine as pe
from benchmarks.measuring import print_machine, print_row, timed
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


def density_races(halos: pe.Catalogue, new_path: NewPath) -> Iterator[Race]:
    position = halos["position"].compute()

    def theirs() -> list[np.ndarray]:
        tree = cKDTree(position, boxsize=halos.box_size, leafsize=32, balanced_tree=False)
        return [tree.query_ball_point(position, radius, return_length=True) for radius in (1, 2, 4, 8)]

    def agree(_: Any, counts: list[np.ndarray]) -> bool:
        # SciPy only counts, so the check is on tracers of unit mass.
        ones = pe.ingest({"position": position, "mass": np.ones(len(halos))}, new_path(), box_size=halos.box_size)
        density = pe.densities(halos, new_path(), radii=8, tracers=ones)["density_8mpc"].compute()
        return np.mean(np.rint(density * (4 / 3 * np.pi * 8**3)) != counts[-1]) < 1e-3

    yield Race(
        "densities, 4 radii", "cKDTree counts", len(halos), lambda: pe.densities(halos, new_path()), theirs, agree
    )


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
    fit, fitted = fitting.fit_estimator, []
    with mock.patch.object(fitting, "fit_estimator", lambda *args: fitted.append(fit(*args)) or fitted[-1]):
        model = pe.train(table, **{"params": {}, "evaluate": False} | options)
    estimator, description = fitted[0], model.description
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
        ("wp, the paper's bins, dense", 7e10, PAPER_EDGES),
        ("wp, 14 bins to 25 Mpc/h", 7e10, np.geomspace(0.1, 25, 15) / H),
    ]:
        yield from _pair_races(job, halos, least_mass, edges, 20 / H)
    yield from _pair_races("xi, 14 bins to 25 Mpc/h", halos, 7e10, np.geomspace(0.1, 25, 15) / H, None)


def _pair_races(
    job: str, halos: pe.Catalogue, least_mass: float, edges: np.ndarray, pi_max: float | None
) -> Iterator[Race]:
    position = halos["position"].compute()[halos["mass"].compute() >= least_mass].T.astype(np.float32, order="C")
    peer = partial(corrfunc.wp, halos.box_size, pi_max) if pi_max else partial(corrfunc.xi, halos.box_size)
    ours = partial(pe.wp, rp_edges=edges, pi_max=pi_max) if pi_max else partial(pe.xi, r_edges=edges)

    def count(refine: tuple[int, int]) -> np.ndarray:
        factors = {"xbin_refine_factor": refine[0], "ybin_refine_factor": refine[0], "zbin_refine_factor": refine[1]}
        return peer(1, edges, *position, **factors)["npairs"]

    best = min([(2, 1), (4, 1), (8, 2)], key=lambda refine: timed(lambda: count(refine))[0])
    for regions in (0, 64):
        yield Race(
            job + ", 64 regions" * bool(regions),
            "Corrfunc float32",
            position.shape[1],
            partial(ours, halos, where={"mass": (least_mass, None)}, jackknife=regions),
            lambda: count(best),
            lambda ours, theirs: np.allclose(ours["pairs"], theirs, rtol=1e-3, atol=8),
        )


def report(race: Race, repeats: int) -> None:
    race.ours()  # compiles, if the cache is cold
    ours, theirs = zip(*[(timed(race.ours), timed(race.theirs)) for _ in range(repeats)], strict=True)
    if not race.agree(ours[0][1], theirs[0][1]):
        raise SystemExit(f"{race.job}: the answers differ")
    own, peer = (min(seconds for seconds, _ in runs) / race.rows * 1e6 for runs in (ours, theirs))
    print_row(race.job, f"{race.rows:,}", f"{own:.3g}", race.peer, f"{peer:.3g}", f"{peer / own:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="of densities, forest, network and pairs; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print_machine("scipy", "scikit-learn", "Corrfunc")
    print_row("Job", "Rows", "popengine, µs a row", "Peer", "Peer, µs a row", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="synchronous"), threadpool_limits(1):
        new_path = (Path(folder, f"{number}.zarr") for number in itertools.count()).__next__
        halos = pe.synthetic_box(new_path(), box_size=225, seed=11)
        large = pe.synthetic_box(new_path(), box_size=400, seed=12)
        races = {
            "densities": lambda: density_races(halos, new_path),
            "forest": lambda: forest_races(halos, new_path),
            "network": lambda: network_races(large, new_path),
            "pairs": lambda: wp_races(large),
        }
        for job in arguments.jobs or races:
            for race in races[job]():
                report(race, arguments.repeats)


if __name__ == "__main__":
    main()
