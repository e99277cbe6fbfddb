"""A few haloes from each mass bin, for a scatter plot that looks the same for a box of any size."""

from functools import partial

import numpy as np
from astropy.table import QTable

from popengine.catalogue.reading import Catalogue
from popengine.execution.chunks import reduce_chunks
from popengine.fingerprints import random_key
from popengine.kernels.hashing import hashed
from popengine.statistics.sample import Sample

_PER_BIN = 400


def thinned(catalogue: Catalogue, bins: QTable, names: list[str]) -> dict[str, np.ndarray]:
    """Columns of about 400 of the haloes that each row of a table counts, chosen by their `id`."""
    sample = Sample.of(catalogue, bins.meta["where"])
    chances = np.array([bins["low"], _PER_BIN / bins["count"]])
    pick = partial(_pick, sample, chances, names)
    rows = reduce_chunks(catalogue, pick, _joined, np.empty((0, len(names))), name="thin")
    return dict(zip(names, rows.T, strict=True))


def _pick(sample: Sample, chances: np.ndarray, names: list[str], chunk: int) -> np.ndarray:
    read = sample.catalogue.reader(chunk)
    rows = np.flatnonzero(sample.members(chunk, read, *names)[0])
    chance = chances[1, np.searchsorted(chances[0, 1:], np.log10(read("mass")[rows]), side="right")]
    rows = rows[hashed(read("id")[rows], random_key("thinning")) / 2.0**64 < chance]
    return np.column_stack([read(name)[rows] for name in names])


def _joined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.concatenate([one, other])
