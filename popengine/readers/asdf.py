"""As much of ASDF as AbacusSummit uses: a YAML tree, and then blocks that are plain or a series of Blosc frames."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import yaml
from numcodecs import blosc

from popengine.errors import InputError

MAX_TREE_BYTES = 2**22
_BLOCK = struct.Struct(">4sHI4sQQQ")  # magic, header length, flags, compression; bytes allocated, used, decoded
_FRAME = struct.Struct("<4xI4xI")  # of Blosc's own header: bytes decoded, and stored
_MAGIC, _PLAIN, _BLOSC = b"\xd3BLK", b"\0\0\0\0", b"blsc"


class _Loader(yaml.SafeLoader):
    """Takes ASDF's tagged nodes as plain mappings."""


_Loader.add_multi_constructor("", lambda loader, _, node: loader.construct_mapping(node, deep=True))


class Array(NamedTuple):
    path: Path
    dtype: np.dtype  # of one row
    rows: int
    offset: int  # within its decoded block
    compression: bytes
    start: int  # of its block in the file
    stop: int

    def read(self, rows: slice) -> np.ndarray:
        values = np.empty(rows.stop - rows.start, self.dtype)
        into, first = values.reshape(-1).view(np.uint8), self.offset + rows.start * self.dtype.itemsize
        filled = 0
        with self.path.open("rb") as file:
            for part in self._decoded(file, first, first + len(into)):
                into[filled : filled + len(part)] = np.frombuffer(part, np.uint8)
                filled += len(part)
        if filled != len(into):
            raise _damaged(self.path)
        return values.astype(self.dtype.base.newbyteorder("="), copy=False)

    def _decoded(self, file: BinaryIO, first: int, last: int) -> Iterator[bytes]:
        """Those bytes of the block. Frames before them are skipped."""
        if self.compression == _PLAIN:
            file.seek(self.start + first)
            yield file.read(max(min(last, self.stop - self.start) - first, 0))
            return
        at, before = self.start, 0
        while before < last and at + 4 + _FRAME.size <= self.stop:
            file.seek(at)
            length, (size, stored) = int.from_bytes(file.read(4)), _FRAME.unpack(file.read(_FRAME.size))
            # Blosc trusts its input, and can crash the process on a truncated frame.
            if stored != length or at + 4 + length > self.stop:
                raise _damaged(self.path)
            if before + size > first:
                file.seek(at + 4)
                blosc.use_threads = False
                try:
                    yield blosc.decompress(file.read(length))[max(first - before, 0) : last - before]
                except RuntimeError:
                    raise _damaged(self.path) from None
            at, before = at + 4 + length, before + size


def read_asdf(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """The tree's `header`, and the arrays under its `data`."""
    with path.open("rb") as file:
        head = file.read(MAX_TREE_BYTES)
        try:
            end = head.index(b"\n...\n") + 5
            tree = yaml.load(head[:end], _Loader)
            blocks = list(_blocks(file, head.index(_MAGIC, end), path.stat().st_size))
            arrays = {}
            for name, entry in tree["data"].items():
                base = np.dtype(entry["datatype"]).newbyteorder("<" if entry["byteorder"] == "little" else ">")
                rows, *shape = entry["shape"]
                if "strides" not in entry:
                    row = np.dtype((base, tuple(shape)))
                    arrays[name] = Array(path, row, rows, entry.get("offset", 0), *blocks[entry["source"]])
            return dict(tree.get("header", {})), arrays
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, yaml.YAMLError):
            raise _damaged(path) from None


def _blocks(file: BinaryIO, at: int, size: int) -> Iterator[tuple[bytes, int, int]]:
    while at + _BLOCK.size <= size:
        file.seek(at)
        magic, length, _, compression, allocated, used, _ = _BLOCK.unpack(file.read(_BLOCK.size))
        start = at + 6 + length
        if magic != _MAGIC or start + used > size or compression not in (_PLAIN, _BLOSC):
            return
        yield compression, start, start + used
        at = start + allocated


def _damaged(path: Path) -> InputError:
    return InputError(f"Cannot read {path}; it may be truncated or damaged, or not be AbacusSummit's ASDF.")
