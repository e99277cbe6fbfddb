import numpy as np
import pytest

import popengine as pe
from popengine import population
from tests.twins import assert_same_rows, by_id


def test_galaxies_are_the_models_predictions_for_any_chunking(box, model, new_path):
    rechunked = pe.ingest(box, new_path(), chunk_rows=611)
    for mode in model.modes:
        galaxies = pe.populate(box, model, new_path(), mode=mode, seed=3)
        for name, values in model.predict(box, mode=mode, seed=3).items():
            np.testing.assert_array_equal(galaxies[name], values)
        assert_same_rows(pe.populate(rechunked, model, new_path(), mode=mode, seed=3), galaxies)


def test_a_model_draws_by_default_if_it_can(box, forest, network, new_path):
    assert (pe.populate(box, forest, new_path())["gas_mass"] == 0).any()
    cannot_draw = network.extended(trend=None)
    assert pe.populate(box, cannot_draw, new_path()).header.galaxies.mode == "mean"
    with pytest.raises(pe.InputError, match="no mode draw"):
        pe.populate(box, cannot_draw, new_path(), mode="draw")


def test_haloes_outside_the_selection_or_without_a_feature_get_no_galaxy_and_are_counted(box, model, ingest, new_path):
    table = {name: box[name][:6].compute() for name in box if name != "id"}
    table["mass"] = np.array([9.99e9, 1e10, 1e12, np.nan, 1e11, 1e9])
    table["vmax"][4:] = np.nan
    galaxies = pe.populate(
        ingest(table, chunk_rows=1), model, new_path(), accept=set(model.features) - {"is_satellite"}
    )
    assert [galaxies.counts[key] for key in ("galaxies", "outside_selection", "feature_missing")] == [2, 3, 1]
    assert pe.open_catalogue(galaxies.path).counts == galaxies.counts
    for values in by_id(galaxies, *model.targets):
        assert np.flatnonzero(~np.isnan(values)).tolist() == [1, 2]
    for result in (
        pe.wp(galaxies, rp_edges=[0, 49], pi_max=49),
        pe.mass_function(galaxies, column="mass", log_edges=[8, 15]),
    ):
        assert (result.meta["galaxies"], result.meta["skipped"]) == (2, 4)


def test_a_new_column_hides_its_namesake(forest, new_path):
    hydro = pe.synthetic_box(new_path(), box_size=20, galaxies=True)
    galaxies = pe.populate(hydro, forest, new_path())
    np.testing.assert_array_equal(galaxies.parent["stellar_mass"], hydro["stellar_mass"])
    assert (galaxies["stellar_mass"] != hydro["stellar_mass"]).mean() > 0.9


def test_a_partial_catalogue_is_populated_but_refuses_statistics(box, forest, new_path):
    galaxies = pe.populate(pe.ingest(box, new_path(), partial=True), forest, new_path())
    assert galaxies.counts["galaxies"] == len(box)
    with pytest.raises(pe.InputError, match="partial"):
        pe.mass_function(galaxies, log_edges=[9, 10])
    with pytest.raises(pe.InputError, match="partial"):
        pe.wp(galaxies, rp_edges=[1, 2], pi_max=5)


def test_an_empty_catalogue_gives_no_galaxies(box, forest, new_path):
    galaxies = pe.populate(pe.ingest(box, new_path(), where={"mass": (1e20, None)}), forest, new_path())
    assert (len(galaxies["sfr"].compute()), galaxies.counts["galaxies"]) == (0, 0)


def test_a_model_is_loaded_once_however_many_chunks_there_are(box, forest, new_path, monkeypatch):
    loads = []
    monkeypatch.setattr(population, "shares_memory", lambda: False)
    monkeypatch.setattr(population, "load_model", lambda path: loads.append(path) or pe.load_model(path))
    pe.populate(box, forest, new_path())
    assert len(loads) == 1 < box.header.chunk_count


def test_another_seed_or_model_is_another_recipe(box, forest, network, tmp_path):
    forest.save(tmp_path / "model")
    first = pe.populate(box, tmp_path / "model", tmp_path / "g")
    assert pe.populate(box, forest, tmp_path / "g").fingerprint == first.fingerprint
    for other, seed in [(forest, 1), (network, 0)]:
        with pytest.raises(pe.InputError, match="made another way"):
            pe.populate(box, other, tmp_path / "g", seed=seed)


def test_a_missing_feature_is_named(forest, ingest, new_path):
    with pytest.raises(pe.InputError, match=r"needs half_mass_radius, speed.*features: \[mass\]"):
        pe.populate(ingest({"position": [[1, 1, 1]], "mass": [1e11]}), forest, new_path())


def test_what_a_synthetic_model_makes_is_synthetic(box, forest, ingest, new_path):
    halos = ingest({name: box[name][:9].compute() for name in box})
    assert not halos.provenance.synthetic
    assert pe.mass_function(pe.populate(halos, forest, new_path()), log_edges=[8, 9]).meta["synthetic"]
