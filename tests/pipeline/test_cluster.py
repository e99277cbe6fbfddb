import os

import dask
import numpy as np
import psutil
import pytest

import popengine as pe
from popengine.config.cluster import Cluster
from popengine.execution.graph import map_tasks
from popengine.execution.progress import reporting_to
from popengine.pipeline import cluster
from popengine.pipeline.scaling import measure_scaling
from popengine.statistics import pair_counts
from tests.twins import assert_same_rows


@pytest.fixture(scope="module")
def client():
    with cluster.connected(Cluster(workers=2, memory_limit="2GB")) as client:
        yield client


def whole_job(folder, forest, network, chunk_rows):
    halos = pe.densities(pe.synthetic_box(folder / "h", box_size=60, chunk_rows=chunk_rows), folder / "d")
    catalogues = [
        pe.populate(halos, model, folder / f"g{number}", mode=mode)
        for number, (model, mode) in enumerate([(forest, "draw"), (forest, "mean"), (network, None)])
    ]
    wp = pe.wp(catalogues[0], rp_edges=[0, 1, 27], pi_max=27, where={"stellar_mass": (1e8, None)})
    shifted = pe.wp(catalogues[0], rp_edges=[1, 3], pi_max=2, cross={"mass": (1e11, None)}, redshift_space=True)
    names = ("mass_metallicity", "passive_fraction")
    others = [
        pe.xi(catalogues[0], r_edges=[1, 9]),
        *(pe.scaling_relation(catalogues[0], n, log_edges=[8, 9, 10]) for n in names),
    ]
    return catalogues, [wp, shifted, pe.mass_function(catalogues[0], log_edges=np.arange(7, 12)), *others]


def test_results_are_identical_for_any_scheduler_workers_and_chunks(client, forest, network, tmp_path, monkeypatch):
    with dask.config.set(scheduler="synchronous"):
        expected = whole_job(tmp_path / "one", forest, network, 2**20)
    monkeypatch.setattr(pair_counts, "PIECE_ROWS", 1000)
    for name, options, chunk_rows in [
        ("threads", {"scheduler": "threads", "num_workers": 5}, 701),
        ("cluster", {}, 3000),
    ]:
        with dask.config.set(options):
            catalogues, tables = whole_job(tmp_path / name, forest, network, chunk_rows)
        for found, wanted in zip(catalogues, expected[0], strict=True):
            assert_same_rows(found, wanted)
        for found, wanted in zip(tables, expected[1], strict=True):
            np.testing.assert_array_equal(found.as_array(), wanted.as_array())
    assert {"densities", "populate", "pair-counts"} <= set(client.cluster.scheduler.task_prefixes)


def test_every_socket_of_the_local_cluster_is_on_loopback(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 6
    assert set(listening) == {"127.0.0.1"}


def test_progress_is_reported_task_by_task(client, box):
    heard = []
    with reporting_to(lambda *news: heard.append(news)):
        pe.mass_function(box, column="mass", log_edges=[10, 11])
    chunks = box.header.chunk_count
    assert heard == [("mass-function", done, chunks) for done in range(chunks + 1)]


def test_a_workers_input_error_reaches_the_caller(client, tmp_path):
    (tmp_path / "halos.csv").write_text("x,y,z\n1,2,3\n1,2,300\n")
    with pytest.raises(pe.InputError, match=r"line 3 of halos\.csv"):
        pe.ingest(tmp_path / "halos.csv", tmp_path / "h", box_size=10)
    assert len(pe.ingest({"position": [[1, 2, 3]]}, tmp_path / "h", box_size=10)) == 1


@pytest.mark.parametrize(
    ("cores", "gigabytes", "settings", "expected"),
    [
        (8, 64, {}, (8, 8)),
        (64, 8, {}, (4, 2)),
        (4, 1, {}, (1, 1)),
        (8, 12, {"memory_limit": "4GB"}, (3, 4)),
        (8, 12, {"workers": 2}, (2, 6)),
    ],
)
def test_the_local_cluster_fits_the_cores_and_memory_allowed(monkeypatch, cores, gigabytes, settings, expected):
    monkeypatch.setattr(cluster, "CPU_COUNT", cores)
    monkeypatch.setattr(cluster, "MEMORY_LIMIT", gigabytes * 10**9)
    assert cluster.local_size(Cluster(**settings)) == (expected[0], expected[1] * 10**9)


def test_the_benchmark_accounts_for_each_stages_time_and_leaves_only_its_results(client, tmp_path):
    table = measure_scaling(client, tmp_path, halos_per_worker=1e5, most_workers=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scaling.ecsv", "scaling.pdf", "scaling.png"]
    whole = table[table["stage"] == "all"]
    assert whole[["scaling", "workers"]].as_array().tolist() == [("strong", 1), ("strong", 2), ("weak", 1), ("weak", 2)]
    np.testing.assert_allclose(whole["halos"], [2e5, 2e5, 1e5, 2e5], rtol=0.15)
    np.testing.assert_allclose(whole["speedup"][1], (whole["seconds"][0] / whole["seconds"][1]).value)
    assert (table["reading"].value > 0).all()
    assert (table["waiting"].value > 0).all()  # or tasks ran on more workers than they were given
    assert ((table["writing"].value > 0) == ~np.isin(table["stage"], ["mass function", "wp"])).all()
    assert table.meta["synthetic"]


def test_a_task_that_kills_every_worker_is_named(client):
    with pytest.raises(ChildProcessError, match="4 workers died in turn on one task of greedy"):
        map_tasks(os._exit, [1], name="greedy")
