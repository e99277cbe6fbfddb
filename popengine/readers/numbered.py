"""Checks on the numbered files of one output: none missing, given twice, or of another output."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from popengine.errors import InputError, listed

logger = logging.getLogger(__name__)

MAX_FILES = 2**20
_NUMBERED = re.compile(r"[._](\d{1,6})(\.[a-z]\w*)*$", re.IGNORECASE)
WAY_OUT = "Add them, or pass partial=True (--partial) to populate this part without statistics."


def check_alike(facts: Mapping[Path, Mapping[str, Any]]) -> None:
    """Refuse files whose headers disagree on these facts."""
    (first_path, first), *others = facts.items()
    for path, own in others:
        for name in {**first, **own}:
            if not np.array_equal(own.get(name, ""), first.get(name, "")):
                raise InputError(
                    f"{path.name} and {first_path.name} are of different outputs: {name} is {own.get(name)} in one "
                    f"and {first.get(name)} in the other."
                )


def numbered(paths: Sequence[Path], count: int | None, *, partial: bool | None) -> dict[int, Path]:
    """The files by their ascending numbers. Where no `count` is known, only a gap can show that one is missing.

    `partial` accepts missing ones, and is None where the user has no such choice.
    """
    if count is not None and not 1 <= count <= MAX_FILES:
        raise InputError(f"{paths[0].name} says that it is one of {count:,} files; the limit is 1 to {MAX_FILES:,}.")
    files: dict[int, Path] = {}
    for path in paths:
        number = _number(path, count)
        if number in files:
            raise InputError(f"{path} and {files[number]} are both chunk {number}. Give each chunk once.")
        files[number] = path
    expected = count or max(files) + 1
    if len(files) < expected and not partial:
        absent = [number for number in range(expected) if number not in files]
        raise InputError(
            f"Only {len(files)} of the output's {expected}{'' if count else ' or more'} files are here, beside "
            f"{paths[0].name}; chunks {listed(absent, 5)} are missing. {'Add them.' if partial is None else WAY_OUT}"
        )
    return dict(sorted(files.items()))


def warn_of_gaps(paths: Sequence[Path]) -> None:
    """For plain tables, whose names promise nothing."""
    matches = [_NUMBERED.search(path.name) for path in paths]
    numbers = {int(match[1]) for match in matches if match}
    if all(matches) and min(numbers) <= 1 and (absent := sorted(set(range(min(numbers), max(numbers))) - numbers)):
        logger.warning("No file beside %s is numbered %s. Are some missing?", paths[0].name, listed(absent, 5))


def check_total(found: int, promised: int, what: str, first: Path) -> None:
    if found != promised:
        raise InputError(
            f"{first.name} and its fellows hold {found:,} {what}, but their headers promise {promised:,}. One may be "
            "a copy of another."
        )


def _number(path: Path, count: int | None) -> int:
    if count == 1:
        return 0
    match = _NUMBERED.search(path.name)
    if not match or int(match[1]) >= (count or MAX_FILES):
        last = f" to {count - 1}" if count else ""
        raise InputError(f"{path.name} is one of several files, so its name must end in its number, from 0{last}.")
    return int(match[1])
