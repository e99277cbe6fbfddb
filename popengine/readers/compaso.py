"""AbacusSummit's CompaSO haloes. Each is distinct: there are no subhaloes."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from popengine.errors import InputError
from popengine.readers.abacus import open_slabs, wrapped
from popengine.readers.asdf import Array, read_asdf
from popengine.readers.finder import FinderReader, Offer, Request, counted, measured
from popengine.readers.gadget import required
from popengine.readers.reader import DROPPED, RawColumn, row_slices
from popengine.simulation import Provenance

_RADIUS_STEPS = 32000  # in r100; the documentation also says 30000, but greater values occur
_NEEDED = ("N", "x_L2com")

Slab = dict[str, Array]


class CompasoReader(FinderReader):
    """Cleaning merges haloes that the finder split wrongly. Its files are used if they are in their usual place."""

    format = "CompaSO"
    drops = "merged into others by cleaning"

    def __init__(self, files: Sequence[Path], request: Request, *, clean: bool = True) -> None:
        self.files, self.label = list(files), files[0].name
        slabs = open_slabs(files, partial=request.partial)
        self._slabs, header = slabs.arrays, slabs.header
        for slab, path in zip(self._slabs, files, strict=True):
            if not slab.keys() >= set(_NEEDED) or slab.keys() != self._slabs[0].keys():
                raise InputError(f"{path.name} and its fellows must all be CompaSO's halo_info files.")
        cleaning = [_cleaning_file(slab["N"].path) for slab in self._slabs]
        self._is_clean = clean and any(path.is_file() for path in cleaning)
        if self._is_clean:
            self._slabs = [slab | _cleaned_count(slab, path) for slab, path in zip(self._slabs, cleaning, strict=True)]
            self.files += cleaning
        self.notes = ["The haloes are cleaned." if self._is_clean else "The haloes are NOT cleaned."]

        count, box = "N_total" if self._is_clean else "N", header["BoxSize"]
        length, speed = f"{box!r} cMpc/h", f"{header['VelZSpace_to_kms']!r} km/s"
        simulated = required(header, ("NP", "SODensityL1"), files[0])
        offers = {
            "id": Offer(("id",)),
            "position": Offer(("x_L2com",), length, wrapped),
            "velocity": Offer(("v_L2com",), speed),
            "mass": Offer((count,), f"{header['ParticleMassHMsun']!r} Msun/h", counted),
            "half_mass_radius": Offer(("r50_L2com_i16", "r100_L2com"), length, _radius),
            "vmax": Offer(("vcirc_max_L2com",), speed, measured),
            "vmax_radius": Offer(("rvcirc_max_L2com_i16", "r100_L2com"), length, _radius),
            # SO_radius is a placeholder for many haloes.
            "virial_radius": Offer((count,), length, partial(_sphere, simulated["NP"] * simulated["SODensityL1"])),
            "is_satellite": Offer((count,), "", partial(np.zeros_like, dtype=bool)),
        }
        self.offer({name: RawColumn(a.dtype.base, a.dtype.shape) for name, a in self._slabs[0].items()}, offers)
        self.simulation = slabs.simulation(Provenance(finder="CompaSO", mass_definition="L1", subhalos=False))

    def blocks(self, names: Collection[str]) -> list[tuple[int, slice]]:
        return [(place, rows) for place, slab in enumerate(self._slabs) for rows in row_slices(slab["N"].rows)]

    def read_native(self, block: tuple[int, slice], names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        slab, rows = self._slabs[block[0]], block[1]
        columns = {name: slab[name].read(rows) for name in {*names, *["N_total"] * self._is_clean}}
        yield columns | ({DROPPED: columns["N_total"] == 0} if self._is_clean else {})

    def locate(self, block: tuple[int, slice], row: int) -> str:
        return f"row {block[1].start + row} of {self._slabs[block[0]]['N'].path.name}"


def _cleaning_file(path: Path) -> Path:
    """From <root>/<sim>/halos/<z>/halo_info/. The small boxes are a folder deeper, in both trees."""
    output, run = path.parent.parent, path.parent.parent.parent.parent
    places = [
        root / "cleaning" / run.relative_to(root) / output.name / folder / f"cleaned_{path.name}"
        for root in (run.parent, run.parent.parent)
        for folder in ("cleaned_halo_info", "")
    ]
    return next((place for place in places if place.is_file()), places[0])


def _cleaned_count(slab: Slab, path: Path) -> Slab:
    count = read_asdf(path)[1].get("N_total") if path.is_file() else None
    if count is None or count.rows != slab["N"].rows:
        raise InputError(
            f"{path} is missing, or does not fit {slab['N'].path.name}. Add it, or state the format compaso-uncleaned."
        )
    return {"N_total": count}


def _radius(steps: np.ndarray, outermost: np.ndarray) -> np.ndarray:
    return measured(steps.astype(np.float32) / _RADIUS_STEPS * outermost)


def _sphere(density: float, count: np.ndarray) -> np.ndarray:
    """The radius, in boxes, at which so many particles have a `density` of them per box."""
    return np.cbrt(count / (4 / 3 * np.pi * density)).astype(np.float32)
