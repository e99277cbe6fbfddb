"""Small results on disk, by which a rerun knows what is finished."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from popengine.files import atomic

_ARRAY = "__array__"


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
