import copy
from pathlib import Path

import numpy as np
import pytest
import yaml
from astropy.table import Table

import popengine as pe
from popengine.config.run import load_config
from popengine.pipeline.planning import Plan
from popengine.training import fitting
from tests.particle_writers import as_members, write_eagle

CONFIGS = Path(__file__).parents[2] / "configs"

TRAIN = {
    "tables": [{"synthetic": {"box_size": "25 Mpc", "seed": 1, "galaxies": True}}],
    "features": ["mass", "vmax", "density_2mpc"],
    "targets": ["stellar_mass", "sfr"],
    "evaluate": False,
}
CONFIG = {
    "output": "out",
    "halos": {"synthetic": {"box_size": "40 Mpc"}, "chunk_rows": 2000},
    "densities": {"radii": ["2 Mpc"]},
    "models": {
        "forest": {"train": TRAIN | {"params": {"n_estimators": 4}}},
        "network": {"train": TRAIN | {"kind": "ann", "params": {"tol": 1e-2}}},
    },
    "statistics": {
        "mass_function": {"log_edges": {"start": 8, "stop": 12, "step": 0.5}},
        "wp": {
            "rp_edges": {"low": "0.1 Mpc/h", "high": "10 Mpc/h", "bins": 4},
            "pi_max": "10 Mpc/h",
            "samples": {r"# $\broken{$": {"stellar_mass": ["1e9 Msun", None]}, "none": {"sfr": [1e9, None]}},
        },
    },
}


@pytest.fixture
def write(tmp_path):
    def write(changes=()):
        """The config, with some dotted keys set, or removed by None."""
        config = copy.deepcopy(CONFIG)
        for key, value in dict(changes).items():
            *parents, last = key.split(".")
            section = config
            for parent in parents:
                section = section[parent]
            section.pop(last) if value is None else section.update({last: value})
        (tmp_path / "run.yaml").write_text(yaml.safe_dump(config))
        return tmp_path / "run.yaml"

    return write


def stamps(folder):
    return {str(path.parent.relative_to(folder)): path.stat().st_mtime_ns for path in folder.rglob("*.zarr/zarr.json")}


def test_a_run_writes_what_the_functions_return(write, tmp_path):
    results, out = pe.run(write()), tmp_path / "out"
    assert {path.name for path in (out / "figures").iterdir()} == {
        f"{name}.{kind}" for name in ("slice", "mass_function", "wp") for kind in ("png", "pdf")
    }
    for name in ("forest", "network"):
        galaxies = pe.open_catalogue(out / "galaxies" / f"{name}.zarr")
        predicted = pe.load_model(out / "models" / f"{name}.model").predict(results.halos)
        np.testing.assert_array_equal(galaxies["stellar_mass"], predicted["stellar_mass"])
        gsmf, wp = (Table.read(out / "results" / f"{name}.{statistic}.ecsv") for statistic in ("mass_function", "wp"))
        np.testing.assert_array_equal(
            gsmf["phi"], pe.mass_function(galaxies, log_edges=np.arange(8, 12.1, 0.5))["phi"].value
        )
        edges = np.geomspace(0.1, 10, 5) / 0.6777
        direct = pe.wp(galaxies, rp_edges=edges, pi_max=10 / 0.6777, where={"stellar_mass": (1e9, None)})
        np.testing.assert_allclose(wp["wp"][:4], direct["wp"].value * 0.6777, rtol=1e-12)
        assert np.isnan(wp["wp"][4:]).all()
        assert (wp.meta["samples"]["none"]["galaxies"], wp.meta["synthetic"]) == (0, True)
        assert not wp.meta["trained_on_this_box"]


def test_a_rerun_makes_only_the_stale_stages(write, tmp_path, monkeypatch):
    pe.run(write())
    before = stamps(tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "train", None)
        pe.run(write({"models.forest.seed": 5}))
    after = stamps(tmp_path / "out")
    assert [store for store in before if before[store] != after[store]] == ["galaxies/forest.zarr"]
    results = pe.run(write({"halos.synthetic.seed": 7, "models.forest.train.seed": 1}))
    assert results.models["forest"].description.training.seed == 1
    assert len(pe.open_catalogue(tmp_path / "out" / "galaxies" / "network.zarr")) == len(results.halos)


def test_a_run_can_use_a_catalogue_particles_and_a_model_where_they_are(write, tmp_path, box, forest):
    forest.save(tmp_path / "my.model")
    (tmp_path / "particles.csv").write_text("x,y,z,mass\n1,2,3,5\n")
    tracers = {"source": "particles.csv", "box_size": "50 Mpc", "units": {"position": "Mpc", "mass": "1e12 Msun"}}
    changes = {
        "halos": str(box.path),
        "densities.tracers": tracers,
        "models": {"mine": {"load": "my.model", "mode": "mean"}},
    }
    galaxies = pe.run(write(changes)).galaxies["mine"]
    np.testing.assert_array_equal(galaxies["sfr"], forest.predict(box, mode="mean")["sfr"])
    assert galaxies["density_2mpc"].max().compute() == pytest.approx(5e12 / (4 / 3 * np.pi * 8))
    assert not (tmp_path / "out" / "halos.zarr").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"statistic": {}}, "no key 'statistic'. Did you mean statistics"),
        ({"statistics.wp.pimax": 3}, "statistics.wp: there is no key 'pimax'. Did you mean pi_max"),
        ({"statistics.wp.pi_max": None}, "statistics.wp.pi_max is missing"),
        ({"statistics.wp.pi_max": 10}, "statistics.wp.pi_max: 10 has no unit"),
        ({"statistics.wp.pi_max": "15 Mpc/h"}, "statistics.wp: pi_max is 22.1337 Mpc"),
        ({"statistics.wp.rp_edges.low": 0.1}, "rp_edges: 0.1 has no unit"),
        ({"statistics.wp.rp_edges.bin": 3}, "exactly the keys low, high, bins"),
        ({"statistics.wp.samples.none": {"stellar_mass": [1e10, None]}}, "samples.none: stellar_mass: .* no unit"),
        ({"statistics.wp.samples.none": {"gas_mass": [0, None]}}, "statistics.wp: It needs gas_mass"),
        ({"statistics.truth": True}, "needs stellar_mass, which truth lacks"),
        ({"statistics.mass_function.log_edges": [9, 8]}, "increasing"),
        ({"densities.radii": [2]}, "densities.radii.0: 2 has no unit"),
        ({"densities.radii": ["2 Msun"]}, "convertible to Mpc"),
        ({"densities.radii": ["3 Mpc"]}, "Add 2 Mpc to densities.radii"),
        ({"statistics.wp.jackknife": 10}, "square number"),
        ({"statistics.relations": ["mass_metalicity"]}, "Did you mean mass_metallicity"),
        ({"statistics.relations": {"mine": {"y": "sfr"}}}, "relations.mine: .*needs log_edges"),
        ({"statistics.relations": {"WP": {"y": "sfr", "log_edges": [8, 9]}}}, "name WP is taken"),
        ({"observations": [{"statistic": "wp", "source": "a", "x": {"column": 1}}]}, "x.unit is missing"),
        ({"observations": ["baldry2012"], "statistics.mass_function": None}, "observations.0: There is no statistic"),
        ({"halos.partial": True}, "densities: .*partial"),
        ({"halos.source": "a.csv"}, "exactly one of source and synthetic"),
        ({"halos": {"source": "absent.csv"}}, "halos: No file matches"),
        ({"halos": {"source": "halos.csv", "box_size": "9 Mpc", "units": {"position": "Mpc"}}}, "unit of mass is not"),
        ({"models.forest.train.features": ["spin"]}, "models.forest: The model needs spin"),
        ({"models.forest.train.params": {"trees": 3}}, "models.forest: params names trees"),
        ({"models.network.accept": ["fnder"]}, "models.network: accept .*Did you mean finder"),
        ({"halos.provenance": {"particle_mass": 1e8}}, "no unit"),
        ({"densities.tracers": {"synthetic": {"box_size": "40 Mpc"}}}, "tracers for both or for neither"),
        ({"models.forest": {"load": "absent.model"}}, "no model file"),
        ({"models": {"../up": {"load": "a"}}}, "a name must be"),
        ({"models": ["forest"]}, "models: .*dictionary"),
    ],
)
def test_a_fault_in_the_config_is_named_before_any_work(write, tmp_path, changes, message):
    (tmp_path / "halos.csv").write_text("x,y,z,mass\n1,2,3,4\n")
    with pytest.raises(pe.InputError, match=message):
        pe.run(write(changes))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "output is missing"),
        ("- a list", "must hold keys"),
        ("output: a\nhalos: [\n", "not valid YAML on line 3"),
        ("output: a\noutput: b\n", "line 2: the key output is given twice"),
        ("output: !!python/name:os.getcwd\n", "not valid YAML"),
        ("output: " + "[" * 5000, "32 levels"),
        ("output: &a [*a]", "100,000 values"),
        ("a0: &a0 [1]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(20)), "100,000 values"),
        ("#" * 2**21, "over the limit"),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_config_is_refused(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(pe.InputError, match=message):
        pe.run(tmp_path / "run.yaml")


@pytest.mark.parametrize(
    "theirs",
    [
        "results/forest.wp.ecsv",
        "figures/wp.png",
        "figures/wp.pdf",
        "report.html",
        "models/network.model",
        "galaxies/forest.zarr/notes.txt",
    ],
)
def test_a_users_file_in_the_way_stops_the_run_before_it_starts(write, tmp_path, theirs):
    path = tmp_path / "out" / theirs
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(pe.InputError, match="did not write"):
        pe.run(write())
    assert [file for file in (tmp_path / "out").rglob("*") if file.is_file()] == [path]


def run_shipped(name, data, tmp_path):
    text = (CONFIGS / name).read_text().replace("../../shared/data", str(data)).replace("../runs", str(tmp_path))
    (tmp_path / name).write_text(text)
    return pe.run(tmp_path / name)


def test_the_tng_config_predicts_another_runs_real_galaxies(data, tmp_path):
    results = run_shipped("tng100.yaml", data, tmp_path)
    assert results.models["forest"].scores["stellar_mass"]["pearson"] > 0.96
    truth, mass = results.halos["stellar_mass"].compute(), results.halos["mass"].compute()
    for galaxies in results.galaxies.values():
        assert galaxies.counts["galaxies"] == (mass >= 1e10).sum() == 6681
        resolved = (truth > 1e9) & (mass > 1e11)
        assert np.corrcoef(np.log10([galaxies["stellar_mass"].compute()[resolved], truth[resolved]]))[0, 1] > 0.85


def test_the_astrid_config_puts_predictions_beside_the_real_truth(data, tmp_path):
    tables = run_shipped("astrid.yaml", data, tmp_path).tables
    stars = np.genfromtxt(data / "astrid" / "astrid_cv0.csv", delimiter=",", names=True)["Mstar"] / 0.6711
    truth, forest = tables["mass_function"]["truth"], tables["mass_function"]["forest"]
    np.testing.assert_array_equal(truth["count"], np.histogram(np.log10(stars), np.linspace(8.4, 12, 13))[0])
    assert (np.abs(forest["count"] - truth["count"]) < 3 * np.sqrt(truth["count"] + 1)).all()
    np.testing.assert_allclose(tables["wp"]["forest"]["pairs"], tables["wp"]["truth"]["pairs"], rtol=0.5)
    assert forest.meta["trained_on_this_box"]


def test_the_large_synthetic_config_is_valid():
    assert Plan(load_config(CONFIGS / "synthetic_pmillennium.yaml")).simulation.box_size == 800


def test_a_training_set_of_a_matched_box_and_a_zoom_each_with_its_own_units(write, tmp_path):
    pair, zoom = pe.synthetic_pair(box_size=20), pe.synthetic_training_table(box_size=20, clusters=0, seed=5)
    zoom["position"], zoom["mass"] = zoom["position"] * 900, zoom["mass"] / 1e10
    particles = {"position": np.random.default_rng(0).random((3000, 3)) * 20}
    particles["mass"] = np.where(particles["position"][:, 0] < 15, 1e11, 8e11)
    for name, table in {
        "hydro": pair.hydro,
        "dmo": pair.dmo,
        "links": pair.links,
        "zoom": zoom,
        "dm": particles,
    }.items():
        Table(table, meta={}).write(tmp_path / f"{name}.h5", path="table")
    plain = dict.fromkeys(["mass", "host_m200c", "stellar_mass", "gas_mass", "black_hole_mass"], "Msun")
    plain |= {"position": "Mpc", "vmax_radius": "kpc", "half_mass_radius": "kpc", "potential_energy": "Msun km2 / s2"}
    of_dmo = {name: unit for name, unit in plain.items() if name in pair.dmo.colnames}
    cube, tracers = {"box_size": "20 Mpc"}, {"source": "dm.h5", "units": {"position": "Mpc", "mass": "Msun"}}
    hydro = {"source": "hydro.h5", "units": plain, **cube}
    tables = [
        {"source": "dmo.h5", "units": of_dmo, **cube, "match": {"hydro": hydro, "links": "links.h5"}},
        {
            **{"name": "CE-0", "source": "zoom.h5", "zoom": True, **cube, "where": {"vmax": [40, None]}},
            "units": plain | {"position": "kpc", "mass": "1e10 Msun"},
            "tracers": tracers | cube,
            "contamination": {"radius": "1 Mpc"},
        },
    ]
    train = {"tables": tables, "features": "shared", "params": {"n_estimators": 4}}
    model = pe.run(write({"models": {"forest": {"train": train}}})).models["forest"]
    rows = model.description.training.rows
    assert rows["incomplete"] == len(pair.dmo) - len(pair.links["dmo_id"])
    assert 0 < rows["contaminated"] < 0.5 * len(zoom)
    assert sum(rows.values()) == len(pair.dmo) + (zoom["vmax"] >= 40).sum()
    assert (len(model.features), list(model.evaluation.simulations)) == (8, ["dmo.h5", "CE-0"])
    assert (tmp_path / "out" / "figures" / "forest" / "matched.png").is_file()
    assert len(Table.read(tmp_path / "out" / "results" / "forest.offsets.ecsv")) == 6


def test_a_model_refuses_before_the_densities_are_computed(write, tmp_path):
    with pytest.raises(pe.InputError, match=r"models\.forest: .*vmax is \+3"):
        pe.run(write({"models.forest.rescale": {"vmax": 1050}}))
    assert not (tmp_path / "out" / "densities.zarr").exists()


def test_the_report_is_self_contained_and_users_text_stays_text(write, tmp_path, corrfunc):
    hostile, edges = "<script>alert(1)</script>", {"low": "1 Mpc", "high": "9 Mpc", "bins": 3}
    (tmp_path / "seen.txt").write_text("9 0.5\n10 0.6\n")
    observed = {"statistic": "passive_fraction", "source": "seen.txt", "label": hostile}
    changes = {
        "halos.synthetic.galaxies": True,
        "statistics.wp.samples": {hostile: {"stellar_mass": ["1e9 Msun", None]}},
        "statistics.truth_from": {"synthetic": {"box_size": "35 Mpc", "galaxies": True, "seed": 8}},
        "statistics.xi": {"r_edges": edges, "cross": {"is_satellite": True}},
        "statistics.multipoles": {"s_edges": edges, "where": {"mass": ["1e11 Msun", None]}},
        "statistics.mass_functions": {"haloes": {"column": "mass", "log_edges": [20, 21]}},
        "statistics.relations": {
            "passive_fraction": None,
            "mass_metallicity": None,
            "mine": {"y": "vmax", "log_edges": [8, 9]},
        },
        "observations": [
            "baldry2012",
            observed | {"x": {"column": 1, "unit": "Msun", "log": True}, "y": {"column": 2, "unit": ""}},
        ],
    }
    tables = pe.run(write(changes)).tables
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count('src="data:image/png') == page.count("src=") == 1 + len(tables) == 9
    assert all(text in page for text in ["SYNTHETIC", "outside the selection", "Pearson", "numba", "populate forest"])
    assert list(tables["mass_metallicity"]) == ["truth"]  # the box's own metallicities are no model's
    assert "forest is left out of mass_metallicity" in page
    assert tables["wp"]["truth"].meta["box_size"] == 35
    assert Table.read(tmp_path / "out" / "results" / "forest.xi.ecsv")["covariance"].shape == (3, 3)


def test_the_papers_config_runs_on_synthetic_stand_ins(data, tmp_path):
    folder, pair = tmp_path / "data", pe.synthetic_pair(box_size=20)

    def ingest(table, name, **options):
        columns = {column: table[column] for column in table.keys()}  # noqa: SIM118
        at = {"redshift": 0.101, "cosmology": {"h": 0.6777}, "provenance": {"synthetic": True}}
        return pe.ingest(columns, folder / f"{name}.zarr", **{"box_size": 20} | at | options)

    box = ingest(pe.synthetic_box(tmp_path / "box", box_size=240), "pmillennium", box_size=240)
    for run in ("dmo", "hydro"):
        ingest(getattr(pair, run), f"L050AGN/{run}")
        write_eagle(folder / "L050AGN" / run, as_members(getattr(pair, f"{run}_particles")), run == "hydro")
    clusters = pe.synthetic_training_table(box_size=10, clusters=30)
    for number, host in enumerate(np.unique(clusters["host_m200c"])[-30:]):
        members = clusters[clusters["host_m200c"] == host]
        ingest(
            members[np.argsort(-members["mass"])[np.unique(np.geomspace(1, len(members), 40).astype(int) - 1)]],
            f"zooms/{number}",
            zoom=True,
        )

    results = run_shipped("lovell2022.yaml", data, tmp_path)
    model, wp = results.models["paper"], results.tables["wp"]["paper"]
    assert results.halos.path == box.path
    assert (len(model.simulations), len(model.features), len(model.description.training.search.r2)) == (31, 8, 64)
    assert (wp.meta["mode"], wp.meta["redshift_space"], wp.meta["pi_max"]) == (
        "mean",
        False,
        pytest.approx(20 / 0.6777),
    )
    np.testing.assert_allclose(wp["low"][:17].value, np.logspace(-1.5, 2.1, 19)[:17], rtol=1e-5)
    assert wp.meta["samples"]["GAMA 10.0"]["where"]["stellar_mass"][0] == pytest.approx(1e10 / 0.6777**2)
    assert (wp["wp_error"][wp["note"] == "ok"] > 0).all()
    assert len(list((results.output / "figures").glob("*.pdf"))) == 6
