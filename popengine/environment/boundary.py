"""Haloes of a zoom that its heavy boundary particles have come near."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from popengine.catalogue.header import StoredColumn
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import STANDARD
from popengine.environment.tracers import check_tracers, sphere_sums, weigh
from popengine.execution.chunks import Made, derive
from popengine.files import PathLike, absolute
from popengine.units import to_length, to_stored

_ALGORITHM = 1
_HEAVY = 1.5  # times the lightest tracer


def contamination(
    halos: CatalogueLike,
    path: PathLike,
    *,
    tracers: CatalogueLike,
    radius: Any,
    above: Any = None,
    overwrite: bool = False,
) -> Catalogue:
    """Count the low-resolution particles near each halo of a zoom. `train` leaves out any halo that has one.

    Parameters
    ----------
    halos, path, overwrite
        As for `densities`.
    tracers
        A catalogue of the zoom's dark-matter particles, of all masses.
    radius
        The distance to look within. A bare number is comoving Mpc.
    above
        Particles heavier than this are of low resolution. By default, 1.5 times the lightest.

    Returns
    -------
    Catalogue
        The haloes, with the count in `contamination`.
    """
    halos, tracers = as_catalogue(halos), as_catalogue(tracers)
    length = to_length(radius, halos.header, name="radius")
    halos.header.check_reach(length, name="radius")
    check_tracers(halos.header, tracers.header)
    tracers.require(["mass"], needed_by="Contamination")
    heavy = None if above is None else to_stored(above, STANDARD["mass"], halos.header, name="above")
    inputs = {"halos": halos.fingerprint, "tracers": tracers.fingerprint}
    recipe = {"stage": "contamination", "algorithm": _ALGORITHM, **inputs, "radius": length, "above": heavy}

    def prepare() -> Any:
        least = weigh(tracers).least or math.inf
        return partial(_counts_of, halos, tracers, length, _HEAVY * least if heavy is None else heavy)

    columns = {"contamination": StoredColumn.like(STANDARD["contamination"], np.float32)}
    return derive(halos, Output(absolute(path), recipe, overwrite), columns, prepare, other_inputs=[tracers])


def _counts_of(halos: Catalogue, tracers: Catalogue, radius: float, heavy: float, chunks: range) -> Iterator[Made]:
    for sums in sphere_sums(halos, chunks, tracers, np.array([radius]), lambda mass: mass > heavy):
        yield Made({"contamination": sums[0]})
