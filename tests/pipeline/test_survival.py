"""What clusters do to a run. Its output must be, byte for byte, that of a run left in peace."""

import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import popengine as pe
from popengine.execution.progress import reporting_to
from popengine.files import claimed
from tests.processes import output_of, popengine, write_job

STEPS = ["read", "sort", "grid-search", "densities", "populate", "mass-function", "pair-counts"]


def run(config, mishap="", steps=()):
    """The command's exit status and output, and how many tasks of each step were started."""
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "log")).touch()
        environment = {
            "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(Path(__file__).with_name("mishaps.py"))]),
            "MISHAP": mishap,
            "MISHAP_STEPS": " ".join(steps),
            "MISHAP_LOG": str(log),
            "MISHAP_FOLDER": str(config.parent),
        }
        return *popengine("run", config, "--workers", 2, env=environment), Counter(log.read_text().split())


def steps_run(config):
    """In this process: each step's tasks."""
    steps = Counter()
    with reporting_to(lambda name, done, total: steps.update({name: total} if not done else {})):
        pe.run(config)
    return steps


def debris(folder):
    return [path for path in folder.rglob("*") if any(mark in path.name for mark in ("unfinished", "partial", "lock"))]


@pytest.fixture(scope="module")
def peaceful(tmp_path_factory):
    config = write_job(tmp_path_factory.mktemp("peaceful"))
    tasks = steps_run(config)
    return config, output_of(config.parent / "out"), tasks


@pytest.fixture
def finished(peaceful, tmp_path):
    shutil.copytree(peaceful[0].parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / "job.yaml"


def test_a_worker_killed_in_every_step_is_replaced(peaceful, tmp_path):
    status, text, tasks = run(write_job(tmp_path), "worker killed", STEPS)
    assert status == 0, text
    assert output_of(tmp_path / "out") == peaceful[1]
    assert all(tasks[step] > 4 for step in STEPS)
    assert tasks["pair-counts"] > peaceful[2]["pair-counts"]
    assert not debris(tmp_path)


def test_a_run_killed_in_every_step_carries_on_from_there(peaceful, tmp_path):
    config, before, earlier_chunks = write_job(tmp_path), None, set()
    for step in STEPS:
        status, text, tasks = run(config, "all killed", [step])
        assert status == -signal.SIGKILL, text
        assert not tasks.keys() & STEPS[: max(STEPS.index(step) - 1, 0)]
        if before in ("read", "sort"):
            assert tasks[before] < peaceful[2][before]
        chunks = {
            file.stat().st_ino for file in tmp_path.glob("out/**/*unfinished*/*/c.*") if file.suffix != ".partial"
        }
        if before in ("densities", "populate"):
            assert earlier_chunks & {file.stat().st_ino for file in tmp_path.glob("out/**/*.zarr/*/c.*")}
        before, earlier_chunks = step, chunks
    tasks = steps_run(config)
    assert tasks.keys() == {"pair-counts"} and tasks["pair-counts"] < peaceful[2]["pair-counts"]
    assert output_of(tmp_path / "out") == peaceful[1]
    assert not debris(tmp_path)


@pytest.mark.parametrize(("mishap", "step"), [("Ctrl-C", "densities"), ("time limit", "sort")])
def test_an_interrupted_run_says_so_and_carries_on(peaceful, tmp_path, mishap, step):
    status, text, _ = run(write_job(tmp_path), mishap, [step])
    assert status == 130, text
    assert "Interrupted" in text and "Traceback" not in text
    assert "read" not in steps_run(tmp_path / "job.yaml")
    assert output_of(tmp_path / "out") == peaceful[1]


@pytest.fixture
def small_disk(root, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "none", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_run_that_fills_its_disk_says_so_and_carries_on(peaceful, small_disk):
    status, text, _ = run(write_job(small_disk), "disk filled", ["densities"])
    assert status == 1, text
    assert "No space left on device" in text and str(small_disk) in text and "Traceback" not in text
    with pytest.raises(pe.InputError, match="B is free"):
        pe.run(small_disk / "job.yaml")
    (small_disk / "ballast").unlink()
    assert "read" not in steps_run(small_disk / "job.yaml")
    assert output_of(small_disk / "out") == peaceful[1]
    assert not debris(small_disk)


def test_a_finished_run_does_nothing_again_but_for_what_changed(peaceful, finished):
    stamps = {file: file.stat().st_mtime_ns for file in finished.parent.glob("out/figures/*")}
    assert not steps_run(finished)
    assert stamps == {file: file.stat().st_mtime_ns for file in stamps}
    table = finished.parent / "out" / "results" / "forest.wp.ecsv"
    table.write_text(table.read_text().replace(" ok ", " edited "))
    assert steps_run(finished).keys() == {"pair-counts"}
    assert output_of(finished.parent / "out") == peaceful[1]
    finished.write_text(finished.read_text().replace("  forest:\n", "  forest:\n    seed: 8\n"))
    assert steps_run(finished).keys() == {"populate", "mass-function", "pair-counts"}
    assert table.read_bytes() != peaceful[1]["results/forest.wp.ecsv"]


def test_a_rerun_makes_again_only_the_chunks_that_are_missing_or_truncated(peaceful, finished):
    out = finished.parent / "out"
    (out / "halos.zarr" / "mass" / "c.3").unlink()
    (out / "densities.zarr" / "density_2mpc" / "c.0").unlink()
    (truncated := out / "galaxies" / "forest.zarr" / "stellar_mass" / "c.7").write_bytes(truncated.read_bytes()[:-1])
    tasks = steps_run(finished)
    assert (tasks["densities"], tasks["populate"], tasks["pair-counts"]) == (1, 1, 0)
    assert output_of(out) == peaceful[1]


def test_verify_finds_a_flipped_bit_that_a_rerun_then_mends(peaceful, finished):
    out = finished.parent / "out"
    assert pe.verify(out).chunks == sum("/c." in name for name in peaceful[1]) and not pe.verify(out).damaged
    contents = bytearray((chunk := out / "halos.zarr" / "vmax" / "c.11").read_bytes())
    contents[100] ^= 4
    chunk.write_bytes(contents)
    assert list(pe.verify(out / "galaxies" / "forest.zarr").damaged) == [chunk]
    status, text = popengine("verify", out, "--discard", "--workers", 1)
    assert status == 2 and "Chunk 11 of column vmax" in text and "1 damaged" in text
    pe.run(finished)
    assert output_of(out) == peaceful[1]


def test_two_runs_at_one_output_leave_one_runs_output(peaceful, tmp_path):
    config = write_job(tmp_path)
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda _: popengine("run", config, "--workers", 1), range(2)))
    assert all(status == 0 or (status == 2 and "Another run is writing" in text) for status, text in outcomes)
    assert output_of(tmp_path / "out") == peaceful[1]


def test_a_path_that_is_being_written_is_refused(box, tmp_path, monkeypatch):
    monkeypatch.setattr("popengine.files._LOCK_SECONDS", 0)
    path = tmp_path / "densities.zarr"
    with (
        claimed(path, lock=tmp_path / "densities.zarr.popengine-lock"),
        pytest.raises(pe.InputError, match="Another run"),
    ):
        pe.densities(box, path)
    assert len(pe.densities(box, path)) == len(box)
