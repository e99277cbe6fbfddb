"""A sample in logarithmic bins of one column, and the table that any statistic of those bins has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import QTable

from popengine.catalogue.reading import CatalogueLike, as_catalogue
from popengine.columns import Column
from popengine.errors import InputError, choices
from popengine.selection import Where
from popengine.statistics.bins import checked_log_edges
from popengine.statistics.sample import Sample


@dataclass(frozen=True)
class Binning:
    """Its *tally* is (2, bins + 1): the members in each bin and in all; the extrapolated in each, and the skipped."""

    sample: Sample
    column: str
    log_edges: np.ndarray

    @classmethod
    def of(cls, galaxies: CatalogueLike, where: Where | None, column: str, log_edges: Any) -> "Binning":
        catalogue = as_catalogue(galaxies)
        check_scalar(column, catalogue.columns)
        return cls(Sample.measured(catalogue, where), column, checked_log_edges(log_edges))

    @property
    def bins(self) -> int:
        return len(self.log_edges) - 1

    @property
    def empty_tally(self) -> np.ndarray:
        return np.zeros((2, self.bins + 1), np.int64)

    def place(
        self, chunk: int, read: Callable[[str], np.ndarray], *needed: str
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The chunk's rows that lie in a bin, their bins, and its tally."""
        members, skipped = self.sample.members(chunk, read, self.column, *needed)
        values = read(self.column)
        with np.errstate(over="ignore"):
            # At the column's own precision, as `where` compares. No edge may round to zero: that is a real value.
            dtype = np.result_type(values, 1.0)
            edges = np.maximum((10**self.log_edges).astype(dtype), np.finfo(dtype).smallest_subnormal)
        rows = np.flatnonzero(members & (values >= edges[0]) & (values < edges[-1]))
        bins, tally = np.searchsorted(edges[1:], values[rows], side="right"), self.empty_tally
        tally[0] = np.append(np.bincount(bins, minlength=self.bins), np.count_nonzero(members))
        marked = bins[read("extrapolated")[rows]] if self.sample.marks_extrapolation else bins[:0]
        tally[1] = np.append(np.bincount(marked, minlength=self.bins), skipped)
        return rows, bins, tally

    def table(self, statistic: str, tally: np.ndarray, columns: dict[str, Any], **settings: Any) -> QTable:
        low, high, count, sample = self.log_edges[:-1], self.log_edges[1:], tally[0, :-1], self.sample
        unit = sample.catalogue.units[self.column]
        table = QTable(
            {"low": low, "high": high, "centre": (low + high) / 2, "count": count} | columns,
            meta=sample.meta(
                statistic, galaxies=tally[0, -1], skipped=tally[1, -1], column=self.column, unit=unit, **settings
            ),
        )
        table["note"] = np.where(count > 0, "ok", "empty")
        if sample.marks_extrapolation:
            table["extrapolated"] = tally[1, :-1] / np.maximum(count, 1)
        # Binned by the mass of haloes, galaxies are lost only with whole bins.
        complete = sample.is_complete(10**low * (self.column == "stellar_mass"))
        if complete is not None and self.column not in ("mass", "host_m200c"):
            table["complete"] = complete
        return table


def check_scalar(column: str, columns: Mapping[str, Column]) -> None:
    scalars = [name for name, definition in columns.items() if not definition.width]
    if column not in scalars:
        raise InputError(
            f"The statistic needs {column}, but there is no such scalar column. {choices(column, scalars)}"
        )
