"""The metadata that SWIFT's snapshots and SOAP's catalogues share. Their values hold no h."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from astropy import units as u

from popengine.errors import InputError
from popengine.readers.hdf5 import attributes
from popengine.simulation import Provenance, Simulation

_TO_PHYSICAL = "Conversion factor to physical CGS (including cosmological corrections)"
_LENGTH = "Unit length in cgs (U_L)"
_COSMOLOGY = {"h": "h", "omega_m": "Omega_m", "omega_lambda": "Omega_lambda", "omega_b": "Omega_b"}


def is_swift(file: h5py.File) -> bool:
    return _LENGTH in attributes(file, "Units")


def swift_settings(file: h5py.File) -> dict[str, Any]:
    return attributes(file, "Units") | attributes(file, "Cosmology") | attributes(file, "Header")


def _in_units_of(cgs: float, unit: str) -> float:
    """Rounded, so that SWIFT's constants and astropy's give the same 1e10 Msun."""
    return float(f"{cgs / u.Unit(unit).decompose(u.cgs.bases).scale:.7g}")


def swift_unit(file: h5py.File, name: str, unit: str, *, power: float = 1) -> str | None:
    """What a dataset, to this `power`, is in: a multiple of `unit`, which is physical unless it is cMpc."""
    if (cgs := attributes(file, name).get(_TO_PHYSICAL)) is None:
        return None
    if unit == "cMpc":
        cgs *= 1 + swift_settings(file).get("Redshift", 0)
    return f"{_in_units_of(cgs**power, unit.removeprefix('c')):.7g} {unit}"


def swift_simulation(settings: dict[str, Any], provenance: Provenance, path: Path, *, partial: bool) -> Simulation:
    sides = np.unique(settings.get("BoxSize", []))
    if len(sides) > 1:
        raise InputError(f"The box of {path.name} has sides of {sides.tolist()}, but must be a cube.")
    fields = {
        "box_size": sides[0] * _in_units_of(settings[_LENGTH], "Mpc") if len(sides) and _LENGTH in settings else None,
        "redshift": round(settings["Redshift"], 12) if "Redshift" in settings else None,
        "cosmology": {ours: settings.get(theirs) for ours, theirs in _COSMOLOGY.items()},
        "partial": partial,
        "provenance": provenance,
    }
    return Simulation.checked(fields, name="the header")
