"""Following parents up to the host, out of core: requests meet the directory's entries in partitions by id."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from popengine.errors import InputError
from popengine.transfer.identifiers import first_repeat
from popengine.transfer.passes import rows_per_task, run_pass
from popengine.transfer.shuffling import Scattered, partitions, scatter
from popengine.transfer.sorting import Run, Window, spill

MAX_NESTING = 32


class RepeatedId(InputError):
    """Holds the id."""


def enter(path: Path, ids: np.ndarray, parents: np.ndarray, masses: np.ndarray) -> Scattered:
    """Part of the directory. A halo with no parent has its own id for one."""
    return scatter(path, {"id": ids, "parent": parents, "mass": masses}, ids)


def request(path: Path, wanted: np.ndarray, rows: np.ndarray, pieces: np.ndarray | None = None) -> Scattered:
    """Ask for the hosts of the `wanted` ids, on behalf of these rows of one piece, or of several `pieces`."""
    return scatter(path, {"wanted": wanted, "row": rows} | ({} if pieces is None else {"piece": pieces}), wanted)


class _Reply(NamedTuple):
    answers: Run
    first_row: np.ndarray  # of each piece's answers, and then their number
    forwarded: Scattered
    repeat: int | None


def look_up_hosts(
    directory: Sequence[Scattered], requests: Sequence[Scattered], folder: Path, *, here: bool
) -> tuple[list[Run], list[Window]]:
    """Runs of `row`, `host` and `mass`, and the window on them that answers each of the `requests`.

    A parent that has a parent passes the request on. One that the directory lacks is a host of unknown mass.
    """
    piece_count, replies = len(requests), []
    for level in range(MAX_NESTING):
        runs = [part.run for part in directory], [part.run for part in requests]
        reply = _Replier(*runs, piece_count, folder, level)
        windows = enumerate(partitions([*directory, *requests], rows_per_task(piece_count)))
        latest = run_pass(reply, windows, folder, name=f"join-hosts-{level + 1}", kinds=[_Reply, Scattered], here=here)
        if repeats := [reply.repeat for reply in latest if reply.repeat is not None]:
            raise RepeatedId(min(repeats))
        replies += latest
        if not (requests := [reply.forwarded for reply in latest if reply.forwarded.run.rows]):
            firsts = np.array([reply.first_row for reply in replies]).T
            return [reply.answers for reply in replies], [Window(*ends, 0) for ends in pairwise(firsts)]
    raise InputError(
        f"The parents of the halo with id {requests[0].run.column('wanted')[0]} go round in a circle, or nest deeper "
        f"than the limit of {MAX_NESTING}. Check that parent_id is the right column."
    )


@dataclass(frozen=True)
class _Replier:
    directory: Sequence[Run]
    requests: Sequence[Run]
    piece_count: int
    folder: Path
    level: int

    def __call__(self, task: tuple[int, Window]) -> _Reply:
        number, (starts, stops, _) = task
        entries, asked = (
            Window(starts[part], stops[part], 0)
            for part in (slice(len(self.directory)), slice(len(self.directory), None))
        )
        ids = entries.read(self.directory, "id")
        order = np.argsort(ids)
        ids, wanted, row = ids[order], asked.read(self.requests, "wanted"), asked.read(self.requests, "row")
        if self.level:
            piece = asked.read(self.requests, "piece")
        else:
            piece = np.repeat(np.arange(self.piece_count), asked.stops - asked.starts)
        place = np.searchsorted(ids, wanted)
        found = np.flatnonzero(place < len(ids))
        found = found[ids[place[found]] == wanted[found]]
        parent, mass = wanted.copy(), np.full(len(wanted), np.nan)
        parent[found], mass[found] = (
            entries.read(self.directory, name)[order[place[found]]] for name in ("parent", "mass")
        )
        onward, stem = parent != wanted, f"{self.level}.{number}"
        done = np.flatnonzero(~onward)[np.argsort(piece[~onward], kind="stable")]
        return _Reply(
            spill(self.folder / f"{stem}.answers", {"row": row, "host": wanted, "mass": mass}, done),
            np.searchsorted(piece[done], np.arange(self.piece_count + 1)),
            request(self.folder / f"{stem}.forwarded", parent[onward], row[onward], piece[onward]),
            first_repeat(ids),
        )
