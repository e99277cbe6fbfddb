"""A table in .npy files: a structured array, or a plain one."""

from collections.abc import Collection
from pathlib import Path
from tokenize import TokenError

import numpy as np

from popengine.errors import InputError
from popengine.readers.reader import RawColumn
from popengine.readers.tables import Held, Rows, TableReader


class NpyReader(TableReader):
    """A plain array is the column `array`, whose entries can be mapped. One of three columns or rows is `position`."""

    format = "NumPy table"

    def describe(self, path: Path) -> dict[str, Held]:
        return {name: Held(RawColumn(a.dtype, a.shape[1:]), len(a)) for name, a in _mapped(path).items()}

    def read(self, block: Rows, names: Collection[str]) -> dict[str, np.ndarray]:
        arrays = _mapped(block.path)
        return {name: np.array(arrays[self.paths[name]][block.rows]) for name in names}


def _mapped(path: Path) -> dict[str, np.ndarray]:
    try:
        array = np.atleast_1d(np.lib.format.open_memmap(path, "r"))
    except (ValueError, OSError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(f"Cannot read {path}; it may be truncated, or hold Python objects: {error}") from None
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim == 2 and 3 in array.shape:
        return {"position": array if array.shape[1] == 3 else array.T}
    return {"array": array}
