"""The two shapes of a stage: a function of each chunk that is then reduced, or then written."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from popengine.catalogue.header import Header, Parent, StoredColumn
from popengine.catalogue.reading import MAX_ANCESTORS, Catalogue, open_catalogue
from popengine.catalogue.staging import Output
from popengine.errors import InputError
from popengine.execution.graph import map_tasks
from popengine.execution.receipts import Receipts
from popengine.execution.scheduler import check_workers, thread_count
from popengine.version import __version__

Result = TypeVar("Result")

TASK_ROWS = 2**22
_TASKS_PER_THREAD = 8  # enough that the last to finish keeps nobody waiting long


def chunks_per_task(count: int, chunk_rows: int, most_rows: int, threads: int) -> int:
    return max(1, min(most_rows // chunk_rows, count // (_TASKS_PER_THREAD * threads)))


def spans(chunks: Sequence[int], chunk_rows: int, *, most_rows: int = TASK_ROWS) -> list[range]:
    """Ascending chunk numbers, grouped into the consecutive ones that each task takes."""
    size = chunks_per_task(len(chunks), chunk_rows, most_rows, thread_count())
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
    check_workers(store.path for store in catalogue.lineage())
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
        check_workers([*inputs, output.folder])
        header.create_arrays(output.folder)
        chunks, mended = range(header.chunk_count), output.earlier_header()
        counts = {chunk: {} if mended else _counts_kept(output, chunk) for chunk in chunks}
        arrays = header.arrays(output.folder)
        undone = [chunk for chunk in chunks if counts[chunk] is None or not all(array.has(chunk) for array in arrays)]
        groups = spans(undone, header.chunk_rows, most_rows=most_rows)
        made = map_tasks(partial(_make, prepare(), output, header), groups, name=output.recipe["stage"])
        counts |= zip(undone, chain.from_iterable(made), strict=True)
        totals: Counter[str] = Counter()
        for own in counts.values():
            totals.update(own)
        output.publish(mended.replace(parent=link) if mended else header.replace(**describe(dict(totals))))
    return open_catalogue(output.path, parent=parent)


def _counts_kept(output: Output, chunk: int) -> Mapping[str, int] | None:
    try:
        return Receipts(output.scratch).get(str(chunk))
    except KeyError:
        return None


def _make(
    function: Callable[[range], Iterator[Made]], output: Output, header: Header, chunks: range
) -> list[Mapping[str, int]]:
    counts = []
    for chunk, made in zip(chunks, function(chunks), strict=True):
        for name in header.columns:
            header.array(output.folder, name).write(chunk, made.columns[name])
        Receipts(output.scratch).put(str(chunk), made.counts)
        counts.append(made.counts)
    return counts
