"""What is particular to one finder's format."""

import h5py
import numpy as np
import pytest

import popengine as pe
from popengine.report.summary import catalogue_summary
from tests import halo_writers as writers
from tests.halo_writers import HALOS
from tests.twins import by_id


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


def test_what_eagle_leaves_in_doubt_is_absent_until_stated(folder, new_path):
    halos = pe.ingest(writers.write_eagle(folder, 1.0)[0], new_path())
    assert not {"vmax_radius", "potential_energy"} & set(halos)
    assert "vmax_radius is left out until `units` names it" in catalogue_summary(halos)["note"]
    assert (halos.provenance.stellar_aperture, halos.provenance.physics) == ("30 kpc", "hydro")
    today = pe.ingest(writers.write_eagle(folder, 0.0)[0], new_path())
    np.testing.assert_allclose(by_id(today, "vmax_radius"), HALOS["vmax_radius"], rtol=1e-6)


def test_gadget4s_radii_can_be_declared_comoving(folder, new_path):
    halos = pe.ingest(writers.write_gadget(folder, 1.0, version4=True)[0], new_path(), units={"vmax_radius": "cMpc/h"})
    np.testing.assert_allclose(by_id(halos, "vmax_radius"), HALOS["vmax_radius"] / 2, rtol=1e-6)


def test_lgadget_asks_for_what_its_files_lack(folder, new_path):
    source, options = writers.write_lgadget(folder, 1.0)
    with pytest.raises(pe.InputError, match=r"State box_size, redshift, cosmology.*particle_mass"):
        pe.ingest(source, new_path())
    with pytest.raises(pe.InputError, match="unit of position, host_m200c is not stated"):
        pe.ingest(source, new_path(), **options | {"units": None})
    with pytest.raises(pe.InputError, match="may depend on the redshift"):
        pe.ingest(source, new_path(), **options | {"redshift": None})
    units = {name: options["units"][name] for name in ("position", "host_m200c")}
    halos = pe.ingest(source, new_path(), **options | {"units": units})
    assert not {"half_mass_radius", "vmax_radius", "potential_energy"} & set(halos)


def test_soaps_masked_zeros_are_missing_and_its_other_zeros_are_real(folder, new_path):
    source, _ = writers.write_soap(folder, 1.0)
    particles = np.rint(HALOS["mass"] / writers.PARTICLE)
    with h5py.File(next(folder.iterdir()), "a") as file:
        file["BoundSubhalo/NumberOfDarkMatterParticles"], sfr = (
            particles,
            file["ExclusiveSphere/30kpc/StarFormationRate"],
        )
        sfr[:] = 0
        sfr.attrs.update({"Masked": True, "Mask Threshold": 2000})
        sfr.attrs["Mask Datasets"] = ["BoundSubhalo/NumberOfDarkMatterParticles"]
    np.testing.assert_array_equal(by_id(pe.ingest(source, new_path()), "sfr"), np.where(particles < 2000, np.nan, 0))


def test_a_finders_column_can_be_replaced_or_rescaled(folder, new_path):
    source, _ = writers.write_rockstar_list(folder, 1.0)
    halos = pe.ingest(source, new_path(), columns={"mass": "M200c"}, units={"virial_ratio": "2"})
    np.testing.assert_allclose(by_id(halos, "mass", "virial_ratio"), [writers.M200C, 2 * HALOS["virial_ratio"]], 1e-6)
    assert halos.provenance.mass_definition == "M200c"


def test_a_rockstar_mass_of_another_definition_gives_no_virial_radius(folder, new_path):
    source, _ = writers.write_rockstar_list(folder, 1.0)
    path = folder / "out_7.list"
    path.write_text(path.read_text().replace("Mvir", "M200b").replace("Rvir", "R200b"))
    halos = pe.ingest(source, new_path())
    assert (halos.provenance.mass_definition, "virial_radius" in halos.columns) == ("M200b", False)
    np.testing.assert_array_equal(by_id(halos, "is_satellite"), HALOS["is_satellite"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: [*lines[:9], "0.4" + lines[9][3:]], "mix snapshots.*0.4 in line 10 of hlist"),
        (lambda lines: [*lines[:3], "12\n", "#tree 5\n", *lines[3:]], "merger trees"),
        (lambda lines: [*lines[:-1], lines[-1][:-3]], "hlist.*truncated"),
        (lambda lines: [*lines[:3], "#Scale: Scale fac"], "header of .*hlist.* is truncated"),
    ],
)
def test_an_hlist_must_be_one_whole_snapshot(folder, new_path, spoil, message):
    source, _ = writers.write_hlist(folder, 1.0)
    path = next(folder.iterdir())
    path.write_text("".join(spoil(path.read_text().splitlines(keepends=True))))
    with pytest.raises(pe.InputError, match=message):
        pe.ingest(source, new_path())


def test_without_subhaloes_statistics_must_be_asked_for_centrals(folder, new_path):
    halos = pe.ingest(writers.write_compaso(folder, 1.0)[0], new_path())
    assert "NONE" in catalogue_summary(halos)["subhaloes"]
    bins, pairs = {"log_edges": [9, 13], "column": "mass"}, {"rp_edges": [0.01, 1], "pi_max": 5, "jackknife": 0}
    for measure in (lambda **o: pe.mass_function(halos, **bins, **o), lambda **o: pe.wp(halos, **pairs, **o)):
        with pytest.raises(pe.InputError, match=r"CompaSO has no subhaloes.*is_satellite"):
            measure(where={"mass": (1e9, None)})
        assert measure(where={"is_satellite": False}).meta["galaxies"] == len(halos)


def test_a_virial_ratio_that_looks_halved_is_read_only_once_its_unit_is_stated(tmp_path, monkeypatch):
    true = HALOS["virial_ratio"]
    monkeypatch.setitem(HALOS, "virial_ratio", true / 2)
    source, _ = writers.write_rockstar_blocks(tmp_path, 0)
    doubtful = pe.ingest(source, tmp_path / "a")
    assert not {"virial_ratio", "potential_energy"} & set(doubtful)
    assert "looks halved" in doubtful.header.ingested.notes[0]
    doubled = pe.ingest(source, tmp_path / "b", units={"virial_ratio": "2"})
    np.testing.assert_allclose(by_id(doubled, "virial_ratio"), true, rtol=1e-6)
