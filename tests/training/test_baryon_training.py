import numpy as np
import pytest

import popengine as pe
from tests.baryon_data import COSMOLOGY, MEAN, SULLIVAN_MEAN, WEIGHTS, as_table, forward, made_up_logs, real_logs

QUICK = {"hidden": 6, "steps": 50_000, "evaluate": False}


def labelled(count, seed=0):
    logs = made_up_logs(count, seed)
    return as_table(logs) | {"baryon_fraction": forward(WEIGHTS, logs) * MEAN / SULLIVAN_MEAN}


def error(model, table):
    return np.sqrt(np.mean((model.predict(table)["baryon_fraction"] - table["baryon_fraction"]) ** 2)) / MEAN


def test_every_optimiser_reproduces_the_published_network(data):
    logs = real_logs(data)
    labels = forward((data / "sullivan2018" / "NN50.weights").read_text(), logs)
    unseen = np.arange(len(logs)) % 10 == 0
    model = pe.train_baryons(as_table(logs[~unseen]) | {"baryon_fraction": labels[~unseen]}, cosmic_mean=SULLIVAN_MEAN)
    training = model.description.training
    assert max(training.rms.values()) < 0.03
    assert training.rms.keys() == {"lbfgs", "adaptive", "fixed"}
    found = model.predict(as_table(logs[unseen]))["baryon_fraction"]
    assert np.sqrt(np.mean((found - labels[unseen]) ** 2)) / SULLIVAN_MEAN < 0.03
    adaptive, fixed = training.histories["adaptive"], training.histories["fixed"]
    assert adaptive.steps[-1] == 10**6
    assert adaptive.rms[:10] == fixed.rms[:10]
    assert adaptive.rms[-1] < fixed.rms[-1] < fixed.rms[0] / 5


@pytest.mark.parametrize("optimiser", ["lbfgs", "adaptive", "fixed"])
def test_a_trained_network_is_repeatable_and_survives_its_file(optimiser, tmp_path):
    one, other = (pe.train_baryons(labelled(800), optimiser=optimiser, cosmic_mean=MEAN, **QUICK) for _ in range(2))
    one.save(tmp_path / "model")
    assert pe.load_model(tmp_path / "model").fingerprint == other.fingerprint
    assert error(pe.load_model(tmp_path / "model"), labelled(300, seed=1)) < 0.03


def test_snapshots_share_one_mean_and_lose_their_satellites_and_zeros(ingest, new_path):
    one, other = labelled(500), labelled(500, seed=1)
    one["is_satellite"], other["tidal_force"][:50] = np.arange(500) < 100, 0
    one["baryon_fraction"][:100], other["baryon_fraction"] = 0.7, 2 * other["baryon_fraction"]
    place = {"position": np.random.default_rng(0).random((500, 3))}
    tables = [
        ingest(one | place, cosmology=COSMOLOGY, redshift=6, provenance={"physics": "hydro"}),
        ingest(other | place, cosmology=COSMOLOGY | {"omega_b": 0.09}, redshift=7, provenance={"physics": "hydro"}),
    ]
    model = pe.train_baryons(tables, **QUICK)
    rows = model.description.training.rows
    assert rows["fitted"] + rows["held_out"] == 850
    assert error(model, labelled(300, seed=2)) < 0.03
    dmo = ingest(labelled(500) | place, cosmology=COSMOLOGY, redshift=12, provenance={"physics": "dmo"})
    assert pe.populate(dmo, model, new_path()).counts["galaxies"] == 500


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"cosmic_mean": None}, "State their ratio as `cosmic_mean`"),
        ({}, {"optimiser": "adaptve"}, "Did you mean adaptive"),
        ({}, {"steps": 10}, "steps is 10"),
        ({"baryon_fraction": np.full(50, 1.2)}, {}, "not in units of the cosmic mean"),
        ({"ionised_fraction": np.full(50, -0.4)}, {}, "linear"),
    ],
)
def test_faults_are_named(changes, options, message):
    with pytest.raises(pe.InputError, match=message):
        pe.train_baryons(labelled(50) | changes, **{"cosmic_mean": MEAN} | options)
