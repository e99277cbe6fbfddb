"""A table in memory: a dict, a DataFrame, an astropy table or a structured array."""

from collections.abc import Collection
from typing import Any

import numpy as np

from popengine.errors import InputError
from popengine.fingerprints import fingerprint
from popengine.readers.reader import RawColumn, Reader, row_slices
from popengine.simulation import Simulation


def is_table(source: Any) -> bool:
    return hasattr(source, "keys") or (isinstance(source, np.ndarray) and source.dtype.names is not None)


class MemoryReader(Reader):
    label = "the table"
    in_memory = True

    def __init__(self, table: Any) -> None:
        names = table.keys() if hasattr(table, "keys") else table.dtype.names
        self._arrays = {str(name): _sliceable(table[name], name) for name in names}
        self.columns = {
            name: RawColumn(array.dtype, array.shape[1:], getattr(array, "unit", None))
            for name, array in self._arrays.items()
        }
        lengths = {name: array.shape[0] for name, array in self._arrays.items()}
        first = next(iter(lengths), "")
        self._rows: int = lengths.get(first, 0)
        for name, length in lengths.items():
            if length != self._rows:
                raise InputError(
                    f"Column {name} has {length:,} rows, but {first} has {self._rows:,}. Columns must be equally "
                    "long, and a vector must have the shape (N, 3)."
                )
        if described := getattr(table, "meta", {}).get("simulation") if hasattr(table, "colnames") else None:
            self.simulation = Simulation.checked(described, name="meta.simulation")

    def blocks(self, names: Collection[str]) -> list[slice]:
        return row_slices(self._rows)

    def read(self, block: slice, names: Collection[str]) -> dict[str, np.ndarray]:
        return {name: _plain(self._arrays[name][block]) for name in names}

    def locate(self, block: slice, row: int) -> str:
        return f"row {block.start + row}"

    def identity(self, names: Collection[str]) -> Any:
        return fingerprint([fingerprint(self.read(block, names)) for block in self.blocks(names)])


def _sliceable(column: Any, name: Any) -> Any:
    """An array; one that is lazy, as Dask's and h5py's are, stays so."""
    try:
        if hasattr(column, "to_numpy"):  # pandas and xarray would slice by label
            column = column.to_numpy()
        if not isinstance(getattr(column, "dtype", None), np.dtype):
            column = np.asarray(column)
    except ValueError:
        raise InputError(f"The rows of column {name} differ in length.") from None
    if not column.shape:
        raise InputError(f"Column {name} is a single value, but must have one for each row.")
    if np.isnan(column.shape[0]):
        raise InputError(f"Column {name} has an unknown length. Call its compute_chunk_sizes() first.")
    return column


def _plain(values: Any) -> np.ndarray:
    """Without its unit, and with NaN where it is masked."""
    mask = getattr(values, "mask", False)
    return np.where(mask, np.nan, np.asarray(values)) if np.any(mask) else np.asarray(values)
