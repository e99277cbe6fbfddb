import astropy.cosmology.units as cu
import astropy.units as u
import pytest
from astropy.cosmology import Planck15

import popengine as pe
from popengine.columns import STANDARD, density_name, density_radius
from popengine.simulation import Cosmology, Simulation, as_cosmology
from popengine.units import to_stored

AT_Z1 = Simulation(redshift=1, cosmology=Cosmology(h=0.5))


@pytest.mark.parametrize(
    ("value", "column", "expected"),
    [
        (3, "position", 3),
        ("3", "position", 3),
        ("3 Mpc/h", "position", 6),
        ("3Mpc / h", "position", 6),
        ("3 h^-1 Mpc", "position", 6),
        ("3000 ckpc/h", "position", 6),
        ("3 pMpc", "position", 6),
        ("3 mpc", "position", 3),
        (3 * u.Mpc / cu.littleh, "position", 6),
        (3000 * u.kpc, "position", 3),
        ("8 ckpc/h", "half_mass_radius", 8),
        ("8 pkpc/h", "half_mass_radius", 16),
        ("1e10 Msun/h", "mass", 2e10),
        ("2 M_sun", "mass", 2),
        (2 * u.Unit("1e10 Msun"), "mass", 2e10),
        ("1000 m/s", "vmax", 1),
    ],
)
def test_values_convert_to_the_stored_unit(value, column, expected):
    assert to_stored(value, STANDARD[column], AT_Z1, name=column) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("3 Mpc/h", "h is not known"),
        ("3 pMpc", "needs the redshift"),
        ("3 Msun", "convertible to Mpc"),
        ("3 furlongs", "cannot read the unit"),
        ("3 dex(Mpc)", "cannot read the unit"),
        ("1,5 Mpc", "must be a number"),
        (float("nan"), "must be a number"),
        ([1, 2], "must be a number"),
        (None, "must be a number"),
    ],
)
def test_a_length_that_cannot_be_converted_is_refused(value, message):
    with pytest.raises(pe.InputError, match=message):
        to_stored(value, STANDARD["position"], Simulation(), name="length")


@pytest.mark.parametrize(
    "given", [Planck15, "Planck15", {"H0": 67.74, "Om0": 0.3075}, {"h": 0.6774, "Omega_m": 0.3075}]
)
def test_a_cosmology_is_taken_as_people_write_it(given):
    cosmology = as_cosmology(given)
    assert (cosmology.h, cosmology.omega_m) == pytest.approx((0.6774, 0.3075))


@pytest.mark.parametrize("given", [{"h": 67.7}, {"hubble": 0.7}, "Planck99", 0.7])
def test_a_wrong_cosmology_is_refused(given):
    with pytest.raises(pe.InputError, match="cosmology"):
        as_cosmology(given)


@pytest.mark.parametrize(("radius", "name"), [(2.0, "density_2mpc"), (0.5, "density_0p5mpc"), (10, "density_10mpc")])
def test_a_density_is_named_for_its_radius(radius, name):
    assert (density_name(radius), density_radius(name)) == (name, radius)
