"""Links from shared particles (Lovell et al. 2022, section 2.2), as two joins in bounded memory.

The first brings together the two subhaloes that hold each particle. If it is among the most bound of either, it
is a vote. The second brings together the votes of each hydro subhalo, and counts them.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.errors import InputError
from popengine.execution.graph import map_tasks
from popengine.readers.membership import Membership
from popengine.transfer.shuffling import Scattered, partitions, scatter
from popengine.transfer.sorting import Run, Window

MOST_BOUND = 50
LEAST_SHARED = 25
JOIN_ROWS = 2**22

_SIDES = ("DMO", "hydro")


class _Block(NamedTuple):
    scattered: Scattered
    subhalos: np.ndarray  # in order, one for each run of its particles
    last_length: int


class _Carry(NamedTuple):
    """For each block: its side, its first subhalo, and that one's particles in earlier blocks."""

    side: np.ndarray
    subhalo: np.ndarray
    particles: np.ndarray


def find_links(dmo: Membership, hydro: Membership, folder: Path) -> np.ndarray:
    """(2, N): the ids of DMO and hydro subhaloes that each hold 25 of the other's 50 most bound particles."""
    blocks, carries = [], []
    for side, members in enumerate((dmo, hydro)):
        read = partial(_scatter_block, members, folder / _SIDES[side])
        found = map_tasks(read, enumerate(members.blocks()), name="particles", here=members.in_memory)
        found = [block for block in found if len(block.subhalos)]
        if not found:
            raise InputError(f"No particle of the {_SIDES[side]} run is in a subhalo.")
        blocks += found
        carries += [
            (side, block.subhalos[0], carried) for block, carried in zip(found, _carried(found, side), strict=True)
        ]
    scattered = [block.scattered for block in blocks]
    vote = partial(_vote, [part.run for part in scattered], _Carry(*np.array(carries).T), folder)
    votes = map_tasks(vote, enumerate(partitions(scattered, JOIN_ROWS)), name="join")
    count = partial(_count, [part.run for part in votes])
    return np.hstack(map_tasks(count, partitions(votes, JOIN_ROWS), name="count-votes"))


def _scatter_block(members: Membership, prefix: Path, task: tuple[int, Any]) -> _Block:
    subhalos, particles = members.read(task[1])
    starts = np.flatnonzero(np.diff(subhalos, prepend=-1))
    lengths = np.diff(starts, append=len(subhalos))
    rank = np.minimum(np.arange(len(subhalos)) - np.repeat(starts, lengths), MOST_BOUND).astype(np.uint8)
    columns = {"particle": particles, "subhalo": subhalos, "rank": rank}
    return _Block(scatter(prefix.with_suffix(f".{task[0]}"), columns, particles), subhalos[starts], lengths[-1:].sum())


def _carried(blocks: Sequence[_Block], side: int) -> list[int]:
    carried, begun, last, length = [], [], -1, 0
    for block in blocks:
        continues = block.subhalos[0] == last
        carried.append(min(length, MOST_BOUND) if continues else 0)
        begun.append(block.subhalos[int(continues) :])
        last, length = block.subhalos[-1], block.last_length + (carried[-1] if len(block.subhalos) == 1 else 0)
    subhalos, runs = np.unique(np.concatenate(begun), return_counts=True)
    if runs.max() > 1:
        raise InputError(
            f"The particles of {_SIDES[side]} subhalo {subhalos[runs.argmax()]} are not in consecutive rows. Order the "
            "table by subhalo, and then from the most bound particle to the least."
        )
    return carried


def _vote(runs: Sequence[Run], carry: _Carry, folder: Path, task: tuple[int, Window]) -> Scattered:
    number, window = task
    particle, subhalo, rank = (window.read(runs, name) for name in ("particle", "subhalo", "rank"))
    side, first, carried = (np.repeat(values, window.stops - window.starts) for values in carry)
    is_core = rank + carried * (subhalo == first) < MOST_BOUND
    order = np.argsort(particle)
    met = np.flatnonzero(np.diff(particle[order]) == 0)
    one, other = order[met], order[met + 1]
    # Of three rows with one id, two are of the same run.
    if (repeated := (side[one] == side[other]) | (np.diff(met, append=-1) == 1)).any():
        raise InputError(
            f"Particle {particle[one[repeated.argmax()]]} is listed twice in one run. It may be in one subhalo only."
        )
    dmo, hydro = np.where(side[one] == 0, [one, other], [other, one])[:, is_core[one] | is_core[other]]
    columns = {"dmo": subhalo[dmo], "hydro": subhalo[hydro], "dmo_core": is_core[dmo], "hydro_core": is_core[hydro]}
    return scatter(folder / f"votes.{number}", columns, columns["hydro"])


def _count(runs: Sequence[Run], window: Window) -> np.ndarray:
    ids = np.array([window.read(runs, "dmo"), window.read(runs, "hydro")])
    dmo, hydro = (np.unique(values, return_inverse=True)[1] for values in ids)
    _, first, pair = np.unique(dmo * len(hydro) + hydro, return_index=True, return_inverse=True)
    shared = [np.bincount(pair, window.read(runs, name)) for name in ("dmo_core", "hydro_core")]
    return ids[:, first[np.minimum(*shared) >= LEAST_SHARED]]
