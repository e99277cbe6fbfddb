"""Jackknife errors against the true scatter of many independent synthetic boxes.

A synthetic box's mean density varies, as that of a patch of the universe does. A periodic simulation's is fixed, so
the second comparison is with the scatter that is left once the number of haloes is regressed out.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import dask
import numpy as np

import popengine as pe
from benchmarks.measuring import print_machine, print_row
from popengine.config.cluster import Cluster
from popengine.pipeline.cluster import connected

BOX_SIZE = 210.0
EDGES = np.geomspace(0.3, BOX_SIZE / 7, 9)
SAMPLES = {"dense": {"mass": (1e11, None)}, "sparse": {"mass": (2e12, None)}}
LOG_MASSES = np.arange(10, 14.6, 0.5)


def measure_box(regions: list[int | str], seed: int) -> tuple[int, dict]:
    """The number of haloes, and each statistic's values and errors."""
    found = {}
    with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="synchronous"):
        halos = pe.synthetic_box(Path(folder, "halos"), box_size=BOX_SIZE, seed=seed)
        for count in regions:
            options = {"samples": SAMPLES, "jackknife": count}
            tables = {
                "wp": pe.wp(halos, rp_edges=EDGES, pi_max=30, **options),
                "xi": pe.xi(halos, r_edges=EDGES, **options),
            }
            for name, table in tables.items():
                for sample in SAMPLES:
                    rows = table[table["sample"] == sample]
                    found[name, sample, count] = np.array([rows[name], rows[f"{name}_error"]])
            table = pe.mass_function(halos, column="mass", log_edges=LOG_MASSES, jackknife=count)
            found["mass function", "all", count] = np.array([table["phi"], table["phi_jackknife_error"]])
        found["mass function", "Poisson errors", 0] = np.array([table["phi"], table["phi_error"]])
        rng = np.random.default_rng(seed)
        clumps = rng.poisson(20_000)  # of ten galaxies of like mass within a few Mpc, and nothing larger
        position = np.repeat(rng.random((clumps, 3)) * BOX_SIZE, 10, axis=0) + rng.normal(0, 1.5, (10 * clumps, 3))
        mass = 10 ** (np.repeat(10 + rng.exponential(0.7, clumps), 10) + rng.normal(0, 0.2, 10 * clumps))
        clumped = pe.ingest({"position": position % BOX_SIZE, "mass": mass}, Path(folder, "clumps"), box_size=BOX_SIZE)
        table = pe.mass_function(clumped, column="mass", log_edges=LOG_MASSES)
        found["mass function", "clumps", "auto"] = np.array([table["phi"], table["phi_jackknife_error"]])
    return len(halos), found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, default=200)
    parser.add_argument("--regions", type=int, nargs="+", default=["auto", 64])
    arguments = parser.parse_args()
    print_machine()
    with connected(Cluster()) as client:
        tasks = client.map(partial(measure_box, arguments.regions), range(1000, 1000 + arguments.boxes))
        sizes, boxes = zip(*client.gather(tasks), strict=True)
    print(f"{len(boxes)} boxes of {BOX_SIZE:g} Mpc. Edges in Mpc: {np.round(EDGES, 1)}; of log mass: {LOG_MASSES}\n")
    print_row(
        "Statistic", "Sample", "Regions", "rms error over true scatter, bin by bin", "At a fixed number", header=True
    )
    for key in boxes[0]:
        values, errors = np.array([box[key] for box in boxes]).swapaxes(0, 1)
        residuals = values - np.outer(sizes, np.polyfit(sizes, values, 1)[0])
        ratios = np.sqrt((errors**2).mean(axis=0)) / [values.std(axis=0, ddof=1), residuals.std(axis=0, ddof=2)]
        print_row(*key, *(" ".join(f"{ratio:.2f}" for ratio in row) for row in ratios))


if __name__ == "__main__":
    main()
