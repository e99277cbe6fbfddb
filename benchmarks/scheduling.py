"""What Dask itself costs for a box of 1e10 haloes: each stage's graph, with tasks that do nothing.

Each task carries what a real one does, a catalogue with its parents. The scheduler runs in this process.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import popengine as pe
from benchmarks.measuring import peak_memory, print_machine, print_row
from popengine.config.cluster import Cluster
from popengine.execution.chunks import spans
from popengine.execution.graph import map_tasks
from popengine.execution.scheduler import expecting_threads
from popengine.pipeline.cluster import connected
from popengine.statistics.counters import Counter
from popengine.statistics.pair_counts import parts_of
from popengine.transfer.building import DEFAULT_CHUNK_ROWS


def nothing(catalogue: pe.Catalogue, item: Any) -> None:
    pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halos", type=float, nargs="*", default=[1e9, 1e10])
    print_machine("dask", data="No")
    print_row("Haloes", "Shaped for", "Stage", "Tasks", "Seconds", "ms a task", "Peak GB", header=True)
    with tempfile.TemporaryDirectory() as folder, connected(Cluster(workers=2)):
        task = partial(nothing, pe.densities(pe.synthetic_box(Path(folder, "h"), box_size=20), Path(folder, "d")))
        for halos in map(int, parser.parse_args().halos):
            for workers in (2, 10_000):
                with expecting_threads(workers):
                    chunks = spans(range(-(-halos // DEFAULT_CHUNK_ROWS)), DEFAULT_CHUNK_ROWS)
                pairs = parts_of(halos, DEFAULT_CHUNK_ROWS, workers, Counter.most_shares)
                for stage, items in {"by chunk": chunks, "pairs": pairs}.items():
                    with peak_memory([os.getpid()]) as peaks:
                        start = time.perf_counter()
                        map_tasks(task, items, name="nothing")
                        seconds = time.perf_counter() - start
                    cost = f"{seconds:.1f}", f"{1e3 * seconds / len(items):.2f}", f"{peaks[0] / 1e9:.2f}"
                    print_row(f"{halos:.0e}", f"{workers:,} workers", stage, f"{len(items):,}", *cost)


if __name__ == "__main__":
    main()
