"""The rows of a catalogue that lie near some points, in batches of bounded size."""

from collections.abc import Iterator

import numpy as np

from popengine.catalogue.index import cells_of, parts_touched, rows_of
from popengine.catalogue.reading import Catalogue
from popengine.kernels.curve import hilbert_keys

BATCH_ROWS = 2**21


def nearby(catalogue: Catalogue, points: np.ndarray, reach: float, *columns: str) -> Iterator[tuple[np.ndarray, ...]]:
    """Points and `columns` of every row within `reach` (a fraction of the box) of `points`, and some beyond.

    Each row comes once, in curve order. A batch holds less than `BATCH_ROWS` plus one chunk, so memory depends
    on neither the reach nor the catalogue's density.
    """
    index, header = catalogue.read_index(), catalogue.header
    runs = index.rows_near(cells_of(hilbert_keys(points), index.level), reach)
    chunks = parts_touched(runs, header.chunk_edges).tolist()
    batch: list[list[np.ndarray]] = []
    rows = 0
    for chunk in chunks:
        span = header.chunk_slice(chunk)
        wanted = rows_of(*(np.clip(runs, span.start, span.stop) - span.start).T)
        whole = [catalogue.read_points(chunk), *(catalogue.read(name, chunk) for name in columns)]
        batch.append([values.take(wanted, axis=0) for values in whole])
        rows += len(wanted)
        if rows >= BATCH_ROWS or chunk == chunks[-1]:
            joined, batch, rows = tuple(map(np.concatenate, zip(*batch, strict=True))), [], 0
            yield joined
