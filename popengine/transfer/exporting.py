"""From a catalogue to one self-contained file, for other tools."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.columns import Column
from popengine.errors import InputError, one_of
from popengine.execution.progress import report
from popengine.files import PathLike, absolute, refuse_foreign, replacing
from popengine.readers.fields import COMPONENTS
from popengine.selection import Where, as_ranges, selected
from popengine.simulation import Ranges, Simulation
from popengine.units import as_sequence
from popengine.version import __version__

FORMAT_VERSION = 1
_MARK = "popengine_export_format"
_SUFFIXES = {".h5": "hdf5", ".hdf5": "hdf5", ".parquet": "parquet", ".pq": "parquet"}

Blocks = Iterator[dict[str, np.ndarray]]


def export(
    galaxies: CatalogueLike,
    path: PathLike,
    *,
    columns: Sequence[str] | None = None,
    where: Where | None = None,
    format: str | None = None,
    overwrite: bool = False,
) -> int:
    """Stream a selection of galaxies to one HDF5 or Parquet file, with units, and return how many there were.

    Parameters
    ----------
    galaxies
        A catalogue, or its path. Haloes without a galaxy are left out.
    path
        The file.
    columns
        By default, all. In Parquet a vector becomes three: x, y, z, or vx, vy, vz, or else NAME_x and so on.
    where
        Keep only rows in these half-open ranges.
    format
        "hdf5" or "parquet". By default it is told from the path.
    overwrite
        Whether to replace an earlier export at `path`.
    """
    catalogue, path = as_catalogue(galaxies), absolute(path)
    names = list(dict.fromkeys(catalogue.columns if columns is None else as_sequence(columns)))
    catalogue.require(names or ["at least one column"], needed_by="The export")
    ranges = as_ranges(where, catalogue.columns, catalogue.header)
    if format is None and path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. End it in .hdf5 or .parquet, or state `format`.")
    write = _WRITERS[one_of(format or _SUFFIXES[path.suffix.lower()], _WRITERS, name="format")]
    if any(path.is_relative_to(store.path) for store in catalogue.lineage()):
        raise InputError(f"Writing {path} would change the catalogue. Choose another path.")
    refuse_foreign(path, _is_export)
    if path.exists() and not overwrite:
        raise InputError(f"{path} holds an earlier export. Pass overwrite=True (--overwrite) to replace it.")
    about = {
        _MARK: FORMAT_VERSION,
        "popengine_version": __version__,
        **catalogue.header.model_dump(mode="json", include=set(Simulation.model_fields)),
        "synthetic": catalogue.provenance.synthetic,
        "where": ranges,
        "catalogue": catalogue.fingerprint,
    }
    with replacing(path, _is_export) as temporary:
        return write(
            temporary, {name: catalogue.columns[name] for name in names}, _blocks(catalogue, names, ranges), about
        )


def _blocks(catalogue: Catalogue, names: list[str], ranges: Ranges) -> Blocks:
    marker, chunks = catalogue.provenance.galaxy_marker, catalogue.header.chunk_count
    ranges = ({marker: (None, None)} if marker else {}) | ranges
    for chunk in range(chunks):
        read = catalogue.reader(chunk)
        kept = selected(ranges, read, catalogue.rows_in(chunk))
        if kept.any():
            yield {name: read(name).compress(kept, axis=0) for name in names}
        report("export", chunk + 1, chunks)


def _write_hdf5(path: Path, columns: dict[str, Column], blocks: Blocks, about: dict[str, Any]) -> int:
    import h5py

    rows = 0
    with h5py.File(path, "w", locking=False) as file:
        file.attrs.update(
            {key: value if isinstance(value, int | float | str) else json.dumps(value) for key, value in about.items()}
        )
        for name, column in columns.items():
            shape = (column.width,) * bool(column.width)
            dataset = file.create_dataset(
                name, (0, *shape), column.dtype, maxshape=(None, *shape), chunks=(2**14, *shape)
            )
            dataset.attrs.update({"units": column.unit, "comoving": column.comoving})
        for block in blocks:
            start, rows = rows, rows + len(next(iter(block.values())))
            for name, values in block.items():
                file[name].resize(rows, axis=0)
                file[name][start:] = values
    return rows


def _write_parquet(path: Path, columns: dict[str, Column], blocks: Blocks, about: dict[str, Any]) -> int:
    import pyarrow as pa
    import pyarrow.parquet

    fields = [
        pa.field(
            part,
            pa.from_numpy_dtype(column.dtype),
            metadata={"unit": column.unit, "comoving": json.dumps(column.comoving)},
        )
        for name, column in columns.items()
        for part in (COMPONENTS.get(name, [f"{name}_{axis}" for axis in "xyz"]) if column.width else [name])
    ]
    if len({field.name for field in fields}) < len(fields):
        raise InputError("A vector's component would have the name of another column. Leave one out of `columns`.")
    schema, rows = pa.schema(fields, metadata={"popengine": json.dumps(about)}), 0
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for block in blocks:
            arrays = [part for values in block.values() for part in np.atleast_2d(values.T)]
            writer.write_table(pa.table(arrays, schema=schema))
            rows += len(arrays[0])
    return rows


_WRITERS = {"hdf5": _write_hdf5, "parquet": _write_parquet}


def _is_export(path: Path) -> bool:
    import h5py
    import pyarrow.parquet

    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                return _MARK in file.attrs
        return path.is_file() and b"popengine" in (pyarrow.parquet.read_schema(path).metadata or {})
    except (OSError, ValueError):
        return False
