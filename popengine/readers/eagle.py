"""SUBFIND as EAGLE writes it. Each dataset gives its powers of h and of the scale factor, some of them wrongly."""

from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
import numpy as np

from popengine.readers.finder import Offer, entry, is_nonzero, measured, same
from popengine.readers.gadget import in_units_of
from popengine.readers.hdf5 import attributes
from popengine.readers.subfind import Contents, SubfindReader

_SCALING = ("CGSConversionFactor", "h-scale-exponent", "aexp-scale-exponent")
_APERTURE = "ApertureMeasurements/{}/030kpc"
_DARK, _GAS, _STARS = 1, 0, 4


class EagleReader(SubfindReader):
    def describe(self, subhalos: h5py.Group, groups: h5py.Group, settings: dict[str, Any]) -> Contents:
        scale_factor = 1 / (1 + settings["Redshift"])

        def offer(name: str, unit: str, make: Callable[..., np.ndarray] = same, *, as_stored: bool = False) -> Offer:
            """In a physical `unit`; or `as_stored`, without the dataset's power of the scale factor."""
            found = attributes(groups.file, name) if name.startswith("FOF/") else attributes(subhalos, name)
            if not found.keys() >= set(_SCALING):
                return Offer((name,), None, make)
            cgs, h_power, a_power = (found[key] for key in _SCALING)
            scale = in_units_of(cgs, unit) * (1 if as_stored else scale_factor**a_power)
            frame = "" if unit != "kpc" else "c" if name == "CentreOfPotential" else "p"
            return Offer((name,), f"{scale:.9g} {frame}{unit}" + f" h^{h_power:g}" * bool(h_power), make)

        energies = ("TotalEnergy", "KineticEnergy", *["ThermalEnergy"] * ("ThermalEnergy" in subhalos))
        offers = {
            "position": offer("CentreOfPotential", "kpc", as_stored=True),
            "velocity": offer("Velocity", "km/s"),
            "mass": offer("Mass", "Msun", measured),
            # It is physical, though its attribute says otherwise.
            "half_mass_radius": offer("HalfMassRad", "kpc", _of_dark_matter, as_stored=True),
            "vmax": offer("Vmax", "km/s", measured),
            "vmax_radius": offer("VmaxRadius", "kpc", measured),
            "potential_energy": Offer(energies, None, _potential_energy),
            "is_satellite": Offer(("SubGroupNumber",), "", is_nonzero),
            "host_m200c": offer("FOF/Group_M_Crit200", "Msun", measured),
        }
        self.unsettled = {"potential_energy": "EAGLE does not say whether it counts each pair of particles once"}
        if settings["Redshift"] > 1e-3:
            self.unsettled["vmax_radius"] = "EAGLE mislabels some radii, so write cMpc/h or pMpc/h"
            if attributes(subhalos, "Vmax").get("aexp-scale-exponent"):
                self.unsettled["vmax"] = "EAGLE's documentation doubts its power of the scale factor"
        particle_mass = float(settings["MassTable"][_DARK]) if "MassTable" in settings else None
        # A run without baryons may have their datasets, full of zeros.
        if "MassType" not in subhalos or not subhalos["MassType"][: 2**16].reshape(-1, 6)[:, [_GAS, _STARS]].any():
            if particle_mass and {"Mass", "SubLength"} <= subhalos.keys():
                stored, counted = subhalos["Mass"][: 2**10], subhalos["SubLength"][: 2**10] * particle_mass
                if not np.allclose(stored, counted, rtol=0.01):
                    self.unsettled["mass"] = "Mass is not SubLength times the particle mass, so perhaps map that"
            return Contents(offers, particle_mass, None)

        def within(quantity: str, whole: str) -> str:
            return _APERTURE.format(quantity) if _APERTURE.format(quantity) in subhalos else whole

        masses = within("Mass", "MassType")
        offers |= {
            "stellar_mass": offer(masses, "Msun", partial(entry, _STARS)),
            "gas_mass": offer(masses, "Msun", partial(entry, _GAS)),
            "black_hole_mass": offer("BlackHoleMass", "Msun"),
            # Its attribute is wrong too.
            "stellar_velocity_dispersion": offer(within("VelDisp", "StellarVelDisp"), "km/s", as_stored=True),
            "sfr": Offer((within("SFR", "StarFormationRate"),), "Msun / yr"),
            "metallicity": Offer(("Stars/Metallicity",)),
        }
        return Contents(offers, particle_mass, "bound" if masses == "MassType" else "30 kpc")


def _of_dark_matter(by_type: np.ndarray) -> np.ndarray:
    return measured(entry(_DARK, by_type))


def _potential_energy(total: np.ndarray, *others: np.ndarray) -> np.ndarray:
    return measured(total - sum(others))
