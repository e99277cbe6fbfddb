"""A binary table in FITS files: the first in each."""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from popengine.errors import InputError
from popengine.readers.reader import RawColumn
from popengine.readers.tables import Held, Rows, TableReader


class FitsReader(TableReader):
    """astropy finds the layout. The rows are mapped here, since it would scale a whole column to give a part."""

    format = "FITS table"

    def describe(self, path: Path) -> dict[str, Held]:
        columns, table = _mapped(path)
        return {
            column.name: Held(RawColumn(empty.dtype, empty.shape[1:], column.unit or None), len(table))
            for column in columns
            for empty in [_decoded(table[column.name][:0], column)]
        }

    def read(self, block: Rows, names: Collection[str]) -> dict[str, np.ndarray]:
        columns, table = _mapped(block.path)
        by_name = {column.name: column for column in columns}
        return {name: _decoded(table[self.paths[name]][block.rows], by_name[self.paths[name]]) for name in names}


def _mapped(path: Path) -> tuple[list[Any], np.ndarray]:
    try:
        with warnings.catch_warnings(action="ignore"), fits.open(path) as units:
            table = next((unit for unit in units if type(unit) is fits.BinTableHDU), None)
            if table is None or table.fileinfo()["file"].compression:
                raise InputError(f"{path} holds no binary table, or is compressed or truncated.")
            columns, dtype = list(table.columns), table.columns.dtype.newbyteorder(">")
            start, rows = table.fileinfo()["datLoc"], table.header["NAXIS2"]
        return columns, np.memmap(path, dtype, "r", start, (rows,)) if rows else np.empty(0, dtype)
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read {path}; it may be truncated or damaged: {error}") from None


def _decoded(stored: np.ndarray, column: Any) -> np.ndarray:
    code = column.format.format
    if code == "L":
        return np.asarray(stored) == ord("T")
    if code not in "BIJKED":
        return np.empty(len(stored), object)
    values = np.array(stored, stored.dtype.newbyteorder("="))
    is_null = values == column.null if column.null is not None else np.False_
    scale, zero = column.bscale or 1, column.bzero or 0
    if code in "IJK" and scale == 1 and zero == 2 ** (8 * values.itemsize - 1):  # how FITS holds unsigned integers
        values = values.view(f"u{values.itemsize}") ^ np.array(int(zero), f"u{values.itemsize}")
    elif scale != 1 or zero:
        values = values * np.float64(scale) + np.float64(zero)
    return np.where(is_null, np.nan, values) if is_null.any() else values
