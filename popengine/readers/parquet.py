"""A table in Parquet files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from popengine.errors import InputError
from popengine.readers import reader
from popengine.readers.reader import RawColumn
from popengine.readers.tables import Held, Rows, TableReader, astropy_units, carried_unit


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=2**22, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}; it may be truncated or damaged. Arrow says: {error}") from None


class ParquetReader(TableReader):
    """A block is whole row groups, which can only be read from their start."""

    format = "Parquet table"

    def describe(self, path: Path) -> dict[str, Held]:
        with _opened(path) as file:
            schema, held = file.schema_arrow, {}
            described = (schema.metadata or {}).get(b"table_meta_yaml")
            units = astropy_units(described.decode().splitlines(), path) if described else {}
            for field in schema:
                kind, shape = field.type, ()
                if _is_list(kind):
                    first = next(file.iter_batches(1, columns=[field.name]), None)
                    width = 3 if first is None else len(first[0].flatten())
                    kind, shape = kind.value_type, (width,)  # type: ignore[assignment]
                is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
                stated = {key.decode(): value.decode() for key, value in (field.metadata or {}).items()}
                dtype = pa.array([], kind).to_numpy(zero_copy_only=False).dtype if is_number else np.dtype(object)
                column = RawColumn(dtype, shape, carried_unit(stated) or units.get(field.name))
                held[field.name] = Held(column, file.metadata.num_rows)
        return held

    def slices(self, path: Path, rows: int) -> list[slice]:
        with _opened(path) as file:
            firsts = _first_rows(file)
        cuts = np.unique([*firsts[np.diff(firsts // reader.BLOCK_ROWS, prepend=-1) > 0], rows]).tolist()
        return [slice(*ends) for ends in pairwise(cuts)]

    def stream(self, block: Rows, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        with _opened(block.path) as file:
            groups = range(*np.searchsorted(_first_rows(file), [block.rows.start, block.rows.stop]))
            paths, before = [self.paths[name] for name in names], 0
            for batch in file.iter_batches(reader.BLOCK_ROWS, groups, paths, use_threads=False):
                yield {name: self._numbers(batch[self.paths[name]], name, block, before) for name in names}
                before += len(batch)

    def _numbers(self, array: pa.Array, name: str, block: Rows, before: int) -> np.ndarray:
        """A null is NaN."""
        column = self.columns[name]
        if column.row_shape:
            lengths = array.value_lengths().to_numpy(zero_copy_only=False)
            if (odd := lengths != column.row_shape[0]).any():
                where = self.locate(block, before + int(odd.argmax()))
                raise InputError(f"Column {name} does not hold {column.row_shape[0]} values in {where}.")
            array = array.flatten()
        if array.null_count and column.dtype.kind == "b":
            array = array.cast(pa.float32())
        return array.to_numpy(zero_copy_only=False).reshape(-1, *column.row_shape)


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _first_rows(file: pq.ParquetFile) -> np.ndarray:
    """Of each row group, and then the number of rows."""
    return np.cumsum([0, *(file.metadata.row_group(k).num_rows for k in range(file.num_row_groups))])
