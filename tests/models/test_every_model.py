"""One battery for all kinds of model."""

import json
import pickle

import astropy.units as u
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popengine as pe
from popengine.models import file


def assert_same(one, other):
    assert list(one) == list(other)
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)


@pytest.fixture
def rows(training_table):
    return {name: np.array(training_table[name][:700]) for name in training_table.colnames} | {"id": np.arange(700)}


def rewrite(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    with path.open("wb") as output:
        np.savez(output, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@given(st.lists(st.integers(0, 699), max_size=70))
def test_a_rows_prediction_does_not_depend_on_its_company(model, rows, chosen):
    for mode in model.modes:
        some = model.predict({name: values[chosen] for name, values in rows.items()}, mode=mode)
        assert_same(some, {name: values[chosen] for name, values in model.predict(rows, mode=mode).items()})


def test_a_prediction_does_not_depend_on_blocks_byte_order_precision_or_units(model, rows, monkeypatch):
    expected = model.predict(rows)
    assert_same(model.predict({name: v.astype(v.dtype.newbyteorder(">")) for name, v in rows.items()}), expected)
    assert_same(model.predict({name: v.astype(float) for name, v in rows.items()}), expected)
    assert_same(model.predict(rows | {"vmax": rows["vmax"].astype(float) * 1000 * u.m / u.s}), expected)
    monkeypatch.setattr(model, "block_rows", 33)
    assert_same(model.predict(rows), expected)


def test_every_row_is_answered_unless_a_feature_is_missing(model, rows):
    rows["mass"][:5], rows["vmax"][5], rows["vmax_radius"][6] = [np.nan, np.inf, -np.inf, 1e5, 0], 1e30, 0
    rows["vmax"][:3] = rows["mass"][:3]
    for mode in model.modes:
        for values in map(model.predict(rows, mode=mode).get, model.targets):
            assert np.flatnonzero(~np.isfinite(values)).tolist() == [0, 1, 2]
            assert np.isnan(values[:3]).all()


def test_it_has_learned_the_stellar_mass(model):
    fresh = pe.synthetic_training_table(box_size=40, clusters=5, seed=9)
    fresh = fresh[(fresh["mass"] > 3e10) & (fresh["stellar_mass"] > 0)]
    error = np.log10(model.predict(fresh, mode="mean")["stellar_mass"] / fresh["stellar_mass"])
    assert abs(np.median(error)) < (0.15 if model.kind == "isotonic" else 0.06)
    assert error.std() < 0.3


def test_a_wrong_call_is_refused(model, rows):
    for table, options, message in [
        ({"mass": rows["mass"]}, {}, "needs .*vmax"),
        (rows, {"mode": "median"}, "mode cannot be 'median'"),
        (rows, {"seed": -1}, "seed is -1"),
        (rows | {"vmax": rows["vmax"] * u.kpc}, {}, "convertible to km / s"),
    ]:
        with pytest.raises(pe.InputError, match=message):
            model.predict(table, **options)


def test_a_saved_model_is_plain_arrays_and_comes_back_whole(model, rows, tmp_path):
    model.save(tmp_path / "eagle.model")
    assert [path.name for path in tmp_path.iterdir()] == ["eagle.model"]
    assert all(array.dtype.kind in "biuf" for array in np.load(tmp_path / "eagle.model", allow_pickle=False).values())
    loaded = pe.load_model(tmp_path / "eagle.model")
    assert (loaded.description, loaded.fingerprint, loaded.synthetic) == (model.description, model.fingerprint, True)
    for mode in model.modes:
        assert_same(loaded.predict(rows, mode=mode), model.predict(rows, mode=mode))


def test_saving_replaces_only_a_model(model, tmp_path):
    model.save(tmp_path / "model"), model.save(tmp_path / "model")
    np.savez(tmp_path / "theirs.npz", mass=np.ones(3))
    for path in (tmp_path / "theirs.npz", tmp_path):
        with pytest.raises(pe.InputError, match="did not write"):
            model.save(path)
    assert list(np.load(tmp_path / "theirs.npz")) == ["mass"]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_ever_unpickled(model, tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "pickled").write_bytes(pickle.dumps(trap))
    model.save(tmp_path / "laced")
    rewrite(tmp_path / "laced", lambda header, arrays: arrays.update(extra=np.array([trap])))
    for name in ("pickled", "laced"):
        with pytest.raises(pe.InputError):
            pe.load_model(tmp_path / name)
    assert not trap.path.exists()


def test_a_damaged_oversized_or_newer_file_is_refused(model, tmp_path, monkeypatch):
    path = tmp_path / "model"
    model.save(path)
    whole = path.read_bytes()
    middle = len(whole) * 3 // 4
    for contents in (b"", whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        path.write_bytes(contents)
        with pytest.raises(pe.InputError, match="damaged"):
            pe.load_model(path)
    for name in model.arrays.keys() - {"trend"}:  # which is whole at any length
        path.write_bytes(whole)
        rewrite(path, lambda header, arrays, name=name: arrays.update({name: arrays[name][:-1]}))
        with pytest.raises(pe.InputError, match="damaged"):
            pe.load_model(path)
    rewrite(path, lambda header, arrays: header.update(popengine_model_format=2))
    with pytest.raises(pe.InputError, match="Upgrade popengine"):
        pe.load_model(path)
    path.write_bytes(whole)
    monkeypatch.setattr(file, "MAX_BYTES", 100)
    with pytest.raises(pe.InputError, match="over the limit"):
        pe.load_model(path)


@pytest.mark.parametrize("link", [0 << 6 | 1, 2**25 << 6 | 1, 1 << 6 | 60, 0])
def test_a_tree_that_would_loop_or_read_out_of_bounds_is_refused(forest, tmp_path, link):
    forest.save(tmp_path / "model")
    rewrite(tmp_path / "model", lambda header, arrays: arrays["nodes"].__setitem__(0, link << 32 | 2**31))
    with pytest.raises(pe.InputError, match="leads nowhere"):
        pe.load_model(tmp_path / "model")
