"""Densities, forest, mass function and wp in four bins of mass, beside a tight script that holds all in memory.

Both use every core, and the time is the clock's. The script starts with sorted arrays, only counts its neighbours,
has no errors, and writes nothing.
"""

import shutil
import time
from itertools import pairwise
from typing import Any

import numpy as np
from Corrfunc import theory as corrfunc
from dask.system import CPU_COUNT

import popengine as pe
from benchmarks.measuring import print_row
from benchmarks.races import PAPER_EDGES, H, NewPath, neighbour_counts, trained
from popengine.models.variables import standardised

LOG_EDGES = np.arange(8, 12.7, 0.2)
SAMPLES = list(pairwise(10 ** np.arange(9.5, 11.6, 0.5)))
PI_MAX = 20 / H
_BLOCK = 2**20  # rows; scikit-learn is no faster on more


def ours(halos: pe.Catalogue, model: pe.Model, mode: str, new_path: NewPath) -> tuple[Any, Any]:
    folder = new_path()
    galaxies = pe.populate(pe.densities(halos, folder / "densities"), model, folder / "galaxies", mode=mode)
    samples = {str(low): {"stellar_mass": (low, high)} for low, high in SAMPLES}
    counts = pe.mass_function(galaxies, log_edges=LOG_EDGES)["count"]
    pairs = pe.wp(galaxies, rp_edges=PAPER_EDGES, pi_max=PI_MAX, samples=samples)["pairs"]
    shutil.rmtree(folder)
    return counts, pairs


def theirs(
    position: np.ndarray, columns: list[np.ndarray], model: pe.Model, forest: Any, box: float
) -> tuple[Any, Any]:
    neighbour_counts(position, position, box, CPU_COUNT)
    features, target = model.description.features, model.description.targets[0]
    blocks = ([values[start : start + _BLOCK] for values in columns] for start in range(0, len(position), _BLOCK))
    stars = np.concatenate([target.restore(forest.predict(standardised(features, block).T)[:, 0]) for block in blocks])
    pairs = []
    for low, high in SAMPLES:
        x, y, z = position[(stars >= low) & (stars < high)].T.astype(np.float32, order="C")
        refined = {"xbin_refine_factor": 4, "ybin_refine_factor": 4}
        pairs.append(corrfunc.wp(box, PI_MAX, CPU_COUNT, PAPER_EDGES, x, y, z, **refined)["npairs"])
    return np.histogram(stars, 10**LOG_EDGES)[0], np.concatenate(pairs)


def race_whole_job(box_size: float, new_path: NewPath) -> None:
    halos = pe.synthetic_box(new_path(), box_size=box_size)
    model, forest = trained(pe.synthetic_training_table())
    ours(pe.synthetic_box(new_path(), box_size=260), model, "draw", new_path)  # compiles, if the cache is cold
    seconds, answers = {}, {}
    for mode in ("draw", "mean"):
        start = time.perf_counter()
        answers[mode] = ours(halos, model, mode, new_path)
        seconds[mode] = time.perf_counter() - start
    position, columns = halos["position"].compute(), [halos[name].compute() for name in model.features]
    start = time.perf_counter()
    expected = theirs(position, columns, model, forest.set_params(n_jobs=CPU_COUNT), box_size)
    peer = time.perf_counter() - start
    if not all(np.allclose(*both, rtol=2e-3, atol=20) for both in zip(answers["mean"], expected, strict=True)):
        raise SystemExit("whole job: the answers differ")
    for mode, own in seconds.items():
        cells = f"{own / len(halos) * 1e6:.3g}", "a script", f"{peer / len(halos) * 1e6:.3g}", f"{peer / own:.1f}x"
        print_row(f"whole job, {mode}, on {CPU_COUNT} cores", f"{len(halos):,}", *cells)
