"""The chunk files of one SUBFIND output in HDF5: their form, and where their rows lie in the whole."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from popengine.errors import InputError
from popengine.readers.gadget import SHARED, read_settings, required
from popengine.readers.hdf5 import attributes, opened
from popengine.readers.numbered import check_alike, check_total, numbered


class Form(NamedTuple):
    """What one code calls the things that tie subhaloes to groups."""

    code: str
    counts: tuple[str, str]  # of groups and subhaloes, in one file
    totals: tuple[str, str]
    host: str
    groups: str = "Group"
    first_host: int = 0  # the number of the first group
    central: str = "Group/GroupFirstSub"
    positions: tuple[str, str] = ("Group/GroupPos", "Subhalo/SubhaloPos")


AREPO = Form("AREPO", ("Ngroups_ThisFile", "Nsubgroups_ThisFile"), ("Ngroups_Total", "Nsubgroups_Total"), "SubhaloGrNr")
GADGET4 = Form(
    "Gadget-4", ("Ngroups_ThisFile", "Nsubhalos_ThisFile"), ("Ngroups_Total", "Nsubhalos_Total"), "SubhaloGroupNr"
)
EAGLE = Form(
    "EAGLE",
    ("Ngroups", "Nsubgroups"),
    ("TotNgroups", "TotNsubgroups"),
    "GroupNumber",
    groups="FOF",
    first_host=1,
    central="FOF/FirstSubhaloID",
    positions=("FOF/GroupCentreOfPotential", "Subhalo/CentreOfPotential"),
)
_FILE_COUNTS = ("NumFiles", "NTask", "NumFilesPerSnapshot")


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
    return bool(counts & attributes(file, "Header").keys()) and ("Group" in file or "FOF" in file)


def read_form(path: Path) -> tuple[Form, dict[str, Any]]:
    """The form, and the settings. The number of files is among them as NumFiles."""
    with opened(path) as file:
        settings = read_settings(file)
        form = next((form for form in (AREPO, GADGET4, EAGLE) if form.totals[1] in settings), None)
        if form is None or not is_subfind(file) or ("Subhalo" not in file and not settings[form.totals[1]]):
            raise InputError(f"{path} holds no SUBFIND subhaloes. Use the output's subhalo_tab or subfind_tab files.")
    count = next(({"NumFiles": settings[name]} for name in _FILE_COUNTS if name in settings), {})
    return form, settings | count


def find_chunks(paths: Sequence[Path], *, partial: bool) -> list[ChunkFile]:
    """The files in order, checked against each other and against the totals in their headers."""
    form, first = read_form(paths[0])
    settings = {path: read_form(path)[1] for path in paths}
    check_alike({path: required(own, (*SHARED, "NumFiles", *form.totals), path) for path, own in settings.items()})
    chunks = [
        ChunkFile(path, number, *required(settings[path], form.counts, path).values())
        for number, path in numbered(paths, first["NumFiles"], partial=partial).items()
    ]
    totals = [first[name] for name in form.totals]
    if len(chunks) == first["NumFiles"]:
        check_total(sum(chunk.subhalos for chunk in chunks), totals[1], "subhaloes", paths[0])
        check_total(sum(chunk.groups for chunk in chunks), totals[0], "groups", paths[0])
    placed = []
    for _, items in groupby(enumerate(chunks), key=lambda item: item[1].number - item[0]):
        stretch = [chunk for _, chunk in items]
        if not stretch[0].number:
            group = subhalo = 0
        elif stretch[-1].number == first["NumFiles"] - 1:
            group, subhalo = totals[0] - sum(c.groups for c in stretch), totals[1] - sum(c.subhalos for c in stretch)
        elif any(chunk.subhalos for chunk in stretch):
            group, subhalo = _first_rows_between_gaps(stretch, form)
        else:
            continue
        for chunk in stretch:
            placed.append(chunk._replace(first_group=group, first_subhalo=subhalo))
            group, subhalo = group + chunk.groups, subhalo + chunk.subhalos
    return placed


def in_chunk_order(paths: Sequence[Path], *count_names: str) -> list[Path]:
    """All the files of one output, whose header gives their number under one of these names."""
    with opened(paths[0]) as file:
        header = attributes(file, "Header")
    count = next((int(header[name]) for name in count_names if name in header), len(paths))
    return list(numbered(paths, count, partial=None).values())


def _first_rows_between_gaps(stretch: list[ChunkFile], form: Form) -> tuple[int, int]:
    """No header says how many rows the missing files held. But a group lies exactly where its central does,
    and each of the two names the other's row."""
    groups_before = 0
    for holder in stretch:
        if holder.groups:
            with opened(holder.path) as file:
                position, central = file[form.positions[0]][0], int(file[form.central][0])
            subhalos_before = 0
            for chunk in stretch:
                if chunk.subhalos:
                    with opened(chunk.path) as file:
                        if (at_group := (file[form.positions[1]][:] == position).all(axis=1)).any():
                            row = int(at_group.argmax())
                            group = int(file["Subhalo"][form.host][row]) - form.first_host
                            return group - groups_before, central - row - subhalos_before
                subhalos_before += chunk.subhalos
        groups_before += holder.groups
    raise InputError(
        f"Cannot tell which hosts the subhaloes of {stretch[0].path.name} have, since the file before it is "
        "missing. Add that file, or leave this one out."
    )
