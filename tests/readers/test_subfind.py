import shutil

import h5py
import numpy as np
import pytest

import popengine as pe
from tests.subfind_writer import BOX, H, write_subfind
from tests.twins import by_id


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "groups_050"


def chunk(folder, number):
    return folder / f"fof_subhalo_tab_050.{number}.hdf5"


def test_values_at_redshift_one_with_empty_files_and_hosts_in_other_files(folder, new_path):
    subhalo, group = write_subfind(folder)
    halos = pe.ingest(folder / "*.hdf5", new_path())
    host, row = subhalo["SubhaloGrNr"], np.arange(len(subhalo["SubhaloGrNr"]))
    expected = {
        "id": row,
        "position": subhalo["SubhaloPos"] / 1000 / H,
        "velocity": subhalo["SubhaloVel"],
        "mass": subhalo["SubhaloMass"] * 1e10 / H,
        "half_mass_radius": subhalo["SubhaloHalfmassRad"] / 2 / H,
        "vmax_radius": subhalo["SubhaloVmaxRad"] / 2 / H,
        "vmax": subhalo["SubhaloVmax"],
        "host_m200c": np.where(host == host[-1], np.nan, group["Group_M_Crit200"][host] * 1e10 / H),
        "is_satellite": group["GroupFirstSub"][host] != row,
    }
    assert set(halos) == {*expected, "speed"}
    for name, values in expected.items():
        np.testing.assert_allclose(by_id(halos, name), values, rtol=1e-6, atol=1e-7, err_msg=name)
    assert (halos.box_size, halos.redshift, halos.cosmology.h) == pytest.approx((BOX / 1000 / H, 1, H))
    assert (halos.partial, halos.provenance.finder, halos.provenance.physics) == (False, "SUBFIND", "dmo")


def test_other_datasets_can_be_mapped_but_a_mass_must_name_its_unit(folder, new_path):
    subhalo, _ = write_subfind(folder)
    halos = pe.ingest(folder, new_path(), columns={"sigma": "SubhaloVelDisp"})
    np.testing.assert_array_equal(by_id(halos, "sigma"), subhalo["SubhaloVelDisp"])
    with pytest.raises(pe.InputError, match="unit of mass is not stated"):
        pe.ingest(folder, new_path(), columns={"mass": "SubhaloVelDisp"})


def test_without_parameters_the_user_states_the_units(folder, new_path):
    subhalo, _ = write_subfind(folder)
    for path in folder.iterdir():
        with h5py.File(path, "a") as file:
            del file["Parameters"]
    with pytest.raises(pe.InputError, match="is not stated"):
        pe.ingest(folder, new_path())
    units = dict.fromkeys(["position", "half_mass_radius", "vmax_radius"], "ckpc/h")
    units |= dict.fromkeys(["mass", "host_m200c"], "1e10 Msun/h")
    halos = pe.ingest(folder, new_path(), units=units, box_size="35 Mpc/h")
    np.testing.assert_allclose(by_id(halos, "mass"), subhalo["SubhaloMass"] * 1e10 / H, rtol=1e-6)


FAULTS = {
    "Only 11 of the output's 12 files": lambda folder: chunk(folder, 10).unlink(),
    "both chunk 3": lambda folder: shutil.copy(chunk(folder, 3), folder / "copy.3.hdf5"),
    "may be a copy of another": lambda folder: shutil.copy(chunk(folder, 3), chunk(folder, 1)),
    "different outputs: Redshift": lambda folder: write_subfind(folder, name="later", Redshift=0.5),
    r"050\.4\.hdf5.*truncated": lambda folder: chunk(folder, 4).write_bytes(chunk(folder, 4).read_bytes()[:3000]),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_wrong_set_of_files_is_refused(folder, tmp_path, message):
    write_subfind(folder)
    FAULTS[message](folder)
    with pytest.raises(pe.InputError, match=message):
        pe.ingest(folder, tmp_path / "halos.zarr")
    assert list(tmp_path.iterdir()) == [folder]


def test_the_user_cannot_contradict_the_header(folder, new_path):
    write_subfind(folder)
    with pytest.raises(pe.InputError, match="box_size is given as 35, but the source says 50"):
        pe.ingest(folder, new_path(), box_size=35)


@pytest.fixture
def chunks(data):
    return data / "formats" / "subfind_arepo" / "tng100-2-z0-first10"


def test_real_tng_chunks_give_their_listed_values(chunks, new_path):
    with pytest.raises(pe.InputError, match="10 of the output's 56"):
        pe.ingest(chunks, new_path())
    halos = pe.ingest(chunks, new_path(), partial=True)
    mass, position, host, vmax, satellite = by_id(halos, "mass", "position", "host_m200c", "vmax", "is_satellite")
    assert (len(halos), (~satellite).sum(), halos.redshift) == (31_928, 38, 0)
    assert halos.provenance.particle_mass == pytest.approx(5.97e7, rel=1e-3)  # as TNG publishes
    found = (halos.box_size, mass.max(), host.max(), vmax.max(), *position[mass.argmax()])
    listed = (110.7174, 4.246088e14, 3.795905e14, 992.035, 1.251922, 38.873928, 27.020525)
    assert found == pytest.approx(listed, rel=1e-6)


def test_real_chunks_after_a_gap_keep_their_ids_and_hosts(chunks, new_path):
    names = ["id", "mass", "host_m200c", "is_satellite"]
    whole = by_id(pe.ingest(chunks, new_path(), partial=True), *names)
    some = by_id(pe.ingest(chunks / "*.[2569].hdf5", new_path(), partial=True), *names)
    for part, every in zip(some, whole, strict=True):
        np.testing.assert_array_equal(part, every[some[0]])
