import astropy.cosmology.units as cu
import astropy.units as u
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from astropy.table import QTable, Table
from hypothesis import given
from hypothesis import strategies as st

import popengine as pe
from popengine.kernels.curve import hilbert_keys
from popengine.readers import reader
from popengine.transfer import identifiers, sorting
from tests.twins import assert_same_rows, awkward_positions, by_id, chunk_sizes, counts, seeds

POSITION = np.random.default_rng(0).random((40, 3)) * 100
MASS = np.geomspace(1e9, 1e13, 40)


@given(seeds, counts, chunk_sizes, st.sampled_from([50, 300, 2**20]), st.booleans())
def test_rows_are_kept_whole_in_curve_order_for_any_blocks_and_chunks(
    ingest, monkeypatch, seed, count, chunk_rows, block_rows, with_ids
):
    monkeypatch.setattr(reader, "BLOCK_ROWS", block_rows)
    position, ids = awkward_positions(seed, count), np.random.default_rng(seed).permutation(count) * 2**53 + 1
    table = {"position": position, "label": np.arange(count)} | ({"id": ids} if with_ids else {})
    halos = ingest(table, chunk_rows=chunk_rows)
    label, stored = halos["label"].compute(), halos["position"].compute()
    assert sorted(label) == list(range(count))
    np.testing.assert_array_equal(halos["id"], ids[label] if with_ids else label)
    assert ((stored >= 0) & (stored < 100)).all()
    assert (np.abs((stored - position[label] + 50) % 100 - 50) <= 100 / 2**33 + 1e-13).all()
    keys = hilbert_keys(np.rint(stored / 100 * 2**32).astype(np.uint32))
    assert np.lexsort([halos["id"].compute(), keys]).tolist() == list(range(count))
    index = halos.read_index()
    cells = keys >> 3 * (21 - index.level)
    np.testing.assert_array_equal(np.diff(index.first_row), np.bincount(cells, minlength=8**index.level))


def test_a_sort_of_many_runs_reads_little_more_than_it_writes(ingest, monkeypatch):
    table = {"position": awkward_positions(5, 200_000)}
    whole = ingest(table)
    read, rows_read = sorting.Window.read, []
    monkeypatch.setattr(reader, "BLOCK_ROWS", 20_000)
    monkeypatch.setattr(sorting.Window, "read", lambda *args: rows_read.append(len(rows := read(*args))) or rows)
    assert_same_rows(ingest(table, chunk_rows=15_000), whole)
    assert sum(rows_read) < 1.5 * 2 * 200_000


@given(seeds, st.integers(0, 2000), st.sampled_from([3, 2**20, 2**63 - 1]))
def test_sort_order_is_lexsort(seed, count, limit):
    rng = np.random.default_rng(seed)
    keys = np.maximum(rng.choice(rng.integers(limit, size=50), count) - rng.integers(3, size=count), 0)
    ties = rng.permutation(count)
    np.testing.assert_array_equal(sorting.sort_order(keys, ties), np.lexsort([ties, keys]))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "big-endian": lambda: {"position": POSITION.astype(">f8"), "mass": MASS.astype(">f8")},
    "read-only": lambda: {"position": read_only(POSITION), "mass": read_only(MASS)},
    "strided": lambda: {"position": np.asfortranarray(POSITION), "mass": np.repeat(MASS, 2)[::2]},
    "lists": lambda: {"position": POSITION.tolist(), "mass": MASS.tolist()},
    "dask": lambda: {"position": da.from_array(POSITION, 7), "mass": da.from_array(MASS, 9)},
    "pandas": lambda: pd.DataFrame({**dict(zip("XYZ", POSITION.T, strict=True)), "Mass": MASS}, index=range(40, 0, -1)),
    "astropy": lambda: Table({"position": POSITION, "mass": MASS, "name": ["a"] * 40}),
    "structured": lambda: Table({"position": POSITION, "mass": MASS}).as_array(),
    "quantities": lambda: QTable({"position": POSITION / 2 * u.Mpc / cu.littleh, "mass": MASS * u.Msun}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_catalogue(ingest, form):
    assert_same_rows(ingest(FORMS[form](), cosmology={"h": 0.5}), ingest({"position": POSITION, "mass": MASS}))


def test_a_catalogue_can_be_ingested_again_with_other_chunks_and_a_cut(box, new_path):
    assert_same_rows(pe.ingest(box, new_path(), chunk_rows=999), box)
    cut = pe.ingest(box.path, new_path(), where={"mass": ("1e11 Msun", 1e13), "speed": (None, 400)})
    mass, speed = box["mass"].compute(), np.linalg.norm(box["velocity"].compute(), axis=1)
    np.testing.assert_array_equal(cut["id"], box["id"].compute()[(mass >= 1e11) & (mass < 1e13) & (speed < 400)])
    assert cut.provenance.synthetic
    assert cut.provenance.cut == {"mass": (1e11, 1e13), "speed": (None, 400)}


def test_ids_are_row_numbers_from_before_the_cut(ingest, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_ROWS", 7)
    halos = ingest({"position": POSITION, "mass": MASS}, where={"mass": (MASS[25], None)})
    assert sorted(halos["id"].compute()) == list(range(25, 40))


def test_units_remove_h_and_the_scale_factor(ingest):
    halos = ingest(
        {"p": POSITION * 500, "m": np.float32(MASS / 1e10), "r": MASS, "size": MASS, "central": MASS > 1e11},
        columns={"position": "p", "mass": "m", "half_mass_radius": "r", "is_central": "central"},
        units={"position": "ckpc/h", "mass": "1e10 Msun/h", "half_mass_radius": "ckpc/h", "size": "10 kpc/h"},
        box_size="50 Mpc/h",
        redshift=3,
        cosmology={"h": 0.5},
    )
    position, mass, radius, size, satellite = by_id(
        halos, "position", "mass", "half_mass_radius", "size", "is_satellite"
    )
    np.testing.assert_allclose(position, POSITION, atol=1e-7)
    np.testing.assert_allclose([mass, radius, size], [2 * MASS, MASS / 2, 20 * MASS], rtol=2e-7)
    np.testing.assert_array_equal(satellite, MASS <= 1e11)
    assert (halos.box_size, halos.units["size"], mass.dtype) == (100, "kpc", np.float32)


def test_masked_values_are_missing(ingest):
    halos = ingest(Table({"position": POSITION, "mass": np.ma.masked_greater(MASS, 1e12)}))
    np.testing.assert_array_equal(np.isnan(by_id(halos, "mass")), MASS > 1e12)


def test_changed_contents_are_another_recipe(tmp_path):
    pe.ingest({"position": POSITION, "mass": MASS}, tmp_path / "h", box_size=100)
    with pytest.raises(pe.InputError, match="differs in source"):
        pe.ingest({"position": POSITION, "mass": MASS + 1}, tmp_path / "h", box_size=100)


def with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"position": with_value(POSITION, (23, 1), np.nan)}, {}, r"position is .*nan.* in row 23"),
        ({"position": with_value(POSITION, (23, 1), np.inf)}, {}, r"position is .*inf.* in row 23"),
        ({"position": with_value(POSITION, (31, 2), 5e4)}, {}, r"position .* row 31.*outside the box of 100"),
        ({"position": with_value(POSITION, (31, 2), -30)}, {}, r"position .* row 31.*outside the box of 100"),
        ({"position": POSITION.T}, {}, r"shape \(N, 3\)"),
        ({"position": POSITION[:, :2]}, {}, "three values"),
        ({"mass": MASS[1:]}, {}, "mass has 39 rows"),
        ({"mass": 3.0}, {}, "single value"),
        ({"mass": ["a"] * 40}, {}, "not numbers"),
        ({"Spin": MASS, "spin": MASS}, {}, "differ only in case"),
        ({"id": with_value(np.arange(40), 33, 2)}, {}, "id 2 is a duplicate.*row 2 and in row 33"),
        ({"id": with_value(np.arange(40), 3, 2)}, {}, "id 2 is a duplicate.*row 2 and in row 3"),
        ({"id": with_value(np.arange(40.0), 1, 0.5)}, {}, "0.5 in row 1"),
        ({"id": np.arange(40, dtype=np.uint64) + np.uint64(2**63)}, {}, "63 bits"),
        ({"id": np.arange(40) * 1e17}, {}, "rounded"),
        ({"is_satellite": with_value(np.zeros(40, int), 0, -1)}, {}, "-1 in row 0, but must be 0 or 1"),
        ({}, {"box_size": None}, "State box_size"),
        ({}, {"box_size": -1}, "box_size is -1"),
        ({}, {"chunk_rows": 0}, "chunk_rows is 0"),
        ({}, {"redshift": -2}, "redshift"),
        ({}, {"columns": {"vmax": "Vmax"}}, "vmax to Vmax"),
        ({}, {"columns": {"../up": "mass"}}, "cannot name a column"),
        ({}, {"units": {"mas": "Msun"}}, "Did you mean mass"),
        ({}, {"units": {"mass": "Msun/h"}}, "h is not known"),
        ({"vmax_radius": MASS}, {"units": {"vmax_radius": "kpc/h"}, "redshift": 1}, "comoving or physical"),
        ({}, {"where": {"mass": (2, 1)}}, "holds nothing"),
        ({}, {"where": {"mass": 1e10}}, "must be a pair"),
        ({}, {"where": "mass > 1e10"}, "must map columns to ranges"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(ingest, tmp_path, monkeypatch, changes, options, message):
    monkeypatch.setattr(reader, "BLOCK_ROWS", 10)
    monkeypatch.setattr(identifiers, "TASK_ROWS", 3)
    with pytest.raises(pe.InputError, match=message):
        ingest({"position": POSITION, "mass": MASS} | changes, **options)
    assert not list(tmp_path.iterdir())


def test_positions_that_lost_their_h_are_refused_and_a_corner_is_noticed(ingest, caplog):
    position = np.random.default_rng(0).random((2000, 3))
    with pytest.raises(pe.InputError, match="factor of h"):
        ingest({"position": position * 70}, cosmology={"h": 0.7})
    ingest({"position": position * 0.1})
    assert "Check the units of position" in caplog.text
