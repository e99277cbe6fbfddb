"""The characteristic mass over a series of snapshots, beside the fit of Hoeft et al. (2006)."""

import math
from collections.abc import Sequence
from typing import Any

from astropy.table import QTable

from popengine.catalogue.reading import as_catalogue
from popengine.environment.virial import known_redshift, overdensity
from popengine.errors import InputError
from popengine.selection import Where
from popengine.statistics.characteristic import characteristic_mass
from popengine.statistics.gnedin import Fit
from popengine.units import as_sequence

_NUMBERS = ("redshift", "ionised_fraction", *Fit._fields, "log_mc_low", "log_mc_high")
_SHARED = ("unit", "ionised_fraction_of", "cosmology", "mode", "popengine_version", "popengine_table_format")


def characteristic_masses(
    snapshots: Any,
    *,
    alpha: float | None = None,
    fit_all: bool = False,
    where: Where | None = None,
    all_distinct: bool = False,
) -> QTable:
    """`characteristic_mass` of each of several catalogues, with the same options.

    Returns
    -------
    QTable
        A row for each snapshot, the earliest first: `redshift`, `ionised_fraction`, `log_mc` (log10 Msun), `alpha`,
        their errors, the prescription's spread `log_mc_low` to `log_mc_high`, `log_mc_hoeft`, `count`, the share
        `extrapolated`, `approximate`, `note` and `reason`. Where `note` is "not constrained", the fit is NaN.
    """
    catalogues = [as_catalogue(snapshot) for snapshot in as_sequence(snapshots)]
    if not catalogues:
        raise InputError("There are no snapshots to measure.")
    for catalogue in catalogues:
        known_redshift(catalogue.header, needed_by="A series of characteristic masses")
    options: dict[str, Any] = {"alpha": alpha, "fit_all": fit_all, "where": where, "all_distinct": all_distinct}
    return history([characteristic_mass(catalogue, **options) for catalogue in catalogues])


def history(fits: Sequence[QTable]) -> QTable:
    """From the tables of single snapshots."""
    fits = sorted(fits, key=lambda fit: -fit.meta["redshift"])
    metas = [fit.meta for fit in fits]
    meta: dict[str, Any] = {"statistic": "characteristic_masses", "catalogues": [own["catalogue"] for own in metas]}
    meta |= {name: any(own[name] for own in metas) for name in ("synthetic", "approximate")}
    meta |= {name: sum(own[name] for own in metas) for name in ("galaxies", "skipped")}
    return QTable(rows=list(map(_row, fits)), meta=meta | {name: metas[0][name] for name in _SHARED})


def _row(fit: QTable) -> dict[str, Any]:
    meta, cosmology = fit.meta, fit.meta["cosmology"]
    hoeft = log_hoeft_mass(meta["redshift"], cosmology["h"], cosmology["omega_m"]) if cosmology["h"] else math.nan
    return {name: math.nan if meta[name] is None else meta[name] for name in _NUMBERS} | {
        "log_mc_hoeft": hoeft,
        "count": meta["galaxies"],
        "extrapolated": (fit["extrapolated"] * fit["count"]).sum() / max(meta["galaxies"], 1),
        **{name: meta[name] for name in ("approximate", "note", "reason")},
    }


def log_hoeft_mass(redshift: float, h: float, omega_m: float) -> float:
    """log10 Msun. Their box is reionized at z = 6, and the fit plunges above that."""
    log_tau = math.log10(0.73 * (1 + redshift) ** 0.18) - (max(redshift, 0) / 4) ** 2.1 / math.log(10)
    contraction = overdensity(omega_m, 0) / overdensity(omega_m, redshift)
    return math.log10(1e10 / h * contraction**0.5) + 1.5 * (log_tau - math.log10(1 + redshift))
