"""Writing a file whole or not at all, and never over somebody else's."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import locket

from popengine.errors import InputError

PathLike = str | os.PathLike[str]

_LOCK_SECONDS = 2  # a run that was just killed may take so long to go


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
    except OSError as error:
        if error.errno:
            error.filename = error.filename or str(path)  # a failed write, as on a full disk, names no file
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """As `atomic`, for a path that the user chose."""
    refuse_foreign(path, is_ours)
    make_folder(path.parent)
    with atomic(path) as temporary:
        yield temporary


def remove_partials(folder: Path) -> None:
    """Those that `atomic` left in a folder, when its process was killed."""
    for file in folder.glob(f"*.{'[0-9a-f]' * 32}.partial"):
        file.unlink(missing_ok=True)


@contextmanager
def claimed(path: Path, *, lock: Path) -> Iterator[None]:
    """Refuse to go on while another run writes `path`. The system frees the lock however its holder ends."""
    make_folder(lock.parent)
    with ExitStack() as stack:
        try:
            # Some cluster file systems have no locks. Whole files and whole stores still keep the output sound there.
            with suppress(OSError):
                stack.enter_context(locket.lock_file(str(lock), timeout=_LOCK_SECONDS))
        except locket.LockError:
            raise InputError(f"Another run is writing {path}. Let it end, or choose another path.") from None
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()
