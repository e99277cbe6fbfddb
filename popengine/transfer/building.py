"""From a source to a store: each piece is sorted and spilled, and the runs are merged into chunks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.header import MAX_CHUNKS, Header, StoredColumn
from popengine.catalogue.index import cells_of, index_level
from popengine.catalogue.reading import Catalogue, open_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import STANDARD
from popengine.errors import InputError
from popengine.execution.graph import map_tasks
from popengine.files import absolute
from popengine.kernels.curve import hilbert_keys
from popengine.kernels.vectors import taken
from popengine.readers.source import Source, column_of
from popengine.selection import intersection, selected
from popengine.simulation import Ranges
from popengine.transfer.census import Census, account_of, census_of, check_one_snapshot
from popengine.transfer.identifiers import IdRun, refuse_repeats, spill_ids
from popengine.transfer.passes import rows_per_task, run_pass
from popengine.transfer.positions import check_fills_box, checked_points
from popengine.transfer.sorting import PAGE_ROWS, Pages, Run, Window, sort_order, spill

DEFAULT_CHUNK_ROWS = 2**20
_LEAST_MERGES = 32  # tasks, where there are that many chunks


def build(source: Source, ranges: Ranges, chunk_rows: int, output: Output) -> Catalogue:
    """The source's rows within `ranges`, doing only what an earlier attempt has not."""
    if not output.is_done():
        with output.staged(inputs=map(absolute, source.reader.files), resume=True):
            output.publish(_sort(source.working_in(output.scratch, ranges), ranges, chunk_rows, output))
    return open_catalogue(output.path)


class _Spilled(NamedTuple):
    run: Run
    page_keys: np.ndarray
    page_ids: np.ndarray
    extent: np.ndarray
    rows_in_extent: int
    ids: IdRun | None  # None where ids are row numbers, which count from the block's start until merged
    census: Census


def _sort(source: Source, ranges: Ranges, chunk_rows: int, output: Output) -> Header:
    blocks, read = source.blocks(), functools.partial(_spill_block, source, ranges, output.scratch)
    kinds, here = [_Spilled, IdRun, Census], source.reader.in_memory
    by_block = run_pass(read, enumerate(blocks), output.scratch, name="read", kinds=kinds, here=here)
    spilled = [piece for pieces in by_block for piece in pieces]
    censuses = [piece.census for piece in spilled]
    check_one_snapshot(censuses, source, blocks)
    refuse_repeats([piece.ids for piece in spilled if piece.ids], source, blocks, output.scratch)
    check_fills_box([piece.extent for piece in spilled], sum(p.rows_in_extent for p in spilled), source.simulation)
    header = _header(source, ranges, sum(piece.run.rows for piece in spilled), chunk_rows, output)
    header.create_arrays(output.folder)

    cell_rows = np.zeros(8**header.index_level + 1, np.int64)
    if header.rows:
        rows_read = np.array([sum(piece.census.read for piece in pieces) for pieces in by_block], np.int64)
        id_offsets = np.repeat(rows_read.cumsum() - rows_read, list(map(len, by_block))) * ("id" not in source.fields)
        for *_, first_cell, counts in _merge(spilled, id_offsets, header, output):
            cell_rows[1 + first_cell :][: len(counts)] += counts
    header.index_array(output.folder).write(0, cell_rows.cumsum())
    return header.replace(ingested=account_of(censuses, source, header.rows))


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


def _spill_block(source: Source, ranges: Ranges, folder: Path, task: tuple[int, Any]) -> list[_Spilled]:
    number, block = task
    spilled = []
    for place, (piece, columns) in enumerate(source.pieces(block)):
        columns["position"], extent = checked_points(columns["position"], source, piece)
        rows, has_ids = len(piece.rows), "id" in columns
        kept = np.flatnonzero(selected(ranges, functools.partial(column_of, columns), rows)) if ranges else slice(None)
        census = census_of(number, piece, columns, kept)
        keys, ids = hilbert_keys(columns["position"][kept]), columns.setdefault("id", piece.rows)[kept]
        id_run = spill_ids(folder / f"{number}.{place}.ids", ids) if has_ids else None
        order = sort_order(keys, ids)
        run = spill(folder / f"{number}.{place}.run", columns, order if isinstance(kept, slice) else kept[order])
        firsts = order[::PAGE_ROWS]
        spilled.append(_Spilled(run, keys[firsts], ids[firsts], extent, rows, id_run, census))
    return spilled


def _merge(spilled: Sequence[_Spilled], id_offsets: np.ndarray, header: Header, output: Output) -> list[Any]:
    runs, count = [piece.run for piece in spilled], header.chunk_count
    page_ids = [piece.page_ids + offset for piece, offset in zip(spilled, id_offsets, strict=True)]
    pages = Pages(runs, [piece.page_keys for piece in spilled], page_ids)
    size = max(1, min(rows_per_task(len(runs)) // header.chunk_rows, count // _LEAST_MERGES))
    tasks = [
        (chunks, pages.window(header.chunk_slice(chunks[0]).start, header.chunk_slice(chunks[-1]).stop))
        for chunks in (range(count)[first : first + size] for first in range(0, count, size))
    ]
    arrays = [header.array(output.folder, name) for name in header.columns]
    return map_tasks(
        _Merge(runs, id_offsets, header, output.folder),
        tasks,
        name="sort",
        kept=output.scratch / "receipts",
        still_good=lambda done: all(array.has(chunk) for array in arrays for chunk in range(*done[:2])),
    )


@dataclass(frozen=True)
class _Merge:
    runs: Sequence[Run]
    id_offsets: np.ndarray
    header: Header
    folder: Path

    def __call__(self, task: tuple[range, Window]) -> tuple[int, int, int, np.ndarray]:
        """Write some consecutive chunks. Returns their range, their first cell, and their rows in each from there."""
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
                header.array(self.folder, name).write(chunk, taken(values, wanted))
        cells = cells_of(keys[order], header.index_level)
        return chunks.start, chunks.stop, int(cells[0]), np.bincount(cells - cells[0])
