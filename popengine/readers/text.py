"""A table in text files with a header: CSV, or separated by semicolons, tabs, bars or blanks."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from popengine.errors import InputError
from popengine.readers.reader import RawColumn, Reader
from popengine.readers.text_layout import MISSING, NOT_A_ROW, NUMBER, Layout, find_layout, is_row, split

BLOCK_BYTES = 2**26

_TRUE, _FALSE = ["true", "True", "TRUE", "yes", "Yes", "YES"], ["false", "False", "FALSE", "no", "No", "NO"]
_INTEGER = re.compile(r"[-+]?\d{1,19}", re.ASCII)


class Lines(NamedTuple):
    """The lines that start from byte `start` up to byte `stop`."""

    layout: Layout
    start: int
    stop: int


class TextReader(Reader):
    def __init__(self, files: Sequence[Path], expected: Collection[str]) -> None:
        self.files, self.label, self._expected = files, files[0].name, expected
        layout, rows = find_layout(files[0], expected)
        rows = [row for row in rows if len(row) == len(layout.names)]
        self.columns = {
            name: _judge(name, [row[place] for row in rows]) for place, name in enumerate(layout.names) if name
        }

    def blocks(self, names: Collection[str]) -> list[Lines]:
        blocks = []
        for path in self.files:
            layout, _ = find_layout(path, self._expected)
            if lacking := set(names) - set(layout.names):
                raise InputError(f"{path.name} lacks the column {min(lacking)}, which {self.label} has.")
            starts = range(layout.start, path.stat().st_size, BLOCK_BYTES)
            blocks += [Lines(layout, start, start + BLOCK_BYTES) for start in starts]
        return blocks

    def read(self, block: Lines, names: Collection[str]) -> dict[str, np.ndarray]:
        layout = block.layout
        text = re.sub(rb"\n" + NOT_A_ROW + rb"(?=\n)", b"", b"\n" + _bytes_of(block)[1] + b"\n")
        if layout.separator == " ":
            text = b"\n".join([b" ".join(line.split()) for line in text.splitlines()])
        if not text or text.isspace():
            return {name: np.empty(0) for name in names}
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=2**22),
                pyarrow.csv.ParseOptions(delimiter=layout.separator),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(names), null_values=MISSING, true_values=_TRUE, false_values=_FALSE
                ),
            )
            return {name: _numbers(table[name]) for name in names}
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise _find_fault(block, names) or InputError(f"Cannot read {layout.path}: {error}") from None

    def locate(self, block: Lines, row: int) -> str:
        number, _ = next(islice(_numbered_rows(block), row, None))
        return f"line {number} of {block.layout.path.name}"


def _judge(name: str, cells: list[str]) -> RawColumn:
    """A column's type, from its first cells."""
    present = [cell for cell in cells if cell not in MISSING]
    words = [cell for cell in present if not NUMBER.fullmatch(cell)]
    if cells and all(cell in _TRUE + _FALSE for cell in cells):
        return RawColumn(np.dtype(bool))
    if 2 * len(set(words) - {*_TRUE, *_FALSE}) > len(set(present)):
        return RawColumn(np.dtype(str), example=words[0])
    whole = cells and all(map(_INTEGER.fullmatch, cells))
    # Whole numbers at the top do not promise whole numbers below, unless they are identifiers.
    is_identifier = whole and (re.search(r"(?i:(^|_|p)id)$|ID$|Id$", name) or max(map(int, cells)) > 2**53)
    return RawColumn(np.dtype(np.int64 if is_identifier else np.float64))


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_string(column.type):  # numbers with blanks after them, or missing values among blanks
        import pyarrow.compute as pc

        column = pc.utf8_trim_whitespace(column)
        column = pc.if_else(pc.is_in(column, pa.array(MISSING)), None, column)
    if column.null_count or not (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
        column = column.cast(pa.float64())
    return column.to_numpy()


def _bytes_of(block: Lines) -> tuple[int, bytes]:
    """Where the block's first line starts, and its lines."""
    with block.layout.path.open("rb") as file:
        file.seek(block.start)
        if block.start > block.layout.start:
            file.seek(block.start - 1)
            file.readline()  # which began in the block before
        start = file.tell()
        text = file.read(max(block.stop - start, 0))
        return start, text + file.readline() if text and not text.endswith(b"\n") else text


def _numbered_rows(block: Lines) -> Iterator[tuple[int, bytes]]:
    """Each row with its line number. It reads all that comes before, so it is only for reporting a fault."""
    start, text = _bytes_of(block)
    with block.layout.path.open("rb") as file:
        before = sum(file.read(min(BLOCK_BYTES, start - at)).count(b"\n") for at in range(0, start, BLOCK_BYTES))
    return ((n, line) for n, line in enumerate(text.splitlines(), start=max(before, 1) + 1) if is_row(line))


def _find_fault(block: Lines, names: Collection[str]) -> InputError | None:
    layout = block.layout
    places = {name: layout.names.index(name) for name in names}
    for number, line in _numbered_rows(block):
        cells, where = split(line, layout.separator), f"line {number} of {layout.path.name}"
        if len(cells) != len(layout.names):
            return InputError(f"There are {len(cells)} cells on {where}, but its header names {len(layout.names)}.")
        for name, place in places.items():
            if cells[place] not in MISSING + _TRUE + _FALSE and not NUMBER.fullmatch(cells[place]):
                return InputError(
                    f"Column {name} holds {cells[place][:40]!r} on {where}, which is not a number such as 1234.5."
                )
    return None
