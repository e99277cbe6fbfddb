"""The density of tracers in spheres around each halo."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from popengine.catalogue.header import StoredColumn
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import DENSITY, density_name
from popengine.environment.tracers import check_tracers, sphere_sums, weigh
from popengine.errors import InputError
from popengine.execution.chunks import TASK_ROWS, Made, derive
from popengine.files import PathLike, absolute
from popengine.kernels.spheres import MAX_RADII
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
    masses = cache(partial(weigh, tracers))

    def describe(_: Any) -> dict[str, Any]:
        traced = DensityTracers(
            kind="self" if tracers.fingerprint == halos.fingerprint else "other",
            fingerprint=tracers.fingerprint,
            cut=tracers.provenance.cut,
            least_mass=masses().least,
        )
        provenance = halos.provenance.replace(
            density_tracers=halos.provenance.density_tracers | dict.fromkeys(names, traced),
            synthetic=halos.provenance.synthetic or tracers.provenance.synthetic,
        )
        return {"provenance": provenance}

    return derive(
        halos,
        Output(absolute(path), recipe, overwrite),
        dict.fromkeys(names, StoredColumn.like(DENSITY, np.float32)),
        lambda: partial(_densities_of, halos, tracers, np.array(lengths), masses().quantum),
        describe=describe,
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


def _densities_of(
    halos: Catalogue, tracers: Catalogue, radii: np.ndarray, quantum: float, chunks: range
) -> Iterator[Made]:
    per_volume = quantum / (4 / 3 * np.pi * radii**3)
    for sums in sphere_sums(halos, chunks, tracers, radii, lambda mass: np.rint(mass * np.float64(1 / quantum))):
        yield Made({density_name(radius): sums[k] * per_volume[k] for k, radius in enumerate(radii)})
