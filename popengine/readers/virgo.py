"""The frame that the Virgo databases (EAGLE, Millennium) put around an exported table."""

import re
from pathlib import Path

from popengine.errors import InputError
from popengine.readers.text_layout import is_row, opened_text


def is_export(head: list[bytes], path: Path) -> bool:
    """Whether a file with these first lines is one. Refuses the record of a query that failed."""
    if head[0].startswith(b"#ERROR"):
        raise InputError(
            f"{path} holds a database's error, and no table: {b''.join(head)[:200].decode(errors='replace')}"
        )
    return head[0].strip() == b"#OK" and any(line.startswith(b"#SQL") for line in head[1:3])


def check_complete(head: list[bytes], path: Path) -> None:
    limit = re.search(rb"^#MAXROWS[ =]+(\d+)", b"".join(head), re.MULTILINE)
    rows, last = -1, b""  # the names are no row
    with opened_text(path) as file:
        if not limit:
            file.seek(max(file.seek(0, 2) - 2**12, 0))
        for line in file:
            rows, last = rows + is_row(line), line.strip() or last
    if last != b"#OK":
        raise InputError(
            f"{path} does not end in #OK as a database export does, so it is truncated. Download it again."
        )
    if limit and rows == int(limit[1]):
        raise InputError(f"{path} holds just the {rows:,} rows of its #MAXROWS, so the result was cut short.")
