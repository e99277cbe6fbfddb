"""The one exception that users need to catch, and help in wording it."""

import difflib
import numbers
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """A fault in what the user gave: a file, a setting or a damaged store. The message names the way out."""


class RecoverableError(InputError):
    """One whose cure changes no recipe, such as a damaged chunk. Finished work is kept for the rerun."""


def listed(names: Iterable[Any], most: int = 24) -> str:
    """Names for a message, cut short if there are many."""
    names = [str(name) for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "") or "none"


def choices(name: Any, known: Collection[str]) -> str:
    """A sentence that offers what a wrong `name` could have been."""
    by_lower_case = {option.lower(): option for option in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.75)
    return f"Did you mean {by_lower_case[close[0]]}?" if close else f"Choose from: {listed(known)}."


def require_columns(names: Iterable[str], known: Collection[str], *, needed_by: str, holder: Any) -> None:
    if lacking := [name for name in dict.fromkeys(names) if name not in known]:
        raise InputError(f"{needed_by} needs {listed(lacking)}, which {holder} lacks. {choices(lacking[0], known)}")


def one_of(value: Any, known: Collection[str], *, name: str) -> str:
    """`value`, if it is among the `known` ones."""
    if not isinstance(value, str) or value not in known:
        raise InputError(f"{name} cannot be {value!r}. {choices(value, known)}")
    return value


def whole_number(value: Any, low: int, high: int, *, name: str) -> int:
    """`value` as an int, if it is one from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InputError(f"{name} is {value!r}, but must be a whole number from {low:,} to {high:,}.")
    if value % 1:
        raise InputError(f"{name} is {value!r}, but must be a whole number.")
    return int(value)  # type: ignore[call-overload]


def check_format_version(found: int, newest: int, *, path: Any) -> None:
    if found > newest:
        raise InputError(
            f"{path} has format version {found}, but this popengine reads up to {newest}. Upgrade popengine."
        )


def checked_seed(seed: Any) -> int:
    """A seed in the range that scikit-learn takes."""
    return whole_number(seed, 0, 2**32 - 1, name="seed")


@contextmanager
def under(key: str) -> Iterator[None]:
    """Say which part of the config a fault is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
