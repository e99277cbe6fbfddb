"""SUBFIND as AREPO writes it (IllustrisTNG, Illustris, CAMELS), and as Gadget-4 does, with nearly the same names."""

from functools import partial
from typing import Any

import h5py
import numpy as np

from popengine.readers.finder import ROW, Offer, entry, is_nonzero, measured
from popengine.readers.gadget import code_unit
from popengine.readers.subfind import Contents, SubfindReader
from popengine.readers.subfind_files import GADGET4


class ArepoReader(SubfindReader):
    def describe(self, subhalos: h5py.Group, groups: h5py.Group, settings: dict[str, Any]) -> Contents:
        is_gadget, is_hydro = self._form == GADGET4, "SubhaloSFR" in subhalos
        mass, speed = code_unit(settings, "Msun", "Msun/h"), code_unit(settings, "km/s", "km/s")
        # Both codes measure physical radii, but only AREPO divides them by the scale factor.
        radius = code_unit(settings, "kpc", "pkpc/h" if is_gadget else "ckpc/h")
        offers = {
            "position": Offer(("SubhaloPos",), code_unit(settings, "kpc", "ckpc/h")),
            "velocity": Offer(("SubhaloVel",), speed),
            "mass": Offer(("SubhaloMass",), mass),
            "half_mass_radius": Offer(("SubhaloHalfmassRad",), radius, measured),
            "vmax": Offer(("SubhaloVmax",), speed, measured),
            "vmax_radius": Offer(("SubhaloVmaxRad",), radius, measured),
            "is_satellite": Offer(("SubhaloRankInGr",), "", is_nonzero)
            if is_gadget
            else Offer((ROW, self._form.central, self._form.host), "", _is_not_central),
            "host_m200c": Offer(("Group/Group_M_Crit200",), mass, measured),
        }
        galaxy = {
            "stellar_mass": Offer(("SubhaloMassType",), mass, partial(entry, 4)),
            "gas_mass": Offer(("SubhaloMassType",), mass, partial(entry, 0)),
            "black_hole_mass": Offer(("SubhaloBHMass",), mass),
            "sfr": Offer(("SubhaloSFR",), "Msun / yr"),
            "metallicity": Offer(("SubhaloStarMetallicity",)),
        }
        return Contents(
            offers | galaxy if is_hydro else offers, _particle_mass(subhalos), "bound" if is_hydro else None
        )


def _is_not_central(row: np.ndarray, central: np.ndarray, host: np.ndarray) -> np.ndarray:
    # For a host in a missing file: a group's subhaloes are consecutive, the central first.
    return np.where(np.isnan(central), np.diff(host, prepend=host[:1]) == 0, row != central)


def _particle_mass(subhalos: h5py.Group) -> float | None:
    """Of the dark matter, in the run's unit. The header does not hold it."""
    if not {"SubhaloMassType", "SubhaloLenType"} <= subhalos.keys() or not subhalos["SubhaloLenType"][0, 1]:
        return None
    return float(subhalos["SubhaloMassType"][0, 1] / subhalos["SubhaloLenType"][0, 1])
