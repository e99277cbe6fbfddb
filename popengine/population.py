"""A model applied to each chunk of a catalogue."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from popengine.catalogue.header import Galaxies, StoredColumn
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import STANDARD
from popengine.errors import checked_seed
from popengine.execution.chunks import Made, derive
from popengine.execution.scheduler import shares_memory
from popengine.files import PathLike, absolute
from popengine.models.baryons import BaryonNetwork
from popengine.models.compatibility import Allowances, compare, warn_of_offsets
from popengine.models.completeness import LEAST_PARTICLES, ROUNDED_DOWN, complete_above
from popengine.models.coverage import CONTEXT
from popengine.models.file import load_model
from popengine.models.model import Model
from popengine.selection import selected
from popengine.simulation import least_of

logger = logging.getLogger(__name__)

_ALGORITHM = 1
_LOADING = threading.Lock()
_COUNTS = ("galaxies", "extrapolated", "outside_selection", "unresolved", "feature_missing")


def populate(
    halos: CatalogueLike,
    model: Model | PathLike,
    path: PathLike,
    *,
    mode: str | None = None,
    seed: int = 0,
    rescale: Mapping[str, float] | None = None,
    accept: Any = (),
    overwrite: bool = False,
) -> Catalogue:
    """Give a galaxy to each halo that is in the model's selection and has at least 50 particles.

    A model refuses haloes that it was plainly not trained for: with a feature far off its training relation with
    mass, or with numbers that are known to mean something else. A network of baryon fractions takes every halo, and
    scales its predictions to the catalogue's omega_b / omega_m.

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
    rescale
        Factors for features, as in ``{"potential_energy": 1000}``. Only the model sees them.
    accept
        Differences to go on despite: features, or "finder", "mass_definition", "physics", "redshift" and
        "density_tracers".
    overwrite
        Whether to replace a catalogue at `path` that was made another way.

    Returns
    -------
    Catalogue
        A row for each halo, with the model's targets and `extrapolated`. Targets are NaN for a halo that gets no
        galaxy; `counts` says how many do not, and why.
    """
    halos = as_catalogue(halos)
    model = model if isinstance(model, Model) else load_model(model)
    mode, seed = model.checked_mode(mode), checked_seed(seed)
    model.check_columns(halos.columns, holder=halos.path)
    model = model.suited_to(halos.header)
    halos.require(model.where, needed_by="The model's selection")
    allowances = Allowances.checked(rescale, accept, model.features)
    comparison = compare(model, halos, allowances)
    warn_of_offsets(comparison.offsets)
    recipe: dict[str, Any] = {
        "stage": "populate",
        "algorithm": _ALGORITHM,
        "halos": halos.fingerprint,
        "model": model.fingerprint,
        "mode": mode,
        "seed": seed if mode == "draw" else None,
        "rescale": allowances.rescale,
    }
    if isinstance(model, BaryonNetwork) and halos.provenance.reionization:
        recipe["network"] = model.plain()  # the characteristic mass applies it to variants of the prescription
    output = Output(absolute(path), recipe, overwrite)
    resolved, floor = _floors(halos, model, allowances)

    def prepare() -> _Painter:
        if shares_memory():
            return _Painter(halos, lambda: model, mode, seed, allowances, resolved)
        # Tasks carry the path of this copy, which nobody else will replace while they run.
        model.save(output.scratch / "model")
        get_model = partial(_loaded, output.scratch / "model", model.fingerprint)
        return _Painter(halos, get_model, mode, seed, allowances, resolved)

    def describe(counts: dict[str, int]) -> dict[str, Any]:
        provenance = halos.provenance.replace(
            synthetic=halos.provenance.synthetic or model.synthetic,
            galaxy_marker=model.targets[0],
            # A catalogue that was cut before it came to us does not say so, but its lightest halo does.
            complete_above=complete_above(model.description.domain.complete_above, max(floor, comparison.least_mass)),
        )
        galaxies = Galaxies(
            model=model.fingerprint,
            mode=mode,
            counts=dict.fromkeys(_COUNTS, 0) | counts,
            mass_floor=floor or None,
            offsets={name: offset.plain() for name, offset in comparison.offsets.items()},
            accepted=sorted(allowances.accept),
        )
        return {"provenance": provenance, "galaxies": galaxies}

    definitions = model.target_columns | {"extrapolated": STANDARD["extrapolated"]}
    columns = {name: StoredColumn.like(column, column.dtype) for name, column in definitions.items()}
    galaxies = derive(halos, output, columns, prepare, describe=describe)
    # No neighbour is heavier than a box's heaviest halo, so that one always lacks a tidal force.
    if (missing := galaxies.counts["feature_missing"]) > ("tidal_force" in model.features):
        logger.warning("%s haloes in the model's selection lack a feature, and have no galaxy.", f"{missing:,}")
    elif len(galaxies) and not galaxies.counts["galaxies"]:
        logger.warning("No halo is heavy enough for a galaxy, or is in the model's selection. Check the unit of mass.")
    return galaxies


def _floors(halos: Catalogue, model: Model, allowances: Allowances) -> tuple[float, float]:
    """The least mass that is resolved, and the least that gets a galaxy; 0 where there is none."""
    if "mass" not in halos.columns:
        return 0, 0
    scale, provenance = allowances.rescale.get("mass", 1), halos.provenance
    resolved = scale * LEAST_PARTICLES * (provenance.particle_mass or 0) * model.needs_resolved_halos
    catalogues, models = (least_of(ranges, "mass") for ranges in (provenance.cut, model.where))
    return resolved, max(resolved, scale * catalogues, models)


@lru_cache(maxsize=1)
def _loaded(path: Path, fingerprint: str) -> Model:
    """Once for each worker, however many chunks it populates."""
    model = load_model(path)
    model.fingerprint = fingerprint  # known already, and slow to compute
    return model


@dataclass(frozen=True)
class _Painter:
    halos: Catalogue
    get_model: Callable[[], Model]
    mode: str
    seed: int
    allowances: Allowances
    resolved: float

    def __call__(self, chunks: range) -> Iterator[Made]:
        with _LOADING:
            model = self.get_model()
        context = [name for name in CONTEXT if name in self.halos.columns and model.knows_mass]
        names = [*model.features, *context, *["id"] * (self.mode == "draw")]
        for chunk in chunks:
            read, rows = cache(partial(self.allowances.read, self.halos, chunk)), self.halos.rows_in(chunk)
            chosen = selected(model.where, read, rows)
            wanted = chosen & (read("mass") >= self.resolved * ROUNDED_DOWN) if self.resolved else chosen
            columns = model.apply({name: read(name) for name in names}, self.mode, self.seed, wanted)
            masks = [chosen, wanted, ~np.isnan(columns[model.targets[0]]), columns["extrapolated"]]
            in_selection, resolved, made, extrapolated = (int(np.count_nonzero(mask)) for mask in masks)
            counts = (made, extrapolated, rows - in_selection, in_selection - resolved, resolved - made)
            yield Made(columns, dict(zip(_COUNTS, counts, strict=True)))
