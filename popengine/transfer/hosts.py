"""`is_satellite` and `host_m200c`, for a source that only names each halo's parent, or not even that.

The source is read once. Rows that the cut may keep are spilled, and so is a directory of all haloes, since a host
may lie in any file and outside the cut.
"""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.columns import STANDARD, folded
from popengine.errors import InputError
from popengine.readers.fields import Field
from popengine.readers.source import Piece, Source, column_of
from popengine.selection import selected
from popengine.simulation import Ranges
from popengine.transfer.identifiers import refuse_repeat
from popengine.transfer.lookup import RepeatedId, enter, look_up_hosts, request
from popengine.transfer.parents import RADIUS, find_parents, with_radius
from popengine.transfer.passes import run_pass
from popengine.transfer.shuffling import Scattered
from popengine.transfer.sorting import Run, Window, spill

_ROW = ".row"  # no column can have this name


def with_hosts(source: Source) -> Source:
    """The source with those of the two columns that it lacks and can give. No rows are read yet."""
    fields, has_radii = source.fields, source.reader.enclosing_radius is not None
    if not {"id", "parent_id"} <= fields.keys() and not (has_radii and {"id", "position"} <= fields.keys()):
        if "parent_id" in fields:
            raise InputError(f"parent_id names rows by their id, which {source.reader.label} lacks. Map it too.")
        return source
    if "host_m200c" in fields and [folded(part.name) for part in fields["host_m200c"].parts] == ["m200c"]:
        raise InputError("M200c is each halo's own mass. Map it as m200c, and host_m200c is joined by parent_id.")
    origin = "joined by parent_id" if "parent_id" in fields else "found by Rockstar's rule"
    added = {"is_satellite": Field((), STANDARD["is_satellite"], (), origin)}
    if "m200c" in fields:
        added["host_m200c"] = Field((), fields["m200c"].column, (), origin)
    if added.keys() <= fields.keys():
        return source
    return _Joined(source.reader, fields | added | fields, source.simulation, source)


def is_joined(source: Source) -> bool:
    return isinstance(source, _Joined)


class _Split(NamedTuple):
    """What is spilled of one piece."""

    rows: Run
    read: int
    dropped: int
    centrals: int
    directory: Scattered | None
    spheres: Run | None  # of all haloes, where parents are yet to be found
    requests: Scattered


class _Block(NamedTuple):
    original: Any
    rows: Run
    read: int
    dropped: int
    answers: Sequence[Run]
    window: Window  # this block's share of them
    temporary: Any  # a folder that lasts as long as its blocks


@dataclass(frozen=True)
class _Joined(Source):
    plain: Source
    folder: Path | None = None
    ranges: Ranges = dataclasses.field(default_factory=dict)

    def working_in(self, folder: Path, ranges: Ranges) -> Source:
        before = {name: bounds for name, bounds in ranges.items() if name in self.plain.columns}
        return dataclasses.replace(self, folder=folder, ranges=before)

    def blocks(self) -> list[_Block]:
        # Other machines cannot see a temporary folder.
        temporary = None if self.folder else tempfile.TemporaryDirectory(prefix="popengine-")
        folder, here = self.folder or Path(temporary.name if temporary else ""), self.folder is None
        originals, split = self.plain.blocks(), functools.partial(self._split, folder)
        options: dict[str, Any] = {"kinds": [_Split, Scattered], "here": here or self.reader.in_memory}
        by_block = run_pass(split, enumerate(originals), folder, name="read-halos", **options)
        pieces = [(original, piece) for original, own in zip(originals, by_block, strict=True) for piece in own]
        if not any(piece.read for _, piece in pieces):
            return []
        if "parent_id" in self.fields:
            self._check_centrals(sum(piece.centrals for _, piece in pieces))
            directory = [piece.directory for _, piece in pieces]
        else:
            spheres = [(original, piece.spheres) for original, piece in pieces]
            directory = find_parents(self.plain, spheres, folder, row_column=_ROW, here=here)
        try:
            answers, windows = look_up_hosts(directory, [piece.requests for _, piece in pieces], folder, here=here)
        except RepeatedId as repeated:
            refuse_repeat(repeated.args[0], self.plain, originals)
        return [
            _Block(original, piece.rows, piece.read, piece.dropped, answers, window, temporary)
            for (original, piece), window in zip(pieces, windows, strict=True)
        ]

    def pieces(self, block: _Block) -> Iterator[tuple[Piece, dict[str, np.ndarray]]]:
        columns = {name: block.rows.column(name) for name in block.rows.layout}
        rows, ids = columns.pop(_ROW), columns["id"]
        asked = block.window.read(block.answers, "row")
        host, mass = ids.copy(), np.array(_own_mass(columns))
        host[asked], mass[asked] = (block.window.read(block.answers, name) for name in ("host", "mass"))
        columns = {"is_satellite": host != ids, "host_m200c": mass} | columns
        yield Piece(block, rows, block.read, block.dropped), {name: columns[name] for name in self.fields}

    def locate(self, block: _Block, row: int) -> str:
        return self.plain.locate(block.original, row)

    def _check_centrals(self, centrals: int) -> None:
        if not centrals and not self.simulation.partial:
            raise InputError(
                f"Every halo of {self.reader.label} has a parent_id. One with no parent must have -1, or its own id."
            )

    def _split(self, folder: Path, task: tuple[int, Any]) -> list[_Split]:
        number, block = task
        is_linked = "parent_id" in self.fields
        splits = []
        for place, (piece, columns) in enumerate((self.plain if is_linked else with_radius(self.plain)).pieces(block)):
            stem, ids, mass = f"{number}.{place}", columns["id"], _own_mass(columns)
            kept = np.flatnonzero(selected(self.ranges, functools.partial(column_of, columns), len(ids)))
            directory = spheres = None
            if is_linked:
                wanted = np.where(columns["parent_id"] < 0, ids, columns["parent_id"])
                directory = enter(folder / f"{stem}.directory", ids, wanted, mass)
                asking = np.flatnonzero(wanted[kept] != ids[kept])
            else:
                shape = {"id": ids, "position": columns["position"], RADIUS: columns.pop(RADIUS), "m200c": mass}
                spheres = spill(folder / f"{stem}.spheres", shape | {_ROW: piece.rows})
                wanted, asking = ids, np.arange(len(kept))
            requests = request(folder / f"{stem}.requests", wanted[kept[asking]], asking)
            rows = spill(folder / f"{stem}.rows", columns | {_ROW: piece.rows}, kept)
            centrals = int(np.count_nonzero(wanted == ids))
            splits.append(_Split(rows, piece.read, piece.dropped, centrals, directory, spheres, requests))
        return splits


def _own_mass(columns: dict[str, np.ndarray]) -> np.ndarray:
    """Finders write 0 for an overdensity mass that they could not measure."""
    mass = columns.get("m200c", np.zeros(len(columns["id"]), np.float32))
    return np.where(mass > 0, mass, np.nan)
