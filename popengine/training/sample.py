"""The rows that a model learns from: those of all tables that are selected, clean and complete."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.columns import Column
from popengine.errors import InputError
from popengine.models.coverage import CONTEXT
from popengine.readers.opening import open_source
from popengine.readers.source import Source, column_of
from popengine.selection import Where, as_ranges, describe, selected
from popengine.simulation import Ranges, Simulation
from popengine.transfer.hosts import with_hosts

logger = logging.getLogger(__name__)

MIN_ROWS = 10
MAX_ROWS = 2 * 10**7
OPTIONAL = (*CONTEXT, "vmax", "contamination")
"""Columns that training uses where it finds them, features or not."""


class Table(NamedTuple):
    """A source, with a cut of its own that the model does not keep."""

    source: Source
    cut: Ranges
    name: str | None = None


class Sample(NamedTuple):
    values: dict[str, np.ndarray]
    origin: np.ndarray  # each row's place in `simulations`
    columns: dict[str, Column]
    simulations: dict[str, Simulation]
    left_out: dict[str, int]  # selected rows, by the reason
    below_cut: np.ndarray  # (2, N) mass and stellar mass of the rows that only the cut in mass excludes


def open_tables(tables: Any, names: Sequence[str], where: Where | None) -> tuple[dict[str, Table], Ranges]:
    """Check that the tables hold these columns in one unit, and put `where` in it. No rows are read."""
    needed = [*names, *(where if isinstance(where, Mapping) else ())]
    opened: dict[str, Table] = {}
    for number, given in enumerate(tables if type(tables) in (list, tuple) else [tables], start=1):
        table = (
            given if isinstance(given, Table) else Table(with_hosts(open_source(given, only=[*needed, *OPTIONAL])), {})
        )
        files = table.source.reader.files
        name = table.name or (Path(files[0]).name if files else f"table {number}")
        opened[f"{name} ({number})" if name in opened else name] = table
    if not opened:
        raise InputError("There are no tables to train on.")
    first = next(iter(opened.values())).source
    for source, *_ in opened.values():
        source.require(names, needed_by="Training")
        source.require(needed, needed_by="The selection (where={} is none)")
        for name in names:
            if source.columns[name].width:
                raise InputError(f"{name} is a vector, but a feature or target is one number for each row.")
            if source.columns[name].unit != first.columns[name].unit:
                units = " and ".join(s.columns[name].unit or "no unit" for s in (first, source))
                raise InputError(f"The tables hold {name} in different units: {units}. Convert one.")
    return opened, as_ranges(where, first.columns, first.simulation)


def gather(tables: Mapping[str, Table], names: Sequence[str], where: Ranges) -> Sample:
    sources = [table.source for table in tables.values()]
    shared = [name for name in OPTIONAL if all(name in source.columns for source in sources)]
    kept_names = list(dict.fromkeys([*names, *shared]))
    but_for_mass = {name: bounds for name, bounds in where.items() if name != "mass"}
    pieces, origins, below_cut = [], [], [np.empty((2, 0))]
    counts: Counter[str] = Counter()
    for number, (source, cut, _) in enumerate(tables.values()):
        for block in source.blocks():
            raw = source.read(block)
            table = {name: column_of(raw, name) for name in {*kept_names, *where, *cut}}
            length = len(table[names[0]])
            eligible = selected(cut, table.__getitem__, length) & selected(but_for_mass, table.__getitem__, length)
            chosen = eligible & selected(where, table.__getitem__, length)
            clean = ~(raw["contamination"] > 0) if "contamination" in raw else np.ones(length, bool)
            kept = chosen & clean & np.all([np.isfinite(table[name]) for name in names], axis=0)
            pieces.append([table[name][kept] for name in kept_names])
            origins.append(np.full(kept.sum(), number))
            if "mass" in table and "stellar_mass" in names:
                lost = eligible & clean & ~chosen & (table["stellar_mass"] > 0)
                below_cut.append(np.array([table["mass"][lost], table["stellar_mass"][lost]]))
            masks = {"kept": kept, "contaminated": chosen & ~clean, "incomplete": chosen & clean & ~kept}
            counts.update({reason: int(mask.sum()) for reason, mask in masks.items()})
            if counts["kept"] > MAX_ROWS:
                raise InputError(f"Over {MAX_ROWS:,} rows are selected, which is the limit. Narrow `where`.")
    if counts["kept"] < MIN_ROWS:
        raise InputError(
            f"Training needs at least {MIN_ROWS} rows, but the selection ({describe(where)}) has {counts['kept']}, "
            f"besides {counts['incomplete']} that lack a value and {counts['contaminated']} that are contaminated. "
            "Check the units of the selected columns."
        )
    if counts["incomplete"]:
        logger.warning(
            "Training leaves out %s selected rows that are unmatched or lack a value.", f"{counts['incomplete']:,}"
        )
    return Sample(
        values=dict(zip(kept_names, map(np.concatenate, zip(*pieces, strict=True)), strict=True)),
        origin=np.concatenate(origins),
        columns=sources[0].columns,
        simulations={name: table.source.simulation for name, table in tables.items()},
        left_out={reason: counts[reason] for reason in ("incomplete", "contaminated")},
        below_cut=np.hstack(below_cut),
    )
