"""What the readers of particles share: a subsample that depends on the particles, and never on their order."""

from collections.abc import Collection
from typing import Any

import numpy as np

from popengine.fingerprints import random_key
from popengine.kernels.hashing import hashed
from popengine.readers.finder import FinderReader, Request


class ParticleReader(FinderReader):
    drops = "not in the subsample"

    def __init__(self, request: Request) -> None:
        self.share, self._key = request.subsample, random_key("subsample", request.seed)
        if self.share < 1:
            self.notes = [f"Each mass stands for {1 / self.share:g} particles."]

    def left_out(self, labels: np.ndarray) -> np.ndarray:
        """Which of the particles with these labels are not in the subsample."""
        return hashed(labels, self._key) >> np.uint64(11) >= np.uint64(self.share * 2**53)

    def weighted(self, masses: np.ndarray) -> np.ndarray:
        return masses / self.share

    def expected_rows(self, names: Collection[str]) -> float:
        return super().expected_rows(names) * self.share

    def identity(self, names: Collection[str]) -> Any:
        return [super().identity(names), self.share, self._key if self.share < 1 else None]
