"""One Zarr array, a chunk at a time.

Zarr writes the metadata. Chunks go straight through their two codecs, because Zarr reads an absent chunk as
its fill value, and spends 0.7 ms on each however small it is.
"""

import math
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

_BLOSC_HEADER = struct.Struct("<2sBB3I")  # versions, flags; bytes of an item, when decoded, of a block, and as stored
_BLOSC_VERSIONS, _AS_IT_IS = b"\2\1", 2  # the flag of a frame that is not compressed
_CHECKSUM = struct.Struct("<I")
_LEVEL = 5  # higher ones are slower, and save under 2% on these columns
_SAMPLE_BYTES = 2**16
_WORTH_COMPRESSING = 0.7  # positions and most floats shrink less, and would take twice as long to read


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
        parts = _framed(whole, filled=len(values) / len(whole))
        with atomic(self.file(chunk)) as temporary, temporary.open("wb") as file:
            file.writelines([*(part.data for part in parts), _checksum(*parts)])

    @timing("reading")
    def read(self, chunk: int) -> np.ndarray:
        frame = self.checked_bytes(chunk)
        if _BLOSC_HEADER.unpack_from(frame.data)[1] & _AS_IT_IS:
            values = frame[_BLOSC_HEADER.size :].view(self.dtype).reshape(self._chunk_shape)
        else:
            blosc.use_threads = False  # Dask owns the threads
            blosc.decompress(frame, values := np.empty(self._chunk_shape, self.dtype))
        return values[: self._rows_in(chunk)]

    def checked_bytes(self, chunk: int) -> np.ndarray:
        """The chunk as a Blosc frame."""
        try:
            stored = np.fromfile(self.file(chunk), np.uint8)
        except FileNotFoundError:
            raise self._fault(chunk, "is missing. Rerun") from None
        frame, checksum = stored[: -_CHECKSUM.size], stored[-_CHECKSUM.size :].tobytes()
        # Blosc trusts its input, and can crash the process on a truncated chunk.
        if not self._fits(stored[: _BLOSC_HEADER.size].tobytes(), len(stored)):
            raise self._fault(chunk, "is damaged: it has the wrong size. Rerun")
        if _checksum(frame) != checksum:
            raise self._fault(chunk, "is damaged: it fails its checksum. Delete that file, and rerun")
        return frame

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
        expected = (math.prod(self._chunk_shape) * self.dtype.itemsize, file_size - _CHECKSUM.size)
        return len(header) == _BLOSC_HEADER.size and _BLOSC_HEADER.unpack(header)[3::2] == expected

    def _fault(self, chunk: int, verdict: str) -> RecoverableError:
        return RecoverableError(
            f"Chunk {chunk} of column {self.path.name} ({self.file(chunk)}) {verdict} the stage that wrote it."
        )


def _framed(values: np.ndarray, *, filled: float) -> list[np.ndarray]:
    """The bytes of a Blosc frame, in parts. Beyond the share that is `filled`, the values are zeros."""
    flat, count = values.reshape(-1), _SAMPLE_BYTES // values.itemsize
    sample = flat[max(int(filled * len(flat)) - count, 0) // 2 :][:count]
    if filled * len(_compressed(sample)) < _WORTH_COMPRESSING * sample.nbytes:
        return [_compressed(flat)]
    sizes = flat.nbytes, sample.nbytes, flat.nbytes + _BLOSC_HEADER.size
    header = _BLOSC_HEADER.pack(_BLOSC_VERSIONS, _AS_IT_IS, flat.itemsize, *sizes)
    return [np.frombuffer(header, np.uint8), flat.view(np.uint8)]


def _compressed(values: np.ndarray) -> np.ndarray:
    blosc.use_threads = False
    return np.frombuffer(blosc.compress(values, b"lz4", _LEVEL, blosc.SHUFFLE), np.uint8)


def _checksum(*parts: np.ndarray) -> bytes:
    crc = 0
    for part in map(np.ndarray.view, parts):
        part.flags.writeable = False  # as the library demands
        crc = google_crc32c.extend(crc, part)
    return _CHECKSUM.pack(crc)
