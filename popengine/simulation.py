"""What is known about the simulation behind some numbers. It travels with them, into stores and models."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from popengine.errors import InputError, choices

Ranges = dict[str, tuple[float | None, float | None]]


def least_of(ranges: Ranges, name: str) -> float:
    """A column's lower bound; 0 if it has none."""
    return ranges.get(name, (None, None))[0] or 0


class Record(BaseModel):
    """Plain, validated and unchanging data that can be written as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @classmethod
    def checked(cls, fields: Any, *, name: str) -> Self:
        """The record with these fields, or an `InputError` about the first that is wrong."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, [name, *fault['loc']]))}: {fault['msg']}.") from None


class Cosmology(Record):
    h: float | None = Field(default=None, gt=0.1, lt=2)
    omega_m: float | None = Field(default=None, gt=0, le=2)
    omega_lambda: float | None = Field(default=None, ge=0, le=2)
    omega_b: float | None = Field(default=None, ge=0, le=1)


class DensityTracers(Record):
    kind: Literal["self", "other"]
    fingerprint: str
    cut: Ranges
    least_mass: float | None = None

    def __str__(self) -> str:
        what = "the haloes" if self.kind == "self" else "a second catalogue"
        least = least_of(self.cut, "mass") or self.least_mass
        return f"{what} from {least:.3g} Msun" if least else what


class Provenance(Record):
    """What the numbers mean. None is unknown."""

    synthetic: bool = False
    finder: str | None = None
    mass_definition: str | None = None
    stellar_aperture: str | None = None
    physics: Literal["hydro", "dmo"] | None = None
    particle_mass: float | None = Field(default=None, gt=0)
    subhalos: bool | None = None  # whether the finder lists them
    cut: Ranges = {}
    density_tracers: dict[str, DensityTracers] = {}
    tidal_force: str | None = None  # its definition: instantaneous or averaged over time, and by whom
    reionization: dict[str, Any] | None = None  # the prescription behind an approximate state of the gas
    galaxy_marker: str | None = None  # the column in which NaN means that a halo has no galaxy
    complete_above: float | None = None  # the stellar mass from which predicted galaxies are 95% complete


class Simulation(Record):
    box_size: float | None = Field(default=None, gt=0)
    redshift: float | None = Field(default=None, gt=-1)
    cosmology: Cosmology = Cosmology()
    partial: bool = False
    zoom: bool = False  # a region, in a cube that is not periodic
    provenance: Provenance = Provenance()

    def check_reach(self, length: float, *, name: str) -> None:
        """Refuse a distance at which a point could meet two images of another."""
        if self.box_size is not None and not length < self.box_size / 2:
            raise InputError(
                f"{name} is {length:g} Mpc, but a periodic box of {self.box_size:g} Mpc allows less than "
                f"{self.box_size / 2:g} Mpc. Lower it."
            )

    def check_same_snapshot(self, other: "Simulation", *, names: tuple[str, str]) -> None:
        if not math.isclose(self.box_size or 0, other.box_size or 0, rel_tol=1e-5):
            raise InputError(
                f"The box of {names[0]} is {self.box_size:.7g} Mpc, but that of {names[1]} is {other.box_size:.7g} "
                "Mpc. They must be of one simulation; check box_size and its unit."
            )
        if self.redshift is not None and other.redshift is not None and abs(self.redshift - other.redshift) > 0.01:
            raise InputError(
                f"The redshift of {names[0]} is {self.redshift:g}, but that of {names[1]} is {other.redshift:g}. They "
                "must be of one snapshot."
            )

    def check_periodic(self, *, needed_by: str) -> None:
        self.check_whole(needed_by=needed_by)
        if self.zoom:
            raise InputError(f"A periodic box is needed for {needed_by}, but the catalogue is of a zoom.")

    def check_centrals_asked(self, ranges: Ranges) -> None:
        """Without satellites a statistic lacks about a third of the galaxies, and most clustering on small scales."""
        highs = [cut.get("is_satellite", (None, None))[1] for cut in (ranges, self.provenance.cut)]
        if self.provenance.subhalos is False and not any(high is not None and high <= 1 for high in highs):
            raise InputError(
                f"The catalogue{f' of {self.provenance.finder}' * bool(self.provenance.finder)} has no subhaloes, so "
                "it lacks satellites: about a third of all galaxies, and most clustering on small scales. To measure "
                'centrals only, say so with where={"is_satellite": False}.'
            )

    def check_whole(self, *, needed_by: str) -> None:
        if self.partial:
            raise InputError(
                f"The whole volume is needed for {needed_by}, but the catalogue is partial. Ingest all of the "
                "simulation's files."
            )


_SPELLINGS = {
    "h": ["h", "littleh", "hubbleparam"],
    "omega_m": ["omegam", "om", "om0", "omega0", "omegam0", "omegamatter"],
    "omega_lambda": ["omegalambda", "omegal", "ol", "ode0", "omegade"],
    "omega_b": ["omegab", "ob", "ob0", "omegab0", "omegabaryon"],
}
_PARAMETERS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}


def as_cosmology(given: Any) -> Cosmology:
    """From a mapping of parameters, an astropy cosmology, or the name of one such as "Planck15"."""
    if given is None or isinstance(given, Cosmology):
        return given or Cosmology()
    if isinstance(given, str):
        from astropy.cosmology import realizations

        if given not in realizations.available:
            raise InputError(f"There is no cosmology {given!r}. {choices(given, realizations.available)}")
        given = getattr(realizations, given)
    if hasattr(given, "Om0"):
        given = {"h": float(given.h), "Om0": given.Om0, "Ode0": given.Ode0, "Ob0": given.Ob0 or None}
    if not isinstance(given, Mapping):
        raise InputError('cosmology must be like {"h": 0.6777, "omega_m": 0.307}, or an astropy cosmology.')
    return Cosmology.checked(dict(_parameter(*item) for item in given.items()), name="cosmology")


def _parameter(key: Any, value: Any) -> tuple[str, Any]:
    if key == "H0":
        try:
            return "h", float(getattr(value, "value", value)) / 100
        except (TypeError, ValueError):
            raise InputError(f"cosmology.H0 is {value!r}, but must be a number of km/s/Mpc.") from None
    spelling = re.sub("[ _]", "", str(key).lower())
    if spelling not in _PARAMETERS:
        raise InputError(f"cosmology has no parameter {key!r}. {choices(key, [*_SPELLINGS, 'H0'])}")
    return _PARAMETERS[spelling], value


def agreed(in_file: float | None, given: float | None, *, name: str) -> float | None:
    """A value that the files or the user state. Where both do, they must agree."""
    if in_file is None or given is None:
        return given if in_file is None else in_file
    if not math.isclose(in_file, given, rel_tol=2e-3, abs_tol=1e-4):
        raise InputError(f"{name} is given as {given:g}, but the source says {in_file:g}. Leave it out.")
    return in_file
