"""The rows that a model learns from: those of all tables that are selected and complete."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from popengine.columns import Column
from popengine.errors import InputError
from popengine.readers.opening import open_source
from popengine.readers.source import Source, column_of
from popengine.selection import Where, as_ranges, describe, selected
from popengine.simulation import Ranges, Simulation

logger = logging.getLogger(__name__)

MIN_ROWS = 10
MAX_ROWS = 2 * 10**7


class Sample(NamedTuple):
    values: dict[str, np.ndarray]
    columns: dict[str, Column]
    where: Ranges
    simulations: list[Simulation]
    incomplete: int  # selected rows that were left out


class Table(NamedTuple):
    """A source, and a cut of its own that the model does not keep."""

    source: Source
    cut: Ranges


def open_tables(tables: Any, names: Sequence[str], where: Where | None) -> tuple[list[Table], Ranges]:
    """Check that the tables hold these columns in one unit, and put `where` in it. No rows are read."""
    several = isinstance(tables, list | tuple) and not isinstance(tables, Table)
    needed = [*names, *(where if hasattr(where, "keys") and where else ())]
    opened = [
        t if isinstance(t, Table) else Table(open_source(t, only=needed), {}) for t in (tables if several else [tables])
    ]
    if not opened:
        raise InputError("There are no tables to train on.")
    first = opened[0].source
    for source, _ in opened:
        source.require(names, needed_by="Training")
        source.require(needed, needed_by="The selection (where={} is none)")
        for name in names:
            if source.columns[name].width:
                raise InputError(f"{name} is a vector, but a feature or target is one number for each row.")
            if source.columns[name].unit != first.columns[name].unit:
                units = " and ".join(s.columns[name].unit or "no unit" for s in (first, source))
                raise InputError(f"The tables hold {name} in different units: {units}. Convert one.")
    return opened, as_ranges(where, first.columns, first.simulation)


def gather(tables: Sequence[Table], names: Sequence[str], where: Ranges) -> Sample:
    pieces: list[list[np.ndarray]] = []
    rows = incomplete = 0
    for source, cut in tables:
        for block in source.blocks():
            raw = source.read(block)
            table = {name: column_of(raw, name) for name in {*names, *where, *cut}}
            length = len(table[names[0]])
            chosen = selected(where, table.__getitem__, length) & selected(cut, table.__getitem__, length)
            kept = chosen & np.all([np.isfinite(table[name]) for name in names], axis=0)
            pieces.append([table[name][kept] for name in names])
            rows, incomplete = rows + int(kept.sum()), incomplete + int(chosen.sum() - kept.sum())
            if rows > MAX_ROWS:
                raise InputError(
                    f"Over {MAX_ROWS:,} rows are selected, which is the limit for training. Narrow `where`."
                )
    if rows < MIN_ROWS:
        raise InputError(
            f"Training needs at least {MIN_ROWS} rows, but the selection ({describe(where)}) has {rows} that are "
            f"complete, and {incomplete} that lack a value. Check the units of the selected columns."
        )
    if incomplete:
        logger.warning("Training leaves out %s selected rows that lack a feature or target.", f"{incomplete:,}")
    values = dict(zip(names, map(np.concatenate, zip(*pieces, strict=True)), strict=True))
    return Sample(values, tables[0].source.columns, where, [source.simulation for source, _ in tables], incomplete)
