"""One Zarr array, a chunk at a time.

Zarr writes the metadata. Chunks go straight through their two codecs, because Zarr reads an absent chunk as
its fill value, and spends 0.7 ms on each however small it is.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

from popengine.catalogue.stopwatch import timing
from popengine.errors import RecoverableError
from popengine.files import atomic

_BLOSC_HEADER = struct.Struct("<4xI4xI")  # bytes when decoded, and as stored
_CHECKSUM = struct.Struct("<I")
_LEVEL = 5  # higher ones are slower, and save under 2% on these columns


@dataclass(frozen=True)
class ChunkedArray:
    path: Path
    dtype: np.dtype
    shape: tuple[int, ...]
    chunk_rows: int

    @property
    def chunk_count(self) -> int:
        return -(-self.shape[0] // self.chunk_rows)

    @property
    def metadata(self) -> Path:
        return self.path / "zarr.json"

    def create(self, *, dimension: str, attributes: dict[str, Any]) -> None:
        import zarr
        from zarr.codecs import BloscCodec, Crc32cCodec

        zarr.create_array(
            self.path,
            shape=self.shape,
            chunks=self._chunk_shape,
            dtype=self.dtype,
            fill_value=np.nan if self.dtype.kind == "f" else 0,
            compressors=[BloscCodec(cname="lz4", clevel=_LEVEL, shuffle="shuffle"), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=[dimension, "xyz"][: len(self.shape)],
            attributes=attributes,
            zarr_format=3,
        )

    @timing("writing")
    def write(self, chunk: int, values: np.ndarray) -> None:
        if values.shape != (self._rows_in(chunk), *self.shape[1:]):
            raise RuntimeError(f"{values.shape} values do not fit chunk {chunk} of {self.path}")
        whole = np.ascontiguousarray(values, self.dtype)
        if len(whole) < self.chunk_rows:
            whole = np.zeros(self._chunk_shape, self.dtype)
            whole[: len(values)] = values
        blosc.use_threads = False  # Dask owns the threads
        encoded = blosc.compress(whole, b"lz4", _LEVEL, blosc.SHUFFLE)
        with atomic(self.file(chunk)) as temporary, temporary.open("wb") as file:
            file.write(encoded)
            file.write(_CHECKSUM.pack(google_crc32c.value(encoded)))

    @timing("reading")
    def read(self, chunk: int) -> np.ndarray:
        values = np.empty(self._chunk_shape, self.dtype)
        blosc.use_threads = False
        blosc.decompress(self.checked_bytes(chunk), values)
        return values[: self._rows_in(chunk)]

    def checked_bytes(self, chunk: int) -> np.ndarray:
        """The chunk as Blosc wrote it."""
        try:
            stored = np.fromfile(self.file(chunk), np.uint8)
        except FileNotFoundError:
            raise self._fault(chunk, "is missing. Rerun") from None
        stored.flags.writeable = False  # as the checksum's library demands
        encoded, checksum = stored[: -_CHECKSUM.size], stored[-_CHECKSUM.size :].tobytes()
        # Blosc trusts its input, and can crash the process on a truncated chunk.
        if not self._fits(stored[: _BLOSC_HEADER.size].tobytes(), len(stored)):
            raise self._fault(chunk, "is damaged: it has the wrong size. Rerun")
        if _CHECKSUM.pack(google_crc32c.value(encoded)) != checksum:
            raise self._fault(chunk, "is damaged: it fails its checksum. Delete that file, and rerun")
        return encoded

    def has(self, chunk: int) -> bool:
        """Whether the chunk is there at its full length. Only `read` checks its contents."""
        try:
            with self.file(chunk).open("rb", buffering=0) as file:
                return self._fits(file.read(_BLOSC_HEADER.size), file.seek(0, 2))
        except FileNotFoundError:
            return False

    def is_whole(self) -> bool:
        return self.metadata.is_file() and all(map(self.has, range(self.chunk_count)))

    def file(self, chunk: int) -> Path:
        return self.path / (f"c.{chunk}" + ".0" * (len(self.shape) - 1))

    @property
    def _chunk_shape(self) -> tuple[int, ...]:
        return (self.chunk_rows, *self.shape[1:])

    def _rows_in(self, chunk: int) -> int:
        return min(self.chunk_rows, self.shape[0] - chunk * self.chunk_rows)

    def _fits(self, header: bytes, file_size: int) -> bool:
        expected = (np.prod(self._chunk_shape) * self.dtype.itemsize, file_size - _CHECKSUM.size)
        return len(header) == _BLOSC_HEADER.size and _BLOSC_HEADER.unpack(header) == expected

    def _fault(self, chunk: int, verdict: str) -> RecoverableError:
        return RecoverableError(
            f"Chunk {chunk} of column {self.path.name} ({self.file(chunk)}) {verdict} the stage that wrote it."
        )
