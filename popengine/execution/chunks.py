"""The two shapes of a stage: a function of each chunk that is then reduced, or then written."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from popengine.catalogue.header import Header, Parent, StoredColumn
from popengine.catalogue.reading import MAX_ANCESTORS, Catalogue, open_catalogue
from popengine.catalogue.staging import Output
from popengine.errors import InputError
from popengine.execution.graph import map_tasks, thread_count
from popengine.files import atomic
from popengine.version import __version__

Result = TypeVar("Result")

TASK_ROWS = 2**22
_TASKS_PER_THREAD = 8  # enough that the last to finish keeps nobody waiting long


def spans(chunks: Sequence[int], chunk_rows: int, *, most_rows: int = TASK_ROWS) -> list[range]:
    """Ascending chunk numbers, grouped into the consecutive ones that each task takes."""
    size = max(1, min(most_rows // chunk_rows, len(chunks) // (_TASKS_PER_THREAD * thread_count())))
    groups: list[range] = []
    for chunk in chunks:
        extends = groups and groups[-1].stop == chunk and len(groups[-1]) < size
        groups.append(range(groups.pop().start if extends else chunk, chunk + 1))
    return groups


def reduce_chunks(
    catalogue: Catalogue,
    function: Callable[[int], Result],
    merge: Callable[[Result, Result], Result],
    nothing: Result,
    *,
    name: str,
) -> Result:
    """`function` of each chunk's number, merged. `merge` must be exact, or the result would depend on the chunks."""
    groups = spans(range(catalogue.header.chunk_count), catalogue.header.chunk_rows)
    return reduce(merge, map_tasks(partial(_merged, function, merge), groups, name=name), nothing)


def _merged(function: Callable[[int], Result], merge: Callable[[Result, Result], Result], chunks: range) -> Result:
    return reduce(merge, map(function, chunks))


class Made(NamedTuple):
    """One chunk of a derived catalogue, and any counts that are to be summed over chunks."""

    columns: Mapping[str, np.ndarray]
    counts: Mapping[str, int] = {}


def derive(
    parent: Catalogue,
    output: Output,
    columns: dict[str, StoredColumn],
    prepare: Callable[[], Callable[[range], Iterator[Made]]],
    *,
    describe: Callable[[dict[str, int]], dict[str, Any]] = lambda counts: {},
    other_inputs: Iterable[Catalogue] = (),
    most_rows: int = TASK_ROWS,
) -> Catalogue:
    """Write new `columns` for the rows of `parent`, doing only what an earlier attempt has not.

    `prepare` runs if there is work, and returns the function that makes each of some consecutive chunks.
    `describe` turns the summed counts into the fields of the header that differ from the parent's.
    """
    if len(list(parent.lineage())) > MAX_ANCESTORS:
        raise InputError(f"{parent.path} already has {MAX_ANCESTORS} ancestors, which is the limit.")
    link = Parent(path=os.path.relpath(parent.path, output.path), fingerprint=parent.fingerprint)
    if output.is_done():
        output.relink(link)
        return open_catalogue(output.path, parent=parent)
    header = parent.header.replace(
        fingerprint=output.fingerprint,
        recipe=output.recipe,
        columns=columns,
        parent=link,
        twin=None,
        popengine_version=__version__,
    )
    inputs = [store.path for catalogue in (parent, *other_inputs) for store in catalogue.lineage()]
    with output.staged(inputs=inputs, resume=True):
        header.create_arrays(output.folder)
        chunks = range(header.chunk_count)
        groups = spans([c for c in chunks if not _is_made(output, header, c)], header.chunk_rows, most_rows=most_rows)
        map_tasks(partial(_make, prepare(), output, header), groups, name=output.recipe["stage"])
        counts: Counter[str] = Counter()
        for chunk in chunks:
            counts.update(json.loads((output.scratch / f"{chunk}.json").read_bytes()))
        output.publish(header.replace(**describe(dict(counts))))
    return open_catalogue(output.path, parent=parent)


def _is_made(output: Output, header: Header, chunk: int) -> bool:
    counted = (output.scratch / f"{chunk}.json").exists()
    return counted and all(array.has(chunk) for array in header.arrays(output.folder))


def _make(function: Callable[[range], Iterator[Made]], output: Output, header: Header, chunks: range) -> None:
    for chunk, made in zip(chunks, function(chunks), strict=True):
        for name in header.columns:
            header.array(output.folder, name).write(chunk, made.columns[name])
        with atomic(output.scratch / f"{chunk}.json") as temporary:
            temporary.write_text(json.dumps(made.counts))
