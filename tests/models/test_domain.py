import numpy as np
import pytest

import popengine as pe
from popengine.models.completeness import complete_above, find_completeness
from tests.twins import by_id


@pytest.fixture
def changed(box, new_path):
    """The box with some columns multiplied, and other metadata."""

    def changed(factors=(), **options):
        table = {name: box[name].compute() * dict(factors).get(name, True) for name in box}
        return pe.ingest(table, new_path(), box_size=50, **options)

    return changed


def test_haloes_are_judged_jointly_in_mass_status_and_host(tng_forest):
    kinds = {  # TNG's table has only groups and their satellites
        "a small satellite of a group": (1e11, True, 1e13, False),
        "the central of a group": (1.2e13, False, 1e13, False),
        "a small central": (1e11, False, 1e11, True),
        "a satellite of a small host": (2e10, True, 3e11, True),
        "a satellite of a huge cluster": (1e11, True, 3e15, True),
        "a huge central": (3e15, False, 3e15, True),
    }
    mass, is_satellite, host, expected = map(np.array, zip(*kinds.values(), strict=True))
    table = dict.fromkeys(tng_forest.features, np.full(6, 100.0))
    table |= {"mass": mass, "is_satellite": is_satellite, "host_m200c": host}
    np.testing.assert_array_equal(tng_forest.predict(table)["extrapolated"], expected)


def test_no_halo_that_was_fitted_is_extrapolated_and_context_counts_even_if_it_is_no_feature(isotonic, training_table):
    assert isotonic.predict(training_table)["extrapolated"].mean() < 1e-3
    assert isotonic.predict({"vmax": [100, 100], "mass": [1e11, 1e16]})["extrapolated"].tolist() == [False, True]
    assert isotonic.predict({"vmax": [100, 9000]})["extrapolated"].tolist() == [False, True]


def test_statistics_say_what_share_is_extrapolated(box, training_table, new_path):
    light = pe.train(training_table[training_table["mass"] < 1e12], params={"n_estimators": 5}, evaluate=False)
    galaxies = pe.populate(box, light, new_path())
    stars, marked = by_id(galaxies, "stellar_mass", "extrapolated")
    edges = 10.0 ** np.arange(8, 13)
    shares = np.histogram(stars[marked], edges)[0] / np.histogram(stars, edges)[0]
    np.testing.assert_allclose(pe.mass_function(galaxies, log_edges=np.log10(edges))["extrapolated"], shares)
    assert shares[0] < 0.1 < 0.9 < shares[-1]
    found = pe.wp(galaxies, rp_edges=[1, 2], pi_max=5, where={"stellar_mass": (1e10, None)})
    assert found["extrapolated"][0] == marked[stars >= 1e10].mean()
    assert galaxies.counts["extrapolated"] == marked.sum()


def test_completeness_is_where_the_floor_keeps_95_percent():
    rng = np.random.default_rng(0)
    log_stars = rng.uniform(6, 12, 400_000)
    mass = 10 ** (log_stars + 2 + rng.normal(0, 0.2, len(log_stars)))
    whole = find_completeness(mass, 10**log_stars)
    already_cut = find_completeness(mass[mass > 1e11], 10 ** log_stars[mass > 1e11])
    for limits, log_floor in [(whole, 10), (whole, 12.02), (already_cut, 11)]:
        assert np.log10(complete_above(limits, 10**log_floor)) == pytest.approx(log_floor - 2 + 1.645 * 0.2, abs=0.05)


def test_on_real_data_completeness_agrees_with_a_direct_count(tng, tng_forest):
    limit, stars = complete_above(tng_forest.description.domain.complete_above, 1e11), tng["stellar_mass"]
    below, above = ((tng["mass"][(stars > low) & (stars < 2 * low)] >= 1e11).mean() for low in (limit / 2.5, limit))
    assert below < 0.95 < above


@pytest.mark.parametrize(
    "options",
    [{"provenance": {"particle_mass": "1e9 Msun/h"}}, {"where": {"mass": (1e11, None)}}],
    ids=["particles", "cut"],
)
def test_the_highest_floor_rules_and_bins_below_its_completeness_are_marked(changed, forest, box, new_path, options):
    galaxies = pe.populate(changed(cosmology={"h": 0.5}, **options), forest, new_path())
    mass, stars = by_id(galaxies, "mass", "stellar_mass")
    np.testing.assert_array_equal(np.isnan(stars), mass < 1e11)
    assert (galaxies.counts["unresolved"], galaxies.header.galaxies.mass_floor) == ((mass < 1e11).sum(), 1e11)
    edges = np.arange(8, 11.1, 0.5)
    found, whole = (pe.mass_function(g, log_edges=edges) for g in (galaxies, pe.populate(box, forest, new_path())))
    kept = np.asarray(found["count"] / whole["count"])
    assert found["complete"].any()
    assert (kept[found["complete"]] > 0.93).all()
    assert not found["complete"][kept < 0.8].any()
    for low, complete in [(1e8, False), (None, False), (3e10, True)]:
        assert (
            pe.wp(galaxies, rp_edges=[1, 2], pi_max=5, where={"stellar_mass": (low, None)})["complete"][0] == complete
        )


@pytest.mark.parametrize("factor", [1e-3, 1e3])
@pytest.mark.parametrize("name", ["half_mass_radius", "speed", "vmax", "vmax_radius", "potential_energy", "host_m200c"])
def test_a_feature_in_a_wrong_unit_is_refused_until_it_is_rescaled_or_accepted(
    changed, forest, box, new_path, name, factor
):
    halos, path = changed({name: factor}), new_path()
    with pytest.raises(pe.InputError, match=rf"At fixed mass, {name} is [-+](2\.9|3\.0)\d dex"):
        pe.populate(halos, forest, path)
    assert not list(path.parent.glob(f"{path.name}*"))
    assert pe.populate(halos, forest, new_path(), accept=name).header.galaxies.accepted == [name]
    rescaled = pe.populate(halos, forest, new_path(), mode="mean", rescale={name: 1 / factor})
    assert np.isclose(rescaled["sfr"], forest.predict(box, mode="mean")["sfr"], rtol=1e-3).mean() > 0.99


@pytest.mark.parametrize("factor", [1e-10, 1e-3, 1e3])
def test_mass_in_a_wrong_unit_is_refused(changed, forest, new_path, factor):
    with pytest.raises(pe.InputError, match="unit"):
        pe.populate(changed({"mass": factor}), forest, new_path())


def test_an_energy_of_the_other_sign_is_refused(changed, forest, new_path):
    with pytest.raises(pe.InputError, match="potential_energy has the opposite sign"):
        pe.populate(changed({"potential_energy": -1}), forest, new_path())


def test_a_small_offset_passes_and_is_reported(changed, forest, new_path, caplog):
    offsets = pe.populate(changed({"vmax": 1.12}), forest, new_path()).header.galaxies.offsets
    assert offsets.pop("vmax")["dex"] == pytest.approx(np.log10(1.12), abs=0.005)
    assert len(offsets) == 5
    assert max(abs(offset["dex"]) for offset in offsets.values()) < 0.04
    assert "vmax +0.05 dex" in caplog.text


def test_real_tng100_2_passes_under_a_tng100_1_model_but_not_in_parsecs(data, tng_forest, new_path):
    files = data / "formats" / "subfind_arepo" / "tng100-2-z0-first10"
    galaxies = pe.populate(pe.ingest(files, new_path(), partial=True), tng_forest, new_path())
    assert abs(galaxies.header.galaxies.offsets["vmax"]["dex"]) < 0.01
    wrong = pe.ingest(files, new_path(), partial=True, units={"half_mass_radius": "pc/h"})
    with pytest.raises(pe.InputError, match=r"half_mass_radius is -3\.00 dex"):
        pe.populate(wrong, tng_forest, new_path())


KNOWN = {"finder": "SUBFIND", "mass_definition": "bound", "physics": "hydro"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("finder", {"provenance": {"finder": "Rockstar"}}),
        ("mass_definition", {"provenance": {"mass_definition": "virial"}}),
        ("physics", {"provenance": {"physics": "dmo"}}),
        ("redshift", {"redshift": 1}),
    ],
)
def test_a_known_difference_of_meaning_is_refused_and_an_unknown_one_is_not(changed, new_path, name, options):
    trained_on = changed(provenance=KNOWN, redshift=0)
    model = pe.train(trained_on, features=["mass"], targets=["vmax"], kind="isotonic", evaluate=False)
    for same in ({}, {"provenance": {"finder": "Subfind"}, "redshift": 0.1}):
        assert len(pe.populate(changed(**same), model, new_path()))
    with pytest.raises(pe.InputError, match=rf"its {name} is .*accept=\['{name}'\]"):
        pe.populate(changed(**options), model, new_path())
    assert len(pe.populate(changed(**options), model, new_path(), accept=[name]))


@pytest.mark.parametrize("tracers", ["particles", "heavier haloes"])
def test_densities_of_other_tracers_are_refused(changed, box, new_path, tracers):
    trained_on = pe.densities(box, new_path(), radii=8)
    model = pe.train(trained_on, features=["density_8mpc"], targets=["vmax"], kind="isotonic", evaluate=False)
    cut = changed(where={"mass": (2e10, None)})
    halos = pe.densities(*((box, new_path()) if tracers == "particles" else (cut, new_path())), radii=8, tracers=cut)
    with pytest.raises(pe.InputError, match="the tracers of its density_8mpc are the haloes from 1e"):
        pe.populate(halos, model, new_path())


@pytest.mark.parametrize(
    "options", [{"rescale": {"spin": 2}}, {"rescale": {"vmax": 0}}, {"rescale": 2}, {"accept": ["all"]}]
)
def test_wrong_allowances_are_refused(box, forest, new_path, options):
    with pytest.raises(pe.InputError, match=next(iter(options))):
        pe.populate(box, forest, new_path(), **options)
