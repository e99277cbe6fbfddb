"""The characteristic mass of one snapshot: that at which haloes keep half of their baryons."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from astropy.table import QTable

from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.environment.prescription import Prescription
from popengine.environment.redshift_grid import is_reionized
from popengine.errors import InputError
from popengine.execution.chunks import reduce_chunks
from popengine.models.baryons import INPUTS, TARGET, BaryonNetwork, cosmic_mean
from popengine.models.completeness import LEAST_PARTICLES, ROUNDED_DOWN
from popengine.selection import Where, intersection
from popengine.statistics import gnedin
from popengine.statistics.distinct import distinct_sample
from popengine.statistics.gnedin import Cells, Fit, NotConstrained
from popengine.statistics.sample import Sample

NOT_CONSTRAINED = "not constrained"
_LOW_PLATEAU = 0.75  # of the cosmic mean; the published network reaches 0.88 on its own haloes


def characteristic_mass(
    baryons: CatalogueLike,
    *,
    alpha: float | None = None,
    fit_all: bool = False,
    where: Where | None = None,
    all_distinct: bool = False,
) -> QTable:
    """Fit equation 21 of Sullivan et al. (2018) to the baryon fractions of distinct haloes of 50 particles or more.

    Parameters
    ----------
    baryons
        A catalogue with `mass` and `baryon_fraction`, predicted or true, whose omega_b and omega_m are known.
    alpha
        The curve's steepness, such as the paper's 2. By default it is fitted too.
    fit_all
        Whether to fit every halo, as the paper does, though the answer then depends on the catalogue's mass floor.
        By default the fit starts at the heaviest bin that is below 0.4 of the cosmic mean: `log_fitted_from`.
    where
        As for `mass_function`. ``{"tidal_force": (None, peak)}`` is the paper's cut in tides.
    all_distinct
        Says that a catalogue without `is_satellite` has no subhaloes.

    Returns
    -------
    QTable
        A row for each 0.2 dex of mass: `low`, `high`, `centre`, `count`, the share `extrapolated`, and the `mean`,
        `scatter` and `fit` in units of the cosmic mean. `meta` has `log_mc` (log10 Msun), `alpha` and their errors.
        They are None, and `note` is "not constrained", unless bins of 10 haloes lie both below 0.4 and above 0.6.
        If the result is `approximate`, `log_mc_low` and `log_mc_high` span the `variants` of the prescription.
    """
    baryons, alpha = as_catalogue(baryons), checked_alpha(alpha)
    sample, mean = resolved_sample(baryons, where, all_distinct), cosmic_mean(baryons.header)
    # Later stages may have changed the inputs, but the fractions rest on those that their own store saw.
    origin = next(store for store in baryons.lineage() if TARGET in store.header.columns)
    counter = _Counter(sample, _Variants.of(origin))
    cases = counter.variants.prescriptions if counter.variants else []
    nothing = _Sums(gnedin.no_sums(1 + len(cases), 4), gnedin.no_sums(2), 0)
    sums = reduce_chunks(baryons, counter, _Sums.merge, nothing, name="characteristic-mass")
    fit, *others = (gnedin.fit_curve(moments, mean, alpha, fit_all) for moments in sums.moments)

    bins, low = gnedin.in_bins(sums.moments[0]), np.arange(gnedin.BINS) / gnedin.BINS_PER_DEX
    level, variance = gnedin.mean_and_variance(bins, mean)
    high, centre = (np.round(low + share / gnedin.BINS_PER_DEX, 2) for share in (1, 0.5))
    columns = {
        "low": low,
        "high": high,
        "centre": centre,
        "count": bins[0],
        "mean": level,
        "scatter": np.sqrt(variance),
        "fit": gnedin.gnedin(centre, fit.log_mc, fit.alpha) if isinstance(fit, Fit) else np.full(len(low), np.nan),
        "extrapolated": gnedin.averages(gnedin.in_bins(sums.marks[0]), bins[0]),
    }
    highest = level.max(where=bins[0] >= gnedin.LEAST_HALOES, initial=0)
    about = _outcome(fit, highest, cases, others) | _ionisation(origin, sums) | {"cosmic_mean": mean}
    about |= {"approximate": bool(origin.provenance.reionization), "tidal_force": origin.provenance.tidal_force}
    meta = sample.meta("characteristic_mass", galaxies=bins[0].sum(), skipped=sums.skipped, column="mass", unit="Msun")
    return QTable(columns, meta=meta | about | {"prescription": origin.provenance.reionization})[bins[0] > 0]


def checked_alpha(alpha: Any) -> float | None:
    least, most = gnedin.ALPHAS
    if alpha is not None and not (isinstance(alpha, numbers.Real) and least <= float(alpha) <= most):
        raise InputError(f"alpha is {alpha!r}, but must be from {least:g} to {most:g}, or left out to fit it.")
    return None if alpha is None else float(alpha)


def resolved_sample(baryons: Catalogue, where: Where | None, all_distinct: bool) -> Sample:
    baryons.require(["mass", TARGET], needed_by="The characteristic mass")
    least = max(LEAST_PARTICLES * (baryons.provenance.particle_mass or 0) * ROUNDED_DOWN, 1.0)
    ranges = distinct_sample(baryons, where, all_distinct).ranges
    return Sample(baryons, intersection(ranges, {"mass": (least, 10.0 ** (gnedin.BINS // gnedin.BINS_PER_DEX))}))


@dataclass(frozen=True)
class _Variants:
    """What the network would have predicted, had the prescription's parameters been others."""

    prescriptions: list[Prescription]
    network: BaryonNetwork
    origin: Catalogue

    @classmethod
    def of(cls, origin: Catalogue) -> "_Variants | None":
        recipe, prescription = origin.header.recipe, origin.provenance.reionization
        if "network" not in recipe or not prescription:
            return None
        own = Prescription.checked(prescription.get("parameters"), name="prescription")
        return cls(own.variants(), BaryonNetwork.from_plain(recipe["network"]), origin)

    def fractions(self, chunk: int, rows: np.ndarray) -> Iterator[np.ndarray]:
        read, rescale = self.origin.reader(chunk), self.origin.header.recipe["rescale"]
        given, virial = {name: read(name)[rows] for name in INPUTS}, read("virial_temperature")[rows]
        reionized = is_reionized(read("reionization_redshift")[rows], self.origin.redshift or 0)
        for prescription in self.prescriptions:
            inputs = given | prescription.state(virial, reionized)
            inputs |= {name: inputs[name] * factor for name, factor in rescale.items() if name in inputs}
            yield self.network.apply(inputs, "mean", 0)[TARGET]


class _Sums(NamedTuple):
    moments: np.ndarray  # of the catalogue's own fractions, then of each variant's
    marks: np.ndarray  # the sums of `extrapolated` and `ionised_fraction`
    skipped: int

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(self.moments + other.moments, self.marks + other.marks, self.skipped + other.skipped)


@dataclass(frozen=True)
class _Counter:
    sample: Sample
    variants: _Variants | None

    def __call__(self, chunk: int) -> _Sums:
        catalogue = self.sample.catalogue
        read = catalogue.reader(chunk)
        members, skipped = self.sample.members(chunk, read, TARGET)
        rows = np.flatnonzero(members)
        cells, fractions = Cells.of(read("mass")[rows]), read(TARGET)[rows]
        if len(stray := fractions[(fractions < 0) | (fractions > 1)]):
            raise InputError(
                f"A baryon_fraction is {stray[0]:g}, but must be M_b / M_total: linear, and not in units of the "
                "cosmic mean."
            )
        every = [fractions, *(self.variants.fractions(chunk, rows) if self.variants else ())]
        marks = [
            cells.sum(np.nan_to_num(read(name)[rows] * 1.0).clip(0, 1))
            if name in catalogue.columns
            else gnedin.no_sums()
            for name in ("extrapolated", "ionised_fraction")
        ]
        return _Sums(np.array(list(map(cells.moments, every))), np.array(marks), skipped)


def _outcome(
    fit: Fit | NotConstrained, highest: float, cases: list[Prescription], others: list[Fit | NotConstrained]
) -> dict[str, Any]:
    masses = [other.log_mc if isinstance(other, Fit) else None for other in others]
    variants = [case.plain() | {"log_mc": mass} for case, mass in zip(cases, masses, strict=True)]
    outcome: dict[str, Any] = dict.fromkeys([*Fit._fields, "log_mc_low", "log_mc_high"]) | {"variants": variants}
    if isinstance(fit, NotConstrained):
        return outcome | {"note": NOT_CONSTRAINED, "reason": fit.reason}
    if known := [mass for mass in masses if mass is not None]:
        outcome |= {"log_mc_low": min(fit.log_mc, *known), "log_mc_high": max(fit.log_mc, *known)}
    lost = len(masses) - len(known)
    doubts = {
        f"no bin rises above {highest:.2f} of the cosmic mean, though the curve tends to 1": highest < _LOW_PLATEAU,
        f"the spread leaves out {lost} of {len(masses)} variants, which are {NOT_CONSTRAINED}": lost,
    }
    return (
        outcome | fit._asdict() | {"note": "ok", "reason": "; ".join(doubt for doubt, holds in doubts.items() if holds)}
    )


def _ionisation(baryons: Catalogue, sums: _Sums) -> dict[str, Any]:
    """How far reionization has come."""
    if prescription := baryons.provenance.reionization:
        return {"ionised_fraction": prescription.get("reionized_volume"), "ionised_fraction_of": "the volume"}
    counts = sums.moments[0, 0]
    if "ionised_fraction" not in baryons.columns or not counts.any():
        return {"ionised_fraction": None, "ionised_fraction_of": None}
    masses = np.logspace(0, gnedin.BINS / gnedin.BINS_PER_DEX, len(counts), endpoint=False)
    share = np.average(gnedin.averages(sums.marks[1], counts)[counts > 0], weights=(masses * counts)[counts > 0])
    return {"ionised_fraction": float(share), "ionised_fraction_of": "the haloes' mass"}
