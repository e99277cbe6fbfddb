import h5py
import numpy as np
import pytest
from astropy import constants
from astropy import units as u

import popengine as pe
from popengine.environment.prescription import Prescription
from tests.baryon_data import COSMOLOGY, dwarfs, real_logs, weights_file

GRID = np.random.default_rng(0).choice([-1, 6, 7.3, 9.5], (6, 6, 6))


@pytest.fixture
def halos(ingest):
    table = dwarfs(3000) | {"tidal_force": np.full(3000, 0.3)}
    return ingest(table, box_size=10, redshift=7.3, cosmology=COSMOLOGY, chunk_rows=800)


def test_the_temperature_ratio_follows_from_the_virial_temperature(ingest, new_path):
    table = {"position": np.eye(3), "mass": [1e7, 1e10, 1e8], "virial_radius": [1, 9, 0], "virial_ratio": [0.5] * 3}
    gas = pe.reionize(ingest(table, redshift=6), new_path(), redshift=8, temperature="20 kK")
    order = np.argsort(gas["id"].compute())
    virial = (0.59 * 1.00783 * constants.u / 2 / constants.k_B * constants.G * 1e7 * u.Msun / u.kpc).to_value(u.K)
    assert gas["temperature_ratio"].compute()[order] == pytest.approx([2e4 / virial, 1, np.nan], rel=1e-4, nan_ok=True)
    assert gas["ionised_fraction"].compute()[order] == pytest.approx([1, 0.35, np.nan], nan_ok=True)
    assert (gas["virial_ratio"].compute() == 0.5).all()
    assert not {"virial_ratio", "virial_radius"} & gas.provenance.reionization.keys()


def test_the_prescription_follows_the_real_haloes(data):
    _, ionised, ratio, virial = 10 ** real_logs(data).T
    state = Prescription(virial_factor=1).state(1.5e4 / ratio, np.ones(len(ratio), bool))
    for low, high in [(0.5, 1), (1, 2), (2, 4), (4, 10), (10, 30)]:
        rows = (low <= ratio) & (ratio < high)
        assert abs(np.median(state["ionised_fraction"][rows] - ionised[rows])) < 0.05
        assert abs(np.median(state["virial_ratio"][rows] - virial[rows])) < 0.03


def test_a_grid_gives_each_halo_its_own_cell_in_any_form(halos, new_path, tmp_path):
    np.save(tmp_path / "grid.npy", np.asfortranarray(GRID.astype(">f4")))
    with h5py.File(tmp_path / "grid.h5", "w") as file:
        file["IonizedBox/xH_box"], file["IonizedBox/z_re_box"], file["mine"] = GRID * 0, GRID, GRID
    expected = GRID[tuple((halos["position"].compute() * 0.6).astype(int).T)]
    for given in [GRID, tmp_path / "grid.npy", tmp_path / "grid.h5"]:
        gas = pe.reionize(halos, new_path(), redshift=given)
        assert gas["reionization_redshift"].compute() == pytest.approx(expected)
        assert gas.provenance.reionization["reionized_volume"] == (GRID >= 7.3).mean()
    assert (
        pe.reionize(halos, new_path(), redshift=given, dataset="xH_box").provenance.reionization["reionized_volume"]
        == 0
    )

    ionised, ratio, virial = (
        gas[name].compute() for name in ("ionised_fraction", "temperature_ratio", "virial_temperature")
    )
    assert (ratio[expected < 7] == 1).all()
    assert (ratio[(expected > 7) & (virial < 1e4)] > 1.5).all()
    assert ionised[virial > 1e4] == pytest.approx(0.35)
    neutral = (expected < 7) & (virial < 1e4)
    assert (ionised[neutral] < 0.01).all()
    baryons = pe.populate(gas, weights_file(tmp_path), new_path())
    assert np.array_equal(baryons["extrapolated"].compute(), neutral)


def test_an_assumed_virial_ratio_is_said_to_be_so_and_never_taken_for_real(halos, new_path, caplog):
    gas = pe.reionize(halos, new_path(), redshift=5)
    assert "no virial_ratio" in caplog.text
    again = pe.reionize(gas, new_path(), redshift=9)
    assert again.provenance.reionization["virial_ratio"].startswith("assumed")
    assert again["virial_ratio"].min().compute() < 0.7 < gas["virial_ratio"].min().compute()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"redshift": -1}, "between 0 and 100"),
        ({"redshift": None}, "must be a number, a 3-D array"),
        ({"redshift": GRID[:, :, :3]}, "lightcone"),
        ({"redshift": GRID * np.nan}, "holds nan"),
        ({"redshift": GRID.clip(0, 1)}, "neutral fraction"),
        ({"redshift": "absent.npy"}, "There is no grid"),
        ({"redshift": 8, "temperature": 4.2}, "prescription.temperature"),
        ({"redshift": 8, "shielded_fraction": 35}, "prescription.shielded_fraction"),
    ],
)
def test_a_faulty_prescription_is_refused_and_leaves_nothing(halos, tmp_path, options, message):
    with pytest.raises(pe.InputError, match=message):
        pe.reionize(halos, tmp_path / "gas", **options)
    assert not list(tmp_path.glob("gas*"))


def test_a_faulty_grid_file_is_refused(halos, new_path, tmp_path):
    np.save(tmp_path / "objects.npy", np.full((2, 2, 2), None))
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["a"], file["b"] = GRID, GRID
    for name, message in [("objects.npy", "not a whole .npy file of numbers"), ("two.h5", "a, b. Name one")]:
        with pytest.raises(pe.InputError, match=message):
            pe.reionize(halos, new_path(), redshift=tmp_path / name)
