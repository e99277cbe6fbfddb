"""The standard columns: their names, and the units that they are stored in."""

import re
from collections.abc import Callable, Collection
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator

from popengine.errors import InputError


class Column(NamedTuple):
    unit: str = ""
    comoving: bool = False
    width: int = 0  # 3 for a vector
    dtype: str | None = None  # None is floating point, at the source's precision


LENGTH = Column("Mpc", comoving=True)
DENSITY = Column("Msun / Mpc3", comoving=True)
_MASS, _SPEED, _RADIUS, _FLAG = Column("Msun"), Column("km / s"), Column("kpc"), Column(dtype="bool")

STANDARD = {
    "id": Column(dtype="int64"),
    "parent_id": Column(dtype="int64"),
    "position": LENGTH._replace(width=3),
    "velocity": _SPEED._replace(width=3),
    **dict.fromkeys(["mass", "m200c", "host_m200c", "stellar_mass", "gas_mass", "black_hole_mass"], _MASS),
    **dict.fromkeys(["speed", "vmax", "stellar_velocity_dispersion"], _SPEED),
    **dict.fromkeys(["half_mass_radius", "vmax_radius", "virial_radius"], _RADIUS),
    **dict.fromkeys(["is_satellite", "extrapolated"], _FLAG),
    **dict.fromkeys(["virial_ratio", "tidal_force", "ionised_fraction", "temperature_ratio"], Column()),
    **dict.fromkeys(["metallicity", "baryon_fraction", "contamination"], Column()),
    "potential_energy": Column("Msun km2 / s2"),
    "sfr": Column("Msun / yr"),
    "ssfr": Column("1 / yr"),
}

PAPER_FEATURES = (
    "mass",
    "half_mass_radius",
    "speed",
    "vmax",
    "vmax_radius",
    "potential_energy",
    "host_m200c",
    "is_satellite",
)
PAPER_TARGETS = ("stellar_mass", "gas_mass", "black_hole_mass", "stellar_velocity_dispersion", "sfr", "metallicity")


class Derived(NamedTuple):
    """A column that is computed from others whenever it is read."""

    sources: tuple[str, ...]
    compute: Callable[..., np.ndarray]

    def of(self, read: Callable[[str], np.ndarray]) -> np.ndarray:
        return self.compute(*map(read, self.sources))


def _magnitude(vectors: np.ndarray) -> np.ndarray:
    x, y, z = vectors.T
    return np.sqrt(x * x + y * y + z * z)


def _specific(rate: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Missing where there are no stars."""
    return rate / np.where(mass > 0, mass, np.nan)


DERIVED = {"speed": Derived(("velocity",), _magnitude), "ssfr": Derived(("sfr", "stellar_mass"), _specific)}


def derivable(stored: Collection[str]) -> list[str]:
    """The derived columns that these `stored` ones allow and do not already hold."""
    return [name for name, rule in DERIVED.items() if set(rule.sources) <= set(stored) and name not in stored]


def density_name(radius: float) -> str:
    """`density_0p5mpc` for 0.5 Mpc."""
    digits = np.format_float_positional(radius, precision=6, fractional=False, trim="-")
    return f"density_{digits.replace('.', 'p')}mpc"


def density_radius(name: str) -> float | None:
    """The reverse of `density_name`; None for any other column."""
    match = re.fullmatch(r"density_(\d+(?:p\d+)?)mpc", name)
    return float(match[1].replace("p", ".")) if match else None


def standard(name: str) -> Column | None:
    """The definition of a standard column; None for one of the user's own."""
    return DENSITY if density_radius(name) else STANDARD.get(name)


def carries_h(name: str) -> bool:
    """Whether the column is a length or a mass, or built of them, so that simulations write it with h."""
    return bool(re.search("pc|Msun(?! / yr)", (standard(name) or Column()).unit))


def folded(name: str) -> str:
    """The same for `half_mass_radius` and `Half-Mass Radius`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def numbers_snapshots(name: str) -> bool:
    """Whether the column says which output a row is of, as in the databases and merger trees that mix them."""
    return folded(name) in ("snapnum", "snap_num", "snap_idx")


def is_safe_name(name: str) -> bool:
    """A column is a folder in a store, so its name must be safe as one."""
    return bool(re.fullmatch(r"(?!__)\w[\w .+()\[\]-]{0,99}", name)) and name not in ("zarr.json", "cell_index")


def checked_name(name: str) -> str:
    if not is_safe_name(name):
        raise InputError(
            f"{name!r} cannot name a column. Rename it in `columns`, to at most 100 letters, digits and underscores."
        )
    return name


ColumnName = Annotated[str, AfterValidator(checked_name)]
