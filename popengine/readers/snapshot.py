"""The dark matter of an HDF5 snapshot of Gadget, AREPO, GIZMO, EAGLE or SWIFT, to trace densities."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from popengine.errors import InputError
from popengine.readers.finder import Offer, Request
from popengine.readers.gadget import SHARED, code_unit, gadget_simulation, read_settings, required
from popengine.readers.hdf5 import attributes, columns_under, opened, promised_rows
from popengine.readers.numbered import check_alike, check_total, numbered
from popengine.readers.particles import ParticleReader
from popengine.readers.reader import DROPPED, RawColumn, row_slices
from popengine.readers.swift import is_swift, swift_settings, swift_simulation, swift_unit
from popengine.simulation import Provenance

_DARK, _COARSE, _BARYONS = 1, (2, 3), (0, 4)  # particle types


class _Particles(NamedTuple):
    path: Path
    kind: int
    held: int  # by the file
    rows: slice


def is_snapshot(file: h5py.File) -> bool:
    return "NumPart_ThisFile" in attributes(file, "Header")


class SnapshotReader(ParticleReader):
    format = "particle snapshot"

    def __init__(self, files: Sequence[Path], request: Request) -> None:
        super().__init__(request)
        self.files, self.label = files, files[0].name
        headers = {path: _read_header(path) for path in files}
        check_alike({path: shared for path, (_, shared) in headers.items()})
        settings = headers[files[0]][0]
        self._masses, totals = settings.get("MassTable", ()), _totals(settings)
        if not totals.get(_DARK):
            raise InputError(f"{files[0]} holds no dark matter (PartType{_DARK}), so it cannot trace densities.")
        coarse = [kind for kind in _COARSE if totals.get(kind)]
        kinds, count = [_DARK, *coarse * request.zoom], settings["NumFilesPerSnapshot"]
        self._held = [
            (path, kind, int(headers[path][0]["NumPart_ThisFile"][kind]))
            for path in numbered(files, count, partial=request.partial).values()
            for kind in kinds
        ]
        for kind in kinds if len(files) == count else ():
            check_total(sum(held for _, own, held in self._held if own == kind), totals[kind], "particles", files[0])

        has_baryons, lacks_coarse = any(map(totals.get, _BARYONS)), bool(coarse) and not request.zoom
        if has_baryons:
            self.notes = [*self.notes, "Only dark matter is read, so densities lack the baryons' share."]
        if lacks_coarse:
            self.notes = [*self.notes, "It is partial without its coarse particles, which zoom=True (--zoom) reads."]
        provenance, partial = Provenance(physics="hydro" if has_baryons else "dmo"), len(files) < count or lacks_coarse
        filled = next((path for path, kind, held in self._held if held and kind == _DARK), files[0])
        with opened(filled) as file:
            native = {"Masses": RawColumn(np.dtype(np.float32))} | columns_under(file[f"PartType{_DARK}"])
            if is_swift(file):
                length = swift_unit(file, f"PartType{_DARK}/Coordinates", "cMpc")
                mass = swift_unit(file, f"PartType{_DARK}/Masses", "Msun")
                self.simulation = swift_simulation(settings, provenance, filled, partial=partial)
            else:
                length, mass = code_unit(settings, "kpc", "ckpc/h"), code_unit(settings, "Msun", "Msun/h")
                self.simulation = gadget_simulation(
                    settings, provenance, particle_mass=self._mass(_DARK), partial=partial
                )
                self.box_in_position_units = settings["BoxSize"]
        if self.share < 1 and "ParticleIDs" not in native:
            raise InputError(f"A subsample is chosen by ParticleIDs, which {self.label} lacks.")
        offers = {
            "id": Offer(("ParticleIDs",)),
            "position": Offer(("Coordinates",), length),
            "mass": Offer(("Masses",), mass, self.weighted),
        }
        self.offer(native, offers)

    def blocks(self, names: Collection[str]) -> list[_Particles]:
        return [_Particles(path, kind, held, rows) for path, kind, held in self._held for rows in row_slices(held)]

    def read_native(self, block: _Particles, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        path, kind, held, rows = block
        columns = {"Masses": np.full(rows.stop - rows.start, mass)} if (mass := self._mass(kind)) else {}
        with opened(path) as file:
            for name in {*names, *["ParticleIDs"] * (self.share < 1)} - columns.keys():
                columns[name] = promised_rows(file, f"PartType{kind}/{name}", held, rows)
        yield columns | ({DROPPED: self.left_out(columns["ParticleIDs"])} if self.share < 1 else {})

    def locate(self, block: _Particles, row: int) -> str:
        return f"row {block.rows.start + row} of PartType{block.kind} in {block.path.name}"

    def _mass(self, kind: int) -> float:
        """0 where each particle has its own."""
        return float(self._masses[kind]) if kind < len(self._masses) else 0.0


def _read_header(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings, and those that all files must share."""
    with opened(path) as file:
        names = ("BoxSize", "Redshift") if is_swift(file) else SHARED
        settings = swift_settings(file) if is_swift(file) else read_settings(file)
    required(settings, ("NumPart_ThisFile",), path)
    return settings, required(settings, (*names, "NumFilesPerSnapshot", "NumPart_Total"), path)


def _totals(settings: dict[str, Any]) -> dict[int, int]:
    """By type. Most codes write a total as two 32-bit words, some of them signed."""
    lows = list(map(int, np.atleast_1d(settings["NumPart_Total"])))
    highs = list(map(int, np.atleast_1d(settings.get("NumPart_Total_HighWord", [0] * len(lows)))))
    words = zip(lows, highs, strict=False)
    return {kind: (high << 32) + low % 2**32 if high or low < 0 else low for kind, (low, high) in enumerate(words)}
