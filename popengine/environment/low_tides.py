"""Tidal forces drawn afresh from below the peak of their distribution (Sullivan et al. 2018, appendix B)."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.environment.tides import COLUMNS
from popengine.errors import InputError, checked_seed
from popengine.execution.chunks import Made, derive
from popengine.files import PathLike, absolute
from popengine.fingerprints import fingerprint, random_key
from popengine.kernels.hashing import hashed

_ALGORITHM = 1


def redraw_tides(
    halos: CatalogueLike, path: PathLike, *, distribution: Any, seed: int = 0, overwrite: bool = False
) -> Catalogue:
    """Replace each halo's `tidal_force` with a draw from the part of a distribution that is below its upper peak.

    Parameters
    ----------
    halos
        A catalogue with `tidal_force`, or its path. A halo whose own is missing or zero keeps it.
    path
        Where to store the new column.
    distribution
        A table from `tidal_distribution`.
    seed
        A draw depends on this, the distribution and the halo's `id`.
    overwrite
        Whether to replace a catalogue at `path` that was made another way.
    """
    halos, seed = as_catalogue(halos), checked_seed(seed)
    halos.require(["tidal_force"], needed_by="Redrawing")
    meta = getattr(distribution, "meta", {})
    if meta.get("statistic") != "tidal_distribution" or meta["peak"] is None:
        raise InputError("distribution must be a table from `tidal_distribution`, of enough haloes to have a peak.")
    edges = np.append(distribution["low"], distribution["high"][-1])
    below = np.append(0, np.cumsum(distribution["count"]))
    kept = np.append(edges[edges < np.log10(meta["peak"])], np.log10(meta["peak"]))
    curve = np.array([np.interp(kept, edges, below), kept])
    settings = {"distribution": fingerprint(curve), "seed": seed}
    recipe = {"stage": "redraw-tides", "algorithm": _ALGORITHM, "halos": halos.fingerprint, **settings}
    definition = f"redrawn below {meta['peak']:.3g}, from: {halos.provenance.tidal_force or 'the source'}"
    return derive(
        halos,
        Output(absolute(path), recipe, overwrite),
        COLUMNS,
        lambda: partial(_redrawn, halos, curve, random_key("tides", seed)),
        describe=lambda _: {"provenance": halos.provenance.replace(tidal_force=definition)},
    )


def _redrawn(halos: Catalogue, curve: np.ndarray, key: int, chunks: range) -> Iterator[Made]:
    counts, log_forces = curve
    for chunk in chunks:
        own = halos.read("tidal_force", chunk)
        drawn = 10 ** np.interp(hashed(halos.read("id", chunk), key) / 2.0**64 * counts[-1], counts, log_forces)
        yield Made({"tidal_force": np.where(own > 0, drawn, own)})
