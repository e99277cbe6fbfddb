"""What a run made, and how long each stage took."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from astropy.table import QTable

from popengine.catalogue.reading import Catalogue
from popengine.models.model import Model

logger = logging.getLogger(__name__)


@dataclass
class Results:
    """All of it is in the run's folder too.

    For a series of snapshots, `halos` are the latest's, and `galaxies` are by snapshot, as in "z6.15".
    """

    output: Path
    halos: Catalogue = field(init=False)
    models: dict[str, Model] = field(default_factory=dict)
    galaxies: dict[str, Catalogue] = field(default_factory=dict)
    tables: dict[str, dict[str, QTable]] = field(default_factory=dict)  # by statistic, then by model
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, stage: str, *, quietly: bool = False) -> Iterator[None]:
        """A stage may come in several parts."""
        start = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.pop(stage, 0) + time.perf_counter() - start
        if not quietly:
            logger.info("%s: %.1f s", stage, self.seconds[stage])
