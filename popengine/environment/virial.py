"""A halo's virial radius and temperature, and the cosmology that they need."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from popengine.errors import InputError, listed
from popengine.simulation import Simulation

DERIVED_RADIUS = "from mass, at the overdensity of Bryan & Norman (1998)"

_G = 4.300917e-6  # kpc (km/s)^2 / Msun
_CRITICAL_DENSITY = 277.5366  # h^2 Msun / kpc^3, today
_KELVIN = 0.59 * 121.2135 / 2  # mu m_H / 2k, for each (km/s)^2


def known_redshift(simulation: Simulation, *, needed_by: str) -> float:
    if simulation.redshift is None:
        raise InputError(f"{needed_by} needs the haloes' redshift. Ingest them with `redshift`.")
    return simulation.redshift


def matter_share(omega_m: float, redshift: float) -> float:
    """Omega_m(z), in a flat universe."""
    matter = omega_m * (1 + redshift) ** 3
    return matter / (matter + 1 - omega_m)


def overdensity(omega_m: float, redshift: float) -> float:
    """Of a virialised halo, over the mean density of matter (Bryan & Norman 1998)."""
    x = matter_share(omega_m, redshift) - 1
    return (18 * math.pi**2 + 82 * x - 39 * x**2) / (1 + x)


def virial_temperature(mass: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """In K, from Msun and physical kpc (Sullivan et al. 2018, equation 10). NaN unless both are above zero."""
    return _KELVIN * _G * np.where(mass > 0, mass, np.nan).astype(np.float64) / np.where(radius > 0, radius, np.nan)


@dataclass(frozen=True)
class VirialRadii:
    """In physical kpc: a catalogue's own, or else those that its masses imply."""

    density: float | None  # inside the radius, in Msun / kpc^3; None where the catalogue has radii

    @classmethod
    def of(cls, simulation: Simulation, columns: Collection[str]) -> "VirialRadii":
        if "virial_radius" in columns:
            return cls(None)
        h, omega_m = simulation.cosmology.h, simulation.cosmology.omega_m
        if h is None or omega_m is None:
            lacking = [name for name, value in [("h", h), ("omega_m", omega_m)] if value is None]
            raise InputError(
                f"The haloes have no virial_radius, and deriving it from mass needs {listed(lacking)}. Ingest them "
                "with that column, or with `cosmology`."
            )
        redshift = known_redshift(simulation, needed_by="A virial radius")
        return cls(overdensity(omega_m, redshift) * omega_m * _CRITICAL_DENSITY * h**2 * (1 + redshift) ** 3)

    def __call__(self, read: Callable[[str], np.ndarray]) -> np.ndarray:
        if self.density is None:
            return read("virial_radius").astype(np.float64)
        return np.cbrt(read("mass").astype(np.float64) / (4 / 3 * np.pi * self.density))
