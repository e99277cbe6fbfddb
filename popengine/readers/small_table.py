"""A small table of published numbers: as text, with or without a header, and with its columns known by place."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from popengine.columns import folded
from popengine.errors import InputError, choices
from popengine.readers.text_layout import MISSING, NUMBER, is_row, split, uncommented

MAX_BYTES = 2**24


def read_columns(path: Path, wanted: Sequence[int | str]) -> list[np.ndarray]:
    """Columns by their number, from 1, or by their name in the line above the rows. A missing cell is NaN."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is not a file, or is over the limit of {MAX_BYTES >> 20} MiB.")
    lines = list(enumerate(path.read_bytes().splitlines(), start=1))
    rows = [(number, line) for number, line in lines if is_row(line)]
    separator = _separator(rows[-1][1] if rows else b"")
    cells = [(number, split(line, separator)) for number, line in rows]
    # A separator after the last cell makes no column.
    width = max((place + 1 for _, row in cells if _is_data(row) for place, cell in enumerate(row) if cell), default=0)
    cells = [(number, row if any(row[width:]) else row[:width]) for number, row in cells]
    first = next((k for k, (_, row) in enumerate(cells) if len(row) == len(cells[-1][1]) and _is_data(row)), None)
    if first is None:
        raise InputError(f"{path} holds no rows of numbers such as 1234.5, or its last line is not like the others.")
    if stray := [number for number, row in cells[:first] if _is_data(row) and len(row) > 1]:
        raise InputError(f"Line {stray[0]} of {path.name} has other columns than its last line, line {cells[-1][0]}.")
    above = [split(uncommented(line), separator) for number, line in lines if number < cells[first][0]]
    named = {folded(column) for column in wanted if isinstance(column, str)}
    fitting = [names[:width] for names in above if len(names) >= width]
    header = max(fitting, key=lambda names: len(named & set(map(folded, names))), default=[])
    return [_column(path, cells[first:], _place(path, column, header, len(cells[first][1]))) for column in wanted]


def _separator(line: bytes) -> str:
    """Blanks, unless they only pad another. A comma comes last of those, since it may be a decimal comma."""
    for separator in ";|\t,":
        cells = split(line, separator)
        if len(cells) > 1 and not any(re.search(r"\d\s+[-+.\d]", cell) for cell in cells):
            return separator
    return " "


def _is_data(row: list[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in row) >= max(sum(cell not in MISSING for cell in row), 1)


def _place(path: Path, column: int | str, header: list[str], width: int) -> int:
    if isinstance(column, int):
        if not 1 <= column <= width:
            raise InputError(f"{path.name} has columns 1 to {width}, and no column {column}.")
        return column - 1
    names = list(map(folded, header))
    if names.count(folded(column)) != 1:
        raise InputError(f"{path.name} has no one column named {column}. Give its number. {choices(column, header)}")
    return names.index(folded(column))


def _column(path: Path, rows: list[tuple[int, list[str]]], place: int) -> np.ndarray:
    for number, row in rows:
        if len(row) != len(rows[0][1]):
            raise InputError(
                f"Line {number} of {path.name} has {len(row)} cells, but line {rows[0][0]} has {len(rows[0][1])}."
            )
        if row[place] not in MISSING and not NUMBER.fullmatch(row[place]):
            raise InputError(
                f"Line {number} of {path.name} holds {row[place][:40]!r}, which is not a number such as 1234.5."
            )
    return np.array([np.nan if row[place] in MISSING else float(row[place]) for _, row in rows])
