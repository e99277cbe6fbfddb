"""When each place in a box is reionized: one redshift for all, or a cubic grid of them in a file or in memory."""

import numbers
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from popengine.errors import InputError, choices, listed
from popengine.files import absolute, atomic
from popengine.fingerprints import fingerprint
from popengine.readers.reader import file_stamps

MAX_SIDE = 4096
_MAX_REDSHIFT = 100
_KNOWN_DATASETS = ("z_re_box", "z_reion")  # 21cmFAST's names, before version 4 and from it


@dataclass(frozen=True)
class RedshiftGrid:
    """Indexed [x, y, z], with cell 0 at the box's corner. It is read a plane at a time, so it may be of any size."""

    source: np.ndarray | Path
    dataset: str | None = None

    @classmethod
    def checked(cls, given: Any, dataset: str | None = None) -> "RedshiftGrid":
        """From a number, an array or a path. No values of a file are read."""
        if isinstance(given, numbers.Real) and not isinstance(given, bool):
            if not 0 < float(given) < _MAX_REDSHIFT:
                raise InputError(f"The reionization redshift is {given}, but must be between 0 and {_MAX_REDSHIFT}.")
            given = np.full((1, 1, 1), given, float)
        if not isinstance(given, np.ndarray | str | os.PathLike):
            raise InputError(f"The reionization redshift is {given!r}, but must be a number, a 3-D array or its file.")
        grid = cls(given if isinstance(given, np.ndarray) else absolute(given), dataset)
        with grid._opened() as cells:
            if cells.dtype.kind not in "fiu" or len(cells.shape) != 3 or len(set(cells.shape)) > 1:
                raise InputError(
                    f"{grid} holds {cells.dtype} of shape {cells.shape}, but must be a cube of redshifts that spans "
                    "the haloes' box. A lightcone will not do."
                )
            if not 0 < len(cells) <= MAX_SIDE:
                raise InputError(f"{grid} has {len(cells):,} cells to a side, but may have 1 to {MAX_SIDE:,}.")
        return grid

    def __str__(self) -> str:
        if isinstance(self.source, Path):
            return f"the grid in {self.source.name}"
        return f"z = {self.source.item():g}" if self.source.shape == (1, 1, 1) else "the grid"

    @property
    def identity(self) -> str:
        return fingerprint([file_stamps([self.source]), self.dataset] if isinstance(self.source, Path) else self.source)

    def kept_in(self, file: Path) -> "RedshiftGrid":
        """One that is cheap to send to workers."""
        if isinstance(self.source, Path):
            return self
        with atomic(file) as temporary, temporary.open("wb") as opened:
            np.save(opened, self.source)
        return RedshiftGrid(file)

    def share_reionized(self, redshift: float) -> float:
        """Of the volume. This reads every value, and refuses any that is no redshift."""
        reionized, highest = 0, -np.inf
        with self._opened() as cells:
            side = len(cells)
            for x in range(side):
                plane = np.asarray(cells[x], np.float32)
                if not (plane < _MAX_REDSHIFT).all():
                    raise InputError(
                        f"{self} holds {plane[~(plane < _MAX_REDSHIFT)][0]:g}, which is no redshift below "
                        f"{_MAX_REDSHIFT}. A cell that is never reionized holds -1."
                    )
                reionized += int(np.count_nonzero(is_reionized(plane, redshift)))
                highest = max(highest, plane.max())
        if side > 1 and 0 < highest <= 1:
            raise InputError(f"{self} reaches only {highest:g}, as a neutral fraction does. It must hold redshifts.")
        return reionized / side**3

    def at(self, points: np.ndarray) -> np.ndarray:
        """In float32, of the cell that holds each of the (N, 3) points."""
        found = np.empty(len(points), np.float32)
        with self._opened() as cells:
            if len(cells) == 1:
                return np.full_like(found, cells[0, 0, 0])
            x, y, z = (points.T.astype(np.int64) * len(cells) >> 32).astype(np.int16)
            order = np.argsort(x, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(x[order])) + 1):
                j, k = y[rows], z[rows]
                patch = cells[int(x[rows[0]]), j.min() : j.max() + 1, k.min() : k.max() + 1]
                found[rows] = patch[j - j.min(), k - k.min()]
        return found

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        if isinstance(self.source, np.ndarray):
            yield self.source
        elif not self.source.is_file():
            raise InputError(f"There is no grid of reionization redshifts at {self.source}.")
        elif self.source.suffix.lower() == ".npy":
            try:
                cells = np.lib.format.open_memmap(self.source, mode="r")
            except (ValueError, OSError, EOFError) as error:
                raise InputError(f"{self.source} is not a whole .npy file of numbers: {error}.") from None
            yield cells
        else:
            from popengine.readers.hdf5 import opened

            with opened(self.source) as file:
                yield file[self._dataset_in(file)]

    def _dataset_in(self, file: Any) -> str:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if getattr(item, "ndim", 0) == 3 else None)
        wanted = [self.dataset.strip("/")] if self.dataset else _KNOWN_DATASETS
        found = [name for name in names if name in wanted or name.rpartition("/")[2] in wanted]
        if self.dataset and not found:
            raise InputError(f"{self.source} has no 3-D dataset {self.dataset}. {choices(self.dataset, names)}")
        if len(found or names) != 1:
            raise InputError(f"{self.source} has these 3-D datasets: {listed(found or names)}. Name one as `dataset`.")
        return (found or names)[0]


def is_reionized(reionization_redshift: np.ndarray, redshift: float) -> np.ndarray:
    """Compared in float32, as they are stored, so that a snapshot at the very redshift counts as after it."""
    return reionization_redshift >= np.float32(redshift)
