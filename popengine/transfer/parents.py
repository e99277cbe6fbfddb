"""Parents by Rockstar's rule: a halo is a subhalo if its centre lies within the radius of a larger halo."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import dask
import numpy as np

from popengine.catalogue.neighbourhood import nearby
from popengine.catalogue.reading import Catalogue
from popengine.catalogue.staging import Output
from popengine.columns import LENGTH
from popengine.execution.chunks import reduce_chunks
from popengine.kernels.enclosing import Enclosers
from popengine.readers.fields import Field, Part
from popengine.readers.opening import open_source
from popengine.readers.reader import RawColumn, Reader
from popengine.readers.source import Source
from popengine.transfer.building import DEFAULT_CHUNK_ROWS, build
from popengine.transfer.lookup import enter
from popengine.transfer.passes import run_pass
from popengine.transfer.shuffling import Scattered
from popengine.transfer.sorting import Run
from popengine.units import factor

RADIUS = "enclosing radius"


def with_radius(source: Source) -> Source:
    """With the radius that the rule takes, as a fraction of the box."""
    name = str(source.reader.enclosing_radius)
    mpc = factor(source.reader.columns[name].unit, LENGTH, source.simulation, name=name)
    field = Field((Part(name),), LENGTH._replace(dtype="float64"), (mpc / (source.simulation.box_size or 0),), name)
    return dataclasses.replace(source, fields=source.fields | {RADIUS: field})


def find_parents(
    source: Source, spheres: Sequence[tuple[Any, Run]], folder: Path, *, row_column: str, here: bool
) -> list[Scattered]:
    """A directory in which each halo's parent is the largest that encloses it.

    `spheres` holds, for each piece of the source, its block and a run of `id`, `position`, `m200c` and the radius.
    """
    output = Output(folder / "spheres.zarr", {"stage": "spheres"})
    with dask.config.set(scheduler="threads") if here else nullcontext():
        halos = build(open_source(_Spheres(source, spheres, row_column)), {}, DEFAULT_CHUNK_ROWS, output)
        reach = reduce_chunks(halos, functools.partial(_largest_radius, halos), max, 0.0, name="largest-radius")
        find, chunks = functools.partial(_parents_of, halos, reach, folder), range(halos.header.chunk_count)
        return run_pass(find, chunks, folder, name="find-parents", kinds=[Scattered])


def _largest_radius(halos: Catalogue, chunk: int) -> float:
    return float(np.fmax.reduce(halos.read(RADIUS, chunk), initial=0))


def _parents_of(halos: Catalogue, reach: float, folder: Path, chunk: int) -> Scattered:
    points, ids = halos.read_points(chunk), halos.read("id", chunk)
    enclosers = Enclosers(points, halos.read(RADIUS, chunk), ids)
    for batch in nearby(halos, points, min(reach, 0.5), RADIUS, "id"):
        enclosers.add(*batch)
    return enter(folder / f"{chunk}.parents", ids, enclosers.ids, halos.read("m200c", chunk))


class _Spheres(Reader):
    def __init__(self, source: Source, spheres: Sequence[tuple[Any, Run]], row_column: str) -> None:
        self._source, self._spheres, self._row_column = source, spheres, row_column
        self.label, self.simulation = source.reader.label, source.simulation
        layout = spheres[0][1].layout
        self.columns = {name: RawColumn(row.base, row.shape) for name, (_, row) in layout.items() if name != row_column}

    def blocks(self, names: Collection[str]) -> range:
        return range(len(self._spheres))

    def read(self, block: int, names: Collection[str]) -> dict[str, np.ndarray]:
        return {name: self._spheres[block][1].column(name) for name in names}

    def locate(self, block: int, row: int) -> str:
        original, run = self._spheres[block]
        return self._source.locate(original, int(run.column(self._row_column)[row]))
