"""Tables as ECSV files."""

from pathlib import Path

from astropy import units as u
from astropy.table import QTable, Table

from popengine.catalogue.reading import Catalogue
from popengine.environment.prescription import APPROXIMATE
from popengine.files import replacing
from popengine.statistics.sample import Sample


def write_table(table: QTable, path: Path) -> None:
    with replacing(path, is_our_table) as temporary:
        # As plain columns, whose units any reader of ECSV takes, whether or not it knows littleh.
        Table(table).write(temporary, format="ascii.ecsv")


def read_table(path: Path) -> QTable:
    from astropy.cosmology import units  # slow to import

    with u.add_enabled_units(units):
        return QTable.read(path, format="ascii.ecsv")


def is_our_table(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(7) == b"# %ECSV" and b"popengine_table_format" in file.read(2**20)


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
    shown = table[[name for name in table.colnames if table[name].ndim == 1]]
    for column in shown.itercols():
        column.info.format = ".6g" if column.dtype.kind == "f" else None
    samples = table.meta.get("samples", {"all": table.meta})
    heading = "; ".join(f"{own['galaxies']:,} galaxies, {own['skipped']:,} rows skipped" for own in samples.values())
    heading += " (SYNTHETIC data)" * table.meta["synthetic"]
    heading += f" (APPROXIMATE: {APPROXIMATE})" * table.meta.get("approximate", False)
    return "\n".join([heading, *shown.pformat(-1, -1)])
