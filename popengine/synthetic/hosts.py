"""Where the distinct haloes of one tile are, and their masses: biased samples of a lognormal field."""

from functools import cache

import numpy as np

from popengine.synthetic.field import octave_sums
from popengine.synthetic.subhalos import LEAST_MASS, mean_satellites

NUMBER_DENSITY = 0.088  # of all subhaloes, per Mpc^3: EAGLE's above 1e10 Msun (Lovell et al. 2022, table 1)
_CELL = 2.5  # Mpc
_LOG_MASS = np.linspace(np.log10(LEAST_MASS), 15.6, 561)

# For each finest octave that they feel: ranges of log mass, and their bias. Clusters feel only the coarse
# octaves, since they are made of the fine ones.
_CLASSES = {
    20.0: [(14.3, 15.6, 3.0)],
    10.0: [(13.8, 14.3, 2.0)],
    5.0: [(13.3, 13.8, 1.4)],
    2.5: [(10.0, 11.0, 0.68), (11.0, 12.0, 0.76), (12.0, 12.7, 0.9), (12.7, 13.3, 1.1)],
}


@cache
def _number_below() -> np.ndarray:
    """Hosts per Mpc^3 below each of `_LOG_MASS`: a power law with a cut-off, like Planck's at z = 0."""
    mass = 10 ** ((_LOG_MASS[1:] + _LOG_MASS[:-1]) / 2)
    hosts = mass**-0.88 * np.exp(-((mass / 2.5e14) ** 0.8))
    return np.append(0, hosts.cumsum()) * NUMBER_DENSITY / (hosts * (1 + mean_satellites(mass))).sum()


def draw_hosts(
    rng: np.random.Generator, corner: np.ndarray, side: float, box_size: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 3) positions and (N,) masses in one cube of the box."""
    cells = max(round(side / _CELL), 1)
    axes = [start + (np.arange(cells) + 0.5) * side / cells for start in corner]
    positions, masses = [], []
    for spacing, field, variance in octave_sums(axes, box_size, seed):
        for low, high, bias in _CLASSES.get(spacing, []):
            fewest, most = np.interp([low, high], _LOG_MASS, _number_below())
            weight = np.exp(bias * field.ravel() - bias**2 * variance / 2).cumsum()
            count = rng.poisson((most - fewest) * side**3 * weight[-1] / len(weight))
            cell = np.searchsorted(weight, np.sort(rng.random(count)) * weight[-1])
            inside = np.column_stack(np.unravel_index(cell, field.shape)) + rng.random((count, 3))
            positions.append(corner + inside * side / cells)
            masses.append(10 ** np.interp(rng.uniform(fewest, most, count), _number_below(), _LOG_MASS))
    return np.concatenate(positions), np.concatenate(masses)
