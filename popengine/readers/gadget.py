"""The headers and code units of the Gadget family's HDF5 files: Gadget, AREPO, GIZMO and EAGLE."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py

from popengine.errors import InputError, listed
from popengine.readers.hdf5 import attributes
from popengine.simulation import Provenance, Simulation

# The codes' own constants: with modern ones, their unit of mass would not be exactly 1e10 Msun.
IN_CGS = {"kpc": 3.085678e21, "Msun": 1.989e33, "km/s": 1e5}
_UNIT_NAMES = {"kpc": "UnitLength_in_cm", "Msun": "UnitMass_in_g", "km/s": "UnitVelocity_in_cm_per_s"}
_COSMOLOGY = {"h": "HubbleParam", "omega_m": "Omega0", "omega_lambda": "OmegaLambda", "omega_b": "OmegaBaryon"}

SHARED = ("BoxSize", "Redshift", "HubbleParam")
"""What all files of one output have in their settings, and agree on."""


def read_settings(file: h5py.File) -> dict[str, Any]:
    """The header's attributes, over the run's parameters and units."""
    return attributes(file, "Units") | attributes(file, "Parameters") | attributes(file, "Header")


def required(settings: Mapping[str, Any], names: tuple[str, ...], path: Path) -> dict[str, Any]:
    if lacking := [name for name in names if name not in settings]:
        raise InputError(f"The header of {path} lacks {listed(lacking)}.")
    return {name: settings[name] for name in names}


def in_units_of(cgs: float, unit: str) -> float:
    return float(f"{cgs / IN_CGS[unit]:.6g}")


def _scale(settings: Mapping[str, Any], unit: str) -> float | None:
    return in_units_of(settings[_UNIT_NAMES[unit]], unit) if _UNIT_NAMES[unit] in settings else None


def code_unit(settings: Mapping[str, Any], unit: str, written: str) -> str | None:
    """As "1000 ckpc/h", for the `unit` kpc `written` ckpc/h. None where the file does not say, and the user must."""
    scale = _scale(settings, unit)
    return None if not scale else written if scale == 1 else f"{scale:g} {written}"


def gadget_simulation(
    settings: Mapping[str, Any], provenance: Provenance, *, particle_mass: float | None, partial: bool
) -> Simulation:
    """`particle_mass` is in the run's unit."""
    fields = {
        "redshift": round(settings["Redshift"], 12),  # z = 0 is written as 2e-16
        "cosmology": {ours: settings.get(theirs) for ours, theirs in _COSMOLOGY.items()},
        "partial": partial,
    }
    simulation, h = Simulation.checked(fields, name="the header"), settings["HubbleParam"]
    kpc, msun = _scale(settings, "kpc"), _scale(settings, "Msun")
    return simulation.replace(
        box_size=(kpc and settings["BoxSize"] * kpc / 1000 / h) or None,
        provenance=provenance.replace(particle_mass=particle_mass * msun / h if particle_mass and msun else None),
    )
