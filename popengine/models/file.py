"""A model's file: an .npz of plain arrays, one of them a JSON header. Nothing in it is ever executed."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from popengine.errors import InputError, check_format_version, one_of
from popengine.files import PathLike, absolute, replacing
from popengine.models.baryons import BaryonNetwork
from popengine.models.description import Description
from popengine.models.forest import Forest
from popengine.models.isotonic import Isotonic
from popengine.models.model import Model
from popengine.models.network import Network
from popengine.models.weights_file import read_weights
from popengine.version import __version__

FORMAT_VERSION = 1
MAX_BYTES = 2**33  # of its arrays
_MAX_HEADER_BYTES = 2**24
KINDS: dict[str, type[Model]] = {kind.kind: kind for kind in (Forest, Network, Isotonic, BaryonNetwork)}

_UNREADABLE = (OSError, ValueError, LookupError, EOFError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


def save_model(model: Model, path: PathLike) -> None:
    header = {
        "popengine_model_format": FORMAT_VERSION,
        "popengine_version": __version__,
        "kind": model.kind,
        "description": model.description.plain(),
    }
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **model.arrays}
    with replacing(absolute(path), is_model_file) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def load_model(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote, or Sullivan's .weights file. It is checked whole, and never unpickled."""
    path = absolute(path)
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    header = _read_header(path)
    if header is None:
        if network := read_weights(path):
            return network
        raise InputError(
            f"{path} is not a popengine model, or is damaged. Pickled models are never loaded: use `train`."
        )
    check_format_version(header["popengine_model_format"], FORMAT_VERSION, path=path)
    kind = KINDS[one_of(header.get("kind"), KINDS, name=f"The kind of {path}")]
    description = Description.checked(header.get("description"), name=f"{path} is damaged: description")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"its arrays are over the limit of {MAX_BYTES >> 30} GiB")
            names = {name.removesuffix(".npy") for name in archive.namelist()} - {"header"}
            model = kind(description, {name: _read_array(archive, name) for name in names})
        model.check()
    except _UNREADABLE as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    return model


def is_model_file(path: Path) -> bool:
    return _read_header(path) is not None


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _read_header(path: Path) -> dict[str, Any] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo("header.npy").file_size > _MAX_HEADER_BYTES:
                return None
            header = json.loads(_read_array(archive, "header").tobytes())
        return header if isinstance(header["popengine_model_format"], int) else None
    except (*_UNREADABLE, TypeError):
        return None
