"""Every checksum of a catalogue, or of all those in a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from popengine.catalogue.arrays import ChunkedArray
from popengine.catalogue.header import read_attributes
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import is_unfinished
from popengine.errors import InputError, RecoverableError
from popengine.execution.chunks import spans
from popengine.execution.graph import map_tasks
from popengine.execution.scheduler import check_workers
from popengine.files import absolute

_TASK_ROWS = 2**26
_DEPTH = 4  # of folders that are searched for catalogues


class Verdict(NamedTuple):
    stores: list[Path]
    chunks: int
    damaged: dict[Path, str]  # each file, and what is wrong with it


def verify(path: CatalogueLike, *, discard: bool = False) -> Verdict:
    """Read every chunk of a catalogue and its ancestors, or of all catalogues in a run's folder.

    Parameters
    ----------
    path
        A catalogue, or a folder that holds some.
    discard
        Whether to delete the damaged chunks. A rerun notices a chunk that is missing or has the wrong size, and makes
        it again; but it does not read the others.

    Returns
    -------
    Verdict
        The `stores`, the number of their `chunks`, and the `damaged` files, each with its fault.
    """
    found: list[Any] = [path] if isinstance(path, Catalogue) else list(_stores_in(absolute(path), _DEPTH))
    if not found:
        raise InputError(f"There is no catalogue at or in {path}.")
    stores = {store.path: store.header for one in found for store in as_catalogue(one).lineage()}
    check_workers(stores)
    arrays = [array for store, header in stores.items() for array in header.arrays(store)]
    tasks = [
        (array, chunks)
        for array in arrays
        for chunks in spans(range(array.chunk_count), array.chunk_rows, most_rows=_TASK_ROWS)
    ]
    damaged = {array.metadata: f"{array.metadata} is missing." for array in arrays if not array.metadata.is_file()}
    for faults in map_tasks(_faults, tasks, name="verify"):
        damaged |= faults
    for file in damaged if discard else ():
        file.unlink(missing_ok=True)
    return Verdict(list(stores), sum(array.chunk_count for array in arrays), damaged)


def _stores_in(folder: Path, depth: int) -> Iterator[Path]:
    # A store whose attributes are damaged is known by its name, and is refused when it is opened.
    if read_attributes(folder) or folder.suffix == ".zarr":
        yield folder
    elif depth and folder.is_dir():
        for entry in sorted(folder.iterdir()):
            if not is_unfinished(entry):
                yield from _stores_in(entry, depth - 1)


def _faults(task: tuple[ChunkedArray, range]) -> dict[Path, str]:
    array, faults = task[0], {}
    for chunk in task[1]:
        try:
            array.checked_bytes(chunk)
        except RecoverableError as error:
            faults[array.file(chunk)] = str(error)
    return faults
