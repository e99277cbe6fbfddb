"""From any source to a catalogue: each block is sorted and spilled, and the runs are merged into chunks."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.header import MAX_CHUNK_ROWS, MAX_CHUNKS, Header, StoredColumn
from popengine.catalogue.index import cells_of, index_level
from popengine.catalogue.reading import Catalogue, open_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import STANDARD
from popengine.errors import InputError, listed, whole_number
from popengine.execution.chunks import spans
from popengine.execution.graph import map_tasks
from popengine.files import PathLike, absolute
from popengine.fingerprints import fingerprint
from popengine.kernels.curve import hilbert_keys
from popengine.readers.opening import open_source
from popengine.readers.source import Source, column_of
from popengine.selection import Where, as_ranges, intersection, selected
from popengine.simulation import Ranges
from popengine.transfer.identifiers import IdRun, refuse_repeats, spill_ids
from popengine.transfer.positions import as_points, check_fills_box, check_inside, extent
from popengine.transfer.sorting import PAGE_ROWS, Pages, Run, Window, sort_order, spill

DEFAULT_CHUNK_ROWS = 2**20
_ALGORITHM = 1


def ingest(
    source: Any,
    path: PathLike,
    *,
    format: str | None = None,
    columns: Mapping[str, Any] | None = None,
    units: Mapping[str, Any] | None = None,
    box_size: Any = None,
    redshift: float | None = None,
    cosmology: Any = None,
    where: Where | None = None,
    partial: bool = False,
    zoom: bool = False,
    provenance: Mapping[str, Any] | None = None,
    chunk_rows: int = DEFAULT_CHUNK_ROWS,
    overwrite: bool = False,
) -> Catalogue:
    """Sort haloes or particles into a catalogue, in bounded memory.

    Parameters
    ----------
    source
        A file, a glob, a list of them, or a table: any mapping of names to arrays, or a catalogue. It needs
        only `position`, of shape (N, 3).
    path
        Where to store the catalogue.
    format
        "csv", "hdf5" or "subfind". By default it is told from the first file.
    columns
        Our names to the source's, as in ``{"mass": "Mt", "position": ["px", "py", "pz"]}``.
    units
        Our names to the source's units, as in ``{"mass": "1e10 Msun/h", "position": "ckpc/h"}``. A column that
        states no unit, here or itself, is taken to be in the stored one.
    box_size, redshift, cosmology
        What the source does not say itself. A bare `box_size` is comoving Mpc; `cosmology` is like
        ``{"h": 0.6777, "omega_m": 0.307}``, or astropy's.
    where
        Keep only rows in these half-open ranges, as in ``{"mass": (1e10, None)}``.
    partial
        Accept a source that lacks some of the box. The catalogue then refuses statistics.
    zoom
        The source is a region, and `box_size` is that of any cube from the origin that holds it. Densities then
        do not wrap, and statistics are refused.
    provenance
        What the numbers mean, as in ``{"finder": "SUBFIND", "physics": "dmo", "particle_mass": "1e8 Msun/h"}``.
    chunk_rows
        Rows in each chunk. No result depends on it.
    overwrite
        Whether to replace a catalogue at `path` that was made another way.
    """
    chunk_rows = checked_chunk_rows(chunk_rows)
    source = open_source(
        source,
        format=format,
        columns=columns,
        units=units,
        box_size=box_size,
        redshift=redshift,
        cosmology=cosmology,
        partial=partial,
        zoom=zoom,
        provenance=provenance,
    )
    check_ingestible(source)
    ranges = as_ranges(where, source.columns, source.simulation)
    recipe = {
        "stage": "ingest",
        "algorithm": _ALGORITHM,
        "source": fingerprint(source.identity()),
        "columns": source.fields,
        "simulation": source.simulation.plain(),
        "where": ranges,
        "chunk_rows": chunk_rows,
    }
    output = Output(absolute(path), recipe, overwrite)
    if not output.is_done():
        with output.staged(inputs=map(absolute, source.reader.files), resume=False):
            output.publish(_sort(source, ranges, chunk_rows, output))
    return open_catalogue(output.path)


def checked_chunk_rows(chunk_rows: Any) -> int:
    return whole_number(chunk_rows, 1, MAX_CHUNK_ROWS, name="chunk_rows")


def check_ingestible(source: Source) -> None:
    source.require(["position"], needed_by="A catalogue")
    if source.simulation.box_size is None:
        raise InputError(f"The size of the box is not in {source.reader.label}. State box_size.")
    folded = [name.lower() for name in dict.fromkeys(["id", *source.fields])]
    if alike := [name for name in source.fields if folded.count(name.lower()) > 1]:
        raise InputError(
            f"The columns {listed(alike)} differ only in case, which some file systems cannot tell apart. Rename "
            "one in `columns`."
        )


class _Spilled(NamedTuple):
    run: Run
    page_keys: np.ndarray
    page_ids: np.ndarray
    rows_read: int  # before the cut
    extent: np.ndarray
    ids: IdRun | None  # None where ids are row numbers, which count from the block's start until merged


def _sort(source: Source, ranges: Ranges, chunk_rows: int, output: Output) -> Header:
    blocks = source.blocks()
    read = functools.partial(_spill_block, source, ranges, output.scratch)
    spilled = map_tasks(read, enumerate(blocks), name="read", here=source.reader.in_memory)
    rows_read = np.array([block.rows_read for block in spilled], np.int64)
    if "id" in source.fields:
        refuse_repeats([block.ids for block in spilled if block.ids], source, blocks)
    rows = sum(block.run.rows for block in spilled)
    check_fills_box([block.extent for block in spilled], rows_read.sum(), source.simulation)
    header = _header(source, ranges, rows, chunk_rows, output)
    header.create_arrays(output.folder)

    cell_rows = np.zeros(8**header.index_level + 1, np.int64)
    if rows:
        runs = [block.run for block in spilled]
        id_offsets = (rows_read.cumsum() - rows_read) * ("id" not in source.fields)
        page_ids = [block.page_ids + offset for block, offset in zip(spilled, id_offsets, strict=True)]
        pages = Pages(runs, [block.page_keys for block in spilled], page_ids)
        tasks = [
            (chunks, pages.window(header.chunk_slice(chunks[0]).start, header.chunk_slice(chunks[-1]).stop))
            for chunks in spans(range(header.chunk_count), header.chunk_rows)
        ]
        for first_cell, counts in map_tasks(_Merge(runs, id_offsets, header, output.folder), tasks, name="sort"):
            cell_rows[1 + first_cell :][: len(counts)] += counts
    header.index_array(output.folder).write(0, cell_rows.cumsum())
    return header


def _header(source: Source, ranges: Ranges, rows: int, chunk_rows: int, output: Output) -> Header:
    if rows > MAX_CHUNKS * chunk_rows:
        raise InputError(
            f"chunk_rows is {chunk_rows:,}, which would cut {rows:,} rows into more than the limit of "
            f"{MAX_CHUNKS:,} chunks. Raise it."
        )
    columns = {"id": STANDARD["id"]} | {name: field.column for name, field in source.fields.items()}
    known = source.simulation.provenance
    provenance = known.replace(
        cut=intersection(known.cut, ranges),
        galaxy_marker=known.galaxy_marker if known.galaxy_marker in columns else None,
    )
    return Header(
        **dict(source.simulation.replace(provenance=provenance)),
        fingerprint=output.fingerprint,
        recipe=output.recipe,
        rows=rows,
        chunk_rows=min(chunk_rows, max(rows, 1)),
        index_level=index_level(rows),
        columns={
            name: StoredColumn.like(column, np.uint32 if name == "position" else column.dtype)
            for name, column in columns.items()
        },
    )


def _spill_block(source: Source, ranges: Ranges, folder: Path, task: tuple[int, Any]) -> _Spilled:
    number, block = task
    columns = source.read(block)
    position = columns["position"]
    check_inside(position, source, block)
    kept = np.flatnonzero(selected(ranges, functools.partial(column_of, columns), len(position)))
    id_run = spill_ids(folder / f"{number}.ids", columns["id"][kept]) if "id" in columns else None
    columns["position"] = as_points(position, source.simulation.box_size or 0)
    keys, ids = hilbert_keys(columns["position"]), columns.setdefault("id", np.arange(len(position)))
    order = kept[sort_order(keys[kept], ids[kept])]
    run, firsts = spill(folder / f"{number}.run", columns, order), order[::PAGE_ROWS]
    return _Spilled(run, keys[firsts], ids[firsts], len(position), extent(position), id_run)


@dataclass(frozen=True)
class _Merge:
    runs: Sequence[Run]
    id_offsets: np.ndarray
    header: Header
    folder: Path

    def __call__(self, task: tuple[range, Window]) -> tuple[int, np.ndarray]:
        """Write some consecutive chunks. Returns their first cell, and their rows in each cell from there."""
        chunks, window = task
        header = self.header
        ids = window.read(self.runs, "id") + np.repeat(self.id_offsets, window.stops - window.starts)
        points = window.read(self.runs, "position")
        keys = hilbert_keys(points)
        rows = header.chunk_slice(chunks[-1]).stop - header.chunk_slice(chunks[0]).start
        order = sort_order(keys, ids)[window.skip :][:rows]
        for name in header.columns:
            values = ids if name == "id" else points if name == "position" else window.read(self.runs, name)
            for place, chunk in enumerate(chunks):
                wanted = order[place * header.chunk_rows :][: header.chunk_rows]
                header.array(self.folder, name).write(chunk, values.take(wanted, axis=0))
        cells = cells_of(keys[order], header.index_level)
        return int(cells[0]), np.bincount(cells - cells[0])
