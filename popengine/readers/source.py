"""Any source as blocks of standard columns, converted and checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.columns import DERIVED, STANDARD, Column, derivable
from popengine.errors import InputError, choices, listed
from popengine.readers.fields import Field
from popengine.readers.reader import DROPPED, Reader
from popengine.simulation import Ranges, Simulation


class Piece(NamedTuple):
    """Where some rows come from."""

    block: Any
    rows: np.ndarray  # their places in it
    read: int  # how many were read to get them
    dropped: int  # how many of those the reader dropped


@dataclass(frozen=True)
class Source:
    reader: Reader
    fields: dict[str, Field]
    simulation: Simulation

    @property
    def columns(self) -> dict[str, Column]:
        """Those read, and those derived from them."""
        read = {name: field.column for name, field in self.fields.items()}
        return read | {name: STANDARD[name] for name in derivable(read)}

    def require(self, names: Sequence[str], *, needed_by: str) -> None:
        if lacking := [name for name in names if name not in self.columns]:
            raise InputError(
                f"{needed_by} needs {listed(lacking)}, which {self.reader.label} lacks. `columns` maps our names "
                f"to its own. {choices(lacking[0], self.reader.columns)}"
            )

    def blocks(self) -> Sequence[Any]:
        return self.reader.blocks(self._raw_names)

    def identity(self) -> Any:
        return self.reader.identity(self._raw_names)

    def expected_rows(self) -> int:
        return round(self.reader.expected_rows(self._raw_names))

    def working_in(self, folder: Path, ranges: Ranges) -> "Source":
        """The source, told that workers share this folder and that rows outside `ranges` will not be kept."""
        return self

    def pieces(self, block: Any) -> Iterator[tuple[Piece, dict[str, np.ndarray]]]:
        """A block's rows, a bounded number at a time."""
        start = 0
        for raw in self.reader.stream(block, self._raw_names):
            count = len(next(iter(raw.values()), ()))
            rows = np.arange(start, start + count)
            if DROPPED in raw:
                kept = np.flatnonzero(~raw.pop(DROPPED))
                raw, rows = {name: values[kept] for name, values in raw.items()}, rows[kept]
            piece, start = Piece(block, rows, count, count - len(rows)), start + count
            yield piece, {name: self._convert(name, raw, piece) for name in self.fields}

    def read(self, *blocks: Any) -> dict[str, np.ndarray]:
        pieces = [columns for block in blocks for _, columns in self.pieces(block)]
        return {name: _joined([piece[name] for piece in pieces], field.column) for name, field in self.fields.items()}

    def read_all(self) -> dict[str, np.ndarray]:
        """Every row in memory, with the derived columns."""
        table = self.read(*self.blocks())
        return table | {name: column_of(table, name) for name in derivable(table)}

    def locate(self, block: Any, row: int) -> str:
        return self.reader.locate(block, row)

    def refuse(self, bad: np.ndarray, piece: Piece, name: str, values: np.ndarray, reason: str) -> None:
        """Raise about the first row that is `bad`, if there is one."""
        if bad.any():
            row = int(bad.reshape(len(bad), -1).any(axis=1).argmax())
            theirs = [part.name for part in self.fields[name].parts]
            label = name if theirs == [name] else f"{name} ({listed(theirs)})"
            place = self.locate(piece.block, int(piece.rows[row]))
            raise InputError(f"Column {label} is {values[row].tolist()} in {place}, {reason}")

    @property
    def _raw_names(self) -> list[str]:
        return list(dict.fromkeys(part.name for field in self.fields.values() for part in field.parts))

    def _convert(self, name: str, raw: dict[str, np.ndarray], piece: Piece) -> np.ndarray:
        field = self.fields[name]
        parts = []
        for part, factor in zip(field.parts, field.factors, strict=True):
            values = raw[part.name] if part.entry is None else raw[part.name][:, part.entry]
            if field.mapped_as == "subgroup_number":
                self.refuse(~(values >= 0), piece, name, values, "but must be 0 for a central, and more for others.")
                values = values > 0
            parts.append(self._cast(values if factor == 1 else values * np.float64(factor), name, piece))
        converted = parts[0] if len(parts) == 1 else np.stack(parts, axis=1)
        return ~converted if field.mapped_as == "is_central" else converted

    def _cast(self, values: np.ndarray, name: str, piece: Piece) -> np.ndarray:
        """To the field's type, refusing a value that would change by more than rounding."""
        dtype = np.dtype(self.fields[name].column.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            cast = values.astype(dtype, copy=False)
        if cast is values:
            return cast
        if dtype.kind == "b":
            self.refuse(cast != values, piece, name, values, "but must be 0 or 1, false or true.")
        elif dtype.kind in "iu":
            rounded = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1) if values.dtype.kind == "f" else False
            reason = "but must be a whole number that fits 63 bits, and that was never rounded to a float."
            self.refuse((cast != values) | rounded, piece, name, values, reason)
        elif dtype.itemsize < values.itemsize:
            self.refuse(
                np.isinf(cast) & np.isfinite(values), piece, name, values, "too large for float32. Check its unit."
            )
        return cast


def column_of(table: dict[str, np.ndarray], name: str) -> np.ndarray:
    """A column of a block, derived if need be."""
    return table[name] if name in table else DERIVED[name].of(table.__getitem__)


def _joined(pieces: list[np.ndarray], column: Column) -> np.ndarray:
    if not pieces:
        return np.empty((0, column.width) if column.width else 0, column.dtype)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
