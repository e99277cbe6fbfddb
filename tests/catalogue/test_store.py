import json
import shutil

import dask.array as da
import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st

import popengine as pe
from popengine.catalogue.arrays import ChunkedArray
from popengine.catalogue.staging import unfinished_beside
from tests.twins import assert_same_rows, awkward_positions


@pytest.fixture
def table():
    return {"position": awkward_positions(1, 250), "mass": np.geomspace(1e9, 1e13, 250), "nothing": np.zeros(250)}


@pytest.fixture
def halos(table, tmp_path):
    return pe.ingest(table, tmp_path / "halos.zarr", box_size=100, redshift=0.5, cosmology={"h": 0.7}, chunk_rows=100)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def edit_attributes(store, **changes):
    zarr.open_group(store).update_attributes(changes)


def test_a_column_is_a_dask_array_in_equal_chunks(halos):
    assert isinstance(halos["mass"], da.Array)
    assert halos["position"].chunks == ((100, 100, 50), (3,))
    assert halos["position"].dtype == np.float64
    assert (len(halos), halos.box_size, halos.redshift, halos.cosmology.h) == (250, 100, 0.5, 0.7)
    assert halos.units == {"id": "", "position": "Mpc", "mass": "Msun", "nothing": ""}
    with pytest.raises(pe.InputError, match="Did you mean mass"):
        halos["Mass"]


@pytest.mark.filterwarnings("error")
def test_plain_zarr_and_xarray_read_the_same_values(halos):
    group, dataset = zarr.open_group(halos.path, mode="r"), xarray.open_zarr(halos.path, consolidated=False)
    assert (group.metadata.zarr_format, group.attrs["popengine_format"], group.attrs["box_size"]) == (3, 1, 100)
    assert dataset["mass"].attrs["units"] == "Msun"
    np.testing.assert_array_equal(group["mass"][:], halos["mass"])
    np.testing.assert_array_equal(group["cell_index/first_row"][:], halos.read_index().first_row)
    for name in halos:
        np.testing.assert_array_equal(dataset[name], halos[name])


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "flipped": flip_a_bit,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("column", ["mass", "nothing"])
def test_a_damaged_chunk_is_an_error_in_every_read(halos, damage, column):
    DAMAGE[damage](halos.path / column / "c.1")
    with pytest.raises(pe.InputError, match=f"Chunk 1 of column {column}"):
        halos[column].compute()
    with pytest.raises(pe.InputError, match=f"Chunk 1 of column {column}"):
        pe.mass_function(halos, column=column, log_edges=[9, 13])


def test_a_stage_that_meets_damage_at_once_leaves_nothing(halos, tmp_path):
    flip_a_bit(halos.path / "mass" / "c.2")
    with pytest.raises(pe.InputError, match="checksum"):
        pe.densities(halos, tmp_path / "densities.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["halos.zarr"]


def test_the_same_recipe_is_reused_unless_a_chunk_is_gone(halos, table):
    again = lambda: pe.ingest(table, halos.path, box_size=100, redshift=0.5, cosmology={"h": 0.7}, chunk_rows=100)  # noqa: E731
    before, mass = stamps(halos.path), halos["mass"].compute()
    again()
    assert stamps(halos.path) == before
    DAMAGE["truncated"](halos.path / "mass" / "c.0")
    np.testing.assert_array_equal(again()["mass"], mass)


def test_another_recipe_needs_overwrite_and_stales_old_handles(halos, table):
    with pytest.raises(pe.InputError, match="overwrite=True"):
        pe.ingest(table, halos.path, box_size=101)
    assert pe.ingest(table, halos.path, box_size=101, overwrite=True).box_size == 101
    with pytest.raises(pe.InputError, match="replaced"):
        halos["mass"].compute()


def test_bad_input_does_not_cost_the_store_that_it_was_to_replace(halos, table):
    before = stamps(halos.path.parent)
    with pytest.raises(pe.InputError, match="outside the box"):
        pe.ingest(table, halos.path, box_size=10, overwrite=True)
    assert stamps(halos.path.parent) == before


@pytest.mark.parametrize("occupant", ["file", "folder", "zarr", "guest", "nested guest"])
def test_what_popengine_did_not_write_is_never_replaced(halos, table, tmp_path, occupant):
    path = halos.path if "guest" in occupant else tmp_path / "theirs"
    if occupant == "zarr":
        zarr.create_group(path).create_array("mass", data=np.ones(3))
    else:
        note = {"file": path, "nested guest": path / "mass" / "notes.txt"}.get(occupant, path / "notes.txt")
        note.parent.mkdir(exist_ok=True)
        note.write_text("mine")
    before = stamps(tmp_path)
    with pytest.raises(pe.InputError, match="popengine did not"):
        pe.ingest(table, path, box_size=101, overwrite=True)
    assert stamps(tmp_path) == before


@pytest.mark.parametrize("inside", ["", "densities.zarr"])
def test_an_input_is_never_the_output(halos, inside):
    with pytest.raises(pe.InputError, match="would change the input"):
        pe.densities(halos, halos.path / inside, overwrite=True)


def test_a_derived_catalogue_stores_only_its_own_columns_and_moves_with_its_parent(halos, tmp_path):
    before = stamps(halos.path)
    derived = pe.densities(halos, tmp_path / "more" / "densities.zarr", radii=[5])
    assert {path.name for path in derived.path.iterdir()} == {"zarr.json", "density_5mpc"}
    assert stamps(halos.path) == before
    shutil.copytree(tmp_path, copy := tmp_path.with_name(tmp_path.name + "-copy"))
    moved = pe.open_catalogue(copy / "more" / "densities.zarr")
    assert moved.parent.path == copy / "halos.zarr"
    assert_same_rows(moved, derived)


def test_a_parent_that_moved_or_changed_is_refused_until_the_right_one_is_named(halos, table, tmp_path):
    path = pe.densities(halos, tmp_path / "densities.zarr").path
    moved = halos.path.rename(tmp_path / "moved.zarr")
    with pytest.raises(pe.InputError, match=r"parent.*missing"):
        pe.open_catalogue(path)
    pe.ingest(table, tmp_path / "halos.zarr", box_size=101)
    with pytest.raises(pe.InputError, match="fingerprint differs"):
        pe.open_catalogue(path)
    assert len(pe.open_catalogue(path, parent=moved)["mass"].compute()) == 250
    pe.densities(moved, path)
    assert pe.open_catalogue(path).parent.path == moved


def test_an_interrupted_stage_is_unfinished_and_then_resumes(halos, tmp_path, monkeypatch):
    write, written, failing = ChunkedArray.write, [], {2}

    def write_or_fail(array, chunk, values):
        if chunk in failing:
            raise OSError("No space left on device")
        write(array, chunk, values)
        written.append(chunk)

    monkeypatch.setattr(ChunkedArray, "write", write_or_fail)
    monkeypatch.setattr("popengine.execution.chunks.map_tasks", lambda do, items, name: [do(item) for item in items])
    path = tmp_path / "densities.zarr"
    with pytest.raises(OSError, match="No space"):
        pe.densities(halos, path, radii=[5])
    for unfinished in [path, *unfinished_beside(path)]:
        with pytest.raises(pe.InputError, match="finished"):
            pe.open_catalogue(unfinished)
    failing.clear()
    resumed = pe.densities(halos, path, radii=[5])
    assert written == [0, 1, 2]
    assert not unfinished_beside(path)
    assert_same_rows(resumed, pe.densities(halos, tmp_path / "undisturbed.zarr", radii=[5]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"popengine_format": 2}, "Upgrade popengine"),
        ({"rows": -1}, "damaged"),
        ({"columns": {"../outside": {"dtype": "float32"}}}, "damaged"),
        ({"parent": {"path": ".", "fingerprint": "0"}}, "chain of more than"),
    ],
)
def test_wrong_attributes_are_refused(halos, changes, message):
    edit_attributes(halos.path, **changes)
    with pytest.raises(pe.InputError, match=message):
        pe.open_catalogue(halos.path)


@pytest.mark.parametrize("text", ["", "[]", json.dumps({"attributes": {}})])
def test_other_folders_are_not_catalogues(tmp_path, text):
    (tmp_path / "zarr.json").write_text(text)
    with pytest.raises(pe.InputError, match="not a finished popengine catalogue"):
        pe.open_catalogue(tmp_path)


@given(st.sampled_from(["float32", "int64", "uint8"]), st.integers(1, 40_000), st.integers(1, 30_000), st.booleans())
def test_zarr_reads_chunks_whether_or_not_they_were_worth_compressing(new_path, dtype, rows, chunk_rows, random):
    array = ChunkedArray(new_path(), np.dtype(dtype), (rows, 3), max(chunk_rows, rows // 3 + 1))
    values = np.frombuffer(np.random.default_rng(0).bytes(rows * 24), dtype)[: rows * 3].reshape(-1, 3)
    values = values if random else np.ones_like(values)
    array.create(dimension="row", attributes={})
    for chunk in range(array.chunk_count):
        array.write(chunk, values[chunk * array.chunk_rows :][: array.chunk_rows])
    assert zarr.open_array(array.path)[:].tobytes() == values.tobytes()
    assert b"".join(array.read(chunk).tobytes() for chunk in range(array.chunk_count)) == values.tobytes()
    if 100 < array.chunk_rows <= rows:
        assert (array.file(0).stat().st_size == values[: array.chunk_rows].nbytes + 20) == random
