"""Strong and weak scaling, on synthetic boxes and on whichever cluster is active."""

import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from popengine.catalogue.reading import Catalogue
from popengine.environment.density import densities
from popengine.errors import InputError, whole_number
from popengine.execution.progress import TaskTime, recording_times
from popengine.execution.scheduler import check_workers, only_on
from popengine.files import make_folder, refuse_foreign
from popengine.models.model import Model
from popengine.population import populate
from popengine.report.scaling import WHOLE, scaling_figure
from popengine.report.style import check_figure, save_figure
from popengine.report.tables import is_our_table, write_table
from popengine.statistics.abundance import mass_function
from popengine.statistics.clustering import wp
from popengine.statistics.sample import FORMAT_VERSION
from popengine.synthetic.box import synthetic_box
from popengine.synthetic.hosts import NUMBER_DENSITY
from popengine.training.fitting import train
from popengine.transfer.building import DEFAULT_CHUNK_ROWS
from popengine.transfer.ingestion import ingest
from popengine.version import __version__

logger = logging.getLogger(__name__)

_HALOS = (10**5, 10**9)  # for each worker
_CHUNKS_PER_WORKER = 8  # at least, so that strong scaling is not just a count of chunks
_BYTES_PER_HALO = 170  # of the largest box, with all that is made of it
_FEATURES = ["mass", "vmax", "density_2mpc", "density_8mpc"]


def measure_scaling(client: Any, folder: Path, *, halos_per_worker: float, most_workers: int) -> QTable:
    """Run every stage on 1, 2, 4 ... of the client's workers, and put a table and a figure in `folder`.

    Weak scaling gives each worker so many haloes. Strong scaling shares out the box of the most workers.
    """
    table_path, figure_path = folder / "scaling.ecsv", folder / "scaling.png"
    halos_per_worker = whole_number(halos_per_worker, *_HALOS, name="halos_per_worker")
    refuse_foreign(table_path, is_our_table)
    check_figure(figure_path)
    make_folder(folder)
    needed, free = _BYTES_PER_HALO * halos_per_worker * most_workers, shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The benchmark needs {needed / 1e9:.3g} GB, but {folder} has {free / 1e9:.3g}. Lower halos_per_worker."
        )
    client.wait_for_workers(most_workers)
    workers, rows = sorted(client.nthreads())[:most_workers], []
    counts = sorted({*(2**power for power in range(most_workers.bit_length())), most_workers})
    chunk_rows = min(halos_per_worker // _CHUNKS_PER_WORKER, DEFAULT_CHUNK_ROWS)
    with tempfile.TemporaryDirectory(prefix="scaling-", dir=folder, ignore_cleanup_errors=True) as temporary:
        scratch = Path(temporary)
        check_workers([scratch])
        small = synthetic_box(scratch / "training", box_size=70, seed=1, galaxies=True)
        models = _trained(densities(small, scratch / "training-densities"))
        for worker in workers:  # each loads its kernels
            with only_on([worker]):
                list(_timed_stages(small, models, scratch))
        for size in counts:
            side = (halos_per_worker * size / NUMBER_DENSITY) ** (1 / 3)
            halos = synthetic_box(scratch / "halos", box_size=side, chunk_rows=chunk_rows, overwrite=True)
            for count in counts if size == most_workers else [size]:
                logger.info("%s synthetic haloes on %d of the workers", f"{len(halos):,}", count)
                with only_on(workers[:count]):
                    threads = sum(client.nthreads(workers[:count]).values())
                    stages = dict(_timed_stages(halos, models, scratch, threads))
                kinds = ["strong"] * (size == most_workers) + ["weak"] * (count == size)
                stages[WHOLE] = np.sum(list(stages.values()), axis=0)
                rows += [(kind, stage, count, len(halos), *times) for kind in kinds for stage, times in stages.items()]
    table = _table(rows)
    write_table(table, table_path)
    save_figure(scaling_figure(table), figure_path)
    return table


def _trained(table: Catalogue) -> dict[str, Model]:
    options: dict[str, Any] = {"features": _FEATURES, "targets": ["stellar_mass"], "evaluate": False}
    return {
        "forest": train(table, params={}, **options),
        "network": train(table, kind="ann", params={"tol": 1e-3}, **options),
    }


def _timed_stages(
    halos: Catalogue, models: dict[str, Model], scratch: Path, threads: int = 1
) -> Iterator[tuple[str, np.ndarray]]:
    """Each stage's seconds: in all, and then a thread's mean in reading, computing, writing and waiting."""
    made: dict[str, Any] = {}
    reach, folder = min(30, halos.box_size / 4), scratch / "made"
    stages: dict[str, Callable[[], Any]] = {
        "ingest": lambda: ingest(halos, folder / "ingest", chunk_rows=halos.header.chunk_rows),
        "densities": lambda: densities(halos, folder / "densities"),
        "forest": lambda: populate(made["densities"], models["forest"], folder / "forest", accept=_FEATURES),
        "network": lambda: populate(made["densities"], models["network"], folder / "network", accept=_FEATURES),
        "mass function": lambda: mass_function(made["forest"], log_edges=np.arange(8, 12.6, 0.2)),
        "wp": lambda: wp(
            made["forest"], rp_edges=np.geomspace(0.1, reach, 15), pi_max=reach, where={"stellar_mass": (1e9, None)}
        ),
    }
    for name, stage in stages.items():
        start = time.perf_counter()
        with recording_times() as times:
            made[name] = stage()
        seconds, busy = time.perf_counter() - start, np.sum(times, axis=0) / threads
        yield name, np.array([seconds, *busy, seconds - busy.sum()])
    shutil.rmtree(folder)


def _table(rows: list[tuple[Any, ...]]) -> QTable:
    times = ["seconds", *TaskTime._fields, "waiting"]
    table = QTable(
        rows=sorted(rows, key=lambda row: row[0]),
        names=["scaling", "stage", "workers", "halos", *times],
        units=dict.fromkeys(times, u.s),
        meta={
            "statistic": "scaling",
            "synthetic": True,
            "popengine_version": __version__,
            "popengine_table_format": FORMAT_VERSION,
        },
    )
    rates = table["halos"] / table["seconds"].value
    alone = {
        (row["scaling"], row["stage"]): rate for row, rate in zip(table, rates, strict=True) if row["workers"] == 1
    }
    table["speedup"] = rates / [alone[row["scaling"], row["stage"]] for row in table]
    table["efficiency"] = table["speedup"] / table["workers"]
    return table
