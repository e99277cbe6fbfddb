"""Rockstar's out_N.list and halos_N.K.ascii, and the hlists that consistent-trees makes of them."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.errors import InputError
from popengine.readers.finder import FinderReader, Offer, Request, is_nonzero, measured
from popengine.readers.numbered import WAY_OUT, check_alike, numbered
from popengine.readers.reader import RawColumn
from popengine.readers.text import Lines, blocks_of, locate_line, read_lines
from popengine.readers.text_layout import Layout, expected_lines, head_lines, is_row
from popengine.simulation import Provenance, Simulation

_NUMBER = r"\s*(\d+\.?\d*(?:e[-+]?\d+)?)"
_FACTS = {
    "a": "^#a =",
    "omega_m": r"\b(?:Om|Omega_M) =",
    "omega_lambda": r"\b(?:Ol|Omega_L) =",
    "h": r"; h0? =",
    "box size": "^#(?:Box size:|Full box size =)",
    "particle mass": "^#Particle mass:",
}
_HALVED_BELOW, _ENOUGH_TO_JUDGE = 0.43, 30
_MASS, _RADIUS, _SPEED = "Msun/h", "ckpc/h", "km/s"
_UNITS = {
    r"(sam_|first_acc_)?m(vir|\d+[bcm]|bound_\w+|acc|peak|_pe_\w+)(_all)?": _MASS,
    r"r(vir|\d+[bcm]|s|s_klypin|vmax)|halfmass_radius|xoff": _RADIUS,
    r"v([xyz]|max|rms|off|acc|peak)": _SPEED,
    r"[xyz]": "cMpc/h",
}
_TIDES = {
    "tidal_force_tdyn": "consistent-trees, averaged over a dynamical time",
    "tidal_force": "consistent-trees, instantaneous",
}


class _Head(NamedTuple):
    layout: Layout
    facts: dict[str, Any]
    volume: float | None  # of a file that is one block of the box


def is_rockstar(path: Path) -> bool:
    lines = head_lines(path)
    starts = re.match(rb"(\xef\xbb\xbf)?#\s*(id +(descid|num_p) |scale(\(0\))? +id)", lines[0], re.IGNORECASE)
    return bool(starts) and any(re.match(rb"#(Box size:|Full box size)", line, re.IGNORECASE) for line in lines)


class RockstarReader(FinderReader):
    def __init__(self, files: Sequence[Path], request: Request) -> None:
        self.files, self.label = files, files[0].name
        heads = {path: _read_head(path) for path in files}
        self._scale = next((head.facts["a"] for head in heads.values() if "a" in head.facts), None)
        for head in heads.values():
            head.facts.setdefault("a", self._scale)  # which an hlist with no rows does not give
        check_alike({path: head.facts for path, head in heads.items()})
        first, self._layouts = heads[files[0]], [head.layout for head in heads.values()]
        self._named = named = {name.lower(): name for name in reversed(first.layout.names)}
        self.format = "consistent-trees hlist" if "upid" in named else "Rockstar list"

        # Rockstar names its main mass and radius after their definition, which is a setting.
        radius = next((name for name in first.layout.names if re.fullmatch(r"(?i)r(vir|\d+[bcm])", name)), "rvir")
        kind = radius[1:].lower()
        tide = next((name for name in _TIDES if name in named), "")
        offers = {
            "id": Offer(("id",)),
            "position": Offer(("x", "y", "z"), "cMpc/h", _vector),
            "velocity": Offer(("vx", "vy", "vz"), _SPEED, _vector),
            "mass": Offer((f"mbound_{kind}" if f"mbound_{kind}" in named else f"m{kind}",), _MASS),
            "vmax": Offer(("vmax",), _SPEED, measured),
            "vmax_radius": Offer(("rvmax",), _RADIUS, measured),
            "half_mass_radius": Offer(("halfmass_radius",), _RADIUS, measured),
            "virial_radius": Offer(("rvir",), _RADIUS, measured),
            "virial_ratio": Offer(("t/|u|",), "", measured),
            "potential_energy": Offer(("e", "t/|u|"), "Msun km2 / (s2 h)", _potential_energy),
            "tidal_force": Offer((tide,)),
            "m200c": Offer(("m200c",), _MASS, measured),
            "parent_id": Offer(("upid" if "upid" in named else "pid",)),
            "is_phantom": Offer(("phantom",), "", is_nonzero),
        }
        if "t/|u|" in named and _looks_halved(files, first.layout.names.index(named["t/|u|"])):
            doubt = "T/|U| looks halved, as old versions of Rockstar wrote it"
            self.unsettled = {"virial_ratio": f'{doubt}; its unit is then "2"', "potential_energy": doubt}
        self.offer(
            {name: _native(name.lower()) for name in first.layout.names},
            {ours: o._replace(natives=tuple(named.get(n, n) for n in o.natives)) for ours, o in offers.items()},
        )
        if "parent_id" not in self.columns and radius in self.columns:
            self.enclosing_radius = radius
        self.meanings = _TIDES
        provenance = Provenance(finder="Rockstar", mass_definition=f"M{kind}", tidal_force=_TIDES.get(tide))
        self.simulation = _simulation(first.facts, request, provenance, partial=_lacks_blocks(heads, request.partial))

    def blocks(self, names: Collection[str]) -> list[Lines]:
        return [block for layout in self._layouts for block in blocks_of(layout)]

    def read_native(self, block: Lines, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        scale, before = self._named.get("scale"), 0
        for columns in read_lines(block, [*names, scale] if scale and scale not in names else names):
            if scale:
                if (other := columns[scale] != self._scale).any():
                    raise InputError(
                        f"The rows mix snapshots: the scale is {self._scale} at first, but "
                        f"{columns[scale][other][0]} in {self.locate(block, before + int(other.argmax()))}."
                    )
                before += len(other)
            yield columns

    def expected_rows(self, names: Collection[str]) -> float:
        return expected_lines(self.files)

    def locate(self, block: Lines, row: int) -> str:
        return locate_line(block, row)


def _looks_halved(files: Sequence[Path], place: int) -> bool:
    """No header says. Sound files have a median of 0.56 to 0.71, and no bound haloes in balance have one under 0.5."""
    lines = islice(filter(is_row, chain.from_iterable(map(head_lines, files))), 1000)
    cells = [cell for line in lines for cell in line.split()[place : place + 1]]
    ratios = [float(cell) for cell in cells if re.fullmatch(_NUMBER.encode(), cell) and float(cell)]
    return len(ratios) >= _ENOUGH_TO_JUDGE and bool(np.median(ratios) < _HALVED_BELOW)


def _vector(*components: np.ndarray) -> np.ndarray:
    return np.stack(components, axis=1)


def _potential_energy(total: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """From E = T + U. The ratio has four decimals, which within 0.01 of 1 leave U uncertain by over 0.5%."""
    return total / np.where((ratio > 0) & (np.abs(1 - ratio) > 0.01), 1 - ratio, np.nan)


def _native(name: str) -> RawColumn:
    """All but positions and ids were float32 in the finder."""
    dtype = np.int64 if name.endswith("id") else np.float64 if name in ("x", "y", "z") else np.float32
    unit = next((unit for pattern, unit in _UNITS.items() if re.fullmatch(pattern, name)), None)
    return RawColumn(np.dtype(dtype), unit=unit)


def _read_head(path: Path) -> _Head:
    if not is_rockstar(path):
        raise InputError(
            f"{path} lacks the header of Rockstar or consistent-trees. As a plain table, its format is csv."
        )
    lines = head_lines(path)
    header = list(takewhile(lambda line: not is_row(line), lines))
    text = b"".join(header).decode("utf-8-sig", errors="replace")
    names = [re.sub(r"\(\d+\)$", "", name) for name in text.splitlines()[0].lstrip("#").split()]
    found = {name: re.search(before + _NUMBER, text, re.IGNORECASE | re.MULTILINE) for name, before in _FACTS.items()}
    facts: dict[str, Any] = {name: float(match[1]) for name, match in found.items() if match}
    if not facts.get("h") or not facts.get("box size") or not text.endswith(("\n", "\r")):
        raise InputError(f"The header of {path} is truncated, or lacks h or the size of the box.")
    if names[0].lower() == "scale" and len(lines) > len(header):
        scale, *rest = lines[len(header)].split()
        if not rest:
            raise InputError(f"{path} holds merger trees, which mix all snapshots. Use the hlist of one snapshot.")
        if not re.fullmatch(_NUMBER.encode(), scale):
            raise InputError(f"The scale on line {len(header) + 1} of {path.name} is not a number such as 0.5.")
        facts["a"] = float(scale)
    bounds = re.search(rf"^#Bounds: \({','.join([_NUMBER] * 3)}\) - \({','.join([_NUMBER] * 3)}\)", text, re.MULTILINE)
    volume = math.prod(float(bounds[axis + 3]) - float(bounds[axis]) for axis in (1, 2, 3)) if bounds else None
    layout = Layout(path, " ", tuple(names), sum(map(len, header)), ends_lines=True)
    return _Head(layout, facts | {"the list of columns": " ".join(names)}, volume)


def _lacks_blocks(heads: dict[Path, _Head], partial: bool) -> bool:
    """No header counts the files, but their bounds must fill the box."""
    first = next(iter(heads.values()))
    if first.volume is None:
        return False
    numbered(list(heads), None, partial=partial)
    share = sum(head.volume or 0 for head in heads.values()) / first.facts["box size"] ** 3
    if share < 1 - 1e-5 and not partial:
        raise InputError(
            f"{first.layout.path.name} and its fellows cover {share:.1%} of the box, so files are missing. {WAY_OUT}"
        )
    return share < 1 - 1e-5


def _simulation(facts: dict[str, Any], request: Request, provenance: Provenance, *, partial: bool) -> Simulation:
    h, stated = facts["h"], request.cosmology.h
    if stated and round(stated, 2) == h:  # a header may be rounded: Bolshoi-Planck's has 0.68 for 0.678
        h = stated
    fields = {
        "box_size": facts["box size"] / h,
        "redshift": 1 / facts["a"] - 1 if facts.get("a") else None,
        "cosmology": {"h": h, "omega_m": facts.get("omega_m"), "omega_lambda": facts.get("omega_lambda")},
        "partial": partial,
        "provenance": provenance.replace(particle_mass=facts.get("particle mass", 0) / h or None),
    }
    return Simulation.checked(fields, name="the header")
