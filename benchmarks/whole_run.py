"""A config from end to end: time for each stage, and each worker's peak memory."""

import argparse
import json
import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import peak_memory, print_machine, print_row
from popengine.config.run import Config
from popengine.config.sections import validated
from popengine.config.yaml_text import read_yaml
from popengine.pipeline.cluster import connected
from popengine.pipeline.planning import Plan
from popengine.pipeline.running import execute

CONFIG = Path(__file__).parents[1] / "configs" / "synthetic_pmillennium.yaml"
FROM_0P1_TO_20 = slice(2, 15)  # the paper's bins that cover that range, in Mpc/h


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, nargs="?", default=CONFIG)
    parser.add_argument("--box-size", help="in place of the config's, as in '800 Mpc'")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--paper", type=Path, help="clustering_wp_all.json of Lovell et al., to compare wp with")
    arguments = parser.parse_args()
    print_machine("dask")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("popengine").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        settings = read_yaml(arguments.config) | {"output": folder}
        settings["halos"]["synthetic"]["box_size"] = arguments.box_size or settings["halos"]["synthetic"]["box_size"]
        settings["cluster"]["workers"] = arguments.workers or settings["cluster"]["workers"]
        plan = Plan(validated(Config, settings))
        with (
            connected(plan.config.cluster) as client,
            peak_memory([os.getpid(), *client.run(os.getpid).values()]) as peaks,
        ):
            results = execute(plan)
        seconds = results.seconds | {"all, with the cluster's start": time.perf_counter() - start}
        sizes = [file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()]
    print_row("Stage", "Seconds", "ns a halo", header=True)
    for stage, taken in seconds.items():
        print_row(stage, f"{taken:.1f}", f"{taken / len(results.halos) * 1e9:.1f}")
    workers = " and ".join(f"{peak / 1e9:.2f}" for peak in peaks[1:])
    print(
        f"\n{len(results.halos):,} haloes in {sum(sizes) / 1e9:.1f} GB and {len(sizes):,} files. "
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
