"""The demo is an ordinary run of a config that ships with the package."""

from importlib.resources import files
from pathlib import Path

from popengine.errors import InputError
from popengine.files import atomic, make_folder

_CONFIG = "demo.yaml"


def write_demo_config(folder: Path) -> Path:
    """Put the config in a new or empty folder, or in one that holds the demo already."""
    text, path = files("popengine.pipeline").joinpath(_CONFIG).read_bytes(), folder / _CONFIG
    if path.is_file():
        if path.read_bytes() != text:
            raise InputError(f"{path} is not the demo's own. Run it with `popengine run`, or choose another folder.")
        return path
    if folder.is_dir() and any(folder.iterdir()):
        # Were it a run's folder, the demo would replace that run's catalogues.
        raise InputError(f"{folder} holds other files. Choose a new or empty folder for the demo.")
    make_folder(folder)
    with atomic(path) as temporary:
        temporary.write_bytes(text)
    return path
