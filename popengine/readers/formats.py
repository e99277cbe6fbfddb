"""Finding a source's files, telling their format, and opening its reader. A format's library loads only if needed."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from popengine.errors import InputError
from popengine.readers.finder import Request
from popengine.readers.numbered import warn_of_gaps
from popengine.readers.reader import Reader

TABLES = ("csv", "hdf5", "parquet", "fits", "npy", "zarr")
FORMATS = (*TABLES, "subfind", "lgadget3", "rockstar", "soap", "compaso", "compaso-uncleaned", "snapshot")

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".ecsv", ".list", ".ascii")
_BY_SUFFIX = {".parquet": "parquet", ".pq": "parquet", ".fits": "fits", ".fit": "fits", ".npy": "npy"}
_IN_A_FOLDER = ("*.hdf5", "subhalo_tab_*", "*.asdf", "halo_info/*.asdf", "halos_*.ascii", "*.parquet")


def find_files(source: Any) -> list[Path]:
    """The files of some paths, globs or folders. Those of one glob are in natural order: 2 before 10."""
    entries = source if isinstance(source, list | tuple) else [source]
    if not entries or not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise InputError("A source must be a file, a glob, a list of them, or a table that maps names to arrays.")
    files = [file for entry in entries for file in _expand(Path(entry).expanduser().absolute())]
    seen = set()
    for file in files:
        if file.resolve() in seen:
            raise InputError(f"{file} is given twice, which would double its haloes.")
        if not os.access(file, os.R_OK):
            raise InputError(f"You have no permission to read {file}.")
        seen.add(file.resolve())
    return files


def _is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def _expand(path: Path) -> list[Path]:
    if path.is_file() or _is_zarr(path):
        return [path]
    if path.is_dir():
        matches = next(filter(None, (list(path.glob(pattern)) for pattern in _IN_A_FOLDER)), [])
    else:
        # The folders that exist are taken literally, even if their names hold brackets.
        root = next(folder for folder in path.parents if folder.is_dir())
        matches = [root / name for name in glob.glob(str(path.relative_to(root)), root_dir=root)]  # noqa: PTH207
    if not (files := [match for match in matches if match.is_file() or _is_zarr(match)]):
        raise InputError(f"{path} holds no {', '.join(_IN_A_FOLDER)}." if path.is_dir() else f"No file matches {path}.")
    return sorted(files, key=lambda file: [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", str(file))])


def guess_format(path: Path) -> str:
    suffix = path.suffix.lower()
    if path.is_dir():
        return "zarr"
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if suffix == ".asdf":
        return "snapshot" if "_rv_" in path.name else "compaso"
    if Path(path.name.lower().removesuffix(".gz")).suffix in _TEXT_SUFFIXES:
        from popengine.readers.rockstar import is_rockstar

        return "rockstar" if is_rockstar(path) else "csv"
    if re.fullmatch(r"subhalo_tab_\d+\.\d+", path.name):
        return "lgadget3"
    import h5py

    from popengine.readers.hdf5 import opened
    from popengine.readers.snapshot import is_snapshot
    from popengine.readers.soap import is_soap
    from popengine.readers.subfind_files import is_subfind

    if suffix not in (".h5", ".hdf5") and not h5py.is_hdf5(path):
        raise InputError(f"Cannot tell the format of {path}. State `format`: one of {', '.join(FORMATS)}.")
    with opened(path) as file:
        signs = {"subfind": is_subfind, "soap": is_soap, "snapshot": is_snapshot}
        return next((format for format, shows in signs.items() if shows(file)), "hdf5")


def open_files(files: Sequence[Path], format: str, request: Request) -> Reader:
    if stray := [file for file in files if file.is_dir() != (format == "zarr")]:
        raise InputError(f"{stray[0]} cannot be read as {format}, since only Zarr is a folder.")
    if format in TABLES:
        warn_of_gaps(files)
    match format:
        case "csv":
            from popengine.readers.text import TextReader

            return TextReader(files, request.expected)
        case "hdf5":
            from popengine.readers.hdf5 import Hdf5Reader

            return Hdf5Reader(files)
        case "parquet":
            from popengine.readers.parquet import ParquetReader

            return ParquetReader(files)
        case "fits":
            from popengine.readers.fits import FitsReader

            return FitsReader(files)
        case "npy":
            from popengine.readers.npy import NpyReader

            return NpyReader(files)
        case "zarr":
            from popengine.readers.zarr_table import ZarrReader

            return ZarrReader(files)
    return _open_output(files, format, request)


def _open_output(files: Sequence[Path], format: str, request: Request) -> Reader:
    """What a finder or a simulation wrote."""
    from popengine.readers import abacus, arepo, compaso, eagle, lgadget, rockstar, snapshot, soap, subfind_files

    match format:
        case "subfind":
            is_eagle = subfind_files.read_form(files[0])[0] == subfind_files.EAGLE
            return (eagle.EagleReader if is_eagle else arepo.ArepoReader)(files, request)
        case "lgadget3":
            return lgadget.LGadgetReader(files, request)
        case "rockstar":
            return rockstar.RockstarReader(files, request)
        case "soap":
            return soap.SoapReader(files, request)
        case "snapshot":
            is_abacus = files[0].suffix == ".asdf"
            return (abacus.AbacusParticleReader if is_abacus else snapshot.SnapshotReader)(files, request)
    return compaso.CompasoReader(files, request, clean=format == "compaso")
