"""The rows that a statistic measures, and the record of them that its table carries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsInt

import numpy as np

from popengine.catalogue.reading import Catalogue
from popengine.selection import Where, as_ranges, selected
from popengine.simulation import Ranges, least_of
from popengine.version import __version__

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Sample:
    catalogue: Catalogue
    ranges: Ranges

    @classmethod
    def of(cls, catalogue: Catalogue, where: Where | None) -> "Sample":
        return cls(catalogue, as_ranges(where, catalogue.columns, catalogue.header))

    @classmethod
    def measured(cls, catalogue: Catalogue, where: Where | None) -> "Sample":
        """One that a statistic describes, and that is not just a condition on another."""
        sample = cls.of(catalogue, where)
        catalogue.header.check_centrals_asked(sample.ranges)
        return sample

    @property
    def plain_ranges(self) -> dict[str, list[float | None]]:
        return {name: list(bounds) for name, bounds in self.ranges.items()}

    def members(self, chunk: int, read: Callable[[str], np.ndarray], *needed: str) -> tuple[np.ndarray, int]:
        """A mask of the chunk's rows in the sample, and how many are skipped.

        A row is skipped if it has no galaxy, or no value for a column that is `needed` or selected on.
        """
        rows = self.catalogue.rows_in(chunk)
        marker = self.catalogue.provenance.galaxy_marker
        missing = np.zeros(rows, bool)
        for name in {*needed, *self.ranges, *([marker] if marker else [])}:
            missing |= np.isnan(read(name))
        return selected(self.ranges, read, rows) & ~missing, int(np.count_nonzero(missing))

    @property
    def marks_extrapolation(self) -> bool:
        return "extrapolated" in self.catalogue.columns

    def is_complete(self, least_stellar_mass: Any = 0.0) -> Any:
        """Whether galaxies from that mass, or the sample's own least, are 95% complete. None if it is not known."""
        limit = self.catalogue.provenance.complete_above
        own = least_of(self.ranges, "stellar_mass")
        return None if limit is None else np.maximum(least_stellar_mass, own) >= limit

    def meta(self, statistic: str, *, galaxies: SupportsInt, skipped: SupportsInt, **settings: Any) -> dict[str, Any]:
        header = self.catalogue.header
        return {
            "statistic": statistic,
            "synthetic": header.provenance.synthetic,
            "approximate": bool(header.provenance.reionization),
            **settings,
            "where": self.plain_ranges,
            "galaxies": int(galaxies),
            "skipped": int(skipped),
            "box_size": header.box_size,
            "redshift": header.redshift,
            "cosmology": header.cosmology.plain(),
            "mode": header.galaxies.mode if header.galaxies else None,
            "complete_above": header.provenance.complete_above,
            "catalogue": header.fingerprint,
            "popengine_version": __version__,
            "popengine_table_format": FORMAT_VERSION,
        }
