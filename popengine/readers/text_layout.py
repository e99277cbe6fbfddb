"""Finding the header and the separator of a text table, however it was saved."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from popengine.columns import folded
from popengine.errors import InputError, listed

HEAD_BYTES = 2**20  # the header and the first row must lie within these
_HEAD_LINES = 1000
_SEPARATORS = ",;\t| "  # a space stands for any run of blanks

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "nan", "NaN", "NAN", "-nan", "--"]
NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
NOT_A_ROW = rb"[ \t,;|]*+(?:\"?#(?!N/A|NAME\?|[A-Z/0]+!)[^\n]*+)?\r?"
"""A line that is empty, holds only separators, or is a comment. A spreadsheet's #DIV/0! is no comment."""


class Layout(NamedTuple):
    path: Path
    separator: str
    names: tuple[str, ...]
    start: int  # the byte after the header
    ends_lines: bool = False  # its writer does, so a last line with no end was cut short


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def opened_text(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}; it may be truncated or damaged. gzip says: {error}") from None


def head_lines(path: Path) -> list[bytes]:
    """The first lines, among which the header must be."""
    with opened_text(path) as file:
        head = file.read(HEAD_BYTES)
    if b"\0" in head:
        raise InputError(f"{path} is not UTF-8 text: it may be compressed, binary or UTF-16. Save it as UTF-8.")
    lines = head.splitlines(keepends=True)[: -1 if len(head) == HEAD_BYTES else None][:_HEAD_LINES]
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty, or its first line is over the limit of {HEAD_BYTES:,} bytes.")
    return lines


def expected_lines(files: Sequence[Path]) -> float:
    """From the files' sizes, and the lines in the start of the largest."""
    largest = max(files, key=lambda file: file.stat().st_size)
    with opened_text(largest) as file:
        lines = file.read(HEAD_BYTES).count(b"\n")
        consumed = getattr(file, "fileobj", file).tell()  # of the file as it is stored
    return lines / max(consumed, 1) * sum(file.stat().st_size for file in files)


def split(line: bytes, separator: str) -> list[str]:
    text = line.decode("utf-8-sig", errors="replace")
    text = " ".join(text.split()) if separator == " " else text.strip("\r\n")
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [text]


def uncommented(line: bytes) -> bytes:
    return re.sub(rb"^(\xef\xbb\xbf)? *#+ *", b"", line)


def is_row(line: bytes) -> bool:
    return not re.fullmatch(NOT_A_ROW, line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n"))


def find_layout(path: Path, expected: Collection[str]) -> tuple[Layout, list[list[str]]]:
    """The layout, and the cells of the first rows.

    The header is the line that has the most `expected` names, with as many cells as the next row. Titles and
    comments may come before it, and it may be a comment itself.
    """
    lines = head_lines(path)
    candidates = list(_candidates(lines, set(map(folded, expected))))
    if not candidates:
        raise InputError(
            f"{path} has no header: none of its first {len(lines):,} lines names a column that popengine expects. "
            f"It starts with {listed(split(next(filter(is_row, lines), lines[0]), ','))[:200]}. Add a line of "
            "names, or map the file's own in `columns`."
        )
    _, number, separator, names = max(candidates, key=lambda candidate: candidate[0])
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"The header of {path} names {listed(sorted(repeated))} more than once. Rename one.")
    layout = Layout(path, separator, tuple(names), sum(map(len, lines[: number + 1])))
    return layout, [split(line, separator) for line in lines[number + 1 :] if is_row(line)]


def _candidates(lines: list[bytes], expected: set[str]) -> Iterator[tuple[tuple[int, ...], int, str, list[str]]]:
    mention = re.compile("|".join(map(re.escape, expected)).replace("_", r"[\s_-]+").encode(), re.IGNORECASE)
    for number, line in enumerate(lines):
        if not mention.search(line):
            continue
        following = next(filter(is_row, lines[number + 1 :]), None)
        for separator in _SEPARATORS:
            names = split(uncommented(line), separator)
            is_data = 2 * sum(bool(NUMBER.fullmatch(name)) for name in names) > len(names)
            if not is_data and (matches := len(expected & set(map(folded, names)))):
                cells = split(following, separator) if following else None
                fits = cells is None or (len(cells) == len(names) and not expected & set(map(folded, cells)))
                yield (fits, matches, is_row(line), -number), number, separator, names
