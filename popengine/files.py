"""Writing a file whole or not at all, and never over somebody else's."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from popengine.errors import InputError

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    """A path that means the same to every worker, whatever its working directory."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, but got a {type(path).__name__}.")
    return Path(path).expanduser().resolve()


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}. Choose another path.") from None


def refuse_foreign(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if os.path.lexists(path) and not is_ours(path):
        raise InputError(f"{path} exists and popengine did not write it. Move it, or choose another path.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which becomes `path` if the block succeeds."""
    temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """As `atomic`, for a path that the user chose."""
    refuse_foreign(path, is_ours)
    make_folder(path.parent)
    with atomic(path) as temporary:
        yield temporary
