"""How much of a DMO run was matched."""

from functools import partial

import numpy as np
from astropy.table import QTable

from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.execution.chunks import reduce_chunks
from popengine.statistics.sample import Sample

_LOG_MASS_EDGES = np.linspace(4, 17, 53)


def matched_fraction(matched: CatalogueLike) -> QTable:
    """The share of DMO subhaloes that have a twin, in bins of 0.25 dex in `mass`, as in the paper's figure 2.

    Returns a row for each bin that holds any: `low`, `high` and `centre` (log10 Msun), `count`, `matched` and
    `fraction`.
    """
    catalogue = as_catalogue(matched)
    catalogue.require(["mass", "hydro_id"], needed_by="The matched fraction")
    nothing = np.zeros((2, len(_LOG_MASS_EDGES) - 1), np.int64)
    count, linked = reduce_chunks(catalogue, partial(_tally, catalogue), np.add, nothing, name="matched-fraction")
    low, high = _LOG_MASS_EDGES[:-1], _LOG_MASS_EDGES[1:]
    columns = {"low": low, "high": high, "centre": (low + high) / 2, "count": count, "matched": linked}
    meta = Sample(catalogue, {}).meta("matched_fraction", galaxies=linked.sum(), skipped=len(catalogue) - linked.sum())
    return QTable(columns | {"fraction": linked / np.maximum(count, 1)}, meta=meta)[count > 0]


def _tally(catalogue: Catalogue, chunk: int) -> np.ndarray:
    mass, linked = catalogue.read("mass", chunk), catalogue.read("hydro_id", chunk) >= 0
    return np.array([np.histogram(values, 10**_LOG_MASS_EDGES)[0] for values in (mass, mass[linked])])
