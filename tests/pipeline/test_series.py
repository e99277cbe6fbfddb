from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import popengine as pe
from popengine.config.run import load_config
from popengine.pipeline import series_report
from popengine.pipeline.planning import Plan
from tests.baryon_data import COSMOLOGY, dwarfs, weights_file

ROOT = Path(__file__).parents[2]


def shipped(name, tmp_path, data="", **replacements):
    text = (ROOT / "configs" / name).read_text().replace("../../shared/data", str(data))
    for old, new in {"../runs": str(tmp_path), **replacements}.items():
        text = text.replace(old, new)
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.fixture
def titles(monkeypatch):
    """Each figure's, by its name. Drawing them would take most of a test's time."""
    seen = {}

    def note(figure, path):
        seen[path.stem] = figure.get_suptitle()
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"tEXtSoftware\0popengine")
        return [path, path]

    monkeypatch.setattr(series_report, "save_figure", note)
    return seen


@pytest.fixture
def series(tmp_path):
    snapshots = [{"synthetic": {"box_size": "3 Mpc", "galaxies": True}, "redshift": z} for z in (6, 8)]
    return {"snapshots": snapshots, "model": {"load": weights_file(tmp_path)}}


def test_the_synthetic_config_goes_from_snapshots_to_masses(tmp_path):
    config = shipped("synthetic_reionization.yaml", tmp_path, **{"5 Mpc": "3 Mpc"})
    plan, results = Plan(load_config(config)), pe.run(config)
    masses = results.tables["characteristic_masses"]
    predicted = Table.read(results.output / "results" / "predicted.characteristic_masses.ecsv")
    assert predicted["redshift"].tolist() == [10, 9, 8, 7.5, 7, 6]
    assert (np.diff(predicted["ionised_fraction"]) > 0).all()
    assert predicted["note"][0] == "not constrained"
    late = predicted[2:]
    assert np.array(late["log_mc"]) == pytest.approx(np.array(masses["true"]["log_mc"][2:]), abs=0.03)
    assert (np.diff(late["log_mc"]) > 0).all()
    assert ((late["log_mc_low"] < late["log_mc"] - 0.1) & (late["log_mc"] + 0.1 < late["log_mc_high"])).all()
    assert {case for case, table in masses.items() if not table.meta["approximate"]} == {"true", "true_tidal_cut"}
    below = results.tables["tidal_distribution"]["z6"].meta["share_below_peak"]
    assert masses["tidal_cut"]["count"][-1] / predicted["count"][-1] == pytest.approx(below, abs=0.01)
    assert masses["redrawn_tides"]["count"][-1] == predicted["count"][-1]

    page = (results.output / "report.html").read_text()
    assert all(words in page for words in ["SYNTHETIC DATA", "APPROXIMATE", "not constrained", "lbfgs"])
    assert page.count("data:image/png") == 5
    for snapshot in plan.series.snapshots:
        for stage, columns in snapshot.stores.items():
            assert pe.open_catalogue(plan.layout.snapshot(snapshot.name, stage)).header.columns == columns


def test_the_real_config_takes_a_consistent_trees_file_to_baryon_fractions(data, tmp_path, titles):
    results = pe.run(shipped("bolshoi_reionization.yaml", tmp_path, data))
    (baryons,) = results.galaxies.values()
    assert not (results.output / "snapshots" / "z11.801" / "tides.zarr").exists()
    known = (baryons["tidal_force"] > 0).compute() & (baryons["virial_ratio"] > 0).compute()
    fractions = baryons["baryon_fraction"].compute() / (0.048 / 0.307115)
    assert np.array_equal(np.isfinite(fractions), known)
    assert known.sum() > 380
    assert 0.6 < np.median(fractions[known]) < 1
    assert results.tables["characteristic_masses"]["predicted"]["note"].tolist() == ["not constrained"]
    assert "APPROXIMATE" in titles["baryon_fractions"]
    assert "APPROXIMATE" in titles["characteristic_mass"]


def test_the_snapshots_own_gas_is_not_approximate_and_a_rerun_reuses_the_work(series, tmp_path, titles):
    train = {"tables": "snapshots", "hidden": 5, "evaluate": False, "where": {"mass": ["1e7 Msun", None]}}
    config = {
        "output": tmp_path / "out",
        "reionization": series | {"model": {"train": train}, "ionised_fractions": [1, 0.6]},
    }
    masses = pe.run(config).tables["characteristic_masses"]
    assert np.array(masses["predicted"]["log_mc"]) == pytest.approx(np.array(masses["true"]["log_mc"]), abs=0.02)
    assert masses["predicted"]["ionised_fraction"].tolist() == [0.6, 1]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "trained on these same snapshots" in page
    assert "APPROXIMATE" not in page + "".join(titles.values())
    kept = [tmp_path / "out" / "models" / "baryons.model", *(tmp_path / "out").glob("snapshots/*/*/zarr.json")]
    times = [path.stat().st_mtime_ns for path in kept]
    pe.run(config)
    assert [path.stat().st_mtime_ns for path in kept] == times


def test_inputs_are_rescaled_and_an_empty_snapshot_is_not_constrained(series, tmp_path, titles):
    series["snapshots"][1]["where"] = {"mass": ["1e15 Msun", None]}
    plain, hotter = (
        pe.run(
            {"output": tmp_path / "out", "reionization": series | {"model": series["model"] | {"rescale": factors}}}
        ).tables["characteristic_masses"]["predicted"]
        for factors in (None, {"temperature_ratio": 1.2})
    )
    assert plain["note"].tolist() == ["not constrained", "ok"]
    # T_vir goes as the 2/3 power of mass.
    assert hotter["log_mc"][1] - plain["log_mc"][1] == pytest.approx(1.5 * np.log10(1.2), abs=0.04)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"snapshots": [{"synthetic": {"box_size": "3 Mpc"}, "redshift": 6}]}, "snapshots.0: .*needs ionised_fraction"),
        ({"snapshots": [{"synthetic": {"box_size": "3 Mpc"}}]}, "needs a `redshift`"),
        (
            {"snapshots": [{"synthetic": {"box_size": "3 Mpc", "galaxies": True}}] * 2, "each": {"redshift": 7}},
            "Two snap",
        ),
        ({"prescription": {"redshift": "absent.npy"}}, "There is no grid"),
        ({"prescription": {"redshift": 8, "temperatur": 1}}, "Did you mean temperature"),
        ({"characteristic_mass": {"alpha": -2}}, "alpha is -2"),
        ({"characteristic_mass": {"where": {"vmax": [1, 2]}}}, "no such column"),
        ({"model": {"train": {"tables": "snapshots"}, "rescale": {"tides": 2}}}, "rescale cannot name"),
        ({"ionised_fractions": [1]}, "must have 2 values"),
        ({"model": {"load": ROOT / "tests" / "stored" / "1" / "ann.model"}}, "not a .weights file"),
        ({"model": {"train": {"tables": "snapshots", "optimiser": "sgd"}}}, "optimiser cannot be"),
    ],
)
def test_faults_are_found_before_any_work(series, tmp_path, changes, message):
    with pytest.raises(pe.InputError, match=message):
        pe.run({"output": tmp_path / "out", "reionization": series | changes})
    assert not (tmp_path / "out").exists()


def test_a_series_is_a_run_of_its_own_and_spares_foreign_files(series, tmp_path):
    with pytest.raises(pe.InputError, match="halos needs another config"):
        pe.run({"output": tmp_path, "halos": "halos.csv", "reionization": series})
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "z6.predicted.ecsv").write_text("mine")
    with pytest.raises(pe.InputError, match="did not write it"):
        pe.run({"output": tmp_path, "reionization": series})
    assert not (tmp_path / "snapshots").exists()


def test_an_ordinary_run_takes_the_network_and_says_what_is_approximate(ingest, new_path, tmp_path):
    halos = pe.tidal_forces(ingest(dwarfs(500), box_size=10, redshift=6, cosmology=COSMOLOGY), new_path())
    gas = pe.reionize(halos, new_path(), redshift=8)
    results = pe.run(
        {"output": tmp_path / "out", "halos": gas.path, "models": {"net": {"load": weights_file(tmp_path)}}}
    )
    assert results.galaxies["net"].counts["galaxies"] == 499
    assert "APPROXIMATE" in (results.output / "report.html").read_text()
