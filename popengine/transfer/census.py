"""Counting what ingest read, dropped and found missing, so that it can tell the user."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.header import Ingested
from popengine.columns import numbers_snapshots
from popengine.errors import InputError
from popengine.readers.source import Piece, Source


class Census(NamedTuple):
    """Of one piece. All but `read` and `dropped` are of the rows that pass the cut."""

    block: int
    read: int
    dropped: int  # by the reader
    missing: dict[str, int]
    flagged: dict[str, int]
    snapshots: dict[str, list[tuple[float, int]]]  # a column's first two values, each with its row in the piece


def census_of(block: int, piece: Piece, columns: Mapping[str, np.ndarray], kept: np.ndarray | slice) -> Census:
    def count(marks: np.ndarray) -> int:
        if not marks.any():
            return 0
        return int(np.count_nonzero(marks[kept] if marks.ndim == 1 else marks[kept].any(axis=1)))

    missing = {name: count(np.isnan(values)) for name, values in columns.items() if values.dtype.kind == "f"}
    flagged = {name: count(values) for name, values in columns.items() if values.dtype.kind == "b"}
    snapshots = {}
    for name in filter(numbers_snapshots, columns):
        values, firsts = np.unique(columns[name][kept], return_index=True)
        snapshots[name] = [(values[k].item(), int(piece.rows[kept][firsts[k]])) for k in np.argsort(firsts)[:2]]
    return Census(block, piece.read, piece.dropped, missing, flagged, snapshots)


def check_one_snapshot(censuses: Sequence[Census], source: Source, blocks: Sequence[Any]) -> None:
    first: dict[str, float] = {}
    for census in censuses:
        for name, found in census.snapshots.items():
            for value, row in found:
                if not np.isnan(value) and value != first.setdefault(name, value):
                    raise InputError(
                        f"The rows mix snapshots: {name} is {first[name]:g} at first, but {value:g} in "
                        f"{source.locate(blocks[census.block], row)}. Choose one, as in where={{{name!r}: "
                        f"({first[name]:g}, {first[name] + 1:g})}}; or if it is no snapshot, rename it in `columns`."
                    )


def account_of(censuses: Sequence[Census], source: Source, rows: int) -> Ingested:
    reader = source.reader
    read, dropped = sum(census.read for census in censuses), sum(census.dropped for census in censuses)
    missing: Counter[str] = Counter()
    flagged: Counter[str] = Counter()
    for census in censuses:
        missing.update(census.missing)
        flagged.update(census.flagged)
    notes = [*reader.notes]
    notes += [
        f"{n} is left out until `units` names it: {why}."
        for n, why in reader.unsettled.items()
        if n not in source.fields
    ]
    if "parent_id" in source.fields and "host_m200c" not in source.fields:
        notes.append("host_m200c needs each halo's own m200c.")
    return Ingested(
        format=reader.format,
        files=len(reader.files),
        origins={name: field.origin for name, field in source.fields.items() if field.origin != name},
        read=read,
        dropped=+Counter({reader.drops: dropped, "outside the cut": read - dropped - rows}),
        missing=+missing,
        flagged=flagged,
        notes=notes,
    )
