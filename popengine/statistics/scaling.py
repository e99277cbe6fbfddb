"""The scaling relations that have names."""

from typing import Any

from astropy.table import QTable

from popengine.catalogue.reading import CatalogueLike
from popengine.errors import InputError, listed, one_of
from popengine.statistics.abundance import fraction
from popengine.statistics.percentiles import relation

PASSIVE_BELOW = 1e-11  # in specific SFR, per year (Lovell et al. 2022, section 5.5)

_STELLAR_MASS = {"log_edges": {"start": 8, "stop": 12.6, "step": 0.2}}
READY_MADE: dict[str, dict[str, Any]] = {
    "black_hole_stellar_mass": {"y": "black_hole_mass", **_STELLAR_MASS},
    "mass_metallicity": {"y": "metallicity", **_STELLAR_MASS},
    "star_forming_sequence": {"y": "ssfr", "where": {"ssfr": (PASSIVE_BELOW, None)}, **_STELLAR_MASS},
    "passive_fraction": {"of": {"ssfr": (None, PASSIVE_BELOW)}, **_STELLAR_MASS},
    "stellar_halo_mass": {
        "x": "host_m200c",
        "y": "stellar_mass",
        "where": {"is_satellite": False},
        "log_edges": {"start": 10, "stop": 15.6, "step": 0.2},
    },
}


def scaling_relation(galaxies: CatalogueLike, name: str, **changes: Any) -> QTable:
    """A ready-made `relation` or `fraction`.

    `name` is "black_hole_stellar_mass", "mass_metallicity", "star_forming_sequence" (the specific SFR, from 1e-11
    per year), "passive_fraction" (below that) or "stellar_halo_mass" (centrals, against M200c). Keywords change
    its options, and a `where` adds to its own.
    """
    return measure_relation(galaxies, **ready_made(name, changes))


def ready_made(name: str, changes: dict[str, Any]) -> dict[str, Any]:
    options = READY_MADE[one_of(name, READY_MADE, name="The relation")]
    return options | changes | {"where": options.get("where", {}) | dict(changes.get("where") or {})}


def check_relation(options: dict[str, Any]) -> None:
    if ("y" in options) == ("of" in options) or "log_edges" not in options:
        raise InputError(f"A relation needs log_edges, and either y or `of`; or one of the names {listed(READY_MADE)}.")


def measure_relation(galaxies: CatalogueLike, *, x: str = "stellar_mass", **options: Any) -> QTable:
    check_relation(options)
    return fraction(galaxies, column=x, **options) if "of" in options else relation(galaxies, x=x, **options)
