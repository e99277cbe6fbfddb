"""A table in HDF5 files: a dataset for each column, or one compound dataset."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from popengine.errors import InputError
from popengine.readers.reader import RawColumn, Reader, row_slices


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        # Locks fail on many cluster file systems, and reading needs none.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError) as error:
        raise InputError(f"Cannot read {path}; it may be truncated or damaged. HDF5 says: {error}") from None


def raw_column(dataset: h5py.Dataset) -> RawColumn | None:
    """None for a dataset that cannot be a column."""
    try:
        dtype = dataset.dtype
    except TypeError:  # a type that NumPy lacks, such as a 6-byte integer
        return None
    unit = next((dataset.attrs[key] for key in ("units", "unit", "Units", "Unit") if key in dataset.attrs), None)
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return (
        RawColumn(dtype, dataset.shape[1:], unit if isinstance(unit, str) and unit else None) if dataset.shape else None
    )


class _Place(NamedTuple):
    dataset: str
    member: str | None  # of a compound dataset
    rows: int
    column: RawColumn


class Rows(NamedTuple):
    path: Path
    rows: slice


class Hdf5Reader(Reader):
    """A column goes by its own name where that is unique in the file, and always by its full path."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files, self.label = files, files[0].name
        self._places = _find_columns(files[0])
        if not self._places:
            raise InputError(f"{files[0]} holds no columns.")
        self.columns = {name: place.column for name, place in self._places.items()}
        self.is_one_table = len({place.rows for place in self._places.values()}) == 1
        self.aliases = {
            "/".join(filter(None, [place.dataset, place.member])): name for name, place in self._places.items()
        }

    def blocks(self, names: Collection[str]) -> list[Rows]:
        return [Rows(path, rows) for path in self.files for rows in row_slices(self._count(path, names))]

    def read(self, block: Rows, names: Collection[str]) -> dict[str, np.ndarray]:
        with opened(block.path) as file:
            return {name: self._view(file, name)[block.rows] for name in names}

    def locate(self, block: Rows, row: int) -> str:
        return f"row {block.rows.start + row} of {block.path.name}"

    def _view(self, file: h5py.File, name: str) -> Any:
        dataset, member, *_ = self._places[name]
        return file[dataset].fields(member) if member else file[dataset]

    def _count(self, path: Path, names: Collection[str]) -> int:
        """The rows of one file, which must hold the columns as the first file does."""
        found = {place[:2]: place for place in _find_columns(path).values()}
        lengths = {}
        for name in names:
            place = found.get(self._places[name][:2])
            if place is None or (place.rows and _form(place.column) != _form(self.columns[name])):
                raise InputError(
                    f"{path.name} lacks {name}, or holds it in another type, shape or unit than {self.label}."
                )
            lengths[name] = place.rows
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"{name} has {rows:,}" for name, rows in lengths.items())
            raise InputError(f"The columns of {path.name} differ in their rows: {sizes}.")
        return max(lengths.values())


def _form(column: RawColumn) -> RawColumn:
    """Byte order makes no difference."""
    return column._replace(dtype=column.dtype.newbyteorder("="))


def _find_columns(path: Path) -> dict[str, _Place]:
    places: list[_Place] = []

    def visit(name: str, item: Any) -> None:
        column = raw_column(item) if isinstance(item, h5py.Dataset) else None
        if column is None or name.endswith("__table_column_meta__"):
            return
        if not column.dtype.names:
            places.append(_Place(name, None, len(item), column))
            return
        units = _astropy_units(item)
        for member in column.dtype.names:
            dtype = column.dtype[member]
            places.append(_Place(name, member, len(item), RawColumn(dtype.base, dtype.shape, units.get(member))))

    with opened(path) as file:
        file.visititems(visit)
    own_names = [place.member or place.dataset.rpartition("/")[2] for place in places]
    uses = Counter(own_names)
    return {
        name if uses[name] == 1 else "/".join(filter(None, place[:2])): place
        for name, place in zip(own_names, places, strict=True)
    }


def _astropy_units(table: h5py.Dataset) -> dict[str, str]:
    """The units that astropy writes, as YAML, beside a table."""
    lines = table.file.get(f"{table.name}.__table_column_meta__")
    if lines is None:
        return {}
    from astropy.table.meta import get_header_from_yaml

    described = get_header_from_yaml(line.decode() for line in lines)["datatype"]
    return {column["name"]: column["unit"] for column in described if "unit" in column}
