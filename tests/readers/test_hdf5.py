import astropy.units as u
import h5py
import numpy as np
import pytest
from astropy.table import Table

import popengine as pe
from tests.twins import assert_same_rows, by_id

POSITION = np.random.default_rng(0).random((30, 3)) * 100
MASS = np.arange(1.0, 31)


def write(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update({name.replace("__", "/"): values for name, values in datasets.items()})
    return path


def test_a_table_split_over_files_equals_the_arrays(ingest, tmp_path):
    for number, rows in [(2, slice(0, 11)), (3, slice(0, 0)), (10, slice(11, 30))]:
        write(tmp_path / f"part.{number}.h5", position=POSITION[rows].astype(">f8"), Mass=MASS[rows], spin=MASS[rows])
    assert_same_rows(ingest(tmp_path / "*.h5"), ingest({"position": POSITION, "mass": MASS, "spin": MASS}))


def test_datasets_are_mapped_by_name_path_or_entry(ingest, tmp_path):
    path = write(tmp_path / "f.hdf5", Sub__Pos=POSITION, Sub__M=np.outer(MASS, [1, 2, 3, 4]), Group__M=MASS[:4])
    halos = ingest(path, columns={"position": "/Sub/Pos", "mass": "Sub/M[1]"}, units={"mass": "1e10 Msun"})
    np.testing.assert_array_equal(by_id(halos, "mass"), 2e10 * MASS)
    with pytest.raises(pe.InputError, match="differ in their rows"):
        ingest(path, columns={"position": "Pos", "mass": "Group/M"})


def test_units_in_the_file_are_used(ingest, tmp_path):
    with h5py.File(write(tmp_path / "a.h5", position=POSITION * 1000), "a") as file:
        file["position"].attrs["units"] = "kpc"
    Table({"position": POSITION * 1000 * u.kpc}).write(tmp_path / "b.h5", path="halos", serialize_meta=True)
    for name in ("a.h5", "b.h5"):
        np.testing.assert_allclose(by_id(ingest(tmp_path / name), "position"), POSITION, atol=1e-7)


def test_a_truncated_file_and_one_without_a_column_are_refused(ingest, tmp_path):
    paths = [write(tmp_path / "a.h5", position=POSITION, mass=MASS), write(tmp_path / "b.h5", position=POSITION)]
    with pytest.raises(pe.InputError, match=r"b\.h5 lacks mass"):
        ingest(paths)
    paths[0].write_bytes(paths[0].read_bytes()[:-100])
    with pytest.raises(pe.InputError, match=r"a\.h5.*truncated"):
        ingest(paths[0])


def test_a_later_file_of_higher_precision_is_not_rounded(ingest, tmp_path):
    paths = [
        write(tmp_path / "a.h5", position=POSITION, mass=np.float32(MASS)),
        write(tmp_path / "b.h5", position=POSITION, mass=MASS / 7),
    ]
    with pytest.raises(pe.InputError, match=r"b\.h5 lacks mass, or holds it in another"):
        ingest(paths)
