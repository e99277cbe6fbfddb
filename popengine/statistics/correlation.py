"""What wp, xi and the multipoles share: the samples, their pair counts, and the form of their tables."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from astropy.table import QTable, vstack

from popengine.catalogue.reading import Catalogue
from popengine.errors import InputError, under
from popengine.selection import Where, describe
from popengine.statistics.bins import Separations
from popengine.statistics.counters import Counter
from popengine.statistics.pair_counts import PairCounts, count_samples
from popengine.statistics.regions import covariance_of
from popengine.statistics.replicates import xi_replicates
from popengine.statistics.sample import Sample
from popengine.statistics.sightline import Sightline
from popengine.units import astropy_unit

logger = logging.getLogger(__name__)

MAX_SAMPLES = 64
_OF_ONE_SAMPLE = ("where", "galaxies", "skipped")

Columns = dict[str, Any]


def correlate(
    statistic: str,
    catalogue: Catalogue,
    bins: Separations,
    counting: Counter,
    estimate: Callable[[PairCounts], Columns],
    *,
    where: Where | None,
    samples: Mapping[str, Where] | None,
    cross: Where | None,
    axis: str,
    redshift_space: bool,
    **settings: Any,
) -> QTable:
    """A table with the columns that `estimate` gives. With `samples`, their tables one after another."""
    catalogue.header.check_periodic(needed_by=statistic)
    if samples is not None and (where or not isinstance(samples, Mapping) or not 0 < len(samples) <= MAX_SAMPLES):
        raise InputError(f"samples must map 1 to {MAX_SAMPLES} names to selections, and takes the place of `where`.")
    chosen = {name: Sample.measured(catalogue, own) for name, own in (samples or {"": where or {}}).items()}
    with under("cross"):
        partner = None if cross is None else Sample.measured(catalogue, cross)
    sightline = Sightline.along(axis, catalogue.header, redshift_space=redshift_space)
    if redshift_space:
        catalogue.require(["velocity"], needed_by="Redshift space")
    settings |= {
        "edges_per_mpc": 1 / bins.mpc,
        "axis": axis,
        "redshift_space": bool(redshift_space),
        "jackknife": counting.across**2 * (counting.across > 1),
    }

    low, high, unit = bins.edges[:-1], bins.edges[1:], astropy_unit(bins.unit)
    edges = {"low": low * unit, "high": high * unit, "centre": np.where(low > 0, np.sqrt(low * high), high / 2) * unit}
    tables = {}
    for (name, sample), counts in zip(
        chosen.items(), count_samples(list(chosen.values()), partner, counting, sightline), strict=True
    ):
        if not counts.possible:
            logger.warning("%s is undefined: the sample (%s) has too few galaxies.", statistic, describe(sample.ranges))
        own, other = counts.tallies
        if partner:
            settings |= {"cross": partner.plain_ranges, "cross_galaxies": other.members}
        meta = sample.meta(statistic, galaxies=own.members, skipped=own.skipped, **settings)
        table = tables[name] = QTable(edges | estimate(counts), meta=meta)
        if sample.marks_extrapolation:
            table["extrapolated"] = (own.extrapolated + other.extrapolated) / max(own.members + other.members, 1)
        if (complete := sample.is_complete()) is not None:
            table["complete"] = complete and (partner or sample).is_complete()
    return tables[""] if samples is None else _stacked(tables)


def xi_columns(name: str, counter: Counter, scale: Any, counts: PairCounts) -> Columns:
    """`pairs`, the correlation function times `scale` under `name`, its errors if there are regions, and `note`."""
    edges, pairs = counter.edges, counts.pairs
    shares = (
        4 / 3 * np.pi * np.diff(edges**3) if counter.pi_max is None else 2 * np.pi * counter.pi_max * np.diff(edges**2)
    )
    columns = {"pairs": pairs, name: (pairs / shares / (counts.possible or np.nan) - 1) * scale}
    notes = notes_of(counts, pairs)
    if counter.across > 1:
        replicates = np.full((len(pairs), counter.across**2), np.nan)
        if counts.possible:
            replicates = xi_replicates(counts.by_region, edges, shares, spherical=counter.pi_max is None)
        known = np.isfinite(replicates).all(axis=1)
        replicates[~known] = 0
        covariance = covariance_of(replicates)
        columns[f"{name}_error"] = np.where(known, np.sqrt(covariance.diagonal()), np.nan) * scale
        columns |= {"covariance": covariance * scale**2, "replicates": replicates * scale}
        notes = np.where(known | (notes != "ok"), notes, "all in one region")
    return columns | {"note": notes}


def notes_of(counts: PairCounts, pairs: np.ndarray) -> np.ndarray:
    return np.where(pairs > 0, "ok", "no pairs" if counts.possible else "too few galaxies")


def _stacked(tables: Mapping[str, QTable]) -> QTable:
    """One table with a `sample` column. What differs between samples moves to `meta["samples"]`."""
    # The name comes last: at the start of a row, one that began with # would make the row a comment.
    stacked = vstack([QTable({**table.columns, "sample": [str(name)] * len(table)}) for name, table in tables.items()])
    shared = next(iter(tables.values())).meta
    stacked.meta = {key: value for key, value in shared.items() if key not in _OF_ONE_SAMPLE}
    stacked.meta["samples"] = {str(name): {key: t.meta[key] for key in _OF_ONE_SAMPLE} for name, t in tables.items()}
    return stacked
