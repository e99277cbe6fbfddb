"""What the stages that look around a halo share: checked tracers, and sums of them in spheres."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from popengine.catalogue.neighbourhood import nearby
from popengine.catalogue.reading import Catalogue
from popengine.errors import InputError
from popengine.execution.chunks import reduce_chunks
from popengine.kernels.spheres import SphereSums
from popengine.simulation import Simulation

_EXPONENTS = 2048  # of a float64


class Masses(NamedTuple):
    least: float | None  # above zero
    quantum: float  # the finest power of two in whose multiples their sum fits an int64


class _Tally(NamedTuple):
    by_exponent: np.ndarray
    least: float

    def merge(self, other: "_Tally") -> "_Tally":
        return _Tally(self.by_exponent + other.by_exponent, min(self.least, other.least))


def check_tracers(halos: Simulation, tracers: Simulation) -> None:
    tracers.check_whole(needed_by="the tracers of densities")
    tracers.check_same_snapshot(halos, names=("the tracers", "the haloes"))


def weigh(tracers: Catalogue) -> Masses:
    """Sums of integers do not depend on their order. Nor may the quantum depend on the chunking, so it comes from a
    count of masses by binary exponent, and not from a sum of floats."""
    nothing = _Tally(np.zeros(_EXPONENTS, int), math.inf)
    counts, least = reduce_chunks(tracers, partial(_weigh_chunk, tracers), _Tally.merge, nothing, name="weigh-tracers")
    bound = sum(int(count) << exponent for exponent, count in enumerate(counts))
    return Masses(least if least < math.inf else None, math.ldexp(1, max(bound.bit_length() - 1022 - 62, -1000)))


def _weigh_chunk(tracers: Catalogue, chunk: int) -> _Tally:
    mass = tracers.read("mass", chunk).astype(np.float64)
    usable = (mass >= 0) & (mass < np.inf)
    if not usable.all():
        row = usable.argmin()
        raise InputError(
            f"The tracer with id {tracers.read('id', chunk)[row]} has a mass of {mass[row]:g}, so no density "
            'near it is known. Ingest the tracers with where={"mass": (0, None)} to leave such rows out.'
        )
    counts = np.bincount(mass.view(np.int64) >> 52 & _EXPONENTS - 1, minlength=_EXPONENTS)
    return _Tally(counts, float(mass.min(where=mass > 0, initial=np.inf)))


def sphere_sums(
    halos: Catalogue, chunks: range, tracers: Catalogue, radii: np.ndarray, weight: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """For each chunk, the (radii, N) sums of a whole-number `weight` of the tracers' masses. Radii ascend."""
    centres = np.concatenate([halos.read_points(chunk) for chunk in chunks])
    spheres = SphereSums(centres, radii / halos.box_size, periodic=not (halos.header.zoom or tracers.header.zoom))
    for points, mass in nearby(tracers, centres, radii[-1] / halos.box_size, "mass"):
        spheres.add(points, weight(mass).astype(np.int64))
    for start in range(0, len(centres), halos.header.chunk_rows):
        yield spheres.sums[:, start : start + halos.header.chunk_rows]
