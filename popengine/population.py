"""A model applied to each chunk of a catalogue."""

import logging
import threading
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from popengine.catalogue.header import Galaxies, StoredColumn
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.errors import checked_seed
from popengine.execution.chunks import Made, derive
from popengine.execution.graph import shares_memory
from popengine.files import PathLike, absolute
from popengine.models.file import load_model
from popengine.models.model import Model
from popengine.selection import selected

logger = logging.getLogger(__name__)

_ALGORITHM = 1
_LOADING = threading.Lock()


def populate(
    halos: CatalogueLike,
    model: Model | PathLike,
    path: PathLike,
    *,
    mode: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Catalogue:
    """Give a galaxy to each halo in the model's selection.

    Parameters
    ----------
    halos
        A catalogue with the model's features, or its path.
    model
        A model, or its file.
    path
        Where to store the galaxies' columns.
    mode
        "draw" gives realistic scatter and true zeros; "mean" is the prediction of Lovell et al. (2022). By
        default the model draws if it can.
    seed
        A draw depends on this, the model and the halo's `id`, and on nothing else.
    overwrite
        Whether to replace a catalogue at `path` that was made another way.

    Returns
    -------
    Catalogue
        A row for each halo, with the model's targets. They are NaN for a halo outside the selection or with a
        feature missing; `counts` says how many there are of each.
    """
    halos = as_catalogue(halos)
    model = model if isinstance(model, Model) else load_model(model)
    mode, seed = model.checked_mode(mode), checked_seed(seed)
    halos.require(model.features, needed_by="The model")
    halos.require(model.where, needed_by="The model's selection")
    model.check_units(halos.columns)
    recipe = {
        "stage": "populate",
        "algorithm": _ALGORITHM,
        "halos": halos.fingerprint,
        "model": model.fingerprint,
        "mode": mode,
        "seed": seed if mode == "draw" else None,
    }
    output = Output(absolute(path), recipe, overwrite)
    provenance = halos.provenance.replace(
        synthetic=halos.provenance.synthetic or model.synthetic, galaxy_marker=model.targets[0]
    )

    def prepare() -> Any:
        if shares_memory():
            return partial(_galaxies_of, halos, lambda: model, mode, seed)
        # Tasks carry the path of this copy, which nobody else will replace while they run.
        model.save(output.scratch / "model")
        return partial(_galaxies_of, halos, partial(_loaded, output.scratch / "model", model.fingerprint), mode, seed)

    def describe(counts: dict[str, int]) -> dict[str, Any]:
        counts = dict.fromkeys(["galaxies", "outside_selection", "feature_missing"], 0) | counts
        return {"provenance": provenance, "galaxies": Galaxies(model=model.fingerprint, mode=mode, counts=counts)}

    columns = {name: StoredColumn.like(column, column.dtype) for name, column in model.target_columns.items()}
    galaxies = derive(halos, output, columns, prepare, describe=describe)
    if missing := galaxies.counts["feature_missing"]:
        logger.warning("%s haloes in the model's selection lack a feature, and have no galaxy.", f"{missing:,}")
    return galaxies


@lru_cache(maxsize=1)
def _loaded(path: Path, fingerprint: str) -> Model:
    """Once for each worker, however many chunks it populates."""
    model = load_model(path)
    model.fingerprint = fingerprint  # known already, and slow to compute
    return model


def _galaxies_of(
    halos: Catalogue, get_model: Callable[[], Model], mode: str, seed: int, chunks: range
) -> Iterator[Made]:
    with _LOADING:
        model = get_model()
    for chunk in chunks:
        read, rows = cache(partial(halos.read, chunk=chunk)), halos.rows_in(chunk)
        wanted = selected(model.where, read, rows)
        ids = read("id") if mode == "draw" else np.empty(rows, np.int64)
        columns = model.apply([read(name) for name in model.features], ids, mode, seed, wanted)
        made, chosen = rows - int(np.isnan(columns[model.targets[0]]).sum()), int(wanted.sum())
        yield Made(columns, {"galaxies": made, "outside_selection": rows - chosen, "feature_missing": chosen - made})
