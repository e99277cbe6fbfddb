"""Training on real TNG100-1 subhaloes: the search beside GridSearchCV, held-out scores, and the guard's reach.

It needs the real data that configs/tng100.yaml names. All haloes are a hydro run's own, which flatters the scores.
"""

import argparse
import itertools
import logging
import tempfile
from pathlib import Path
from unittest import mock

import dask
import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GridSearchCV

import popengine as pe
from benchmarks.measuring import print_machine, print_row, timed
from popengine.columns import PAPER_FEATURES, PAPER_TARGETS
from popengine.config.run import load_config
from popengine.pipeline.inputs import Input
from popengine.training import fitting
from popengine.training.search import PAPER_GRID

CONFIG = load_config(Path(__file__).parents[1] / "configs" / "tng100.yaml")
FEATURES = [name for name in PAPER_FEATURES if name != "potential_energy"]
H = 0.6774


def read_table() -> dict[str, np.ndarray]:
    table = Input.opened(CONFIG.models["forest"].train.tables[0], only=[*FEATURES, *PAPER_TARGETS]).source.read_all()
    return {name: values[table["SubhaloFlag"] > 0] for name, values in table.items()}


def searched(table: dict, *, with_peer: bool) -> pe.Model:
    search, seen = fitting.search, []

    def timed_search(*arguments: object) -> object:
        seen.extend([*arguments[3:], *timed(lambda: search(*arguments))])
        return seen[-1]

    with mock.patch.object(fitting, "search", timed_search), dask.config.set(scheduler="synchronous"):
        model = pe.train(table, features=FEATURES)
    inputs, outputs, seconds, found = seen
    print(f"The search chose {model.description.training.params} in {seconds:.0f} s of CPU.")
    if with_peer:
        peer = GridSearchCV(ExtraTreesRegressor(random_state=0), PAPER_GRID, cv=10, refit=False)
        theirs, _ = timed(lambda: peer.fit(inputs.T, outputs.T))
        gap = np.abs(peer.cv_results_["mean_test_score"] - found.r2).max()
        print(
            f"GridSearchCV chose {peer.best_params_} in {theirs:.0f} s: {theirs / seconds:.1f}x. "
            f"Scores differ by {gap:.0e}."
        )
    return model


def print_scores(model: pe.Model) -> None:
    print_row("Target", "Pearson", "Isotonic in mass", "in vmax", "KS of draws", "Zeros, drawn", "true", header=True)
    for name in model.targets:
        every = [model.scores, *model.evaluation.baselines.values()]
        values = [*(scores[name]["pearson"] for scores in every), *model.evaluation.draws[name].values()]
        print_row(name, *(f"{value:.3f}" for value in values))
    for label, (stars, *_, metals) in zip(("true", "mean", "draw"), model.arrays["held_out"], strict=True):
        x, y = np.log10([values[(stars > 1e9) & (metals > 0)] for values in (stars, metals)])
        print(f"Metallicity scatter above 1e9 Msun, {label}: {np.std(y - np.polyval(np.polyfit(x, y, 3), x)):.4f} dex")


def print_extrapolation(table: dict, params: dict) -> None:
    clusters = {name: values[table["mass"] > 10**13.5] for name, values in table.items()}
    print_row("Seed", "Miss of the mean, dex", "of draws", header=True)
    for seed in range(5):
        model = pe.train(
            table, features=FEATURES, where={"mass": (1e10, 1e13)}, params=params, seed=seed, evaluate=False
        )
        medians = [np.median(model.predict(clusters, mode=mode)["stellar_mass"]) for mode in ("mean", "draw")]
        print_row(seed, *(f"{miss:+.2f}" for miss in np.log10(np.divide(medians, np.median(clusters["stellar_mass"])))))


def print_guard(model: pe.Model, folder: Path) -> None:
    """Plants each fault in TNG100-2 by rescaling it."""
    halos, paths = Input.opened(CONFIG.halos).ingested(folder / "halos"), (folder / str(n) for n in itertools.count())
    clean = pe.populate(halos, model, next(paths)).header.galaxies.offsets
    print_row("Feature", "Offset of TNG100-2, dex", "Refused past, dex", header=True)
    for name, offset in clean.items():
        print_row(name, f"{offset['dex']:+.3f}", f"{offset['tolerance']:.2f}")
    radii = ("half_mass_radius", "vmax_radius")
    faults = {
        "h lost from both radii": dict.fromkeys(radii, H),
        "h lost from both masses": dict.fromkeys(["mass", "host_m200c"], H),
        "h lost from `mass` alone": {"mass": H},
        **{f"a lost from both radii at z = {z}": dict.fromkeys(radii, 1 + z) for z in (0.5, 1, 2)},
        **{f"sqrt(a) lost from `vmax` at z = {z}": {"vmax": (1 + z) ** 0.5} for z in (1, 2)},
        **{f"`{name}` x {factor:g}": {name: factor} for name in ("mass", "vmax_radius") for factor in (1e-3, 1e3)},
    }
    print_row("Fault", "Outcome", header=True)
    logger = logging.getLogger("popengine.models.compatibility")
    for fault, factors in faults.items():
        with mock.patch.object(logger, "warning") as warning:
            try:
                pe.populate(halos, model, next(paths), rescale=factors)
                print_row(fault, f"passes; warns of {warning.call_args.args[1]}" if warning.called else "passes")
            except pe.InputError:
                print_row(fault, "refused")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave out GridSearchCV, which takes some minutes")
    arguments = parser.parse_args()
    print_machine("scikit-learn", data="Real")
    table = read_table()
    model = searched(table, with_peer=not arguments.no_peer)
    print_scores(model)
    print_extrapolation(table, model.description.training.params)
    with tempfile.TemporaryDirectory() as folder:
        print_guard(model, Path(folder))


if __name__ == "__main__":
    main()
