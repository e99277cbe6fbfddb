"""The tidal force on each halo: its virial radius over its smallest Hill radius (Sullivan et al. 2018, equation 12).

A massive halo can be the strongest from across the box. So every task gets the heaviest haloes of the whole box, the
*giants*, which are few. Their tides bound how far off any lighter neighbour could matter, and only those rows are read.
"""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from popengine.catalogue.header import StoredColumn
from popengine.catalogue.neighbourhood import nearby
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.environment.virial import DERIVED_RADIUS, VirialRadii, known_redshift
from popengine.errors import require_columns
from popengine.execution.chunks import Made, derive, reduce_chunks
from popengine.files import PathLike, absolute, atomic
from popengine.kernels.curve import hilbert_keys
from popengine.kernels.tides import StrongestTides
from popengine.simulation import Simulation

logger = logging.getLogger(__name__)

COLUMNS = {"tidal_force": StoredColumn(dtype="float32")}
MOST_GIANTS = 2**18  # about 64 to a side, so that the reach is a few hundredths of the box

_ALGORITHM = 1
_DEFINITION = "instantaneous R_vir / R_Hill of the strongest neighbour that is no lighter, by popengine"
_DROPPED_BITS = 18  # of a float32 mass, which leaves 32 classes to each doubling
_CLASSES = 2 ** (31 - _DROPPED_BITS)
_GIANT = np.dtype([("point", np.uint32, 3), ("mass", np.float64)])


def tidal_forces(halos: CatalogueLike, path: PathLike, *, overwrite: bool = False) -> Catalogue:
    """Add `tidal_force`: the largest R_vir / R_Hill over all haloes that are at least as heavy, at any distance.

    R_Hill is d (m / 3M)^(1/3) for a neighbour of mass M at the periodic distance d. Lighter haloes play no part, so
    a catalogue's mass floor changes nothing. The heaviest halo gets zero, and one without a mass gets NaN.

    Parameters
    ----------
    halos
        A catalogue with `mass` and a redshift, or its path. Without `virial_radius` it needs h and omega_m.
    path
        Where to store the new column.
    overwrite
        Whether to replace a catalogue at `path` that was made another way.
    """
    halos = as_catalogue(halos)
    radii = check_tides(halos.header, halos.columns, holder=halos.path)
    definition = _DEFINITION + f"; R_vir {DERIVED_RADIUS}" * bool(radii.density)
    recipe = {"stage": "tides", "algorithm": _ALGORITHM, "halos": halos.fingerprint}
    output = Output(absolute(path), recipe, overwrite)

    def prepare() -> _Tides:
        logger.info("tidal_force is the %s.", definition)
        file = output.scratch / "giants.npy"
        return _Tides(halos, radii, file, _save_giants(halos, file))

    provenance = halos.provenance.replace(tidal_force=definition)
    return derive(halos, output, COLUMNS, prepare, describe=lambda _: {"provenance": provenance})


def check_tides(simulation: Simulation, columns: Collection[str], *, holder: object) -> VirialRadii:
    simulation.check_whole(needed_by="tidal forces")
    require_columns(["mass"], columns, needed_by="A tidal force", holder=holder)
    known_redshift(simulation, needed_by="A tidal force")
    return VirialRadii.of(simulation, columns)


def _classes(mass: np.ndarray) -> np.ndarray:
    """They ascend with mass. What is no mass is in the lowest."""
    return np.where((mass > 0) & (mass < 1e38), mass, 0).astype(np.float32).view(np.int32) >> _DROPPED_BITS


def _save_giants(halos: Catalogue, file: Path) -> float:
    """Returns a mass that no other halo is above."""
    counts = reduce_chunks(halos, partial(_count, halos), np.add, np.zeros(_CLASSES, int), name="rank-masses")
    least = int(np.count_nonzero(counts[::-1].cumsum() > MOST_GIANTS))
    giants = reduce_chunks(halos, partial(_giants, halos, least), np.append, np.empty(0, _GIANT), name="find-giants")
    with atomic(file) as temporary, temporary.open("wb") as opened:
        np.save(opened, giants[np.argsort(hilbert_keys(giants["point"]), kind="stable")])
    return float(np.int32(least << _DROPPED_BITS).view(np.float32))


def _count(halos: Catalogue, chunk: int) -> np.ndarray:
    return np.bincount(_classes(halos.read("mass", chunk)), minlength=_CLASSES)


def _giants(halos: Catalogue, least_class: int, chunk: int) -> np.ndarray:
    mass = halos.read("mass", chunk)
    rows = np.flatnonzero(_classes(mass) >= least_class)
    giants = np.empty(len(rows), _GIANT)
    giants["point"], giants["mass"] = halos.read_points(chunk)[rows], mass[rows]
    return giants


@dataclass(frozen=True)
class _Tides:
    halos: Catalogue
    radii: VirialRadii
    giants: Path
    lesser_mass: float  # that only giants are above

    def __call__(self, chunks: range) -> Iterator[Made]:
        halos, giants = self.halos, np.load(self.giants)
        centres = np.concatenate([halos.read_points(chunk) for chunk in chunks])
        masses = np.concatenate([halos.read("mass", chunk) for chunk in chunks])
        tides = StrongestTides(centres, masses, periodic=not halos.header.zoom)
        tides.add(np.ascontiguousarray(giants["point"]), giants["mass"])
        if reach := tides.reach(self.lesser_mass):
            for points, mass in nearby(halos, centres, reach, "mass"):
                tides.add(points, mass)
        boxes_per_kpc = (1 + (halos.redshift or 0)) / 1000 / halos.box_size
        per_kpc, size = tides.inverse_hill_radii * boxes_per_kpc, halos.header.chunk_rows
        for number, chunk in enumerate(chunks):
            yield Made({"tidal_force": per_kpc[number * size : (number + 1) * size] * self.radii(halos.reader(chunk))})
