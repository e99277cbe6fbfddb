"""Matching a synthetic pair of 1e8 particle ids a run, on two workers of 3 GB: time, peak memory and the links."""

import os
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import popengine as pe
from benchmarks.measuring import peak_memory, print_machine
from popengine.config.cluster import Cluster
from popengine.pipeline.cluster import connected

PARTICLES = 10**8
_IDS_APART = 10**6  # between the subhaloes of one small pair and of the next


def write_pair(folder: Path) -> tuple[dict[int, int], int]:
    """Small pairs one after another, so that making them needs little memory. Returns their links and particles."""
    links, particles, seed = {}, 0, 0
    while particles < PARTICLES:
        pair, offset = pe.synthetic_pair(box_size=80, seed=seed), seed * _IDS_APART
        for run, table, members in [("dmo", pair.dmo, pair.dmo_particles), ("hydro", pair.hydro, pair.hydro_particles)]:
            ids = table["id"] if run == "hydro" else np.arange(len(table))
            with h5py.File(folder / f"{run}.{seed}.h5", "w") as file:
                file.update({name: table[name] for name in table.colnames} | {"id": ids + offset})
            with h5py.File(folder / f"{run}-particles.{seed}.h5", "w") as file:
                file.update(members | {"subhalo_id": members["subhalo_id"] + offset})
        links |= dict(zip(*(ids + offset for ids in pair.links.values()), strict=True))
        particles, seed = particles + len(pair.hydro_particles["particle_id"]), seed + 1
    return links, particles


def main() -> None:
    print_machine("dask")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        links, particles = write_pair(folder)
        with connected(Cluster(workers=2, memory_limit="3GB")) as client:
            runs = [pe.ingest(folder / f"{run}.*.h5", folder / run, box_size=80) for run in ("dmo", "hydro")]
            members = {f"{run}_particles": folder / f"{run}-particles.*.h5" for run in ("dmo", "hydro")}
            with peak_memory([*client.run(os.getpid).values()]) as peaks:
                start = time.perf_counter()
                matched = pe.match(*runs, folder / "matched", **members)
                seconds = time.perf_counter() - start
            found = {
                d: h for d, h in zip(matched["id"].compute(), matched["hydro_id"].compute(), strict=True) if h >= 0
            }
    print(f"{particles:,} ids in the hydro run and more in the DMO run; {len(matched):,} subhaloes; {seconds:.0f} s.")
    print(
        f"Peak GB of the workers: {', '.join(f'{peak / 1e9:.2f}' for peak in peaks)}. Links as known: {found == links}."
    )


if __name__ == "__main__":
    main()
