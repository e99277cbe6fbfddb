"""SUBFIND catalogues as AREPO writes them: IllustrisTNG, Illustris and CAMELS."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.errors import InputError
from popengine.readers.hdf5 import opened, raw_column
from popengine.readers.reader import RawColumn, Reader, row_slices
from popengine.readers.subfind_files import ChunkFile, find_chunks, read_settings
from popengine.simulation import Provenance, Simulation, as_cosmology

# AREPO's own constants: with modern ones, its unit of mass would not be exactly 1e10 Msun.
_KPC_IN_CM, _MSUN_IN_G, _KM_IN_CM = 3.085678e21, 1.989e33, 1e5


class _Dataset(NamedTuple):
    name: str
    unit: str  # "length", "mass" and "speed" stand for the run's own
    particle_type: int | None = None


_HALO = {
    "position": _Dataset("SubhaloPos", "length"),
    "velocity": _Dataset("SubhaloVel", "speed"),
    "mass": _Dataset("SubhaloMass", "mass"),
    "half_mass_radius": _Dataset("SubhaloHalfmassRad", "length"),
    "vmax": _Dataset("SubhaloVmax", "speed"),
    "vmax_radius": _Dataset("SubhaloVmaxRad", "length"),
}
_GALAXY = {
    "stellar_mass": _Dataset("SubhaloMassType", "mass", 4),
    "gas_mass": _Dataset("SubhaloMassType", "mass", 0),
    "black_hole_mass": _Dataset("SubhaloBHMass", "mass"),
    "sfr": _Dataset("SubhaloSFR", "Msun / yr"),
    "metallicity": _Dataset("SubhaloStarMetallicity", ""),
}
_JOINED = ("id", "is_satellite", "host_m200c")


class Subhalos(NamedTuple):
    chunk: ChunkFile
    rows: slice


class SubfindReader(Reader):
    """Offers standard columns under their own names, and every dataset of `Subhalo` under the file's."""

    is_one_table = False
    has_code_units = True

    def __init__(self, files: Sequence[Path], *, partial: bool) -> None:
        self.files, self.label = files, files[0].name
        self._chunks = find_chunks(files, partial=partial)
        filled = next((chunk for chunk in self._chunks if chunk.subhalos), None)
        if filled is None:
            raise InputError(f"{self.label} and the files given with it hold no subhaloes.")
        with opened(filled.path) as file:
            native = {name: column for name, item in file["Subhalo"].items() if (column := raw_column(item))}
            particle_mass = _particle_mass(file["Subhalo"])
        settings, is_hydro = read_settings(filled.path), "SubhaloSFR" in native
        units = _code_units(settings)
        offered = _HALO | _GALAXY if is_hydro else _HALO
        self._datasets = {name: dataset for name, dataset in offered.items() if dataset.name in native}
        self.columns = {
            "id": RawColumn(np.dtype(np.int64)),
            **{
                name: RawColumn(
                    native[dataset.name].dtype,
                    native[dataset.name].row_shape if dataset.particle_type is None else (),
                    units.get(dataset.unit, dataset.unit),
                )
                for name, dataset in self._datasets.items()
            },
            "is_satellite": RawColumn(np.dtype(bool)),
            "host_m200c": RawColumn(np.dtype(np.float32), unit=units["mass"]),
            **native,
        }
        self.simulation = _simulation(
            settings, particle_mass, is_hydro=is_hydro, partial=len(files) < settings["NumFiles"]
        )

    def blocks(self, names: Collection[str]) -> list[Subhalos]:
        return [Subhalos(chunk, rows) for chunk in self._chunks for rows in row_slices(chunk.subhalos)]

    def read(self, block: Subhalos, names: Collection[str]) -> dict[str, np.ndarray]:
        columns = self._join(block) if set(names) & set(_JOINED) else {}
        for name in set(names) - set(_JOINED):
            dataset = self._datasets.get(name, _Dataset(name, ""))
            values = _read(block, dataset.name)
            columns[name] = values if dataset.particle_type is None else values[:, dataset.particle_type]
        return columns

    def locate(self, block: Subhalos, row: int) -> str:
        return f"row {block.rows.start + row} of {block.chunk.path.name}"

    def _join(self, block: Subhalos) -> dict[str, np.ndarray]:
        """The columns that need the table of groups, whose rows may lie in any file."""
        host = _read(block, "SubhaloGrNr").astype(np.int64)
        ids = block.chunk.first_subhalo + np.arange(block.rows.start, block.rows.stop)
        host_mass = np.full(len(host), np.nan, np.float32)
        # For a host in a missing file: a group's subhaloes are consecutive, the central first.
        is_satellite = np.diff(host, prepend=host[0]) == 0
        least, most = host.min(), host.max()
        for chunk in self._chunks:
            start, stop = max(least - chunk.first_group, 0), min(most + 1 - chunk.first_group, chunk.groups)
            if start < stop:
                row = host - chunk.first_group - start
                here = (row >= 0) & (row < stop - start)
                with opened(chunk.path) as file:
                    host_mass[here] = file["Group/Group_M_Crit200"][start:stop][row[here]]
                    is_satellite[here] = file["Group/GroupFirstSub"][start:stop][row[here]] != ids[here]
        if not self.simulation.partial and np.isnan(host_mass).any():
            stray = int(np.isnan(host_mass).argmax())
            raise InputError(
                f"The subhalo in {self.locate(block, stray)} has group {host[stray]}, which no file holds."
            )
        host_mass[host_mass == 0] = np.nan  # SUBFIND's way of saying that it could not measure one
        return {"id": ids, "is_satellite": is_satellite, "host_m200c": host_mass}


def _read(block: Subhalos, name: str) -> np.ndarray:
    with opened(block.chunk.path) as file:
        dataset = file["Subhalo"][name]
        if len(dataset) != block.chunk.subhalos:
            raise InputError(
                f"{name} has {len(dataset):,} rows in {block.chunk.path.name}, whose header promises "
                f"{block.chunk.subhalos:,}."
            )
        return dataset[block.rows]


def _in_units_of(settings: dict[str, Any], name: str, constant: float) -> float | None:
    return float(f"{settings[name] / constant:.6g}") if name in settings else None


def _code_units(settings: dict[str, Any]) -> dict[str, str | None]:
    """None where the file does not say, and the user must."""
    scales = {
        "length": (_in_units_of(settings, "UnitLength_in_cm", _KPC_IN_CM), "ckpc/h"),
        "mass": (_in_units_of(settings, "UnitMass_in_g", _MSUN_IN_G), "Msun/h"),
        "speed": (_in_units_of(settings, "UnitVelocity_in_cm_per_s", _KM_IN_CM), "km/s"),
    }
    return {kind: f"{scale:g} {unit}" if scale else None for kind, (scale, unit) in scales.items()}


def _particle_mass(subhalos: Any) -> float | None:
    """Of the dark matter, in the run's unit. The header does not hold it."""
    if not {"SubhaloMassType", "SubhaloLenType"} <= subhalos.keys() or not subhalos["SubhaloLenType"][0, 1]:
        return None
    return float(subhalos["SubhaloMassType"][0, 1] / subhalos["SubhaloLenType"][0, 1])


def _simulation(settings: dict[str, Any], particle_mass: float | None, *, is_hydro: bool, partial: bool) -> Simulation:
    parameters = ("HubbleParam", "Omega0", "OmegaLambda", "OmegaBaryon")
    kpc = _in_units_of(settings, "UnitLength_in_cm", _KPC_IN_CM)
    msun = _in_units_of(settings, "UnitMass_in_g", _MSUN_IN_G)
    cosmology = as_cosmology({name: settings[name] for name in parameters if name in settings})
    return Simulation(
        box_size=kpc and settings["BoxSize"] * kpc / 1000 / settings["HubbleParam"],
        redshift=round(settings["Redshift"], 12),  # z = 0 is written as 2e-16
        cosmology=cosmology,
        partial=partial,
        provenance=Provenance(
            finder="SUBFIND",
            mass_definition="bound",
            physics="hydro" if is_hydro else "dmo",
            particle_mass=particle_mass * msun / settings["HubbleParam"] if particle_mass and msun else None,
            stellar_aperture="bound" if is_hydro else None,
        ),
    )
