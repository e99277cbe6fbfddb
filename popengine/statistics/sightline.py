"""The line of sight, and the shift along it into redshift space."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from popengine.errors import InputError, one_of
from popengine.kernels.tree import BOX
from popengine.simulation import Simulation

AXES = {"x": [1, 2, 0], "y": [2, 0, 1], "z": [0, 1, 2]}


class Sightline(NamedTuple):
    axes: list[int]  # the box's three, with the line of sight last
    per_km_s: float  # the shift, as a fraction of the box; 0 in real space

    @classmethod
    def along(cls, axis: str, simulation: Simulation, *, redshift_space: bool = False) -> "Sightline":
        axes = AXES[one_of(axis, AXES, name="axis")]
        return cls(axes, _mpc_per_km_s(simulation) / (simulation.box_size or 1) if redshift_space else 0)

    def shifts(self, read: Callable[[str], np.ndarray]) -> np.ndarray:
        return read("velocity")[:, self.axes[2]] * np.float64(self.per_km_s)

    def view(self, points: np.ndarray, read: Callable[[str], np.ndarray]) -> np.ndarray:
        """A chunk's points as they are seen. The sum wraps across the box's face."""
        seen = points if self.axes == sorted(self.axes) and not self.per_km_s else points.take(self.axes, axis=1)
        if self.per_km_s:
            shifts = np.nan_to_num(self.shifts(read), posinf=0, neginf=0) % 1
            seen[:, 2] += np.rint(shifts * BOX).astype(np.int64).astype(np.uint32)
        return seen


def _mpc_per_km_s(simulation: Simulation) -> float:
    """(1 + z) / H(z), for matter, curvature and a cosmological constant. Flat unless omega_lambda says otherwise."""
    z, cosmology = simulation.redshift, simulation.cosmology
    if z is None or cosmology.h is None or (z != 0 and cosmology.omega_m is None):
        raise InputError("Redshift space needs the redshift, h and omega_m. Ingest with `redshift` and `cosmology`.")
    matter = cosmology.omega_m or 0
    vacuum = 1 - matter if cosmology.omega_lambda is None else cosmology.omega_lambda
    expansion = matter * (1 + z) ** 3 + (1 - matter - vacuum) * (1 + z) ** 2 + vacuum
    return (1 + z) / (100 * cosmology.h * math.sqrt(expansion))
