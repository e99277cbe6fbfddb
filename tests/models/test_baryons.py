import numpy as np
import pytest

import popengine as pe
from tests.baryon_data import (
    COSMOLOGY,
    INPUTS,
    MEAN,
    SULLIVAN_MEAN,
    WEIGHTS,
    as_table,
    forward,
    made_up_logs,
    real_logs,
    weights_file,
)


@pytest.fixture
def baryons(tmp_path):
    return pe.load_model(weights_file(tmp_path))


def test_the_published_network_matches_a_float64_forward_pass(data):
    path, logs = data / "sullivan2018" / "NN50.weights", real_logs(data)
    found = pe.load_model(path).predict(as_table(logs))
    assert len(logs) == 4821
    assert np.abs(found["baryon_fraction"] - forward(path.read_text(), logs)).max() / SULLIVAN_MEAN < 1e-5
    assert found["baryon_fraction"][:4] / 0.165441 == pytest.approx([0.88248, 0.85817, 0.06980, 0.08451], abs=1e-5)
    assert not found["extrapolated"].any()


@pytest.mark.parametrize("name", INPUTS)
def test_a_zero_input_is_missing_and_a_far_one_is_extrapolated(baryons, name):
    table = {other: np.full(6, 0.7) for other in INPUTS} | {name: np.array([0.7, 0, -1, np.nan, 1e-3, 200])}
    found = baryons.predict(table)
    assert np.isnan(found["baryon_fraction"]).tolist() == [False, True, True, True, False, False]
    assert found["extrapolated"].tolist() == [False, False, False, False, True, True]


def test_populate_takes_every_halo_and_scales_to_the_boxs_own_mean(baryons, ingest, new_path):
    logs = made_up_logs(300)
    table = as_table(logs) | {
        "position": np.random.default_rng(0).random((300, 3)),
        "mass": np.geomspace(1e5, 1e13, 300),
    }
    halos = ingest(table, cosmology=COSMOLOGY, redshift=7, provenance={"particle_mass": 1e6}, chunk_rows=70)
    made = pe.populate(halos, baryons, new_path())
    expected = forward(WEIGHTS, logs)[made["id"].compute()] * MEAN / SULLIVAN_MEAN
    assert made["baryon_fraction"].compute() == pytest.approx(expected, abs=1e-6)
    assert np.array_equal(baryons.predict(halos)["baryon_fraction"], made["baryon_fraction"].compute())
    assert made.provenance.reionization is None
    with pytest.raises(pe.InputError, match="no mode draw"):
        pe.populate(halos, baryons, new_path(), mode="draw")
    with pytest.raises(pe.InputError, match="cosmology lacks omega_b"):
        pe.populate(ingest(table, cosmology={"omega_m": 0.3}), baryons, new_path())
    with pytest.raises(pe.InputError, match=r"needs tidal_force.*`tidal_forces`"):
        pe.populate(ingest({k: v for k, v in table.items() if k != "tidal_force"}), baryons, new_path())


def test_it_is_saved_as_an_ordinary_model_but_never_over_the_weights(baryons, tmp_path):
    baryons.save(tmp_path / "copy.model")
    copy, table = pe.load_model(tmp_path / "copy.model"), as_table(made_up_logs(50))
    assert copy.fingerprint == baryons.fingerprint
    assert np.array_equal(copy.predict(table)["baryon_fraction"], baryons.predict(table)["baryon_fraction"])
    with pytest.raises(pe.InputError, match="did not write it"):
        baryons.save(tmp_path / "made_up.weights")


@pytest.mark.parametrize(
    "text",
    [
        WEIGHTS.replace("\n", "\r\n"),
        WEIGHTS.replace("\n", "\r"),
        "\ufeff" + WEIGHTS.upper(),
        "My network\n\n" + WEIGHTS.replace("\n", "\n\n") + "# the end",
        WEIGHTS.replace(",", "\t"),
        WEIGHTS.replace(",", "; ").replace("\n", ";\n"),
        WEIGHTS.rstrip(),
    ],
)
def test_weights_read_alike_however_they_were_saved(baryons, tmp_path, text):
    (tmp_path / "other.txt").write_bytes(text.encode())
    assert pe.load_model(tmp_path / "other.txt").fingerprint == baryons.fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WEIGHTS[:-6], "7 lines of weights, but its topology needs 8"),
        (WEIGHTS.replace("3,0", "3"), "Line 4 .* 2 finite numbers"),
        (WEIGHTS.replace("0.2\n", "nan\n"), "Line 8"),
        (WEIGHTS.replace(",", ";").replace(".", ","), "Line 2"),
        (WEIGHTS.replace("4 2 1", "3 2 1"), "has 4 inputs"),
        (WEIGHTS.replace("4 2 1", "4 99999999 1"), "1 to 1,024 units"),
        (WEIGHTS + " " * 2**22, "over the limit"),
        ("<html>", "does not start with"),
    ],
    ids=range(8),
)
def test_faulty_weights_are_refused_by_cause(tmp_path, text, message):
    (tmp_path / "bad.weights").write_text(text)
    with pytest.raises(pe.InputError, match=message):
        pe.load_model(tmp_path / "bad.weights")
