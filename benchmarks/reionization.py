"""Training the network of baryon fractions, and tidal forces beside a peer built on SciPy's KD-tree.

With --data, a folder that holds the two published files of Sullivan et al. (2018), it scores the optimisers too.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import dask
import numpy as np
from scipy.spatial import cKDTree

import popengine as pe
from benchmarks.measuring import print_machine, print_row, timed
from popengine.models.baryons import INPUTS
from popengine.training.baryons import OPTIMISERS

SEEDS = 10


def peer_tides(position: np.ndarray, mass: np.ndarray, radius: np.ndarray, box_size: float) -> np.ndarray:
    """As exact: a tree for each doubling of mass, asked for more neighbours until none could be stronger."""
    classes, best = np.log2(mass).astype(int), np.zeros(len(mass))
    for number in np.unique(classes)[::-1]:
        members, seekers = np.flatnonzero(classes == number), np.flatnonzero(classes <= number)
        tree, masses, wanted = cKDTree(position[members], boxsize=box_size), mass[members], 2
        while len(seekers):
            wanted = min(wanted, len(members))
            distance, found = tree.query(position[seekers], k=range(1, wanted + 1))
            counts = (distance > 0) & (masses[found] >= mass[seekers, None])
            pulls = np.divide(masses[found], distance**3, out=np.zeros_like(distance), where=counts)
            best[seekers] = np.maximum(best[seekers], pulls.max(axis=1))
            unsettled = (masses.max() > best[seekers] * distance[:, -1] ** 3) & (wanted < len(members))
            seekers, wanted = seekers[unsettled], 4 * wanted
    return radius * np.cbrt(3 * best / mass)


def time_tides(box_size: float) -> None:
    print_row("Haloes", "popengine, with reading and writing", "cKDTree, in memory", "Largest difference", header=True)
    with tempfile.TemporaryDirectory() as folder:
        warm_up = pe.synthetic_early_box(Path(folder, "small"), box_size=3, redshift=6)
        pe.tidal_forces(warm_up, Path(folder, "small tides"))
        halos = pe.synthetic_early_box(Path(folder, "halos"), box_size=box_size, redshift=6)
        ours, made = timed(partial(pe.tidal_forces, halos, Path(folder, "tides")))
        position, mass, radius = (halos[name].compute().astype(float) for name in ("position", "mass", "virial_radius"))
        theirs, expected = timed(partial(peer_tides, position, mass, radius * 7 / 1000, box_size))
        difference = np.abs(made["tidal_force"].compute()[expected > 0] / expected[expected > 0] - 1).max()
    print_row(
        f"{len(halos):,}", *(f"{s / len(halos) * 1e6:.2f} us a halo" for s in (ours, theirs)), f"{difference:.1e}"
    )


def time_training() -> None:
    with tempfile.TemporaryDirectory() as folder:
        halos = pe.synthetic_early_box(Path(folder, "halos"), box_size=3, redshift=7, galaxies=True)
        halos = pe.tidal_forces(halos, Path(folder, "tides"))
        train = partial(pe.train_baryons, halos, where={"mass": (1e7, None)}, evaluate=False)
        train(optimiser="adaptive", steps=1000)
        print_row("Optimiser", "Rows fitted", "CPU seconds (1e6 steps, but for lbfgs)", header=True)
        for optimiser in OPTIMISERS:
            seconds, model = timed(partial(train, optimiser=optimiser))
            print_row(optimiser, f"{model.description.training.rows['fitted']:,}", f"{seconds:.2f}")


def score_optimisers(folder: Path) -> None:
    table = dict(zip(INPUTS, 10 ** np.loadtxt(folder / "fb_00106_mw.predict", usecols=range(1, 5)).T, strict=True))
    labels = pe.load_model(folder / "NN50.weights").predict(table)["baryon_fraction"]
    print(f"\nReal rows, labelled by the published network. Held-out RMS over the cosmic mean, for {SEEDS} seeds:\n")
    print_row("Scatter added to the labels", *(f"{name}: mean (worst)" for name in OPTIMISERS), header=True)
    for dex in (0, 0.1):
        table["baryon_fraction"] = labels * 10 ** np.random.default_rng(0).normal(0, dex, len(labels))
        models = [pe.train_baryons(table, cosmic_mean=0.045 / 0.272, seed=seed) for seed in range(SEEDS)]
        errors = np.array([[model.description.training.rms[name] for model in models] for name in OPTIMISERS])
        print_row(f"{dex} dex", *(f"{row.mean():.4f} ({row.max():.4f})" for row in errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--box-size", type=float, default=15, help="in Mpc; 15 holds about 3 million haloes")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    print_machine("scipy", "scikit-learn")
    with dask.config.set(scheduler="synchronous"):
        time_tides(arguments.box_size)
        print()
        time_training()
        if arguments.data:
            score_optimisers(arguments.data)


if __name__ == "__main__":
    main()
