"""An out-of-core shuffle: rows with equal keys meet in one task, whichever blocks they came from."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from popengine.kernels.hashing import hashed
from popengine.transfer.sorting import Run, Window, spill

_BUCKET_BITS = 13  # enough for 3e10 rows


class Scattered(NamedTuple):
    run: Run
    first_row: np.ndarray  # of each bucket, and then the number of rows


def scatter(path: Path, columns: Mapping[str, np.ndarray], keys: np.ndarray) -> Scattered:
    """Spill rows as one file, grouped by a hash of their keys."""
    buckets = (hashed(keys, 0) >> np.uint64(64 - _BUCKET_BITS)).astype(np.uint16)
    first_row = np.append(0, np.bincount(buckets, minlength=2**_BUCKET_BITS).cumsum()).astype(np.uint32)
    return Scattered(spill(path, columns, np.argsort(buckets, kind="stable")), first_row)


def partitions(scattered: Sequence[Scattered], most_rows: int) -> list[Window]:
    """Whole buckets of all the runs, about `most_rows` at a time."""
    first_rows = np.array([part.first_row for part in scattered])
    before = first_rows.sum(axis=0, dtype=np.int64)
    cuts = [*np.flatnonzero(np.diff(before[:-1] // most_rows, prepend=-1)), len(before) - 1]
    offsets = [first_rows[:, cut].astype(np.int64) for cut in cuts]
    return [Window(starts, stops, 0) for starts, stops in pairwise(offsets)]
