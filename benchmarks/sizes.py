"""Every public function on small, middling and large synthetic boxes, and what a command adds to it."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import popengine as pe
from benchmarks.measuring import print_machine, print_row
from popengine.synthetic.hosts import NUMBER_DENSITY

LOG_EDGES, EDGES = np.arange(8, 12.6, 0.2), np.geomspace(0.1, 20, 13)
MASSIVE = {"stellar_mass": (1e9, None)}
Timed = Iterator[tuple[str, float]]


def seconds_of(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def galaxy_functions(rows: float, folder: Path, models: dict[str, pe.Model]) -> Timed:
    halos, galaxies, scratch = folder / "halos", folder / "galaxies", folder / "scratch"
    yield "synthetic_box", seconds_of(pe.synthetic_box, halos, box_size=(rows / NUMBER_DENSITY) ** (1 / 3))
    yield "populate, forest draw", seconds_of(pe.populate, halos, models["forest"], galaxies)
    order = pe.open_catalogue(halos)["id"].compute()
    links = {"dmo_id": order, "hydro_id": order[::-1]}
    for name, function in {
        "ingest": lambda path: pe.ingest(halos, path),
        "densities": lambda path: pe.densities(halos, path),
        "contamination": lambda path: pe.contamination(halos, path, tracers=halos, radius=1),
        "tidal_forces": lambda path: pe.tidal_forces(halos, path),
        "match, by links": lambda path: pe.match(halos, galaxies, path, links=links, targets=["stellar_mass"]),
        "populate, forest mean": lambda path: pe.populate(halos, models["forest"], path, mode="mean"),
        "populate, network draw": lambda path: pe.populate(halos, models["network"], path),
        "export, HDF5": lambda path: pe.export(galaxies, path, columns=["position", "stellar_mass"], format="hdf5"),
        "export, Parquet": lambda path: pe.export(
            galaxies, path, columns=["position", "stellar_mass"], format="parquet"
        ),
    }.items():
        yield name, seconds_of(function, scratch / "made")
        shutil.rmtree(scratch)
    yield "verify", seconds_of(pe.verify, galaxies)
    yield "mass_function", seconds_of(pe.mass_function, galaxies, log_edges=LOG_EDGES)
    yield "relation", seconds_of(pe.scaling_relation, galaxies, "mass_metallicity")
    yield "fraction", seconds_of(pe.scaling_relation, galaxies, "passive_fraction")
    yield "wp", seconds_of(pe.wp, galaxies, rp_edges=EDGES, pi_max=20, where=MASSIVE)
    yield "xi", seconds_of(pe.xi, galaxies, r_edges=EDGES, where=MASSIVE)
    yield "multipoles", seconds_of(pe.multipoles, galaxies, s_edges=EDGES, where={"stellar_mass": (1e10, None)})


def baryon_functions(rows: float, folder: Path, models: dict[str, pe.Model]) -> Timed:
    halos, tides, gas, baryons = (folder / name for name in ("early", "tides", "gas", "baryons"))
    yield (
        "synthetic_early_box",
        seconds_of(pe.synthetic_early_box, halos, box_size=max((rows / 800) ** (1 / 3), 3), redshift=6),
    )
    yield "tidal_forces, early box", seconds_of(pe.tidal_forces, halos, tides)
    yield "reionize", seconds_of(pe.reionize, tides, gas, redshift=8)
    yield "populate, baryons", seconds_of(pe.populate, gas, models["baryons"], baryons)
    yield "tidal_distribution", seconds_of(pe.tidal_distribution, tides)
    distribution = pe.tidal_distribution(tides)
    yield "redraw_tides", seconds_of(pe.redraw_tides, gas, folder / "redrawn", distribution=distribution)
    yield "characteristic_mass", seconds_of(pe.characteristic_mass, baryons)


def commands(folder: Path, model: pe.Model) -> Timed:
    model.save(folder / "model")
    statistics = {
        "mass_function": {"log_edges": LOG_EDGES.tolist()},
        "wp": {"rp_edges": {"low": "0.1 Mpc", "high": "20 Mpc", "bins": 12}, "pi_max": "20 Mpc"},
    }
    trained = {"tables": [{"synthetic": {"box_size": "50 Mpc", "seed": 1, "galaxies": True}}], "params": {}}
    for name, forest in {"loaded": {"load": "model"}, "trained": {"train": trained}}.items():
        config = {"output": name, "halos": {"synthetic": {"box_size": "50 Mpc"}}, "densities": {}}
        (folder / f"{name}.yaml").write_text(
            yaml.safe_dump(config | {"models": {"forest": forest}, "statistics": statistics})
        )
    for line in [
        "--help",
        "synthetic halos --box-size 50Mpc",
        "info halos",
        "ingest halos again",
        "densities halos densities",
        "populate halos model galaxies",
        "mass-function galaxies --log-edges 8,9,10",
        "wp galaxies --rp-edges 1Mpc,9Mpc --pi-max 9Mpc",
        "export galaxies galaxies.hdf5",
        "verify galaxies",
        "plan loaded.yaml",
        "run loaded.yaml",
        "run trained.yaml",
    ]:
        command = [sys.executable, "-m", "popengine", *line.split()]
        yield line, seconds_of(subprocess.run, command, cwd=folder, check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="*", default=[1e4, 1e6, 0.99e8], help="1e8 takes 25 GB of disk")
    sizes = parser.parse_args().rows
    print_machine("dask")
    with tempfile.TemporaryDirectory() as temporary:
        folder, table = Path(temporary), pe.synthetic_training_table()
        early = pe.synthetic_early_box(folder / "early", box_size=3, redshift=6, galaxies=True)
        models = {
            "forest": pe.train(table, params={}),
            "network": pe.train(table, kind="ann", params={"tol": 1e-3}, evaluate=False),
            "baryons": pe.train_baryons(pe.tidal_forces(early, folder / "tides"), optimiser="adaptive", evaluate=False),
        }
        columns: list[dict[str, float]] = []
        for rows in [1e4, *sizes]:  # the first loads the kernels
            columns.append({})
            for functions in (galaxy_functions, baryon_functions):
                columns[-1].update(functions(rows, folder / "run", models))
                shutil.rmtree(folder / "run")
        print_row("Seconds, on every core", *(f"{rows:.0e} rows" for rows in sizes), header=True)
        for name in columns[0]:
            print_row(name, *(f"{column[name]:.2g}" for column in columns[1:]))
        print()
        print_row("Command, on 1e4 haloes", "Seconds", header=True)
        for line, taken in commands(folder, models["forest"]):
            print_row(f"`{line}`", f"{taken:.2g}")


if __name__ == "__main__":
    main()
