"""The mass function."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from popengine.catalogue.reading import CatalogueLike
from popengine.columns import Column
from popengine.errors import InputError, choices
from popengine.execution.chunks import map_chunks
from popengine.selection import Where
from popengine.statistics.bins import checked_log_edges
from popengine.statistics.sample import Sample


def mass_function(
    galaxies: CatalogueLike, *, log_edges: Any, column: str = "stellar_mass", where: Where | None = None
) -> QTable:
    """Number density of galaxies per dex of `column`, with Poisson errors.

    Parameters
    ----------
    galaxies
        A catalogue of a whole box, or its path. Haloes without a galaxy are skipped and counted.
    log_edges
        log10 of the bins' edges in the column's stored unit, or a mapping of `start`, `stop` and `step`. Bins
        are [low, high).
    column
        What to count by.
    where
        Count only rows in these half-open ranges, as in ``{"sfr": (0.1, None)}``.

    Returns
    -------
    QTable
        A row for each bin: `low`, `high` and `centre` (all log10), `count`, and `phi` and `phi_error` per
        comoving Mpc^3 per dex. For a model's galaxies, also the share that is `extrapolated`, and whether the bin
        is `complete`: above the stellar mass at which the floor in halo mass loses 5%. `meta` holds the settings.
    """
    sample = Sample.of(galaxies, where, needed_by="a mass function")
    catalogue, edges = sample.catalogue, checked_log_edges(log_edges)
    check_column(column, catalogue.columns)
    tallies = map_chunks(catalogue, partial(_tally, sample, column, 10.0**edges), name="mass-function")
    every, extrapolated = sum(tallies, np.zeros((2, len(edges) + 2), np.int64))
    counts, (members, skipped) = np.diff(every[:-2]), every[-2:]
    per_galaxy = 1 / (catalogue.box_size**3 * np.diff(edges)) / (u.Mpc**3 * u.dex)
    table = QTable(
        {
            "low": edges[:-1],
            "high": edges[1:],
            "centre": (edges[:-1] + edges[1:]) / 2,
            "count": counts,
            "phi": counts * per_galaxy,
            "phi_error": np.sqrt(counts) * per_galaxy,
        },
        meta=sample.meta(
            "mass_function", galaxies=members, skipped=skipped, column=column, unit=catalogue.units[column]
        ),
    )
    if sample.marks_extrapolation:
        table["extrapolated"] = np.diff(extrapolated[:-2]) / np.maximum(counts, 1)
    if (complete := sample.is_complete(10 ** edges[:-1] * (column == "stellar_mass"))) is not None:
        table["complete"] = complete
    return table


def check_column(column: str, columns: Mapping[str, Column]) -> None:
    scalars = [name for name, definition in columns.items() if not definition.width]
    if column not in scalars:
        raise InputError(
            f"A mass function needs {column}, but there is no such scalar column. {choices(column, scalars)}"
        )


def _tally(sample: Sample, column: str, edges: np.ndarray, chunk: int) -> np.ndarray:
    """For the members, and for the extrapolated ones: those below each edge, then all, then the rows skipped."""
    read = sample.reader(chunk)
    members, skipped = sample.members(chunk, read, column)
    with np.errstate(over="ignore"):
        # At the column's own precision, as `where` compares. No edge may round to zero: that is a real value.
        dtype = np.result_type(read(column), 1.0)
        limits = np.maximum(edges.astype(dtype), np.finfo(dtype).smallest_subnormal)
    tallies = []
    for mask in (members, members & (sample.marks_extrapolation and read("extrapolated"))):
        values = np.sort(read(column)[mask])  # faster than a search for each value
        tallies.append(np.append(np.searchsorted(values, limits), [len(values), skipped]))
    return np.array(tallies)
