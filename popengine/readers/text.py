"""A table in text files with a header: CSV, or separated by semicolons, tabs, bars or blanks."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import compress, groupby, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from popengine.errors import InputError
from popengine.kernels.cells import pick_cells
from popengine.readers.reader import RawColumn, Reader
from popengine.readers.tables import astropy_units
from popengine.readers.text_layout import (
    MISSING,
    NOT_A_ROW,
    NUMBER,
    Layout,
    expected_lines,
    find_layout,
    head_lines,
    is_gzipped,
    is_row,
    opened_text,
    split,
)
from popengine.readers.virgo import check_complete, is_export

BLOCK_BYTES = 2**26
_LOT_BYTES = 2**20  # so that text is still in the cache when its cells are picked

_TRUE, _FALSE = ["true", "True", "TRUE", "yes", "Yes", "YES"], ["false", "False", "FALSE", "no", "No", "NO"]
_INTEGER = re.compile(r"[-+]?\d{1,19}", re.ASCII)


class Lines(NamedTuple):
    """The lines that start from byte `start` up to byte `stop`, or to the end."""

    layout: Layout
    start: int
    stop: int | None


class TextReader(Reader):
    format = "text table"

    def __init__(self, files: Sequence[Path], expected: Collection[str]) -> None:
        self.files, self.label, self._expected = files, files[0].name, expected
        if is_export(head := head_lines(files[0]), files[0]):
            self.format, self.has_code_units = "Virgo database export", True
        layout, rows = find_layout(files[0], expected)
        rows = [row for row in rows if len(row) == len(layout.names)]
        self._units = _ecsv_units(head, files[0])
        self.columns = {
            name: _judge(name, [row[place] for row in rows])._replace(unit=self._units.get(name))
            for place, name in enumerate(layout.names)
            if name
        }

    def blocks(self, names: Collection[str]) -> list[Lines]:
        blocks = []
        for path in self.files:
            head, (layout, _) = head_lines(path), find_layout(path, self._expected)
            if is_export(head, path):
                check_complete(head, path)
            if _ecsv_units(head, path) != self._units:
                raise InputError(f"{path.name} holds its columns in other units than {self.label}.")
            if lacking := set(names) - set(layout.names):
                raise InputError(f"{path.name} lacks the column {min(lacking)}, which {self.label} has.")
            blocks += blocks_of(layout)
        return blocks

    def stream(self, block: Lines, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        return read_lines(block, names)

    def expected_rows(self, names: Collection[str]) -> float:
        return expected_lines(self.files)

    def locate(self, block: Lines, row: int) -> str:
        return locate_line(block, row)


def blocks_of(layout: Layout) -> list[Lines]:
    if is_gzipped(layout.path):
        return [Lines(layout, layout.start, None)]
    starts = range(layout.start, layout.path.stat().st_size, BLOCK_BYTES)
    return [Lines(layout, start, start + BLOCK_BYTES) for start in starts]


def read_lines(block: Lines, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
    layout, header = block.layout, list(block.layout.names)
    wanted = np.isin(np.arange(len(header)), [header.index(name) for name in names] or [0]) | (layout.separator != " ")
    try:
        # Only a gzipped block is so long as to come in several pieces.
        for _, lots in groupby(_texts(block), key=lambda lot: (lot[0] - block.start) // BLOCK_BYTES):
            rows = b"".join(_rows(text, layout, wanted) for _, text in lots)
            yield _parse(rows, list(compress(header, wanted)), layout.separator, names)
    except InputError:
        raise
    except (ValueError, pa.ArrowNotImplementedError) as error:
        raise _find_fault(block, names) or InputError(f"Cannot read {layout.path}: {error}") from None


def locate_line(block: Lines, row: int) -> str:
    number, _ = next(islice(_numbered_rows(block), row, None))
    return f"line {number} of {block.layout.path.name}"


def _rows(text: bytes, layout: Layout, wanted: np.ndarray) -> Any:
    """The lines that are rows, as bytes. Between blanks, only their `wanted` cells."""
    if layout.ends_lines and not text.endswith((b"\n", b"\r")):
        raise ValueError("its last line has no end, so it is truncated.")
    if layout.separator != " ":
        return _only_rows(text)
    rows = pick_cells(text, wanted, allow_hash=False)
    if rows is None and (rows := pick_cells(_only_rows(text), wanted, allow_hash=True)) is None:
        raise ValueError("a line has more or fewer cells than the header, or a quote that is not closed.")
    return rows


def _parse(rows: bytes, header: list[str], separator: str, names: Collection[str]) -> dict[str, np.ndarray]:
    if not rows or rows.isspace():
        return {name: np.empty(0) for name in names}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(rows),
        pyarrow.csv.ReadOptions(column_names=header, use_threads=False, block_size=2**22),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(
            include_columns=list(names), null_values=MISSING, true_values=_TRUE, false_values=_FALSE
        ),
    )
    return {name: _numbers(table[name]) for name in names}


def _only_rows(text: bytes) -> bytes:
    return re.sub(rb"\n" + NOT_A_ROW + rb"(?=\n)", b"", b"\n" + text + b"\n")


def _ecsv_units(head: list[bytes], path: Path) -> dict[str, str]:
    if not head[0].startswith(b"# %ECSV"):
        return {}
    comments = takewhile(lambda line: line.startswith(b"#"), head[2:])
    return astropy_units((line[2:].decode(errors="replace").rstrip() for line in comments), path)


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


def _texts(block: Lines) -> Iterator[tuple[int, bytes]]:
    """The block's lines, a lot at a time, and where each lot starts."""
    with opened_text(block.layout.path) as file:
        file.seek(block.start)
        if block.start > block.layout.start:
            file.seek(block.start - 1)
            file.readline()  # which began in the block before
        while True:
            start = file.tell()
            left = BLOCK_BYTES if block.stop is None else max(block.stop - start, 0)
            if not (text := file.read(min(left, _LOT_BYTES))):
                return
            yield start, text if text.endswith(b"\n") else text + file.readline()


def _numbered_rows(block: Lines) -> Iterator[tuple[int, bytes]]:
    """Each row with its line number. It reads all that comes before, so it is only for reporting a fault."""
    number = 0
    for start, text in _texts(block):
        if not number:
            with opened_text(block.layout.path) as file:
                sizes = (min(BLOCK_BYTES, start - at) for at in range(0, start, BLOCK_BYTES))
                number = max(sum(file.read(size).count(b"\n") for size in sizes), 1)
        for line in text.splitlines():
            number += 1
            if is_row(line):
                yield number, line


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
