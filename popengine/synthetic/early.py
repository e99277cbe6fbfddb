"""A synthetic box of dwarf haloes during reionization, with made-up gas if asked."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from popengine.catalogue.reading import Catalogue
from popengine.columns import STANDARD
from popengine.environment.prescription import Prescription
from popengine.environment.redshift_grid import is_reionized
from popengine.environment.virial import VirialRadii, virial_temperature
from popengine.errors import InputError, checked_seed
from popengine.files import PathLike
from popengine.models.baryons import cosmic_mean
from popengine.readers.reader import RawColumn, Reader
from popengine.simulation import Cosmology, Provenance, Simulation
from popengine.statistics.gnedin import gnedin
from popengine.synthetic.field import octave_sums
from popengine.transfer.ingestion import DEFAULT_CHUNK_ROWS, ingest
from popengine.units import split_quantity, to_length

_ALGORITHM = 1
_WMAP7 = Simulation(cosmology=Cosmology(h=0.702, omega_m=0.272, omega_lambda=0.728, omega_b=0.045))
_BOX_SIZES, _REDSHIFTS = (3.0, 200.0), (4.0, 20.0)
_TILE, _CELL = 6.4, 0.1  # Mpc
_SHRINKAGE = 25  # the field's structures are so many times smaller than those at z = 0
_BUBBLE = 20.0  # the finest of the field's octaves that reionization follows
_LEAST_MASS = 3e6  # Msun
_LOG_MASS = np.linspace(math.log10(_LEAST_MASS), 13, 601)
_SATELLITES = 0.12  # the share of haloes that seek a host
_HALF_STRIPPED = 3.5  # the T / T_vir at which a made-up halo keeps half of its baryons


class EarlyReader(Reader):
    label = "the synthetic early box"

    def __init__(self, box_size: Any, redshift: Any, *, seed: int = 0, galaxies: bool = False) -> None:
        self._size, self._seed = to_length(box_size, _WMAP7, name="box_size"), checked_seed(seed)
        self._redshift, self._gas = split_quantity(redshift, name="redshift")[0], galaxies
        for name, value, (low, high) in [
            ("box_size", self._size, _BOX_SIZES),
            ("redshift", self._redshift, _REDSHIFTS),
        ]:
            if not low <= value <= high:
                raise InputError(f"{name} is {value:g}, but that of a synthetic early box may be {low:g} to {high:g}.")
        self._tiles = math.ceil(self._size / _TILE)
        gas = ["ionised_fraction", "temperature_ratio", "baryon_fraction"] * galaxies
        self.columns = {
            name: RawColumn(np.dtype(STANDARD[name].dtype or "f4"), (3,) * (name == "position"), STANDARD[name].unit)
            for name in ["position", "mass", "virial_radius", "virial_ratio", "is_satellite", *gas]
        }
        provenance = Provenance(synthetic=True, cut={"mass": (_LEAST_MASS, None)})
        self.simulation = _WMAP7.replace(box_size=self._size, redshift=self._redshift, provenance=provenance)

    def blocks(self, names: Collection[str]) -> range:
        return range(self._tiles**3)

    def read(self, block: int, names: Collection[str]) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self._seed, block, round(1000 * self._redshift)])
        position, mass = self._draw_halos(rng, block)
        radius = VirialRadii.of(self.simulation, ())(lambda _: mass)
        # Each satellite moves to the outskirts of a halo of at least five times its mass.
        host = rng.choice(len(mass), len(mass), p=mass / mass.sum()) if len(mass) else np.empty(0, int)
        is_satellite = (rng.random(len(mass)) < _SATELLITES) & (mass[host] > 5 * mass)
        is_satellite &= ~is_satellite[host]
        direction = rng.normal(size=position.shape)
        reach = radius[host] * (1 + self._redshift) / 1000 * rng.uniform(0.4, 1, len(mass))
        inside = position[host] + direction * (reach / np.linalg.norm(direction, axis=1))[:, None]
        columns = {
            "position": np.where(is_satellite[:, None], inside, position) % self._size,
            "mass": mass,
            "virial_radius": radius,
            "virial_ratio": np.interp(np.log10(mass), [7, 8.3], [0.7, 0.9]) * 10 ** rng.normal(0, 0.06, len(mass)),
            "is_satellite": is_satellite,
        }
        return columns | (self._draw_gas(rng, columns) if self._gas else {})

    def expected_rows(self, names: Collection[str]) -> float:
        return float(self._number_above[0]) * self._size**3

    def locate(self, block: int, row: int) -> str:
        return f"row {row} of synthetic tile {block}"

    def identity(self, names: Collection[str]) -> Any:
        return ["synthetic early", _ALGORITHM, self._size, self._seed, self._redshift]

    def reionization_redshifts(self) -> np.ndarray:
        """A cubic grid, the same for every redshift of one box and seed. Dense regions come first, around z = 8.5."""
        cells = min(round(self._size / (2 * _CELL)), 128)
        axis = (np.arange(cells) + 0.5) * self._size / cells * _SHRINKAGE
        octaves = octave_sums([axis] * 3, self._size * _SHRINKAGE, self._seed)
        field = next(field for spacing, field, _ in octaves if spacing == _BUBBLE)
        return (8.5 + (field - field.mean()) / field.std()).astype(np.float32)

    @property
    def _number_above(self) -> np.ndarray:
        """Per Mpc^3 above each mass: a power law with a cut-off that rises as the box ages."""
        cutoff = 1e10 * 10 ** (-0.3 * (self._redshift - 6))
        return 850 * (10**_LOG_MASS / _LEAST_MASS) ** -0.9 * np.exp(-((10**_LOG_MASS / cutoff) ** 0.35))

    def _draw_halos(self, rng: np.random.Generator, block: int) -> tuple[np.ndarray, np.ndarray]:
        side = self._size / self._tiles
        corner, cells = side * np.array(np.unravel_index(block, (self._tiles,) * 3)), round(side / _CELL)
        axes = [(start + (np.arange(cells) + 0.5) * side / cells) * _SHRINKAGE for start in corner]
        *_, (_, field, variance) = octave_sums(axes, self._size * _SHRINKAGE, self._seed)
        density = np.exp(field.ravel() - variance / 2)
        above = self._number_above
        count = rng.poisson(above[0] * side**3 * density.mean())
        cell = np.unravel_index(rng.choice(len(density), count, p=density / density.sum()), field.shape)
        position = corner + (np.column_stack(cell) + rng.random((count, 3))) * side / cells
        return position, 10 ** np.interp(rng.random(count) * above[0], above[::-1], _LOG_MASS[::-1])

    def _draw_gas(self, rng: np.random.Generator, halos: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        grid, count = self.reionization_redshifts(), len(halos["mass"])
        cell = (halos["position"] / self._size * len(grid)).astype(int) % len(grid)
        virial = virial_temperature(halos["mass"], halos["virial_radius"]) * 10 ** rng.normal(0, 0.08, count)
        state = Prescription().state(virial, is_reionized(grid[tuple(cell.T)], self._redshift))
        kept = gnedin(-1.5 * np.log10(state["temperature_ratio"] / _HALF_STRIPPED), 0, 2)
        kept *= (halos["virial_ratio"] / 0.85) ** 0.7 * 10 ** rng.normal(0, 0.03, count)
        return {
            "ionised_fraction": np.minimum(state["ionised_fraction"] * 10 ** rng.normal(0, 0.08, count), 1),
            "temperature_ratio": state["temperature_ratio"] * 10 ** rng.normal(0, 0.03, count),
            "baryon_fraction": kept * cosmic_mean(self.simulation),
        }


def synthetic_early_box(
    path: PathLike,
    *,
    box_size: Any,
    redshift: float,
    seed: int = 0,
    galaxies: bool = False,
    chunk_rows: int = DEFAULT_CHUNK_ROWS,
    overwrite: bool = False,
) -> Catalogue:
    """Make a synthetic snapshot of reionization: about 800 clustered haloes per Mpc^3 above 3e6 Msun at z = 6.

    Parameters
    ----------
    path
        Where to store the catalogue, which has `mass`, `virial_radius`, `virial_ratio` and `is_satellite`.
    box_size, redshift
        From 3 to 200 comoving Mpc, and from 4 to 20.
    seed
        Snapshots of one `box_size` and seed share their large-scale structure.
    galaxies
        Whether to add a made-up `ionised_fraction`, `temperature_ratio` and `baryon_fraction`, to train on.
    chunk_rows, overwrite
        As for `ingest`.
    """
    reader = EarlyReader(box_size, redshift, seed=seed, galaxies=galaxies)
    return ingest(reader, path, chunk_rows=chunk_rows, overwrite=overwrite)
