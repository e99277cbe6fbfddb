"""A model's mass function and wp on a DMO box, beside the truth in its hydro twin (the paper's 5.1 and 5.2)."""

import logging
import tempfile
from itertools import pairwise
from pathlib import Path

import dask
import numpy as np

from popengine.catalogue.reading import Catalogue, open_catalogue
from popengine.errors import InputError
from popengine.models.compatibility import MEANINGS
from popengine.models.description import Curves
from popengine.models.model import Model
from popengine.population import populate
from popengine.statistics.abundance import mass_function
from popengine.statistics.clustering import wp

logger = logging.getLogger(__name__)

_LOG_EDGES = {"start": 8, "stop": 12.6, "step": 0.2}
_SAMPLE_EDGES = (9.0, 9.5, 10.0, 10.5, 11.0)
_REACH, _BINS = 30.0, 9  # Mpc: the paper's pi_max
_LEAST_GALAXIES = 20


def check_on_twin(model: Model, matched: Catalogue) -> dict[str, Curves]:
    """Nothing, unless the catalogue was matched in a whole periodic box and the model gives stellar mass."""
    store = next((store for store in matched.lineage() if store.header.twin), None)
    if (
        not (store and store.header.twin)
        or matched.partial
        or matched.header.zoom
        or "stellar_mass" not in model.targets
    ):
        return {}
    try:
        hydro = open_catalogue(store.path / store.header.twin.path)
        if hydro.fingerprint != store.header.twin.fingerprint:
            raise InputError(f"{hydro.path} has changed since it was matched.")
        # In this process, since its temporary folder may be the only one that it sees.
        with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="threads"):
            features = [name for name in model.features if name != "is_satellite"]
            return _compare(populate(matched, model, Path(folder, "galaxies"), accept=[*features, *MEANINGS]), hydro)
    except InputError as error:
        logger.warning("The model is not compared with the hydro twin of %s: %s", matched.path.name, error)
        return {}


def _compare(galaxies: Catalogue, hydro: Catalogue) -> dict[str, Curves]:
    tables = [mass_function(catalogue, log_edges=_LOG_EDGES) for catalogue in (galaxies, hydro)]
    curves = {"mass_function": _curves(tables, "phi")}
    reach = min(_REACH, galaxies.box_size / 4)
    edges = np.geomspace(reach / 100, reach, _BINS + 1)
    for low, high in pairwise(_SAMPLE_EDGES):
        where = {"stellar_mass": (10**low, 10**high)}
        counts = [mass_function(c, log_edges=[low, high])["count"][0] for c in (galaxies, hydro)]
        if min(counts) >= _LEAST_GALAXIES:
            tables = [wp(c, rp_edges=edges, pi_max=reach, where=where) for c in (galaxies, hydro)]
            curves[f"wp {low:g}-{high:g}"] = _curves(tables, "wp")
    return curves


def _curves(tables: list, column: str) -> Curves:
    predicted, true = (np.asarray(table[column]).tolist() for table in tables)
    return Curves(centre=np.asarray(tables[0]["centre"]).tolist(), predicted=predicted, true=true)
