"""Real popengine and Dask processes on loopback, and a small job for them."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import h5py
import numpy as np
import yaml

import popengine as pe

JOB = {
    "output": "out",
    "halos": {"source": "halos.*.hdf5", "box_size": "60 Mpc", "chunk_rows": 500},
    "densities": {"radii": ["2 Mpc"]},
    "models": {
        "forest": {
            "train": {
                "tables": [{"synthetic": {"box_size": "25 Mpc", "seed": 1, "galaxies": True}}],
                "features": ["mass", "vmax"],
                "targets": ["stellar_mass"],
                "grid": {"n_estimators": [3, 4]},
                "evaluate": False,
            }
        }
    },
    "statistics": {
        "mass_function": {"log_edges": [8, 9, 10, 11]},
        "wp": {"rp_edges": ["0.5 Mpc", "2 Mpc", "9 Mpc"], "pi_max": "9 Mpc"},
    },
}


def write_job(folder, **changes):
    """A config, and twelve files of synthetic haloes in no spatial order."""
    table = pe.synthetic_training_table(box_size=60, clusters=0, seed=5)
    for number, rows in enumerate(np.array_split(np.random.default_rng(0).permutation(len(table)), 12)):
        with h5py.File(folder / f"halos.{number}.hdf5", "w") as file:
            for name, unit in {"position": "Mpc", "mass": "Msun", "vmax": "km/s"}.items():
                file.create_dataset(name, data=table[name][rows]).attrs["units"] = unit
        os.utime(folder / f"halos.{number}.hdf5", ns=(0, 0))  # a source's time is part of every fingerprint
    (folder / "job.yaml").write_text(yaml.safe_dump(JOB | changes))
    return folder / "job.yaml"


def output_of(folder):
    """The bytes of every catalogue and table."""
    files = [file for file in folder.rglob("*") if file.is_file() and (".zarr" in str(file) or file.suffix == ".ecsv")]
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


@contextmanager
def started(*command, before=(), **options):
    """A module of this Python, in a process group that is gone afterwards."""
    options["env"] = os.environ | options.get("env", {})
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = [*before, sys.executable, "-m", *command]
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **streams, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def popengine(*arguments, **options):
    """Its exit status, and all that it printed."""
    with started("popengine", *arguments, **options) as process:
        text, _ = process.communicate(timeout=300)
        return process.returncode, text


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return found
