"""Tables as ECSV files."""

from collections.abc import Mapping
from pathlib import Path

from astropy.table import QTable, Table, vstack

from popengine.catalogue.reading import Catalogue
from popengine.files import replacing
from popengine.statistics.sample import Sample

_OF_ONE_SAMPLE = ("where", "galaxies", "skipped")


def write_table(table: QTable, path: Path) -> None:
    with replacing(path, is_our_table) as temporary:
        # As plain columns, whose units any reader of ECSV takes, whether or not it knows littleh.
        Table(table).write(temporary, format="ascii.ecsv")


def is_our_table(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(7) == b"# %ECSV" and b"popengine_table_format" in file.read(2**20)


def stack_samples(tables: Mapping[str, QTable]) -> QTable:
    """One table with a `sample` column. What differs between samples moves to `meta["samples"]`."""
    # The name comes last: at the start of a row, one that began with # would make the row a comment.
    parts = [QTable({**table.columns, "sample": [name] * len(table)}) for name, table in tables.items()]
    stacked = vstack(parts)
    shared = next(iter(tables.values())).meta
    stacked.meta = {key: value for key, value in shared.items() if key not in _OF_ONE_SAMPLE}
    stacked.meta["samples"] = {name: {key: t.meta[key] for key in _OF_ONE_SAMPLE} for name, t in tables.items()}
    return stacked


def offsets_table(galaxies: Catalogue) -> QTable:
    """How far each feature lies, at fixed mass, from the haloes that the model was trained on."""
    assert galaxies.header.galaxies
    offsets, made = galaxies.header.galaxies.offsets, galaxies.counts["galaxies"]
    return QTable(
        rows=[(offset["dex"], offset["tolerance"], name) for name, offset in offsets.items()],
        names=["offset_dex", "tolerance_dex", "feature"],
        dtype=[float, float, str],
        meta=Sample(galaxies, {}).meta("offsets", galaxies=made, skipped=len(galaxies) - made),
    )


def as_text(table: QTable) -> str:
    """For a terminal."""
    shown = table.copy()
    for column in shown.itercols():
        column.info.format = ".6g" if column.dtype.kind == "f" else None
    heading = f"{table.meta['galaxies']:,} galaxies, {table.meta['skipped']:,} rows skipped"
    return "\n".join([heading + " (SYNTHETIC data)" * table.meta["synthetic"], *shown.pformat(-1, -1)])
