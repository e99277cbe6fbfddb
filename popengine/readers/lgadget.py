"""SUBFIND's binary subhalo_tab files as L-Gadget3 writes them: P-Millennium and MXXL.

They hold no units, box or cosmology, and only their sizes show how wide a float is and which options were built in.
"""

import struct
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.errors import InputError
from popengine.readers.finder import ROW, FinderReader, Offer, Request, counted, measured
from popengine.readers.numbered import MAX_FILES, check_alike, check_total, numbered
from popengine.readers.reader import RawColumn, row_slices
from popengine.simulation import Provenance, Simulation
from popengine.units import split_quantity

_HEADER, _HEADER_BYTES = "iqiqiiq", 40
_PREVIOUS = "the SubGrNr before"

Arrays = dict[str, np.dtype]  # in the file's order: the type of one row of each


class _Chunk(NamedTuple):
    path: Path
    groups: int
    subhalos: int
    order: Any  # of bytes
    totals: dict[str, int]
    first_subhalo: int = 0
    group_before: int = -1  # of the subhalo before its first


class LGadgetReader(FinderReader):
    format = "L-Gadget3 subhalo_tab"
    unsettled = {
        **dict.fromkeys(["half_mass_radius", "vmax_radius"], "the files do not say whether it is comoving"),
        "potential_energy": "its unit is not documented",
    }

    def __init__(self, files: Sequence[Path], request: Request) -> None:
        self.files, self.label = files, files[0].name
        chunks = {path: _read_header(path) for path in files}
        self._groups, self._subhalos = _variant(list(chunks.values()))
        check_alike({path: chunk.totals for path, chunk in chunks.items()})
        totals = chunks[files[0]].totals
        self._chunks: list[_Chunk] = []
        first, before = 0, -1
        for path in numbered(files, totals["NTask"], partial=request.partial).values():
            self._chunks.append(chunk := chunks[path]._replace(first_subhalo=first, group_before=before))
            if chunk.subhalos:
                first, before = first + chunk.subhalos, int(self._read(chunk, "SubGrNr", slice(-1, None))[0])
        if not (partial := len(files) < totals["NTask"]):
            check_total(first, totals["TotNsubgroups"], "subhaloes", files[0])
            check_total(sum(chunk.groups for chunk in self._chunks), totals["TotNgroups"], "groups", files[0])
        if request.particle_mass is None:
            raise InputError(
                f"{self.label} holds no metadata. State box_size, redshift, cosmology, the units of position and "
                "host_m200c, and provenance={'particle_mass': ...}; P-Millennium's is 1.06e8 Msun/h."
            )
        number, unit = split_quantity(request.particle_mass, name="particle_mass")
        native = {name: RawColumn(row.base, row.shape) for name, row in (self._subhalos | self._groups).items()}
        offers = {
            "id": Offer((ROW,)),
            "position": Offer(("SubPos",), None),
            "velocity": Offer(("SubVel",), "km/s"),
            "mass": Offer(("SubLen",), f"{number!r} {unit or 'Msun'}", counted),
            "half_mass_radius": Offer(("SubHalfMass",), None, measured),
            "vmax": Offer(("SubVmax",), "km/s", measured),
            "vmax_radius": Offer(("SubRVmax",), None, measured),
            "potential_energy": Offer(("SubPotentialEnergy",), None, _negative),
            "is_satellite": Offer(("SubGrNr", _PREVIOUS), "", np.equal),
            "host_m200c": Offer(("Halo_M_Crit200",), None, measured),
        }
        self.offer(native | dict.fromkeys([ROW, _PREVIOUS], RawColumn(np.dtype(np.int64))), offers)
        provenance = Provenance(finder="SUBFIND", mass_definition="bound", physics="dmo")
        self.simulation = Simulation(partial=partial, provenance=provenance)

    def blocks(self, names: Collection[str]) -> list[tuple[_Chunk, slice]]:
        return [(chunk, rows) for chunk in self._chunks for rows in row_slices(chunk.subhalos)]

    def read_native(self, block: tuple[_Chunk, slice], names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        chunk, rows = block
        columns = {name: self._read(chunk, name, rows) for name in {*names, "SubGrNr"} & self._subhalos.keys()}
        host = columns["SubGrNr"]
        before = self._read(chunk, "SubGrNr", slice(rows.start - 1, rows.start)) if rows.start else [chunk.group_before]
        columns |= {
            ROW: chunk.first_subhalo + np.arange(rows.start, rows.stop),
            _PREVIOUS: np.append(before, host[:-1]),
        }
        yield columns | {name: self._join(block, host, name) for name in names if name in self._groups}

    def locate(self, block: tuple[_Chunk, slice], row: int) -> str:
        return f"row {block[1].start + row} of {block[0].path.name}"

    def _read(self, chunk: _Chunk, name: str, rows: slice = slice(None)) -> np.ndarray:
        offset = _HEADER_BYTES
        for count, arrays in [(chunk.groups, self._groups), (chunk.subhalos, self._subhalos)]:
            for array, row in arrays.items():
                if array == name:
                    start, stop, _ = rows.indices(count)
                    stored = np.dtype((row.base.newbyteorder(chunk.order), row.shape))
                    values = np.fromfile(chunk.path, stored, stop - start, offset=offset + start * row.itemsize)
                    return values.astype(row.base, copy=False)
                offset += count * row.itemsize
        raise KeyError(name)

    def _join(self, block: tuple[_Chunk, slice], host: np.ndarray, name: str) -> np.ndarray:
        """A column of the groups with these numbers. They are mostly in the same file, and else in one near it."""
        values, lacking = np.full((len(host), *self._groups[name].shape), np.nan), np.arange(len(host))
        here = self._chunks.index(block[0])
        for place in sorted(range(len(self._chunks)), key=lambda place: abs(place - here)):
            if len(numbers := self._read(self._chunks[place], "GroupNr")):
                order = np.argsort(numbers)
                row = order.take(np.searchsorted(numbers[order], host[lacking]), mode="clip")
                found = numbers[row] == host[lacking]
                values[lacking[found]] = self._read(self._chunks[place], name)[row[found]]
                if not len(lacking := lacking[~found]):
                    return values
        if not self.simulation.partial:
            where = self.locate(block, int(lacking[0]))
            raise InputError(f"The subhalo in {where} has group {host[lacking[0]]}, which no file holds.")
        return values


def _negative(energy: np.ndarray) -> np.ndarray:
    """Its sign in the files is not documented, but that of a potential energy is known."""
    return measured(-np.abs(energy))


def _read_header(path: Path) -> _Chunk:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    for order in "<>" if len(header) == _HEADER_BYTES else "":
        groups, all_groups, _, all_ids, files, subhalos, all_subhalos = struct.unpack(order + _HEADER, header)
        if 1 <= files <= MAX_FILES and 0 <= groups <= all_groups and 0 <= subhalos <= all_subhalos:
            totals = {"NTask": files, "TotNgroups": all_groups, "TotNsubgroups": all_subhalos, "TotNids": all_ids}
            return _Chunk(path, groups, subhalos, order, totals)
    raise InputError(f"{path} lacks L-Gadget3's header. It may be truncated, or P-Gadget3's, which is not read.")


def _arrays(width: int, dispersions: bool, shapes: bool) -> tuple[Arrays, Arrays]:
    def of(dtype: str | tuple[str, int], names: str) -> Arrays:
        return dict.fromkeys(names.split(), np.dtype(dtype))

    real = f"f{width}"
    groups = (
        of("i4", "GroupLen GroupOffset")
        | of("i8", "GroupNr")
        | of((real, 3), "GroupCofM GroupVel GroupPos")
        | of(real, "Halo_M_Mean200 Halo_M_Crit200 Halo_M_TopHat200 GroupVelDisp")
        | of(real, "VelDisp_Mean200 VelDisp_Crit200 VelDisp_TopHat200" * dispersions)
        | of("i4", "Nsubs FirstSub")
    )
    subhalos = (
        of("i4", "SubLen SubOffset")
        | of("i8", "SubGrNr SubNr")
        | of((real, 3), "SubPos SubVel SubCofM SubSpin")
        | of(real, "SubVelDisp SubVmax SubRVmax SubHalfMass")
        | of((real, 6), "SubShape" * shapes)
        | of(real, "SubBindingEnergy SubPotentialEnergy")
        | of((real, 9), "SubProfile")
    )
    return groups, subhalos


def _variant(chunks: Sequence[_Chunk]) -> tuple[Arrays, Arrays]:
    """The one layout that gives every file its size."""

    def fits(chunk: _Chunk, variant: tuple[Arrays, Arrays]) -> bool:
        group, subhalo = (sum(row.itemsize for row in arrays.values()) for arrays in variant)
        return chunk.path.stat().st_size == _HEADER_BYTES + chunk.groups * group + chunk.subhalos * subhalo

    if not any(chunk.subhalos for chunk in chunks):
        raise InputError(f"{chunks[0].path.name} and the files given with it hold no subhaloes.")
    variants = [_arrays(*options) for options in product((4, 8), (False, True), (False, True))]
    for chunk in chunks:
        if not (variants := [variant for variant in variants if fits(chunk, variant)]):
            raise InputError(
                f"The size of {chunk.path} does not fit its {chunk.groups:,} groups and {chunk.subhalos:,} subhaloes. "
                "It may be truncated, or written by another code than L-Gadget3, or than the other files."
            )
    if len(variants) > 1:
        raise InputError(f"The size of {chunks[0].path} fits several of L-Gadget3's layouts. Give more of the files.")
    return variants[0]
