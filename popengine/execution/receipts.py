"""Small results on disk, by which a rerun knows what is finished."""

import io
import json
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from popengine.execution.progress import holding
from popengine.files import atomic, make_folder
from popengine.fingerprints import fingerprint

_ARRAY = "__array__"
_working_folder: ContextVar[Path | None] = ContextVar("working_folder", default=None)


def working_in(folder: Path) -> AbstractContextManager[Path]:
    """Lend a folder that all workers see to steps that have no path of their own."""
    return holding(_working_folder, folder)


def working_folder(recipe: Any) -> Path | None:
    """One for this recipe alone, if a folder has been lent."""
    if not (lent := _working_folder.get()):
        return None
    make_folder(folder := lent / fingerprint(recipe))
    return folder


def remembered(folder: Path | None, name: str, compute: Callable[[], Any]) -> Any:
    """The value from the first attempt."""
    if not folder:
        return compute()
    try:
        return Receipts(folder).get(name)
    except KeyError:
        return decoded(Receipts(folder).put(name, compute()))


@dataclass(frozen=True)
class Receipts:
    """A folder of plain data: lists, dicts, numbers, text and arrays. Tuples come back as lists."""

    folder: Path

    def put(self, name: str, value: Any) -> bytes:
        """Store a value whole or not at all. Returns it as `decoded` takes it."""
        contents = _encoded(value)
        with atomic(self.folder / name) as temporary:
            temporary.write_bytes(contents)
        return contents

    def get(self, name: str) -> Any:
        """Raises KeyError if the value is absent, or fails its checksum."""
        try:
            return decoded((self.folder / name).read_bytes())
        except (FileNotFoundError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile):
            raise KeyError(name) from None


def _encoded(value: Any) -> bytes:
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as archive:

        def set_aside(array: np.ndarray | np.generic) -> Any:
            if isinstance(array, np.generic):
                return array.item()
            name = str(len(archive.filelist))
            with archive.open(name, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
            return {_ARRAY: name}

        archive.writestr("value", json.dumps(value, default=set_aside))
    return contents.getvalue()


def decoded(contents: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:

        def restore(entry: dict[str, Any]) -> Any:
            return np.load(io.BytesIO(archive.read(entry[_ARRAY])), allow_pickle=False) if _ARRAY in entry else entry

        return json.loads(archive.read("value"), object_hook=restore)
