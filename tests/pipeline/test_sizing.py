import gzip
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import popengine as pe
from popengine.config.run import Config, load_config
from popengine.config.sections import validated
from popengine.execution.progress import reporting_to
from popengine.pipeline.planning import Plan
from popengine.pipeline.sizing import Sizing, Workers, in_bytes
from popengine.readers.opening import open_source
from tests.halo_writers import COUNT, FINDERS, TABLES
from tests.processes import popengine, write_job

HUGE = {"halos": {"synthetic": {"box_size": "9000 Mpc"}}, "densities": {}}


def free_disk(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))


def test_the_estimate_is_what_the_run_then_makes(tmp_path):
    config, tasks = write_job(tmp_path, halos={"source": "halos.*.hdf5", "box_size": "60 Mpc", "chunk_rows": 1500}), {}
    steps = {step.name: step for step in Sizing.of(Plan(load_config(config)), Workers(2, None)).steps}
    assert not (tmp_path / "out").exists()
    with reporting_to(lambda name, done, total: tasks.update({name: total})):
        halos = pe.run(config).halos
    for step in filter(lambda step: step.path, steps.values()):
        sizes = [file.stat().st_size for file in step.path.rglob("c.*")]
        assert (step.rows, step.chunks) == (len(halos), halos.header.chunk_count)
        assert step.disk == pytest.approx(sum(sizes), rel=0.25)
        assert step.files == pytest.approx(len(list(step.path.rglob("*"))), abs=5)
    for ours, theirs in {"densities": "densities", "mass_function": "mass-function", "wp": "pair-counts"}.items():
        assert steps[ours].tasks == tasks[theirs]
    assert Sizing.of(Plan(load_config(config)), Workers(2, None)).disk_needed() == 0


@pytest.mark.parametrize("name", [*FINDERS, *TABLES])
def test_every_format_tells_its_rows_from_metadata(tmp_path, name):
    source, options = (FINDERS | TABLES)[name][0](tmp_path, 1)
    opened = open_source(source, **options)
    is_text = hasattr(opened.reader.blocks(["id"])[0], "layout")
    assert opened.expected_rows() == pytest.approx(COUNT, rel=1.5 if is_text else 0.02)  # headers outweigh so few rows


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_long_text_files_rows_are_estimated_from_its_start(tmp_path, suffix):
    text = ("x,y,z\n" + "".join(f"{x},{x},{x}\n" for x in np.random.default_rng(0).random(80_000))).encode()
    (tmp_path / f"a.csv{suffix}").write_bytes(gzip.compress(text, 1) if suffix else text)
    assert open_source(tmp_path / f"a.csv{suffix}").expected_rows() == pytest.approx(80_000, rel=0.1)


def test_a_run_too_large_for_its_disk_is_refused_before_anything_is_made(tmp_path, monkeypatch):
    free_disk(monkeypatch, 10**12)
    with pytest.raises(pe.InputError, match=r"needs about 4\.\d+ TB more of disk, but 1 TB is free"):
        pe.run(HUGE | {"output": tmp_path / "out"})
    assert not any(tmp_path.iterdir())


def test_a_cut_leaves_the_size_in_doubt_and_only_warns(tmp_path, monkeypatch, caplog):
    free_disk(monkeypatch, 10**9)
    halos = HUGE["halos"] | {"where": {"mass": ["1e15 Msun", None]}}
    sizing = Sizing.of(Plan(validated(Config, {"output": tmp_path, "halos": halos})), Workers(2, 10**9))
    sizing.check()
    sizing.warn_if_tight()
    assert "may need up to" in caplog.text


def test_the_commands_refuse_workers_that_are_too_small(tmp_path):
    config = write_job(tmp_path, halos={"synthetic": {"box_size": "500 Mpc"}})
    for command in ("plan", "run"):
        status, text = popengine(command, config, "--memory-limit", "500MB")
        assert status == 2
        assert "but may use only 500 MB" in text
        assert ("11,000,000" in text) == (command == "plan")
    assert not (tmp_path / "out").exists()


def test_sizes_are_written_as_people_do():
    assert list(map(in_bytes, [0, 999_700, 2.5e9, 4e13])) == ["0 kB", "1 MB", "2.5 GB", "40 TB"]
