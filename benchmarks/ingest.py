"""Ingest beside halotools on an hlist and beside a plain copy on HDF5, and its memory as the rows grow.

It needs the `benchmark` extra. `--size 0.1` makes every input a tenth as large. `--shuffled 2e8` instead ingests that
many rows in random order, on two workers of 3 GB.
"""

import argparse
import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask
import h5py
import numpy as np
import zarr
from zarr.codecs import BloscCodec

import popengine as pe
from benchmarks.measuring import peak_memory, print_machine, print_row, timed
from popengine.config.cluster import Cluster
from popengine.pipeline.cluster import connected

BOX_SIZE, BLOCK = 250, 2**20
HLIST_BYTES, HDF5_ROWS = 2e9, 4e6
REPEATS = 5

# The places that these have among the 79 columns of a Bolshoi-Planck hlist. All are read by both programs.
PLACES = {"scale": 0, "id": 1, "upid": 6, "phantom": 8, "mvir": 10, "rvir": 11, "vmax": 16, "x": 17, "y": 18, "z": 19}
PLACES |= {"vx": 20, "vy": 21, "vz": 22, "M200c": 40, "T/|U|": 56, "Tidal_Force_Tdyn": 75}


def write_hlist(path: Path, size: float, rows: int = 5000) -> None:
    """One lot of rows, written again and again with its number in place of the marks in its ids and positions."""
    rng = np.random.default_rng(0)
    styles = ["{:.5f}", "{:.4e}", "{:.0f}", "{:.3f}", "{:.5g}"]
    columns = [list(map(styles[place % 5].format, 10 ** rng.uniform(0, 4, rows))) for place in range(79)]
    ids = [f"1@@@@{row:05}" for row in range(rows)]
    columns[0], columns[1], columns[8] = ["0.50000"] * rows, ids, ["0"] * rows
    columns[6] = ["      -1" if row % 6 else ids[row + 1] for row in range(rows)]
    for place in (17, 18, 19):
        columns[place] = [f"{whole}.@@@@{place % 10}" for whole in rng.integers(BOX_SIZE, size=rows)]
    names = {place: name for name, place in PLACES.items()}
    header = "#" + " ".join(f"{names.get(place, f'other{place}')}({place})" for place in range(79))
    header += f"\n#Omega_M = 0.3; Omega_L = 0.7; h0 = 0.7\n#Full box size = {BOX_SIZE} Mpc/h\n"
    lot = "".join(" ".join(row) + "\n" for row in zip(*columns, strict=True)).encode()
    with path.open("wb") as file:
        file.write(header.encode())
        for number in rng.permutation(10_000)[: max(round(size / len(lot)), 1)]:
            file.write(lot.replace(b"@@@@", b"%04d" % number))


def write_hdf5(path: Path, rows: int) -> None:
    """Positions and ids in random order, so that the sort and the search for repeated ids have the most to do."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for start in range(0, rows, BLOCK):
            count = min(BLOCK, rows - start)
            block = {
                "id": np.arange(start, start + count) * 2_654_435_761 % 2**40,  # odd, so no two are alike
                "position": rng.random((count, 3), np.float32) * BOX_SIZE,
                "velocity": rng.standard_normal((count, 3), np.float32),
                **{name: rng.random(count, np.float32) for name in ("mass", "vmax")},
            }
            for name, values in block.items():
                file.require_dataset(name, (rows, *values.shape[1:]), values.dtype)[start : start + count] = values


def copy_to_zarr(source: Path, path: Path) -> None:
    group, codec = zarr.create_group(path), BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
    with h5py.File(source) as file:
        for name, dataset in file.items():
            chunks = (BLOCK, *dataset.shape[1:])
            array = group.create_array(name, shape=dataset.shape, chunks=chunks, dtype=dataset.dtype, compressors=codec)
            for start in range(0, len(dataset), BLOCK):
                array[start : start + BLOCK] = dataset[start : start + BLOCK]


def read_with_halotools(path: Path) -> np.ndarray:
    from halotools.sim_manager import TabularAsciiReader

    kinds = {"id": "i8", "upid": "i8", "x": "f8", "y": "f8", "z": "f8"}
    reader = TabularAsciiReader(str(path), {name: (place, kinds.get(name, "f4")) for name, place in PLACES.items()})
    with contextlib.redirect_stdout(None):
        return reader.read_ascii()


def on_one_core(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    with dask.config.set(scheduler="sync"):
        return timed(lambda: function(*arguments, **options))


def compare(folder: Path, size: float) -> None:
    hlist, table, store = folder / "hlist.list", folder / "table.h5", folder / "store"
    write_hlist(hlist, 0)
    pe.ingest(hlist, store), read_with_halotools(hlist)  # so that loading and compiling are not timed
    shutil.rmtree(store)
    print_row("Source", "Rows", "Peer", "Its CPU seconds", "Ingest's", "Ratio", header=True)

    write_hlist(hlist, size * HLIST_BYTES)
    (theirs, read), (ours, halos) = on_one_core(read_with_halotools, hlist), on_one_core(pe.ingest, hlist, store)
    assert np.array_equal(np.sort(read["id"]), np.sort(halos["id"].compute()))
    assert (read["upid"] > 0).sum() == halos["is_satellite"].sum().compute()
    cells = f"{len(halos):,}", "halotools", f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x as fast"
    print_row(f"hlist, {hlist.stat().st_size / 1e9:.2f} GB", *cells)
    hlist.unlink(), shutil.rmtree(store)

    write_hdf5(table, rows := round(5 * size * HDF5_ROWS))
    # Both are so brief that the system's cost of memory touched for the first time would swamp a single run.
    theirs = ours = np.inf
    for _ in range(REPEATS):
        theirs = min(theirs, on_one_core(copy_to_zarr, table, store)[0])
        shutil.rmtree(store)
        ours = min(ours, on_one_core(pe.ingest, table, store, box_size=BOX_SIZE)[0])
        shutil.rmtree(store)
    cells = f"{rows:,}", "unsorted copy to Zarr", f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.1f}x as long"
    print_row(f"HDF5, {table.stat().st_size / 1e9:.2f} GB, best of {REPEATS}", *cells)


def measure_memory(folder: Path, row_counts: list[int]) -> None:
    print_row("Shuffled rows", "Seconds on two workers of 3 GB", "A worker's peak GB", "The client's", header=True)
    for rows in row_counts:
        write_hdf5(folder / "table.h5", rows)
        with connected(Cluster(workers=2, memory_limit="3GB")) as client:
            with peak_memory([os.getpid(), *client.run(os.getpid).values()]) as peaks:
                start = time.perf_counter()
                assert len(pe.ingest(folder / "table.h5", folder / "store", box_size=BOX_SIZE)) == rows
                seconds = time.perf_counter() - start
            print_row(f"{rows:,}", f"{seconds:.1f}", f"{max(peaks[1:]) / 1e9:.2f}", f"{peaks[0] / 1e9:.2f}")
        (folder / "table.h5").unlink(), shutil.rmtree(folder / "store")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="of every input, as a share of the default")
    parser.add_argument("--shuffled", type=float, help="rows; each takes about 130 bytes of disk")
    parser.add_argument("--folder", type=Path, help="for the temporary files")
    options = parser.parse_args()
    print_machine(*([] if options.shuffled else ["halotools"]))
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        if options.shuffled:
            measure_memory(Path(name), [round(options.shuffled)])
        else:
            # Memory comes first, while this process holds nothing that the peers left.
            measure_memory(Path(name), [round(options.size * HDF5_ROWS * times) for times in (1, 10)])
            print()
            compare(Path(name), options.size)


if __name__ == "__main__":
    main()
