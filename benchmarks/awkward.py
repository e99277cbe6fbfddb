"""Races on inputs that the kernels were not tuned to."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import popengine as pe
from benchmarks.races import NewPath, Race, density_race, pair_races


def awkward_races(halos: pe.Catalogue, new_path: NewPath, data: Path | None) -> Iterator[Race]:
    rng = np.random.default_rng(0)

    def ingested(position: np.ndarray, box_size: float) -> pe.Catalogue:
        table = {"position": position % box_size, "mass": rng.uniform(1, 2, len(position)).astype(np.float32)}
        return pe.ingest(table, new_path(), box_size=box_size)

    direction = rng.normal(size=(100_000, 3))
    cluster = 3 * rng.random((len(direction), 1)) * direction / np.linalg.norm(direction, axis=1, keepdims=True)
    boxes = {
        "one cluster holds half": ingested(np.vstack([cluster, rng.random(cluster.shape) * 150]), 150),
        "uniform": ingested(rng.random((1_000_000, 3)) * 400, 400),
    }
    if data:
        boxes["real EAGLE positions"] = ingested(np.load(data / "eagle" / "l50_subhalo_positions.npy").T, 50)
    for name, box in boxes.items():
        edges = np.geomspace(0.1, min(30, box.box_size / 5), 15)
        yield density_race(f"densities, {name}", box, new_path)
        yield from pair_races(f"wp, {name}", box, 0, edges, edges[-1], regions=(0,))
        yield from pair_races(f"xi, {name}", box, 0, edges, None, regions=(0,))

    narrow = np.linspace(0.25, 50, 200)
    yield from pair_races("wp, 199 narrow bins", halos, 5e10, narrow, 30, regions=(0,))
    yield from pair_races("xi, 199 narrow bins", halos, 5e10, narrow, None, regions=(0,))

    few = pe.synthetic_box(new_path(), box_size=90, seed=13)
    around = few["position"].compute().repeat(50, axis=0)
    particles = ingested(around + rng.normal(0, 0.5, around.shape), few.box_size)
    yield density_race("densities, 50 particles a halo", few, new_path, particles)
