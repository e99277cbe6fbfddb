"""Files as their finders wrote them, against the values listed with them."""

import numpy as np
import pytest

import popengine as pe
from popengine.report.summary import catalogue_summary
from tests.twins import by_id, separations

ABACUS = "abacus_compaso/*/Mini_N64_L32/halos/z0.000/"


@pytest.fixture
def read(data, new_path):
    return lambda files, **options: pe.ingest(data / "formats" / files, new_path(), **options)


def largest(halos, *names):
    return [np.nanmax(halos[name].compute()) for name in names]


def test_a_gadget4_chunk(read):
    with pytest.raises(pe.InputError, match="1 of the output's 20"):
        read("subfind_gadget4/hcai-chunk19")
    halos = read("subfind_gadget4/hcai-chunk19", partial=True, columns={"group_length": "Group/GroupLen"})
    assert (len(halos), halos.box_size, *largest(halos, "mass")) == pytest.approx((2131, 738.1163, 2.651731e13))
    # 239 hosts are in another chunk, and 37 have no overdensity mass.
    assert halos.header.ingested.missing == {"group_length": 239, "host_m200c": 239 + 37}


def test_a_rockstar_list_and_its_parents(read):
    halos = read("rockstar/box100-64cube/out_64.list")
    assert (len(halos), halos.box_size, *largest(halos, "mass")) == pytest.approx((342, 143.8849, 6.574676e14))
    position, radius, satellite, m200c = by_id(halos, "position", "virial_radius", "is_satellite", "m200c")
    distance = 1000 * np.linalg.norm(separations(position, position, halos.box_size), axis=2)
    np.testing.assert_array_equal(satellite, ((distance < radius) & (radius > radius[:, None])).any(axis=1))
    assert (satellite.sum(), np.isnan(m200c).sum()) == (16, 19)
    assert len(read("rockstar/box100-64cube/out_0.list")) == 0


def test_an_hlist(read):
    files = "consistent_trees/*/*.list"
    halos = read(files, cosmology={"omega_b": 0.048})
    found = (len(halos), halos.box_size, 1 / (1 + halos.redshift), *largest(halos, "mass"))
    assert found == pytest.approx((436, 367.6471, 0.07812, 2.575e10))
    assert halos.header.ingested.flagged == {"is_satellite": 4, "is_phantom": 34}
    assert (halos.cosmology.omega_m, halos.cosmology.omega_b) == (0.307115, 0.048)
    assert "averaged" in halos.provenance.tidal_force
    instant = read(files, columns={"tidal_force": "Tidal_Force"}, cosmology={"h": 0.678})
    assert (*largest(instant, "tidal_force"), instant.box_size) == pytest.approx((4.20881, 250 / 0.678))
    assert "instantaneous" in instant.provenance.tidal_force
    assert len(read(files, where={"is_phantom": False})) == 436 - 34


def test_soap_without_a_header(read):
    with pytest.raises(pe.InputError, match="State box_size"):
        read("swift_soap/flamingo-subset")
    halos = read("swift_soap/flamingo-subset", box_size=1000)
    assert (len(halos), halos.redshift, *largest(halos, "m200c")) == pytest.approx((2016, 0.35, 7.208e13))
    assert (set(halos), halos.header.ingested.missing) == ({"id", "position", "m200c"}, {"m200c": 530})


def test_compaso_and_its_particles(read):
    halos = read(ABACUS + "halo_info/*.asdf")
    found = (len(halos), halos.box_size, *largest(halos, "mass", "vmax"))
    assert found == pytest.approx((380, 47.5059, 1.683088e14, 848.127), rel=1e-6)
    assert catalogue_summary(halos)["dropped"] == "1 merged into others by cleaning"
    assert len(read(ABACUS + "halo_info/*.asdf", format="compaso-uncleaned")) == 381
    particles = read(ABACUS + "*_rv_A/*.asdf")
    assert len(particles) == 7774
    assert particles["mass"].sum().compute() == pytest.approx(262_144 * halos.provenance.particle_mass, rel=0.02)
    # The particles crowd where the haloes are, so the two share their origin.
    mass, position, radius = by_id(halos, "mass", "position", "virial_radius")
    distance = np.linalg.norm(separations(position[[mass.argmax()]], by_id(particles, "position"), 47.5059), axis=2)
    within = particles["mass"].max().compute() * (distance < radius[mass.argmax()] / 1000).sum()
    assert within == pytest.approx(mass.max(), rel=0.2)
    for files, message in [("halo_rv_A/*.asdf", "needs the field_rv_A"), ("halo_info/*[01].asdf", "2 of the")]:
        with pytest.raises(pe.InputError, match=message):
            read(ABACUS + files)


@pytest.mark.parametrize(("number", "redshift"), [(2, 2.02007), (4, 0)])
def test_a_gadget4_snapshot(read, number, redshift):
    particles = read(f"snapshot_hdf5/gadget4-lcdm-gas/snapshot_00{number}.hdf5")
    found = (len(particles), particles.box_size, particles.redshift, *largest(particles, "mass"))
    assert found == pytest.approx((32_768, 71.4286, redshift, 3.932571e11), rel=1e-6)


def test_a_gizmo_snapshot_asks_for_its_units(read):
    files, units = "snapshot_hdf5/gizmo-fire-4files", {"position": "ckpc/h", "mass": "1e10 Msun/h"}
    with pytest.raises(pe.InputError, match="unit of position, mass is not stated"):
        read(files)
    fine, every = read(files, units=units), read(files, units=units, zoom=True)
    assert (len(fine), fine.partial, len(every), every.partial) == (40, True, 80, False)
    assert (fine.box_size, *largest(fine, "mass")) == pytest.approx((60 / 0.702, 2.4697101e4 / 0.702))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("subfind_gadget4/fof-only", "no SUBFIND subhaloes"),
        ("snapshot_hdf5/arepo-zoom-reduced", "no dark matter"),
        ("snapshot_hdf5/gadget4-lcdm-gas", "different outputs"),
        ("rockstar/box100-64cube/*.list", "different outputs"),
        ("virgo_sql_csv/*/*.csv", "unit of position is not stated.*box_size"),
    ],
)
def test_what_cannot_be_read_is_refused(read, files, message):
    with pytest.raises(pe.InputError, match=message):
        read(files)


def test_a_database_export_of_many_snapshots(read):
    options = {"box_size": "62.5 Mpc/h", "cosmology": {"h": 0.73}, "units": {"position": "Mpc/h"}}
    options["columns"] = {"id": "haloId", "parent_id": "firstHaloInFOFgroupId"}
    with pytest.raises(pe.InputError, match="mix snapshots: snapNum is 45 at first, but 38 in line 28"):
        read("virgo_sql_csv/*/*.csv", **options)
    halos = read("virgo_sql_csv/*/*.csv", where={"snapNum": (63, 64)}, **options)
    assert (len(halos), halos.header.ingested.read) == (161, 12_920)
    np.testing.assert_array_equal(halos["is_satellite"], halos["id"] != halos["parent_id"])


def test_eagles_positions_are_transposed(read):
    assert len(read("../eagle/l50_subhalo_positions.npy", box_size=50)) == 295_997
