"""A table in Zarr groups that popengine did not write: an array for each column."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from popengine.catalogue.header import read_attributes
from popengine.errors import InputError
from popengine.readers.reader import RawColumn, file_stamps
from popengine.readers.tables import Held, Rows, TableReader, carried_unit


@contextmanager
def _opened(path: Path) -> Iterator[zarr.Group]:
    try:
        yield zarr.open_group(path, mode="r")
    except (OSError, ValueError, RuntimeError, KeyError, EOFError) as error:
        raise InputError(f"Cannot read {path} as a Zarr group; it may be truncated or damaged: {error}") from None


class ZarrReader(TableReader):
    format = "Zarr table"

    def describe(self, path: Path) -> dict[str, Held]:
        if read_attributes(path):
            raise InputError(f"{path} is a popengine catalogue. Give its path alone, and not in a list or a glob.")
        with _opened(path) as group:
            arrays = {name: a for name, a in group.members(max_depth=None) if isinstance(a, zarr.Array) and a.shape}
        return {
            name: Held(RawColumn(empty.dtype, array.shape[1:], carried_unit(array.attrs)), array.shape[0])
            for name, array in sorted(arrays.items())
            for empty in [_decoded(np.empty(0, array.dtype), array)]
        }

    def read(self, block: Rows, names: Collection[str]) -> dict[str, np.ndarray]:
        with _opened(block.path) as group:
            arrays: dict[str, Any] = {name: group[self.paths[name]] for name in names}
            return {name: _decoded(array[block.rows], array) for name, array in arrays.items()}

    def identity(self, names: Collection[str]) -> Any:
        return [file_stamps(sorted(store.rglob("*"))) for store in self.files]


def _decoded(values: np.ndarray, array: zarr.Array) -> np.ndarray:
    """By the CF conventions, in which xarray packs floats."""
    stated: dict[str, Any] = dict(array.attrs)
    if not {"scale_factor", "add_offset"} & stated.keys():
        return values
    unpacked = values * np.float64(stated.get("scale_factor", 1)) + stated.get("add_offset", 0)
    fill = stated.get("_FillValue", array.metadata.fill_value if array.metadata.zarr_format == 2 else None)
    return np.where(values == fill, np.nan, unpacked)
