"""A worker's peak memory while it computes densities, as the radius and the tracers' density grow."""

import os
import tempfile
import time
from pathlib import Path

import dask.array as da

import popengine as pe
from benchmarks.measuring import peak_memory, print_machine, print_row
from popengine.config.cluster import Cluster
from popengine.pipeline.cluster import connected

BOX_SIZE = 100


def main() -> None:
    print_machine()
    print_row("Tracers for each halo", "Radius, Mpc", "Seconds", "Peak GB", header=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        halos = pe.synthetic_box(folder / "halos", box_size=BOX_SIZE)
        for ratio in (50, 500):
            rows = ratio * len(halos)
            position = da.random.default_rng(0).random((rows, 3), chunks=(2**20, 3)) * BOX_SIZE
            particles = {"position": position, "mass": da.ones(rows, chunks=2**20)}
            tracers = pe.ingest(particles, folder / "tracers", box_size=BOX_SIZE, overwrite=True)
            for radius in (8, 0.45 * BOX_SIZE):
                with connected(Cluster(workers=1)) as client, peak_memory([*client.run(os.getpid).values()]) as peaks:
                    start = time.perf_counter()
                    pe.densities(halos, folder / "densities", radii=radius, tracers=tracers, overwrite=True)
                    print_row(ratio, f"{radius:g}", f"{time.perf_counter() - start:.1f}", f"{peaks[0] / 1e9:.2f}")


if __name__ == "__main__":
    main()
