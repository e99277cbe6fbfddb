import os

import dask
import numpy as np
import pytest

import popengine as pe
from popengine.catalogue.arrays import ChunkedArray
from popengine.readers.rockstar import RockstarReader
from tests.halo_writers import FILES, write_rockstar_blocks
from tests.twins import assert_same_rows


class Killed(BaseException):
    pass


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of a method, and interrupts the one after `limit`."""

    def watch(owner, name):
        method, state = getattr(owner, name), {"count": 0, "limit": None}

        def watched(*arguments):
            if state["count"] == state["limit"]:
                raise Killed
            state["count"] += 1
            return method(*arguments)

        monkeypatch.setattr(owner, name, watched)
        return state

    return watch


@pytest.fixture
def run(tmp_path):
    """Ingests files that take every pass: reading, finding parents, joining and merging."""
    (tmp_path / "files").mkdir()
    source, _ = write_rockstar_blocks(tmp_path / "files", 1.0)

    def run(name, scheduler="sync"):
        with dask.config.set(scheduler=scheduler):
            return pe.ingest(source, tmp_path / name, chunk_rows=10)

    return run


def test_a_rerun_reads_only_the_files_that_were_not_spilled_whole(run, calls, tmp_path):
    whole, reads = run("whole"), calls(RockstarReader, "read_native")
    reads["limit"] = 7
    with pytest.raises(Killed):
        run("halos")
    spilled = max(tmp_path.glob("halos*/.scratch/*.rows"), key=lambda path: path.stat().st_size)
    spilled.write_bytes(spilled.read_bytes()[:-8])
    reads["limit"] = None
    assert_same_rows(run("halos", "threads"), whole)
    assert reads["count"] == FILES - 1 + 1  # one file is empty, and one is read again


def test_a_rerun_writes_only_unfinished_chunks(run, calls):
    reads, writes = calls(RockstarReader, "read_native"), calls(ChunkedArray, "write")
    whole = run("whole")
    needed, width = writes["count"], len(whole.header.columns)
    writes.update(count=0, limit=needed - 2 * width - 3)
    with pytest.raises(Killed):
        run("halos")
    reads["count"], writes["limit"] = 0, None
    assert_same_rows(run("halos", "threads"), whole)
    assert reads["count"] == 0 and needed <= writes["count"] < needed + width


def test_a_lost_chunk_is_written_again(run):
    whole, halos = run("whole"), run("halos")
    (halos.path / "mass" / "c.3").unlink()
    (halos.path / "id" / "c.1").write_bytes(b"")
    assert_same_rows(run("halos"), whole)


def test_another_run_of_a_suite_is_not_taken_for_the_first_though_its_files_look_alike(tmp_path):
    for seed in range(2):
        (tmp_path / f"run{seed}").mkdir()
        np.save(file := tmp_path / f"run{seed}" / "halos.npy", np.random.default_rng(seed).random((5000, 3)))
        os.utime(file, ns=(0, 0))
    first = pe.ingest(tmp_path / "run0" / "halos.npy", tmp_path / "out", box_size=1)
    with pytest.raises(pe.InputError, match="differs in source"):
        pe.ingest(tmp_path / "run1" / "halos.npy", tmp_path / "out", box_size=1)
    moved = (tmp_path / "run0").rename(tmp_path / "moved")
    assert pe.ingest(moved / "halos.npy", tmp_path / "out", box_size=1).fingerprint == first.fingerprint
