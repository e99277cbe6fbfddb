import shlex
import subprocess
import sys

import numpy as np
import pytest
from astropy.table import Table
from distributed import LocalCluster

import popengine as pe
from popengine.cli import app
from tests.halo_writers import HALOS, write_rockstar_blocks


@pytest.fixture(scope="module")
def scheduler():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        yield f"--scheduler {cluster.scheduler_address}"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, checks its exit status, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        monkeypatch.setattr(sys, "argv", ["popengine", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            app.main()
        printed = "".join(capsys.readouterr())
        assert stop.value.code == status, printed
        return printed

    return command


def test_the_demo_runs_every_stage_on_its_own_cluster(tmp_path):
    done = subprocess.run([sys.executable, "-m", "popengine", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "SYNTHETIC" in done.stdout
    assert "Traceback" not in done.stderr
    folder = tmp_path / "popengine-demo"
    for model in ("forest", "network"):
        assert "density_8mpc" in pe.open_catalogue(folder / "galaxies" / f"{model}.zarr")
        assert (Table.read(folder / "results" / f"{model}.wp.ecsv")["wp"] > 0).all()
        assert Table.read(folder / "results" / f"{model}.mass_function.ecsv").meta["synthetic"]
    assert "SYNTHETIC DATA" in (folder / "report.html").read_text()
    assert (folder / "figures" / "wp.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_keeps_out_of_a_users_folder(command, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "holds other files" in command("demo .", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_ingest_says_what_it_understood(command, scheduler, tmp_path):
    (tmp_path / "files").mkdir()
    write_rockstar_blocks(tmp_path / "files", 1.0)
    printed = command(f"ingest files halos --where '{{vmax: [300, null]}}' {scheduler}")
    kept = HALOS["vmax"] >= 300
    for fact in [
        f"Rockstar list, {len(kept)} rows in 12 files",
        "mass: mbound_vir in Msun/h",
        f"{(~kept).sum()} outside the cut",
        f"host_m200c in {np.isnan(HALOS['host_m200c'][kept]).sum()}",
        f"is_satellite in {HALOS['is_satellite'][kept].sum()}",
    ]:
        assert fact in printed
    assert "for snapshots" in command("ingest files part --subsample 0.5 --seed 2", status=2)


def test_the_stages_one_by_one_equal_the_functions(command, scheduler, box, tmp_path):
    table = Table({name: box[name].compute() for name in ["mass", "vmax"]} | {"p": box["position"].compute() * 500})
    table.write(tmp_path / "halos.h5", path="halos")
    assert "SYNTHETIC" in command(f"synthetic hydro --box-size '30 Mpc' --galaxies {scheduler}")
    assert "pearson" in command(
        "train hydro m.model --features mass,vmax --targets stellar_mass --params '{max_depth: 9}' " + scheduler
    )
    described = "--columns '{position: p}' --units '{position: ckpc/h, mass: Msun}' --cosmology '{h: 0.5}'"
    assert "50 comoving Mpc" in command(f"ingest halos.h5 halos {described} --box-size '25 Mpc/h' {scheduler}")
    assert "density_2mpc" in command(f"densities halos dense --radii '1 Mpc/h, 3 Mpc' {scheduler}")
    assert f"{len(box):,} with a galaxy" in command(f"populate dense m.model galaxies --seed 4 {scheduler}")
    assert "mode: draw" in command("info galaxies")
    assert "features: mass, vmax" in command("info m.model")
    where = "--where '{stellar_mass: [1e9 Msun, null]}'"
    command(f"wp galaxies --rp-edges '1 Mpc, 2 Mpc, 9 Mpc' --pi-max '5 Mpc' {where} --output wp.ecsv {scheduler}")
    printed = command(f"mass-function galaxies --log-edges '{{start: 8, stop: 9, step: 1}}' {scheduler}")

    galaxies = pe.populate(pe.open_catalogue("halos"), "m.model", "direct", seed=4)
    direct = pe.wp(galaxies, rp_edges=[1, 2, 9], pi_max=5, where={"stellar_mass": (1e9, None)})
    np.testing.assert_array_equal(Table.read("wp.ecsv")["wp"], direct["wp"].value)
    assert f" {pe.mass_function(galaxies, log_edges=[8, 9])['count'][0]} " in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info '[bold]absent'", "[bold]absent"),
        ("run absent.yaml", "no config file"),
        ("ingest halos.csv out --box-size 100", "box_size: 100 has no unit"),
        ("ingest halos.csv out --box-size '100 Mpc'", "unit of position is not stated"),
        ("ingest halos.csv out --units '{position: Mpc'", "--units is not valid YAML"),
        ("densities BOX out --radii 1,2", "1 has no unit"),
        ("densities BOX out --memory-limit 3", "like 3GB"),
        ("wp BOX --rp-edges '1 Mpc, 2 Mpc' --pi-max 5", "pi_max: 5 has no unit"),
        ("wp BOX --rp-edges '1 Mpc, 2 Mpc' --pi-max '5 Mpc' --output halos.csv", "did not write"),
        ("train BOX halos.csv --features mass --targets vmax", "did not write"),
        ("populate BOX halos.csv out", "not a popengine model"),
    ],
)
def test_a_fault_is_one_line_and_status_two(command, box, tmp_path, line, message):
    (tmp_path / "halos.csv").write_text("x,y,z\n1,2,3\n")
    printed = command(line.replace("BOX", str(box.path)), status=2)
    assert message in printed
    assert len(printed.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["halos.csv"]


def test_match_and_train_go_from_a_pair_to_an_evaluated_model(command, scheduler, tmp_path):
    pair = pe.synthetic_pair(box_size=20)
    for run in ("dmo", "hydro"):
        pe.ingest(getattr(pair, run), run)
        Table(getattr(pair, f"{run}_particles")).write(f"{run}.h5", path="members")
    particles = "--dmo-particles dmo.h5 --hydro-particles '{source: hydro.h5}'"
    assert "fraction" in command(f"match dmo hydro matched {particles} --output matched.ecsv {scheduler}")
    assert Table.read("matched.ecsv")["matched"].sum() == len(pair.links["dmo_id"])
    printed = command(f"train matched m.model --grid '{{n_estimators: [2, 9]}}' {scheduler}")
    assert "n_estimators = 9" in printed
    assert "isotonic in vmax" in printed
    assert (tmp_path / "m.model.figures" / "twins.png").is_file()
    assert "vmax is +1.0" in command(f"populate dmo m.model out --rescale '{{vmax: 10.5}}' {scheduler}", status=2)
    assert "offsets" in command(f"populate dmo m.model out --rescale '{{vmax: 10.5}}' --accept vmax {scheduler}")
    assert "contamination" in command(f"contamination dmo clean --tracers hydro --radius '1 Mpc' {scheduler}")


def test_the_other_statistics_and_export(command, scheduler, corrfunc, box, forest):
    galaxies = pe.populate(box, forest, "galaxies")
    edges, samples = "'1 Mpc, 4 Mpc'", "--samples '{red: {ssfr: [null, 1e-11]}, blue: {ssfr: [1e-11, null]}}'"
    assert "blue" in command(f"xi galaxies --r-edges {edges} {samples} --jackknife 9 {scheduler}")
    assert "xi_2" in command(f"multipoles galaxies --s-edges {edges} --cross '{{is_satellite: true}}' {scheduler}")
    command(f"relation galaxies mass_metallicity --output z.ecsv {scheduler}")
    np.testing.assert_array_equal(
        Table.read("z.ecsv")["median"], pe.scaling_relation(galaxies, "mass_metallicity")["median"]
    )
    assert "needs log_edges" in command(f"relation galaxies --y sfr {scheduler}", status=2)
    printed = command("export galaxies out.parquet --columns position,sfr --where '{stellar_mass: [1e10 Msun, null]}'")
    assert f"{(galaxies['stellar_mass'] >= 1e10).sum().compute():,} rows of SYNTHETIC" in printed
