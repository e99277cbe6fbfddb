"""configs/synthetic_pmillennium.yaml from end to end: time for each stage, and each worker's peak memory."""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import peak_memory, print_machine, print_row
from popengine.config.run import load_config
from popengine.pipeline.cluster import connected
from popengine.pipeline.planning import Plan
from popengine.pipeline.running import execute

CONFIG = Path(__file__).parents[1] / "configs" / "synthetic_pmillennium.yaml"
FROM_0P1_TO_20 = slice(2, 15)  # the paper's bins that cover that range, in Mpc/h


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", type=Path, help="clustering_wp_all.json of Lovell et al., to compare wp with")
    arguments = parser.parse_args()
    print_machine("dask")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        plan = Plan(load_config(CONFIG).model_copy(update={"output": Path(folder)}))
        with (
            connected(plan.config.cluster) as client,
            peak_memory([os.getpid(), *client.run(os.getpid).values()]) as peaks,
        ):
            results = execute(plan)
        seconds = results.seconds | {"all, with the cluster's start": time.perf_counter() - start}
        stored = sum(file.stat().st_size for file in Path(folder).rglob("*"))
    print_row("Stage", "Seconds", header=True)
    for stage, taken in seconds.items():
        print_row(stage, f"{taken:.1f}")
    workers = " and ".join(f"{peak / 1e9:.2f}" for peak in peaks[1:])
    print(
        f"\n{len(results.halos):,} haloes in {stored / 1e9:.1f} GB. "
        f"Peak GB: workers {workers}, client {peaks[0] / 1e9:.2f}\n"
    )
    if arguments.paper:
        print_row("Model", "log stellar mass from", "wp over the paper's, 0.1-20 Mpc/h", header=True)
        for model, table in results.tables["wp"].items():
            for sample, published in json.loads(arguments.paper.read_text())["Pmill"].items():
                ratio = np.divide(table["wp"][table["sample"] == sample].value, published)[FROM_0P1_TO_20]
                print_row(model, sample, f"{ratio.min():.2f} to {ratio.max():.2f}")


if __name__ == "__main__":
    main()
