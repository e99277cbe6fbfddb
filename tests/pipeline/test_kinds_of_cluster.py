import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Security
from threadpoolctl import threadpool_info

import popengine as pe
from popengine.config.cluster import Cluster
from popengine.config.sections import validated
from popengine.execution.graph import map_tasks
from popengine.pipeline import cluster, jobs
from tests.processes import output_of, popengine, started, wait_until, write_job

SMALL_JOBS = {"cores": 1, "memory": "2GB", "interface": "lo"}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return output_of(pe.run(write_job(tmp_path_factory.mktemp("threads"))).output)


@pytest.fixture
def tls(tmp_path):
    """Dask's own settings, as a site would make them."""
    keys = Security.temporary()
    (tmp_path / "cert").write_text(keys.tls_ca_file)
    (tmp_path / "key").write_text(keys.tls_client_key)
    files = {
        role: {name: str(tmp_path / name) for name in ("cert", "key")} for role in ("scheduler", "worker", "client")
    }
    return {"require-encryption": True, "tls": {"ca-file": str(tmp_path / "cert"), **files}}


@pytest.fixture
def by_hand(tmp_path):
    """Starts a scheduler or a worker as a user would. Both know of tmp_path/scheduler.json."""
    with ExitStack() as stack:

        def start(role, **options):
            own = ["--port", 0] if role == "scheduler" else ["--nthreads", 1, "--no-nanny"]
            loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
            file = ["--scheduler-file", tmp_path / "scheduler.json"]
            return stack.enter_context(started("dask", role, *own, *loopback, *file, cwd=tmp_path, **options))

        yield start


def test_one_config_runs_on_a_scheduler_started_by_hand_with_tls(by_hand, tls, tmp_path, expected):
    (tmp_path / "dask.yaml").write_text(json.dumps({"distributed": {"comm": tls}}))
    environment = {"DASK_CONFIG": str(tmp_path / "dask.yaml"), "OPENBLAS_NUM_THREADS": "2"}
    by_hand("scheduler", env=environment), by_hand("worker", env=environment)
    config = write_job(tmp_path, cluster={"workers": 7})
    status, text = popengine("run", config, "--scheduler-file", tmp_path / "scheduler.json", env=environment)
    assert status == 0, text
    assert output_of(tmp_path / "out") == expected

    address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
    assert address.startswith("tls://")
    with (
        dask.config.set({"distributed.comm": dask.config.merge(dask.config.get("distributed.comm"), tls)}),
        cluster.connected(Cluster(scheduler=address)) as client,
    ):
        (pools,) = client.run(threadpool_info).values()
    assert {pool["num_threads"] for pool in pools} == {1}
    with pytest.raises(pe.InputError, match="Cannot reach"), cluster.connected(Cluster(scheduler=address)):
        pass


def test_a_worker_of_another_popengine_or_file_system_is_refused(by_hand, root, tmp_path):
    other, shared = tmp_path / "other" / "popengine", tmp_path / "shared"
    shutil.copytree(Path(pe.__file__).parent, other, ignore=shutil.ignore_patterns("__pycache__"))
    (other / "newer.py").write_text("FEATURE = 1\n")
    halos = pe.synthetic_box(shared / "halos.zarr", box_size=20)
    by_hand("scheduler")
    stranger = by_hand("worker", env={"PYTHONPATH": str(other.parent)})
    with cluster.connected(Cluster(scheduler_file=tmp_path / "scheduler.json")) as client:
        with pytest.raises(pe.InputError, match=r"This popengine is 0.*but the worker at tcp://127.0.0.1"):
            pe.densities(halos, shared / "densities.zarr")
        with pytest.raises(pe.InputError, match="This popengine is"):  # as if it had joined after that check
            map_tasks(abs, [1], name="late")
        stranger.kill()
        wait_until(lambda: not client.nthreads())
        by_hand("worker", before=["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', shared])
        client.wait_for_workers(1)
        with pytest.raises(pe.InputError, match=r"cannot see .*halos\.zarr"):
            pe.densities(halos, shared / "densities.zarr")
    assert [path.name for path in shared.iterdir()] == ["halos.zarr"]


def test_a_scheduler_file_that_never_appears_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_FILE_SECONDS", 0.2)
    with (
        pytest.raises(pe.InputError, match="No scheduler file"),
        cluster.connected(Cluster(scheduler_file=tmp_path / "a")),
    ):
        pass


def queued():
    return subprocess.run(["squeue", "--noheader", "--format=%i"], capture_output=True, text=True).stdout.split()


def test_one_config_runs_on_slurm(slurm, tmp_path, expected):
    workers = json.dumps(SMALL_JOBS | {"cores": 2, "memory": "4GB", "walltime": "00:10:00", "log_directory": "logs"})
    status, text = popengine("run", write_job(tmp_path), "--slurm", workers, cwd=tmp_path)
    assert status == 0, text
    assert output_of(tmp_path / "out") == expected
    assert "tls://127.0.0.1" in "".join(log.read_text() for log in (tmp_path / "logs").iterdir())
    assert not list(tmp_path.glob(".dask-jobqueue*"))  # the keys
    wait_until(lambda: not queued())


def job_after(release):
    wait_until(release.exists)
    return os.environ["SLURM_JOB_ID"]


def test_slurm_jobs_grow_with_the_work_and_are_replaced_when_they_end(slurm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jobs, "POLL_SECONDS", 1)
    with cluster.connected(validated(Cluster, {"slurm": SMALL_JOBS | {"jobs": {"min": 1, "max": 2}}})) as client:
        (first,) = queued()
        futures = [client.submit(job_after, tmp_path / "release", pure=False) for _ in range(40)]
        client.wait_for_workers(2, timeout=60)
        everyone = [psutil.Process(pid) for pid in [os.getpid(), *client.run(os.getpid).values()]]
        assert {c.laddr.ip for p in everyone for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
        earlier = queued()
        assert first in earlier and len(earlier) == 2
        subprocess.run(["scancel", *earlier], check=True)
        wait_until(lambda: set(queued()) - set(earlier))
        (tmp_path / "release").touch()
        assert not set(client.gather(futures)) & set(earlier)
    wait_until(lambda: not queued())


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"queue": "absent"}, pe.InputError, "sbatch refused .*invalid partition"),
        ({"job_script_prologue": "exit 1"}, ChildProcessError, "ended before its workers connected"),
    ],
)
def test_jobs_that_cannot_start_are_an_error_and_not_a_wait(slurm, tmp_path, monkeypatch, changes, error, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jobs, "POLL_SECONDS", 1)
    with pytest.raises(error, match=message), cluster.connected(validated(Cluster, {"slurm": SMALL_JOBS | changes})):
        pass


def test_the_job_script_for_pbs_starts_a_worker(tmp_path, monkeypatch, box):
    """A stand-in for PBS runs the script here, under its process id."""
    commands = {
        "qsub": 'cp "$1" job.sh; setsid bash job.sh >job.log 2>&1 & echo $!.server',
        "qdel": 'kill -9 -- "-$1"',
        "qselect": "pgrep -f job.sh",
    }
    for name, body in commands.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    with cluster.connected(validated(Cluster, {"pbs": SMALL_JOBS | {"queue": "short", "walltime": "01:00:00"}})):
        assert pe.mass_function(box, column="mass", log_edges=[9, 16])["count"][0] == len(box)
    assert {"#PBS -q short", "#PBS -l walltime=01:00:00"} <= set((tmp_path / "job.sh").read_text().splitlines())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slurm": SMALL_JOBS | {"queue": "a\nrm -r data"}}, "queue: .*goes into a job script"),
        ({"slurm": SMALL_JOBS | {"log_directory": "$(date)"}}, "log_directory: .*goes into a job script"),
        ({"slurm": SMALL_JOBS | {"job_extra_directives": ["--exclusive\ndate"]}}, "job_extra_directives"),
        ({"slurm": SMALL_JOBS | {"walltime": 43200}}, "walltime: write it in quotes"),
        ({"slurm": SMALL_JOBS | {"cores": 16}}, "memory is for a whole job"),
        ({"slurm": SMALL_JOBS | {"jobs": {"min": 3, "max": 2}}}, "from 3 to"),
        ({"slurm": SMALL_JOBS | {"partition": "a"}}, "no key 'partition'"),
        ({"slurm": SMALL_JOBS, "workers": 2}, "different kinds of cluster"),
        ({"memory_limit": "3"}, "like 3GB"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(pe.InputError, match=message):
        validated(Cluster, settings)


def test_options_replace_another_kind_of_cluster_and_add_to_a_local_one():
    local, remote = Cluster(workers=2, memory_limit="3GB"), validated(Cluster, {"slurm": SMALL_JOBS})
    assert local.overridden_by(Cluster(workers=1)) == Cluster(workers=1, memory_limit="3GB")
    assert local.overridden_by(remote) == remote == remote.overridden_by(Cluster())
    assert remote.overridden_by(Cluster(workers=1)) == Cluster(workers=1)


KEYS = """
import sys, numpy as np
from popengine.kernels.curve import plane_keys
points = np.arange(30, dtype=np.uint32).reshape(-1, 3) << 26
for dtype in sys.argv[1:]:
    print(plane_keys(points.astype(dtype), 1).tolist())
"""


def test_processes_that_fill_one_cold_cache_with_different_types_each_get_their_own_code(tmp_path):
    environment, types = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, ["uint32", "int64", "float64"]
    command = [sys.executable, "-c", KEYS]
    cold = [subprocess.Popen([*command, dtype], env=environment, stdout=subprocess.PIPE) for dtype in types]
    (keys,) = {process.communicate()[0] for process in cold}
    stamps = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}
    assert subprocess.check_output([*command, *types], env=environment) == keys * 3
    assert stamps == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}
    assert len(stamps) == 3


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    shutil.copytree(Path(pe.__file__).parent, tmp_path / "popengine", ignore=shutil.ignore_patterns("__pycache__"))
    # Even root cannot make a folder where a file is.
    (blocked := tmp_path / "popengine" / "kernels" / "__pycache__").touch()
    environment = {"PYTHONPATH": str(tmp_path), "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    printed = subprocess.check_output([sys.executable, "-c", KEYS, "uint32"], env=environment, cwd=tmp_path)
    assert len(set(json.loads(printed))) == 10
    assert not list(tmp_path.rglob("*.nbc"))
