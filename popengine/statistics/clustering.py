"""Two-point statistics of a periodic box."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from astropy.table import QTable
from numpy.polynomial import Legendre

from popengine.catalogue.reading import CatalogueLike, as_catalogue
from popengine.errors import InputError, whole_number
from popengine.selection import Where
from popengine.simulation import Simulation
from popengine.statistics.bins import Separations, checked_separations
from popengine.statistics.correlation import Columns, correlate, notes_of, xi_columns
from popengine.statistics.counters import AngleCounter, Counter, counter_named
from popengine.statistics.pair_counts import PairCounts
from popengine.statistics.regions import regions_across
from popengine.units import astropy_unit, to_length

ORDERS = (0, 2, 4)
_MAX_MU_BINS = 1000


def wp(
    galaxies: CatalogueLike,
    *,
    rp_edges: Any,
    pi_max: Any,
    where: Where | None = None,
    samples: Mapping[str, Where] | None = None,
    cross: Where | None = None,
    axis: str = "z",
    redshift_space: bool = False,
    jackknife: int | str = "auto",
    counter: str = "popengine",
) -> QTable:
    """The projected correlation function wp(rp) of a periodic box, with jackknife errors.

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
    samples
        In place of `where`: names, each with a selection. They share one read, and one table with a `sample` column.
    cross
        A second selection, to correlate with. Each pair then counts once, and no galaxy pairs with itself.
    axis
        The line of sight: "x", "y" or "z".
    redshift_space
        Whether to shift each galaxy along it by its `velocity`.
    jackknife
        A square number of regions, or 0 for no errors. "auto" chooses 16 to 64 for the box and bins; with
        Corrfunc, which must then count each pair of regions apart, it is 0.
    counter
        "popengine", or "corrfunc" to have Corrfunc count the same pieces of the sample.

    Returns
    -------
    QTable
        A row for each bin: `low`, `high`, `centre`, `pairs` (each counted twice), `wp` and `wp_error` in the unit
        of `rp_edges`, `covariance` (bins, bins) and `replicates` (bins, regions). `note` is "ok" or says why the bin
        is not to be trusted; what is undefined is NaN, but zero in the last two. A model's galaxies also have the
        sample's share that is `extrapolated`, and whether it is `complete`. `meta` holds the settings.
    """
    catalogue = as_catalogue(galaxies)
    bins, depth = (
        checked_separations(rp_edges, catalogue.header, name="rp_edges"),
        checked_pi_max(pi_max, catalogue.header),
    )
    counting = checked_counter(counter, bins, depth, jackknife, catalogue.header)
    estimate = partial(xi_columns, "wp", counting, 2 * depth / bins.mpc * astropy_unit(bins.unit))
    chosen: dict[str, Any] = {"where": where, "samples": samples, "cross": cross, "axis": axis}
    return correlate(
        "wp",
        catalogue,
        bins,
        counting,
        estimate,
        **chosen,
        redshift_space=redshift_space,
        pi_max=depth,
        counter=counter,
    )


def xi(
    galaxies: CatalogueLike,
    *,
    r_edges: Any,
    where: Where | None = None,
    samples: Mapping[str, Where] | None = None,
    cross: Where | None = None,
    jackknife: int | str = "auto",
    counter: str = "popengine",
) -> QTable:
    """The real-space correlation function xi(r), in spherical shells between `r_edges`.

    The options and the table are as for `wp`, with `xi` and `xi_error`.
    """
    catalogue = as_catalogue(galaxies)
    bins = checked_separations(r_edges, catalogue.header, name="r_edges")
    counting = checked_counter(counter, bins, None, jackknife, catalogue.header)
    chosen: dict[str, Any] = {"where": where, "samples": samples, "cross": cross, "axis": "z", "redshift_space": False}
    return correlate("xi", catalogue, bins, counting, partial(xi_columns, "xi", counting, 1), **chosen, counter=counter)


def multipoles(
    galaxies: CatalogueLike,
    *,
    s_edges: Any,
    mu_bins: int = 100,
    where: Where | None = None,
    samples: Mapping[str, Where] | None = None,
    cross: Where | None = None,
    axis: str = "z",
    redshift_space: bool = True,
) -> QTable:
    """The monopole, quadrupole and hexadecapole of xi(s, mu), counted by Corrfunc. They have no errors.

    `s_edges` start above zero, and `mu_bins` divide 0 to 1 evenly. The other options are as for `wp`. The table has
    `pairs`, `xi_0`, `xi_2`, `xi_4`, and `xi_s_mu` of shape (bins, mu_bins).
    """
    catalogue = as_catalogue(galaxies)
    bins = checked_separations(s_edges, catalogue.header, name="s_edges")
    counting = checked_angle_counter(bins, mu_bins, catalogue.header)
    chosen: dict[str, Any] = {"where": where, "samples": samples, "cross": cross, "axis": axis}
    estimate = partial(_multipole_columns, counting)
    return correlate("multipoles", catalogue, bins, counting, estimate, **chosen, redshift_space=redshift_space)


def checked_pi_max(pi_max: Any, simulation: Simulation) -> float:
    depth = to_length(pi_max, simulation, name="pi_max")
    simulation.check_reach(depth, name="pi_max")
    return depth


def checked_counter(name: str, bins: Separations, depth: float | None, jackknife: Any, box: Simulation) -> Counter:
    kind, edges = counter_named(name), bins.fractions(box)
    across = regions_across(
        0 if kind is not Counter and jackknife == "auto" else jackknife, bins=len(edges) - 1, reach=edges[-1]
    )
    return kind(edges, depth and depth / (box.box_size or 1), across)


def checked_angle_counter(bins: Separations, mu_bins: Any, box: Simulation) -> AngleCounter:
    counter_named("corrfunc")
    if bins.edges[0] == 0:
        raise InputError("s_edges starts at 0, where a pair has no direction. Start above zero.")
    return AngleCounter(bins.fractions(box), None, mu_bins=whole_number(mu_bins, 1, _MAX_MU_BINS, name="mu_bins"))


def _multipole_columns(counter: AngleCounter, counts: PairCounts) -> Columns:
    pairs = counts.pairs.reshape(-1, counter.mu_bins)
    shares = 4 / 3 * np.pi * np.diff(counter.edges**3)[:, None] / counter.mu_bins
    xi_s_mu, mu = pairs / shares / (counts.possible or np.nan) - 1, np.linspace(0, 1, counter.mu_bins + 1)
    # Each polynomial is integrated over a bin, so that an isotropic xi has exactly no higher multipoles.
    orders = {f"xi_{n}": (xi_s_mu * (2 * n + 1) * np.diff(Legendre.basis(n).integ()(mu))).sum(axis=1) for n in ORDERS}
    return {"pairs": pairs.sum(axis=1), **orders, "xi_s_mu": xi_s_mu, "note": notes_of(counts, pairs.sum(axis=1))}
