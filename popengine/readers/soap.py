"""SOAP's catalogues of SWIFT runs, such as FLAMINGO and COLIBRE: one file, with a row for each subhalo."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from popengine.errors import InputError
from popengine.readers.finder import ROW, FinderReader, Offer, Request, measured, same
from popengine.readers.hdf5 import attributes, columns_under, opened, promised_rows
from popengine.readers.reader import RawColumn, row_slices
from popengine.readers.swift import swift_settings, swift_simulation, swift_unit
from popengine.simulation import Provenance

_POSITION, _BOUND, _APERTURE = "InputHalos/HaloCentre", "BoundSubhalo/", "ExclusiveSphere/30kpc/"
_ENERGY = "Msun km2 / s2"
_GALAXY = {
    "stellar_mass": ("StellarMass", "Msun"),
    "gas_mass": ("GasMass", "Msun"),
    "black_hole_mass": ("BlackHolesSubgridMass", "Msun"),
    "sfr": ("StarFormationRate", "Msun / yr"),
    "metallicity": ("StellarMassFractionInMetals", ""),
}


def is_soap(file: h5py.File) -> bool:
    return _POSITION in file


class SoapReader(FinderReader):
    format = "SOAP"

    def __init__(self, files: Sequence[Path], request: Request) -> None:
        self.files, self.label = files, files[0].name
        if len(files) > 1:
            raise InputError(f"SOAP writes one file for each output, but {self.label} comes with {files[1].name}.")
        with opened(files[0]) as file:
            if not is_soap(file):
                raise InputError(f"{files[0]} lacks {_POSITION}, so it is not SOAP's, or is of an early version.")
            settings, native = swift_settings(file), columns_under(file)
            self._rows = int(settings.get("NumSubhalos_Total", len(file[_POSITION])))
            self.offer(native | {ROW: RawColumn(np.dtype(np.int64))}, _offers(file))
            finder = next((name for name in ("HBTplus", "VR") if f"InputHalos/{name}" in file), None)
        stars = (self.offered or {}).get("stellar_mass")
        provenance = Provenance(
            finder=finder,
            mass_definition="bound" if "mass" in self.columns else None,
            physics="hydro" if stars else None,
            stellar_aperture=stars and ("30 kpc" if stars.startswith(_APERTURE) else "bound"),
        )
        self.simulation = swift_simulation(settings, provenance, files[0], partial=False)

    def blocks(self, names: Collection[str]) -> list[slice]:
        return row_slices(self._rows)

    def read_native(self, block: slice, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        with opened(self.files[0]) as file:
            columns = {name: promised_rows(file, name, self._rows, block) for name in names if name != ROW}
        yield columns | {ROW: np.arange(block.start, block.stop)}

    def locate(self, block: slice, row: int) -> str:
        return f"row {block.start + row} of {self.label}"


def _offers(file: h5py.File) -> dict[str, Offer]:
    def offer(names: Sequence[str], unit: str, make: Callable[..., np.ndarray] = same, power: float = 1) -> Offer:
        """From the first of these datasets that the run has."""
        name = next((name for name in names if name in file), names[0])
        stated = swift_unit(file, name, unit, power=power) if unit else ""
        mask = attributes(file, name)
        mask = mask if mask.get("Masked") else attributes(file, name.rpartition("/")[0])
        if not mask.get("Masked"):
            return Offer((name,), stated, make)
        counts = tuple(map(_text, np.atleast_1d(mask.get("Mask Datasets", []))))
        if not counts or not all(count in file for count in counts):
            return Offer((name,), stated, partial(_unless_zero, make))
        return Offer((name, *counts), stated, partial(_unless_few, make, mask["Mask Threshold"]))

    def bound(*names: str) -> list[str]:
        return [_BOUND + name for name in names]

    def within(name: str) -> list[str]:
        return [_APERTURE + name, _BOUND + name]

    speed, radius = "MaximumCircularVelocity", "MaximumCircularVelocityRadius"
    return {
        "id": Offer((ROW,)),
        "position": offer([_POSITION], "cMpc"),
        "velocity": offer(bound("CentreOfMassVelocity"), "km/s"),
        "mass": offer(bound("TotalMass"), "Msun", measured),
        "half_mass_radius": offer(bound("HalfMassRadiusTotal", "HalfMassRadiusDarkMatter"), "kpc", measured),
        "vmax": offer(bound(speed, speed + "Unsoftened"), "km/s", measured),
        "vmax_radius": offer(bound(radius, radius + "Unsoftened"), "kpc", measured),
        "potential_energy": offer(bound("PotentialEnergyTotal"), _ENERGY, measured),
        "virial_ratio": Offer(tuple(bound("KineticEnergyTotal", "PotentialEnergyTotal")), _ratio_unit(file), _ratio),
        "virial_radius": offer(["SO/BN98/SORadius"], "kpc", measured),
        "m200c": offer(["SO/200_crit/TotalMass"], "Msun", measured),
        "is_satellite": Offer(("InputHalos/IsCentral",), "", np.logical_not),
        "parent_id": Offer(("SOAP/HostHaloIndex",)),
        **{ours: offer(within(name), unit) for ours, (name, unit) in _GALAXY.items()},
        "stellar_velocity_dispersion": offer(within("StellarVelocityDispersionMatrix"), "km/s", _dispersion, 0.5),
    }


def _text(name: Any) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _unless_zero(make: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
    return measured(make(values))


def _unless_few(make: Callable[..., np.ndarray], least: int, values: np.ndarray, *counts: np.ndarray) -> np.ndarray:
    """SOAP writes 0 for an object of too few particles. Elsewhere a 0 may be real."""
    return np.where(np.sum(counts, axis=0) < least, np.nan, make(values).T).T


def _dispersion(matrix: np.ndarray) -> np.ndarray:
    """In one dimension, from the variances XX, YY and ZZ."""
    return np.sqrt(matrix[:, :3].mean(axis=1))


def _ratio(kinetic: np.ndarray, potential: np.ndarray) -> np.ndarray:
    return measured(kinetic) / np.abs(measured(potential))


def _ratio_unit(file: h5py.File) -> str:
    kinetic, potential = (swift_unit(file, f"{_BOUND}{kind}EnergyTotal", _ENERGY) for kind in ("Kinetic", "Potential"))
    if not kinetic or not potential or kinetic == potential:
        return ""
    return repr(float(kinetic.split()[0]) / float(potential.split()[0]))
