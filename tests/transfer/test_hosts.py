import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import popengine as pe
from popengine.config.data import Data
from popengine.pipeline.inputs import Input
from popengine.readers import reader
from popengine.transfer import lookup, parents
from tests.halo_writers import HALOS, TABLES
from tests.twins import awkward_positions, by_id, seeds, separations


def top_of(parent):
    """Rows, followed up to one that is its own parent."""
    top = parent
    while (parent[top] != top).any():
        top = parent[top]
    return top


@settings(max_examples=10)
@given(seeds, st.integers(1, 200), st.sampled_from([40, 2**20]))
def test_parents_are_followed_to_the_host_before_the_cut(ingest, monkeypatch, seed, count, rows):
    monkeypatch.setattr(reader, "BLOCK_ROWS", rows)
    monkeypatch.setattr(lookup, "rows_per_task", lambda runs: 2 * rows)
    rng, row = np.random.default_rng(seed), np.arange(count)
    parent = np.where(rng.random(count) < 0.6, (rng.random(count) * row).astype(int), row)
    ids, mass, order = row * 2**53 + 1, rng.uniform(1, 2, count), rng.permutation(count)
    none = rng.choice([-1, 0]) or ids
    table = {"id": ids, "pid": np.where(parent == row, none, ids[parent]), "m200c": mass, "spin": rng.random(count)}
    table["position"] = awkward_positions(seed, count)
    where = {"spin": (0.3, None), "host_m200c": (1.2, None)}
    halos = ingest({name: values[order] for name, values in table.items()}, columns={"parent_id": "pid"}, where=where)
    kept = (table["spin"] >= 0.3) & (mass[top_of(parent)] >= 1.2)
    np.testing.assert_array_equal(by_id(halos, "host_m200c"), mass[top_of(parent)][kept])
    np.testing.assert_array_equal(by_id(halos, "is_satellite"), (parent != row)[kept])


@settings(max_examples=8)
@given(seeds, st.integers(1, 400), st.sampled_from([70, 2**20]))
def test_found_parents_are_those_of_brute_force(tmp_path, new_path, monkeypatch, seed, count, chunk_rows):
    monkeypatch.setattr(parents, "DEFAULT_CHUNK_ROWS", chunk_rows)
    position, row = awkward_positions(seed, count), np.arange(count)
    radius = np.random.default_rng(seed).choice([200, 1000, 4000, 15000], count, p=[0.5, 0.3, 0.18, 0.02])
    header = "ID DescID Mvir Rvir X Y Z M200c\na = 0.25\nOm = 0.3; Ol = 0.7; h = 1\nBox size: 100 Mpc/h"
    table = np.column_stack([row, -row, row + 1, radius, position, row + 1])
    np.savetxt(tmp_path / "out_1.list", table, "%.17g", header=header, comments="#")
    halos = pe.ingest(tmp_path / "out_1.list", new_path())
    distance = 1000 * np.linalg.norm(separations(position, position, 100), axis=2)
    enclosing = np.where((distance < radius) & (radius > radius[:, None]), radius, 0)
    parent = np.where(enclosing.any(axis=1), enclosing.argmax(axis=1), row)
    np.testing.assert_array_equal(by_id(halos, "host_m200c"), top_of(parent) + 1)
    np.testing.assert_array_equal(by_id(halos, "is_satellite"), parent != row)


def linked(parent, ids=(1, 2, 3)):
    return {"position": np.ones((3, 3)), "id": np.array(ids), "upid": np.array(parent), "m200c": [5.0, 6.0, 7.0]}


def test_a_host_that_the_source_lacks_has_no_mass(ingest):
    halos = ingest(linked([-1, 9, 1]))
    np.testing.assert_array_equal(by_id(halos, "host_m200c", "is_satellite"), [[5, np.nan, 5], [False, True, True]])
    assert halos.header.ingested.missing == {"host_m200c": 1}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (linked([-1, 3, 2]), "go round in a circle"),
        (linked([0, 0, 1]), "must have -1"),
        (linked([-1, -1, 1], [1, 1, 3]), "id 1 is a duplicate.*row 0 and in row 1"),
        ({"position": np.ones((1, 3)), "parent_id": [-1]}, "by their id"),
    ],
)
def test_parents_that_make_no_sense_are_refused(ingest, tmp_path, table, message):
    with pytest.raises(pe.InputError, match=message):
        ingest(table, where={"m200c": (6.5, None)} if "m200c" in table else {})
    assert not list(tmp_path.iterdir())


def test_a_halos_own_mass_is_not_taken_for_its_hosts(ingest):
    with pytest.raises(pe.InputError, match="Map it as m200c"):
        ingest(linked([-1, 1, 1]), columns={"host_m200c": "m200c"})


def test_a_table_for_training_is_joined_without_a_catalogue(tmp_path):
    source, options = TABLES["csv"][0](tmp_path, 1.0)
    opened = Input.opened(Data(source=[source], **options), only=["mass", "host_m200c", "is_satellite"])
    table = opened.source.read_all()
    for name in ("host_m200c", "is_satellite"):
        np.testing.assert_allclose(table[name], HALOS[name])
