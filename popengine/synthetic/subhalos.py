"""From hosts to subhaloes: satellites inside each host, and everyone's NFW structure."""

from typing import NamedTuple

import numpy as np

LEAST_MASS = 1e10  # Msun
_G = 4.30091e-6  # kpc (km/s)^2 / Msun
_CRITICAL_DENSITY = 127.5  # Msun / kpc^3, for h = 0.6777
_SLOPE, _ABUNDANCE, _MOST_OF_HOST = 0.9, 0.05, 0.2  # N(> m) = abundance (m / M)^-slope, up to that share of M
HOST_EXTENT = 1.7  # satellites lie within so many R200c: about R200m

Tile = tuple[np.ndarray, np.ndarray]  # its least and greatest corner


class Subhalos(NamedTuple):
    columns: dict[str, np.ndarray]
    peak_mass: np.ndarray  # before any stripping
    earliness: np.ndarray  # a standard normal that raises concentration and stellar mass together


def mean_satellites(host_mass: np.ndarray) -> np.ndarray:
    return _ABUNDANCE * np.maximum((host_mass / LEAST_MASS) ** _SLOPE - _MOST_OF_HOST**-_SLOPE, 0)


def r200c(mass: np.ndarray) -> np.ndarray:
    """In kpc."""
    return np.cbrt(mass / (4 / 3 * np.pi * 200 * _CRITICAL_DENSITY))


def draw_centrals(rng: np.random.Generator, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each host's M200c, velocity and number of satellites."""
    m200c = mass * 10 ** rng.normal(-0.02, 0.03, len(mass))
    return m200c, rng.normal(0, 300, (len(mass), 3)), rng.poisson(mean_satellites(mass))


def fill_hosts(
    rng: np.random.Generator, position: np.ndarray, mass: np.ndarray, box_size: float, tile: Tile | None
) -> Subhalos:
    """A central for each host, and then the satellites. One that would leave the `tile` is mirrored in its host."""
    m200c, velocity, satellites = draw_centrals(rng, mass)
    host = np.repeat(np.arange(len(mass)), satellites)
    count = len(host)

    rank = rng.uniform(_MOST_OF_HOST**-_SLOPE, (mass[host] / LEAST_MASS) ** _SLOPE)
    bound = np.maximum(mass[host] * rank ** (-1 / _SLOPE), LEAST_MASS)
    # Tides strip more in a heavier host, though no satellite ever rivalled its host.
    tide = np.interp(np.log10(mass[host]), [12, 14.5], [0.17, 0.31])
    retained = np.maximum(np.exp(-rng.gamma(3, tide)), bound / mass[host] / _MOST_OF_HOST)
    radius = r200c(m200c[host])
    # In R200c: the heavier a satellite, the sooner it sinks and merges.
    merged = 0.85 * np.cbrt(bound / retained / mass[host]) + np.interp(np.log10(bound / retained), [12, 13], [0, 0.3])
    distance = merged + (HOST_EXTENT - merged) * rng.random(count) ** 0.9
    direction = rng.normal(size=(count, 3))
    offset = direction * (distance * radius / 1000 / np.linalg.norm(direction, axis=1))[:, None]
    if tile:
        position = position.clip(*tile)
        offset[(position[host] + offset < tile[0]) | (position[host] + offset > tile[1])] *= -1
    orbit = rng.normal(size=(count, 3)) * np.sqrt(_G * m200c[host] / radius / 2)[:, None]

    mass, retained = np.append(mass, bound), np.append(np.ones(len(mass)), retained)
    earliness = rng.normal(size=len(mass))
    columns = {
        "position": np.concatenate([position, (position[host] + offset) % box_size]),
        "velocity": np.concatenate([velocity, velocity[host] + orbit]),
        "mass": mass,
        "host_m200c": np.append(m200c, m200c[host]),
        "is_satellite": np.arange(len(mass)) >= len(m200c),
        **_structure(rng, mass, retained, earliness),
    }
    return Subhalos(columns, mass / retained, earliness)


def _structure(
    rng: np.random.Generator, mass: np.ndarray, retained: np.ndarray, earliness: np.ndarray
) -> dict[str, np.ndarray]:
    peak_mass, stripped = mass / retained, np.log(retained)
    radius = r200c(peak_mass)
    concentration = 8.3 * np.exp(0.25 * earliness - 0.1 * np.log(peak_mass / 1.5e12))
    enclosed = np.log1p(concentration) - concentration / (1 + concentration)
    noise = rng.normal(size=(3, len(mass)))
    half_mass_radius = radius * 0.72 * np.exp(0.6 * stripped + 0.08 * noise[0]) / concentration**0.3
    return {
        "vmax": np.sqrt(0.216 * concentration / enclosed * _G * peak_mass / radius) * np.exp(0.15 * stripped),
        "vmax_radius": 2.163 * radius / concentration * np.exp(0.45 * stripped + 0.15 * noise[1]),
        "half_mass_radius": half_mass_radius,
        "potential_energy": -0.45 * _G * mass**2 / half_mass_radius * np.exp(0.05 * noise[2]),
    }
