"""A synthetic box, as a source that makes its blocks instead of reading them."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from popengine.catalogue.index import cell_places
from popengine.catalogue.reading import Catalogue
from popengine.columns import PAPER_FEATURES, PAPER_TARGETS, STANDARD
from popengine.errors import InputError, checked_seed, one_of, whole_number
from popengine.files import PathLike
from popengine.kernels.tree import BOX
from popengine.readers.reader import RawColumn, Reader
from popengine.simulation import Cosmology, Provenance, Simulation
from popengine.synthetic.galaxies import draw_galaxies
from popengine.synthetic.hosts import NUMBER_DENSITY, draw_hosts
from popengine.synthetic.subhalos import LEAST_MASS, Tile, draw_centrals, fill_hosts
from popengine.transfer.ingestion import DEFAULT_CHUNK_ROWS, ingest
from popengine.units import as_sequence, to_length

_ALGORITHM = 2
_TILE = 160.0  # Mpc at most. Tiles depend on the box alone, and each has its own random stream.
_BOX_SIZES = (10.0, 10_000.0)
_MAX_CLUSTERS = 1000
_PLANCK = Simulation(redshift=0.0, cosmology=Cosmology(h=0.6777, omega_m=0.307, omega_lambda=0.693, omega_b=0.04825))


class SyntheticReader(Reader):
    """Its blocks are tiles, which are cells of the Hilbert curve and come in its order.

    `clusters` adds massive hosts, as zooms do to a training set. The volume is then not a fair one.
    """

    label = "the synthetic box"

    def __init__(
        self,
        box_size: Any,
        *,
        seed: int = 0,
        galaxies: bool = False,
        clusters: int = 0,
        columns: Sequence[str] | None = None,
    ) -> None:
        self._size, self._seed = to_length(box_size, _PLANCK, name="box_size"), checked_seed(seed)
        if not _BOX_SIZES[0] <= self._size <= _BOX_SIZES[1]:
            limits = " to ".join(f"{size:,g}" for size in _BOX_SIZES)
            raise InputError(f"box_size is {self._size:g} Mpc, but a synthetic box may be from {limits} Mpc.")
        self._clusters = whole_number(clusters, 0, _MAX_CLUSTERS, name="clusters")
        self._level, self._galaxies = max(math.ceil(math.log2(self._size / _TILE)), 0), galaxies
        names = [
            "position",
            "velocity",
            *(name for name in PAPER_FEATURES if name != "speed"),
            *PAPER_TARGETS * galaxies,
        ]
        if columns is not None:
            names = ["position", *(one_of(name, names, name="columns") for name in as_sequence(columns))]
        self.in_curve_order = not self._clusters
        self.columns = {
            name: RawColumn(np.dtype(column.dtype or np.float32), (3,) * bool(column.width), column.unit)
            for name in names
            for column in [STANDARD[name]]
        }
        provenance = Provenance(synthetic=True, cut={"mass": (LEAST_MASS, None)})
        self.simulation = _PLANCK.replace(box_size=self._size, partial=clusters > 0, provenance=provenance)

    def blocks(self, names: Collection[str]) -> range:
        return range(8**self._level + self._clusters)

    def read(self, block: int, names: Collection[str]) -> dict[str, np.ndarray]:
        rng, position, mass, tile = self._hosts(block)
        subhalos = fill_hosts(rng, position, mass, self._size, tile)
        return subhalos.columns | (draw_galaxies(rng, subhalos) if self._galaxies else {})

    def rows_in(self, block: int) -> int:
        rng, _, mass, _ = self._hosts(block)
        return len(mass) + int(draw_centrals(rng, mass)[2].sum())

    def expected_rows(self, names: Collection[str]) -> float:
        return NUMBER_DENSITY * self._size**3

    def _hosts(self, block: int) -> tuple[np.random.Generator, np.ndarray, np.ndarray, Tile | None]:
        rng, side = np.random.default_rng([self._seed, block]), self._size / 2**self._level
        if block >= 8**self._level:
            return rng, rng.random((1, 3)) * self._size, 10 ** rng.uniform(13, 15.5, 1), None
        corner = side * cell_places(self._level)[block]
        margin = self._size / BOX  # or rounding to a stored position could leave the tile
        tile = (corner + margin, corner + side - margin) if self._level else None
        return rng, *draw_hosts(rng, corner, side, self._size, self._seed), tile

    def locate(self, block: int, row: int) -> str:
        return f"row {row} of synthetic tile {block}"

    def identity(self, names: Collection[str]) -> Any:
        return ["synthetic", _ALGORITHM, self._size, self._seed, self._clusters]


def synthetic_box(
    path: PathLike,
    *,
    box_size: Any,
    seed: int = 0,
    galaxies: bool = False,
    columns: Sequence[str] | None = None,
    chunk_rows: int = DEFAULT_CHUNK_ROWS,
    overwrite: bool = False,
) -> Catalogue:
    """Make a synthetic stand-in for P-Millennium: 0.088 subhaloes per Mpc^3 above 1e10 Msun, clustered.

    Parameters
    ----------
    path
        Where to store the catalogue.
    box_size
        From 10 to 10,000 comoving Mpc. P-Millennium's 800 Mpc gives 45 million haloes.
    seed
        The haloes depend on this and `box_size` alone.
    galaxies
        Whether to add the six made-up galaxy properties that `synthetic_training_table` has.
    columns
        Those to store besides `position` and `id`. By default, all.
    chunk_rows, overwrite
        As for `ingest`.
    """
    reader = SyntheticReader(box_size, seed=seed, galaxies=galaxies, columns=columns)
    return ingest(reader, path, chunk_rows=chunk_rows, overwrite=overwrite)
