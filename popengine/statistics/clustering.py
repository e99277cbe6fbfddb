"""The projected correlation function."""

import logging
from typing import Any

import numpy as np
from astropy.table import QTable

from popengine.catalogue.reading import CatalogueLike
from popengine.errors import InputError, one_of
from popengine.selection import Where, describe
from popengine.simulation import Simulation
from popengine.statistics.bins import checked_rp_edges
from popengine.statistics.counters import counter_named
from popengine.statistics.pair_counts import count_sample
from popengine.statistics.sample import Sample
from popengine.units import astropy_unit, to_length

logger = logging.getLogger(__name__)

AXES = {"x": [1, 2, 0], "y": [2, 0, 1], "z": [0, 1, 2]}


def wp(
    galaxies: CatalogueLike,
    *,
    rp_edges: Any,
    pi_max: Any,
    where: Where | None = None,
    axis: str = "z",
    jackknife: int = 0,
    counter: str = "popengine",
) -> QTable:
    """The projected correlation function wp(rp) of a periodic box, in real space.

    Parameters
    ----------
    galaxies
        A catalogue of a whole box, or its path. Haloes without a galaxy are skipped and counted.
    rp_edges
        Projected separations below half the box, or a mapping of `low`, `high` and the number of logarithmic
        `bins`. Bare numbers are comoving Mpc. Bins are [low, high).
    pi_max
        Pairs count if they are closer than this along the line of sight. It must be below half the box.
    where
        Measure only rows in these half-open ranges, as in ``{"stellar_mass": (1e10, 1e11)}``.
    axis
        The line of sight: "x", "y" or "z".
    jackknife
        The number of regions for errors. Only 0, which leaves errors out, is available.
    counter
        "popengine", or "corrfunc" to have Corrfunc count the same pieces of the sample.

    Returns
    -------
    QTable
        A row for each bin: `low`, `high`, `centre`, `pairs` (each counted twice) and `wp`, in the unit of
        `rp_edges`. With fewer than two galaxies `wp` is NaN. For a model's galaxies, also the sample's share that
        is `extrapolated`, and whether it is `complete`, as in `mass_function`. `meta` holds the settings.
    """
    sample = Sample.of(galaxies, where, needed_by="wp")
    simulation, box_size = sample.catalogue.header, sample.catalogue.box_size
    bins, depth = checked_rp_edges(rp_edges, simulation), checked_pi_max(pi_max, simulation)
    axes = AXES[one_of(axis, AXES, name="axis")]
    if jackknife != 0:
        raise InputError(f"jackknife is {jackknife!r}, but popengine gives wp without errors. Leave it out.")
    edges = bins.edges * bins.mpc
    counting = counter_named(counter)(edges / box_size, depth / box_size)
    pairs, members, skipped, extrapolated = count_sample(sample, counting, axes)

    if members < 2:
        logger.warning("wp is undefined for the %d galaxies with %s.", members, describe(sample.ranges))
    expected = members * (members - 1.0) * np.pi * np.diff(edges**2) * 2 * depth / box_size**3
    with np.errstate(invalid="ignore"):
        projected = 2 * depth * (pairs / expected - 1)
    low, high, unit = bins.edges[:-1], bins.edges[1:], astropy_unit(bins.unit)
    table = QTable(
        {
            "low": low * unit,
            "high": high * unit,
            "centre": np.where(low > 0, np.sqrt(low * high), high / 2) * unit,
            "pairs": pairs,
            "wp": projected / bins.mpc * unit,
        },
        meta=sample.meta("wp", galaxies=members, skipped=skipped, pi_max=depth, axis=axis, counter=counter),
    )
    if sample.marks_extrapolation:
        table["extrapolated"] = extrapolated / max(members, 1)
    if (complete := sample.is_complete()) is not None:
        table["complete"] = complete
    return table


def checked_pi_max(pi_max: Any, simulation: Simulation) -> float:
    depth = to_length(pi_max, simulation, name="pi_max")
    simulation.check_reach(depth, name="pi_max")
    return depth
