"""From a source to a store: each piece is sorted and spilled, and the runs are merged into chunks."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.header import MAX_CHUNKS, Header, StoredColumn
from popengine.catalogue.index import index_level
from popengine.catalogue.reading import Catalogue, open_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import STANDARD
from popengine.errors import InputError
from popengine.execution.chunks import TASK_ROWS
from popengine.execution.graph import map_tasks
from popengine.execution.scheduler import check_workers
from popengine.files import absolute
from popengine.kernels.curve import hilbert_keys
from popengine.readers.source import Source, column_of
from popengine.selection import intersection, selected
from popengine.simulation import Ranges
from popengine.transfer.census import Census, account_of, census_of, check_one_snapshot
from popengine.transfer.chunk_writing import chunk_groups, write_chunks
from popengine.transfer.identifiers import IdRun, refuse_repeats, spill_ids
from popengine.transfer.passes import rows_per_task, run_pass
from popengine.transfer.positions import check_fills_box, checked_points
from popengine.transfer.sorting import PAGE_ROWS, Pages, Run, Window, sort_order, spill

DEFAULT_CHUNK_ROWS = 2**20
_COUNTED_AT_ONCE = 16  # blocks


def build(source: Source, ranges: Ranges, chunk_rows: int, output: Output) -> Catalogue:
    """The source's rows within `ranges`, doing only what an earlier attempt has not."""
    if not output.is_done():
        inputs = list(map(absolute, source.reader.files))
        with output.staged(inputs=inputs, resume=True):
            check_workers([*inputs[:1], output.folder])
            if source.reader.in_curve_order and not ranges:
                output.publish(_write_in_order(source, chunk_rows, output))
            else:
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
    rows_read = np.array([sum(piece.census.read for piece in pieces) for pieces in by_block], np.int64)
    id_offsets = np.repeat(rows_read.cumsum() - rows_read, list(map(len, by_block))) * ("id" not in source.fields)
    _merge(spilled, id_offsets, header, output)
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


def _merge(spilled: Sequence[_Spilled], id_offsets: np.ndarray, header: Header, output: Output) -> None:
    runs, tasks = [piece.run for piece in spilled], []
    if header.rows:
        page_ids = [piece.page_ids + offset for piece, offset in zip(spilled, id_offsets, strict=True)]
        pages = Pages(runs, [piece.page_keys for piece in spilled], page_ids)
        tasks = [(chunks, pages.window(*rows)) for chunks, *rows in chunk_groups(header, rows_per_task(len(runs)))]
    write_chunks(header, output, functools.partial(_from_runs, runs, id_offsets), tasks)


def _from_runs(runs: Sequence[Run], id_offsets: np.ndarray, window: Window) -> tuple[Any, int]:
    def read(name: str) -> np.ndarray:
        values = window.read(runs, name)
        return values + np.repeat(id_offsets, window.stops - window.starts) if name == "id" else values

    return read, window.skip


def _write_in_order(source: Source, chunk_rows: int, output: Output) -> Header:
    """Blocks that are counted first can be made again by the tasks that write them, so nothing is spilled."""
    blocks = source.blocks()
    groups = [blocks[first : first + _COUNTED_AT_ONCE] for first in range(0, len(blocks), _COUNTED_AT_ONCE)]
    counts = map_tasks(functools.partial(_count, source), groups, name="count", kept=output.scratch / "receipts")
    firsts = np.concatenate([[0], *counts]).cumsum()
    header, tasks = _header(source, {}, int(firsts[-1]), chunk_rows, output), []
    for chunks, start, stop in chunk_groups(header, TASK_ROWS):
        first, last = np.searchsorted(firsts, [start, stop - 1], side="right") - 1
        tasks.append((chunks, (blocks[first : last + 1], firsts[first], start)))
    write_chunks(header, output, functools.partial(_from_blocks, source), tasks)
    return header


def _count(source: Source, blocks: Sequence[Any]) -> list[int]:
    return list(map(source.reader.rows_in, blocks))


def _from_blocks(source: Source, task: tuple[Sequence[Any], int, int]) -> tuple[Any, int]:
    blocks, first_row, start = task
    pieces = []
    for block in blocks:
        for piece, columns in source.pieces(block):
            pieces.append(columns | {"position": checked_points(columns["position"], source, piece)[0]})
    ids = first_row + np.arange(sum(len(piece["position"]) for piece in pieces))
    return lambda name: ids if name == "id" else np.concatenate([own[name] for own in pieces]), start - first_row
