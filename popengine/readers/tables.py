"""A table of arrays, split by rows over files of one binary format."""

import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from popengine.errors import InputError
from popengine.readers.reader import RawColumn, Reader, row_slices


class Held(NamedTuple):
    """A column in one file."""

    column: RawColumn
    rows: int


class Rows(NamedTuple):
    path: Path
    rows: slice


class TableReader(Reader):
    """A column goes by its full path, and by its own name where that is unique in the file."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files, self.label = files, files[0].name
        held = self.describe(files[0])
        if not held:
            raise InputError(f"{files[0]} holds no columns.")
        own = [path.rpartition("/")[2] for path in held]
        self.aliases = {path: name if own.count(name) == 1 else path for path, name in zip(held, own, strict=True)}
        self.paths = {name: path for path, name in self.aliases.items()}
        self.columns = {name: held[path].column for name, path in self.paths.items()}
        self.is_one_table = len({rows for _, rows in held.values()}) == 1

    @abstractmethod
    def describe(self, path: Path) -> dict[str, Held]:
        """A file's columns, by their full paths."""

    def blocks(self, names: Collection[str]) -> list[Rows]:
        return [Rows(path, rows) for path in self.files for rows in self.slices(path, self._count(path, names))]

    def slices(self, path: Path, rows: int) -> list[slice]:
        return row_slices(rows)

    def locate(self, block: Rows, row: int) -> str:
        return f"row {block.rows.start + row} of {block.path.name}"

    def _count(self, path: Path, names: Collection[str]) -> int:
        """The rows of one file, which must hold the columns as the first file does."""
        found, lengths = self.describe(path), {}
        for name in names:
            held = found.get(self.paths[name])
            if held is None or (held.rows and _form(held.column) != _form(self.columns[name])):
                raise InputError(
                    f"{path.name} lacks {name}, or holds it in another type, shape or unit than {self.label}."
                )
            lengths[name] = held.rows
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"{name} has {rows:,}" for name, rows in lengths.items())
            raise InputError(f"The columns of {path.name} differ in their rows: {sizes}.")
        return max(lengths.values())


def _form(column: RawColumn) -> RawColumn:
    """Byte order makes no difference."""
    return column._replace(dtype=column.dtype.newbyteorder("="))


def carried_unit(attributes: Mapping[str, Any]) -> str | None:
    """The unit among a column's attributes, with the frame that popengine's exports put beside it."""
    unit = next((attributes[key] for key in ("units", "unit", "Units", "Unit") if key in attributes), None)
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    if not isinstance(unit, str) or not unit:
        return None
    is_comoving = str(attributes.get("comoving")).lower() == "true"
    return re.sub(r"\b(?=[kMG]pc)", "c", unit) if is_comoving else unit


def astropy_units(lines: Iterable[str], path: Path) -> dict[str, str]:
    """The units in the YAML that astropy writes beside a table."""
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        return {
            column["name"]: column["unit"] for column in get_header_from_yaml(lines)["datatype"] if "unit" in column
        }
    except (YamlParseError, LookupError, TypeError):
        raise InputError(f"Cannot read the units that astropy wrote in {path}.") from None
