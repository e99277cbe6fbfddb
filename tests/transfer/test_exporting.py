import json

import h5py
import numpy as np
import pyarrow.parquet
import pytest

import popengine as pe

NAMES = ["id", "position", "stellar_mass", "ssfr", "is_satellite"]


@pytest.fixture(scope="module")
def galaxies(box, forest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    return pe.populate(
        pe.ingest(box, folder / "h", provenance={"particle_mass": 4e8}, chunk_rows=3000), forest, folder / "g"
    )


def read(path):
    if path.suffix == ".hdf5":
        with h5py.File(path) as file:
            return {name: file[name][:] for name in file}, file["stellar_mass"].attrs["units"], dict(file.attrs)
    table = pyarrow.parquet.read_table(path)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    columns["position"] = np.column_stack([columns.pop(axis) for axis in "xyz"])
    return (
        columns,
        table.field("stellar_mass").metadata[b"unit"].decode(),
        json.loads(table.schema.metadata[b"popengine"]),
    )


@pytest.mark.parametrize("most", [np.inf, 1e11, 1])
@pytest.mark.parametrize("name", ["out.hdf5", "out.parquet"])
def test_the_file_holds_the_selected_galaxies_with_units(galaxies, tmp_path, name, most):
    rows = pe.export(galaxies, tmp_path / name, columns=NAMES, where={"mass": (None, most)})
    columns, unit, about = read(tmp_path / name)
    mass = galaxies["mass"].compute()
    kept = (mass >= 2e10) & (mass < most)  # lighter haloes have no galaxy
    assert (rows, set(columns), unit, about["box_size"], about["synthetic"]) == (
        kept.sum(),
        set(NAMES),
        "Msun",
        50,
        True,
    )
    for column in NAMES:
        np.testing.assert_array_equal(columns[column], galaxies[column].compute()[kept], strict=True)


@pytest.mark.parametrize("name", ["out.hdf5", "out.parquet"])
def test_only_an_earlier_export_is_replaced_and_only_when_asked(galaxies, tmp_path, name):
    pe.export(galaxies, tmp_path / name)
    with pytest.raises(pe.InputError, match="overwrite=True"):
        pe.export(galaxies, tmp_path / name, columns=NAMES)
    pe.export(galaxies, tmp_path / name, columns=NAMES, overwrite=True)
    assert set(read(tmp_path / name)[0]) == set(NAMES)
    with h5py.File(tmp_path / name, "w") as file:
        file["mine"] = [1]
    with pytest.raises(pe.InputError, match="did not write"):
        pe.export(galaxies, tmp_path / name, overwrite=True)


@pytest.mark.parametrize(
    ("name", "options"), [("out.csv", {}), ("out.h5", {"columns": ["colour"]}), ("out.h5", {"columns": []})]
)
def test_a_wrong_export_leaves_nothing(galaxies, tmp_path, name, options):
    with pytest.raises(pe.InputError):
        pe.export(galaxies, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
