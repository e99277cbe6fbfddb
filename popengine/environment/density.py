"""The density of tracers in spheres around each halo."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from popengine.catalogue.header import StoredColumn
from popengine.catalogue.neighbourhood import nearby
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import DENSITY, density_name
from popengine.errors import InputError
from popengine.execution.chunks import TASK_ROWS, Made, derive, map_chunks
from popengine.files import PathLike, absolute
from popengine.kernels.spheres import MAX_RADII, SphereSums
from popengine.simulation import DensityTracers, Simulation
from popengine.units import as_sequence, to_length

DEFAULT_RADII = (1, 2, 4, 8)
_ALGORITHM = 1


def densities(
    halos: CatalogueLike,
    path: PathLike,
    *,
    radii: Any = DEFAULT_RADII,
    tracers: CatalogueLike | None = None,
    overwrite: bool = False,
) -> Catalogue:
    """Add to each halo the mass of tracers at a distance below each radius, over the sphere's volume.

    Parameters
    ----------
    halos
        A catalogue, or its path.
    path
        Where to store the new columns.
    radii
        Up to 32 lengths, each below half the box. Bare numbers are comoving Mpc.
    tracers
        A catalogue of the same box with a `mass` column. By default the haloes themselves, and then a halo's
        own mass counts.
    overwrite
        Whether to replace a catalogue at `path` that was made another way.

    Returns
    -------
    Catalogue
        The haloes, with `density_1mpc` and so on, in Msun per comoving Mpc^3.
    """
    halos = as_catalogue(halos)
    tracers = halos if tracers is None else as_catalogue(tracers)
    lengths = checked_radii(radii, halos.header)
    check_tracers(halos.header, tracers.header)
    tracers.require(["mass"], needed_by="A density")
    recipe = {
        "stage": "densities",
        "algorithm": _ALGORITHM,
        "halos": halos.fingerprint,
        "tracers": tracers.fingerprint,
        "radii": lengths,
    }
    names = [density_name(length) for length in lengths]
    traced = DensityTracers(
        kind="self" if tracers.fingerprint == halos.fingerprint else "other",
        fingerprint=tracers.fingerprint,
        cut=tracers.provenance.cut,
    )
    provenance = halos.provenance.replace(
        density_tracers=halos.provenance.density_tracers | dict.fromkeys(names, traced),
        synthetic=halos.provenance.synthetic or tracers.provenance.synthetic,
    )
    return derive(
        halos,
        Output(absolute(path), recipe, overwrite),
        dict.fromkeys(names, StoredColumn.like(DENSITY, np.float32)),
        lambda: partial(_densities_of, halos, tracers, np.array(lengths), _mass_quantum(tracers)),
        describe=lambda _: {"provenance": provenance},
        other_inputs=[tracers],
        most_rows=TASK_ROWS * 4 // max(len(lengths), 4),
    )


def checked_radii(radii: Any, simulation: Simulation) -> list[float]:
    """Radii in comoving Mpc, ascending."""
    given = as_sequence(radii)
    if not 0 < len(given) <= MAX_RADII:
        raise InputError(f"radii has {len(given)} entries, but must have from 1 to {MAX_RADII}.")
    lengths = sorted(to_length(radius, simulation, name="radii") for radius in given)
    if len(set(map(density_name, lengths))) < len(lengths):
        raise InputError(f"radii names a radius twice: {lengths} Mpc. Remove the repeat.")
    simulation.check_reach(lengths[-1], name="The largest of the radii")
    return lengths


def check_tracers(halos: Simulation, tracers: Simulation) -> None:
    tracers.check_whole(needed_by="the tracers of densities")
    if not math.isclose(halos.box_size or 0, tracers.box_size or 0, rel_tol=1e-5):
        raise InputError(
            f"The tracers' box is {tracers.box_size:.7g} Mpc, but the haloes' is {halos.box_size:.7g} Mpc. "
            "They must be of one simulation; check box_size and its unit."
        )
    if None not in (halos.redshift, tracers.redshift) and abs(halos.redshift - tracers.redshift) > 0.01:  # type: ignore[operator]
        raise InputError(
            f"The tracers are at redshift {tracers.redshift:g}, but the haloes at {halos.redshift:g}. They "
            "must be of one snapshot."
        )


def _mass_quantum(tracers: Catalogue) -> float:
    """The finest power of two in whose multiples the tracers' whole mass fits an int64.

    Sums of integers do not depend on their order. Nor may the quantum depend on the chunking, so it comes from
    a count of masses by binary exponent, and not from a sum of floats.
    """
    counts = sum(map_chunks(tracers, partial(_count_exponents, tracers), name="weigh-tracers"), np.zeros(2048, int))
    bound = sum(int(count) << exponent for exponent, count in enumerate(counts))
    return math.ldexp(1, max(bound.bit_length() - 1022 - 62, -1000))


def _count_exponents(tracers: Catalogue, chunk: int) -> np.ndarray:
    mass = tracers.read("mass", chunk).astype(np.float64)
    usable = (mass >= 0) & (mass < np.inf)
    if not usable.all():
        row = usable.argmin()
        raise InputError(
            f"The tracer with id {tracers.read('id', chunk)[row]} has a mass of {mass[row]:g}, so no density "
            'near it is known. Ingest the tracers with where={"mass": (0, None)} to leave such rows out.'
        )
    return np.bincount(mass.view(np.int64) >> 52 & 2047, minlength=2048)


def _densities_of(
    halos: Catalogue, tracers: Catalogue, radii: np.ndarray, quantum: float, chunks: range
) -> Iterator[Made]:
    centres = np.concatenate([halos.read_points(chunk) for chunk in chunks])
    spheres = SphereSums(centres, radii / halos.box_size)
    for points, mass in nearby(tracers, centres, radii[-1] / halos.box_size, "mass"):
        spheres.add(points, np.rint(mass * np.float64(1 / quantum)).astype(np.int64))
    per_volume = quantum / (4 / 3 * np.pi * radii**3)
    for start in range(0, len(centres), halos.header.chunk_rows):
        sums = spheres.sums[:, start : start + halos.header.chunk_rows]
        yield Made({density_name(radius): sums[k] * per_volume[k] for k, radius in enumerate(radii)})
