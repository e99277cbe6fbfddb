"""The chunk files of one AREPO SUBFIND output: which there are, and where their rows lie in the whole."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from popengine.errors import InputError, listed
from popengine.readers.hdf5 import opened

_SHARED = ("NumFiles", "Ngroups_Total", "Nsubgroups_Total", "BoxSize", "Redshift", "HubbleParam")


class ChunkFile(NamedTuple):
    path: Path
    number: int
    groups: int
    subhalos: int
    first_group: int = 0  # its row in the table of all files joined
    first_subhalo: int = 0


def is_subfind(file: h5py.File) -> bool:
    """Whether the file is a catalogue of the Gadget family, in any of its forms."""
    counts = {"Ngroups_Total", "TotNgroups"}
    return "Header" in file and bool(counts & file["Header"].attrs.keys()) and ("Group" in file or "FOF" in file)


def read_settings(path: Path) -> dict[str, Any]:
    """The header's attributes, over the run's parameters."""
    with opened(path) as file:
        if not is_subfind(file) or "Subhalo" not in file:
            raise InputError(f"{path} holds no SUBFIND subhaloes. Use the fof_subhalo_tab files of the output.")
        settings = {**(file["Parameters"].attrs if "Parameters" in file else {}), **file["Header"].attrs}
        if "Nsubgroups_Total" not in settings or "FOF" in file:
            raise InputError(
                f"{path} is SUBFIND output in Gadget-4's or EAGLE's form, but popengine reads AREPO's. Ingest its "
                "Subhalo group as a table, with format hdf5, `columns` and `units`."
            )
    if lacking := {*_SHARED, "Ngroups_ThisFile", "Nsubgroups_ThisFile"} - settings.keys():
        raise InputError(f"The header of {path} lacks {listed(sorted(lacking))}.")
    return {
        name: value.item() if np.size(value) == 1 and hasattr(value, "item") else value
        for name, value in settings.items()
    }


def find_chunks(paths: Sequence[Path], *, partial: bool) -> list[ChunkFile]:
    """The files in order, checked against each other and against the totals in their headers."""
    first = read_settings(paths[0])
    chunks: dict[int, ChunkFile] = {}
    for path in paths:
        settings = read_settings(path)
        if differing := [name for name in _SHARED if settings[name] != first[name]]:
            raise InputError(
                f"{path.name} and {paths[0].name} are of different outputs: {differing[0]} is "
                f"{settings[differing[0]]} in one and {first[differing[0]]} in the other."
            )
        number = _chunk_number(path, first["NumFiles"])
        if number in chunks:
            raise InputError(f"{path} and {chunks[number].path} are both chunk {number}. Give each chunk once.")
        chunks[number] = ChunkFile(path, number, settings["Ngroups_ThisFile"], settings["Nsubgroups_ThisFile"])
    absent = [number for number in range(first["NumFiles"]) if number not in chunks]
    if absent and not partial:
        raise InputError(
            f"Only {len(chunks)} of the output's {first['NumFiles']} files are here; chunks {listed(absent, 5)} are "
            "missing. Add them, or pass partial=True (--partial) to populate this part without statistics."
        )
    subhalos = sum(chunk.subhalos for chunk in chunks.values())
    if not absent and subhalos != first["Nsubgroups_Total"]:
        raise InputError(
            f"The files hold {subhalos:,} subhaloes, but their headers promise {first['Nsubgroups_Total']:,}. One "
            "may be a copy of another."
        )
    ordered = enumerate(chunks[number] for number in sorted(chunks))
    stretches = groupby(ordered, key=lambda item: item[1].number - item[0])
    return [chunk for _, stretch in stretches for chunk in _placed([chunk for _, chunk in stretch])]


def in_chunk_order(paths: Sequence[Path], *count_names: str) -> list[Path]:
    """All the files of one output, whose header gives their number under one of these names."""
    with opened(paths[0]) as file:
        header = file["Header"].attrs
        count = next((int(header[name]) for name in count_names if name in header), len(paths))
    numbers = [_chunk_number(path, count) for path in paths]
    if sorted(numbers) != list(range(count)):
        raise InputError(
            f"{paths[0].name} is one of {count} files, but the chunks given are {listed(sorted(numbers))}."
        )
    return [path for _, path in sorted(zip(numbers, paths, strict=True))]


def _chunk_number(path: Path, file_count: int) -> int:
    if file_count == 1:
        return 0
    match = re.search(r"\.(\d+)\.\w+$", path.name)
    if not match or int(match[1]) >= file_count:
        raise InputError(
            f"{path.name} is one of {file_count} files, so its name must end in its number, from .0.hdf5 to "
            f".{file_count - 1}.hdf5."
        )
    return int(match[1])


def _placed(stretch: list[ChunkFile]) -> list[ChunkFile]:
    """Consecutive files, with their first rows filled in."""
    if stretch[0].number and not any(chunk.subhalos for chunk in stretch):
        return []
    group, subhalo = _first_rows_after_gap(stretch) if stretch[0].number else (0, 0)
    placed = []
    for chunk in stretch:
        placed.append(chunk._replace(first_group=group, first_subhalo=subhalo))
        group, subhalo = group + chunk.groups, subhalo + chunk.subhalos
    return placed


def _first_rows_after_gap(stretch: list[ChunkFile]) -> tuple[int, int]:
    """No header says how many rows the missing files held. But a group lies exactly where its central does,
    and each of the two names the other's row."""
    groups_before = subhalos_before = 0
    for chunk in stretch:
        if chunk.groups and chunk.subhalos:
            with opened(chunk.path) as file:
                at_group = (file["Subhalo/SubhaloPos"][:] == file["Group/GroupPos"][0]).all(axis=1)
                if at_group.any():
                    row = int(at_group.argmax())
                    group, central = (int(file["Subhalo/SubhaloGrNr"][row]), int(file["Group/GroupFirstSub"][0]))
                    return group - groups_before, central - row - subhalos_before
        groups_before, subhalos_before = groups_before + chunk.groups, subhalos_before + chunk.subhalos
    raise InputError(
        f"Cannot tell which hosts the subhaloes of {stretch[0].path.name} have, since the file before it is "
        "missing. Add that file, or leave this one out."
    )
