import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from astropy.io import fits
from astropy.table import MaskedColumn, Table

import popengine as pe
from tests.twins import by_id

POSITION = np.random.default_rng(0).random((30, 3)) * 100
MASS = np.arange(1.0, 31)


@pytest.mark.parametrize("suffix", ["parquet", "hdf5"])
def test_an_export_reads_back(box, tmp_path, new_path, suffix):
    pe.export(box, tmp_path / f"halos.{suffix}")
    again = pe.ingest(tmp_path / f"halos.{suffix}", new_path(), box_size=box.box_size)
    for name in box:
        np.testing.assert_array_equal(again[name], box[name], err_msg=name)


def test_fits_vectors_flags_nulls_scales_and_unsigned_ids(ingest, tmp_path):
    ids, count = np.uint64(2**62) + np.arange(30, dtype=np.uint64), MaskedColumn(np.arange(30), mask=MASS > 28)
    columns = {"id": ids, "position": POSITION, "is_satellite": MASS > 9, "name": ["a"] * 30, "vmax": count}
    Table(columns | {"mass": np.int16(MASS)}).write(tmp_path / "t.fits")
    fits.setval(tmp_path / "t.fits", "TSCAL6", value=0.5, ext=1)
    found = by_id(ingest(tmp_path / "t.fits"), "id", "position", "is_satellite", "vmax", "mass")
    assert found[0].tolist() == ids.tolist()
    for values, expected in zip(
        found[1:], [POSITION, MASS > 9, np.where(MASS > 28, np.nan, MASS - 1), MASS / 2], strict=True
    ):
        np.testing.assert_allclose(values, expected, atol=1e-7)


def test_parquet_lists_and_nulls(ingest, tmp_path):
    pq.write_table(pa.table({"position": POSITION.tolist(), "mass": [None, *MASS[1:]]}), tmp_path / "t.parquet")
    position, mass = by_id(ingest(tmp_path / "t.parquet"), "position", "mass")
    np.testing.assert_allclose(position, POSITION, atol=1e-7)
    np.testing.assert_array_equal(mass, [np.nan, *MASS[1:]])
    pq.write_table(pa.table({"position": [[1.0, 2, 3], [1, 2], [1, 2, 3, 4]]}), tmp_path / "t.parquet")
    with pytest.raises(pe.InputError, match=r"3 values in row 1 of t\.parquet"):
        ingest(tmp_path / "t.parquet")


def test_a_plain_array_is_mapped_by_entry_and_is_never_unpickled(ingest, tmp_path):
    np.save(tmp_path / "t.npy", np.column_stack([MASS, POSITION]))
    columns = {"mass": "array[0]", "position": ["array[1]", "array[2]", "array[3]"]}
    np.testing.assert_array_equal(by_id(ingest(tmp_path / "t.npy", columns=columns), "mass"), MASS)
    np.save(tmp_path / "t.npy", np.array([{"position": POSITION}]))
    with pytest.raises(pe.InputError, match="Python objects"):
        ingest(tmp_path / "t.npy")


def test_values_that_xarray_packed_are_unpacked(ingest, tmp_path):
    table = xr.Dataset({"position": (("row", "xyz"), POSITION), "mass": ("row", np.where(MASS > 28, np.nan, MASS))})
    packing = {"mass": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}}
    table.to_zarr(tmp_path / "t.zarr", encoding=packing, consolidated=False)
    np.testing.assert_array_equal(by_id(ingest(tmp_path / "t.zarr"), "mass"), table["mass"])


def test_an_eagle_export_gives_satellites_and_must_be_whole(ingest, tmp_path):
    path, rows = tmp_path / "eagle.csv", "x,y,z,SubGroupNumber,SnapNum\n1,2,3,0,28\n1,2,4,7,28\n"
    options = {"columns": {"subgroup_number": "SubGroupNumber"}, "units": {"position": "cMpc"}}
    path.write_text(f"#OK\n#SQL= select\n#MAXROWS 3\n{rows}#OK\n")
    assert by_id(ingest(path, **options), "is_satellite").tolist() == [False, True]
    for text, message in [
        (f"#OK\n#SQL= select\n{rows}", "truncated"),
        (f"#OK\n#SQL= select\n#MAXROWS 2\n{rows}#OK\n", "cut short"),
        ("#ERROR\n#Invalid column name\n", "database's error"),
    ]:
        path.write_text(text)
        with pytest.raises(pe.InputError, match=message):
            ingest(path, **options)


def test_a_gap_among_numbered_tables_is_noticed(ingest, tmp_path, caplog):
    for number in (0, 1, 3):
        np.save(tmp_path / f"part.{number}.npy", POSITION)
    ingest(tmp_path / "*.npy")
    assert "numbered 2" in caplog.text
