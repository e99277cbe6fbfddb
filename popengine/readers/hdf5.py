"""HDF5 files, and a table in them: a dataset for each column, or one compound dataset."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from popengine.errors import InputError
from popengine.readers.reader import RawColumn
from popengine.readers.tables import Held, Rows, TableReader, astropy_units, carried_unit

_META = ".__table_column_meta__"


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        # Locks fail on many cluster file systems, and reading needs none.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError) as error:
        raise InputError(f"Cannot read {path}; it may be truncated or damaged. HDF5 says: {error}") from None


def attributes(group: h5py.Group, name: str) -> dict[str, Any]:
    """Of a member, if it is there. Single numbers become Python's, since NumPy makes floats of mixed integers."""
    found = group[name].attrs.items() if name in group else ()
    return {key: value.item() if np.size(value) == 1 and hasattr(value, "item") else value for key, value in found}


def columns_under(group: h5py.Group) -> dict[str, RawColumn]:
    """The datasets that could be columns, by their paths from the group."""
    columns = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and not name.endswith(_META):
            try:
                columns[name] = RawColumn(item.dtype, item.shape[1:], carried_unit(item.attrs))
            except TypeError:  # a type that NumPy lacks, such as a 6-byte integer
                return

    group.visititems(visit)
    return columns


def promised_rows(file: h5py.File, name: str, promised: int, rows: slice) -> np.ndarray:
    """Some rows of a dataset whose length a header gives."""
    if len(dataset := _whole(file[name])) != promised:
        raise InputError(
            f"{name} has {len(dataset):,} rows in {Path(file.filename).name}, whose header promises {promised:,}."
        )
    return dataset[rows]


def _whole(dataset: h5py.Dataset) -> h5py.Dataset:
    """HDF5 makes up fill values for a virtual dataset whose files are missing."""
    home = Path(dataset.file.filename)
    for name in {source.file_name for source in dataset.virtual_sources()} - {"."} if dataset.is_virtual else ():
        if not h5py.is_hdf5(home.parent / name):
            raise InputError(f"{home.name} holds only links to other files, and {name} is missing or damaged.")
    return dataset


class Hdf5Reader(TableReader):
    format = "HDF5 table"

    def describe(self, path: Path) -> dict[str, Held]:
        held = {}
        with opened(path) as file:
            for name, column in columns_under(file).items():
                rows, lines = len(file[name]), file.get(name + _META)
                if not column.dtype.names:
                    held[name] = Held(column, rows)
                units = {} if lines is None else astropy_units((line.decode() for line in lines), path)
                for member in column.dtype.names or ():
                    dtype = column.dtype[member]
                    held[f"{name}/{member}"] = Held(RawColumn(dtype.base, dtype.shape, units.get(member)), rows)
        return held

    def read(self, block: Rows, names: Collection[str]) -> dict[str, np.ndarray]:
        with opened(block.path) as file:
            return {name: _view(file, self.paths[name])[block.rows] for name in names}


def _view(file: h5py.File, path: str) -> Any:
    """A dataset, or a member of a compound one."""
    item: Any = file
    steps = path.split("/")
    while isinstance(item, h5py.Group):
        item = item[steps.pop(0)]
    return _whole(item).fields("/".join(steps)) if steps else _whole(item)
