import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import popengine as pe
from popengine.cli.app import app
from popengine.config.run import Config
from popengine.config.sections import validated
from tests import halo_writers
from tests.processes import write_job

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def run_commands(tmp_path, monkeypatch):
    """Runs a page's commands in this process and on threads, and returns what each printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("popengine.pipeline.cluster.connected", lambda settings: contextlib.nullcontext())
    monkeypatch.setattr("popengine.cli.terminal.show_log", lambda: None)

    def run_commands(page, skipping=(), before_each=lambda: None):
        lines = "".join(blocks(ROOT / "docs" / f"{page}.md", "sh")).replace("\\\n", "").splitlines()
        printed = []
        for _, *arguments in filter(None, (shlex.split(line, comments=True) for line in lines)):
            if arguments[0] not in skipping:
                before_each()
                done = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert done.exit_code == 0, done.output
                printed.append(done.output)
        return printed

    return run_commands


def folder(name):
    Path(name).mkdir(parents=True)
    return Path(name)


def write_snapshot(path, count):
    with h5py.File(folder(path) / "snap.0.hdf5", "w") as file:
        header = {"NumPart_ThisFile": [0, count], "NumPart_Total": [0, count], "MassTable": [0, 0.01]}
        header |= {"BoxSize": 1e4, "Redshift": 0, "HubbleParam": 0.7, "NumFilesPerSnapshot": 1}
        file.create_group("Header").attrs.update(header | halo_writers.gadget_units(1))
        file["PartType1/ParticleIDs"] = np.arange(count)
        file["PartType1/Coordinates"] = np.random.default_rng(0).random((count, 3)) * 1e4


def test_the_readmes_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(*blocks(ROOT / "README.md", "python"), names)
    assert names["gsmf"]["count"].sum() > 100_000
    assert (names["wp"]["wp"].value > 0).all()


def test_the_tutorial_runs(run_commands):
    page, names = ROOT / "docs" / "tutorial.md", {}
    before, after = blocks(page, "python")
    exec(before, names)
    Path("first.yaml").write_text(*blocks(page, "yaml"))
    assert "SYNTHETIC" in run_commands("tutorial")[1]
    exec(after, names)
    truth = pe.synthetic_training_table(box_size=100, clusters=0, seed=100)["stellar_mass"]
    assert names["total"] == pytest.approx(truth.sum(), rel=0.2)
    assert names["gsmf"]["count"].sum() == pytest.approx(np.count_nonzero((truth >= 1e8) & (truth < 1e12)), rel=0.05)
    assert (names["wp"]["wp"].value > 0).all()


def test_the_examples_of_ingest_run(run_commands):
    halo_writers.write_gadget(folder("groups_099"), 0, version4=False)
    halo_writers.write_lgadget(folder("groups_272"), 0)
    write_snapshot("snapdir_099", 5000)
    Path("halos.csv").write_text("pos_x,pos_y,pos_z,Mt\n9,9,9,1e12\n")
    centre = ",".join(f"CentreOfPotential_{axis}" for axis in "xyz")
    Path("eagle.csv").write_text(f"SnapNum,SubGroupNumber,Mass,{centre}\n28,0,1e12,1,2,3\n27,0,1e12,1,2,3\n")

    def clear():
        subprocess.run(["rm", "-rf", "halos.zarr"], check=True)

    for page in ("ingest", "finders"):
        assert all("rows" in printed for printed in run_commands(page, before_each=clear))


def test_the_examples_of_training_and_export_run(run_commands, box, forest):
    for run in ("dmo", "hydro"):
        halo_writers.write_gadget(groups := folder(f"{run}/groups_099"), 0, version4=run == "dmo")
        write_snapshot(f"{run}/snapdir_099", 60 * halo_writers.COUNT)
        sizes = np.bincount(halo_writers.GROUP)
        for number, hosts in enumerate(halo_writers.group_shares()):
            with h5py.File(groups / f"fof_subhalo_tab_050.{number}.hdf5", "a") as file:
                file["Group/GroupLenType"] = np.outer(sizes[hosts], [0, 60])
                if "SubhaloMass" in file["Subhalo"]:
                    file["Subhalo/SubhaloLenType"] = np.outer(np.ones(len(file["Subhalo/SubhaloMass"]), int), [0, 60])
    run_commands("training")
    assert pe.load_model("tng.model").targets == ["stellar_mass", "sfr"]
    pe.populate(box, forest, "galaxies.zarr")
    assert "massive.parquet" in run_commands("statistics")[0]


def test_the_examples_of_reionization_run(run_commands):
    *_, fit = run_commands("reionization", skipping=["run"])  # its config has a test of its own
    assert "APPROXIMATE" in fit
    assert re.search(r" 6 +1 +7\.\d+ .* ok", fit)


def test_the_examples_of_clusters_run(run_commands, slurm, tmp_path):
    write_job(tmp_path)
    Path("job.sh").write_text(*blocks(ROOT / "docs" / "clusters.md", "bash"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sbatch", "--wait", "job.sh"], env=os.environ | {"PATH": path}, check=True, timeout=300)
    planned, verified = run_commands("clusters", skipping=["benchmark"])  # which needs a cluster, and has its test
    assert "memory per worker" in planned
    assert "all sound" in verified


def test_the_manuals_configs_are_valid():
    config, tables, observations, cluster, series = (
        yaml.safe_load(*blocks(ROOT / "docs" / f"{page}.md", "yaml"))
        for page in ("config", "training", "statistics", "clusters", "reionization")
    )
    config["models"]["tng"]["train"] |= tables
    checked = validated(Config, config | observations | cluster)
    assert (len(checked.models["tng"].train.tables), len(checked.observations)) == (2, 3)
    assert checked.cluster.slurm.jobs.max == 8
    assert len(validated(Config, series).reionization.snapshots) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([\w/.]+)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / target).read_text(errors="replace").lower()
        assert not heading or heading in [title.replace(" ", "-") for title in re.findall(r"^#+ (.+)$", text, re.M)]
