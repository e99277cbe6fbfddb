"""The workers of a Dask cluster: checked before they are given work, and tuned for it."""

import ctypes
import os
import pkgutil
import platform
import uuid
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from popengine.errors import RecoverableError
from popengine.version import REVISION

THIS_PROCESS = (REVISION, uuid.uuid4().hex)

_SAME_INSTALL = "Install the same popengine everywhere, and start Dask from that environment."
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h


def check_cluster(client: Any, paths: Iterable[Path]) -> None:
    """Refuse a cluster that has another popengine, or a worker that cannot see one of the `paths`."""
    # A function of the standard library, since one of ours could not even be sent to where popengine is lacking.
    probe = pkgutil.resolve_name, "popengine.version:REVISION"
    try:
        client.run_on_scheduler(*probe)  # it runs no task, but must import each one's function
    except (ImportError, AttributeError):
        raise RecoverableError(f"The scheduler cannot import this popengine. {_SAME_INSTALL}") from None
    for worker, found in _ask(client, *probe).items():
        if found != REVISION:
            raise _other_revision(
                worker, "none that it can import" if isinstance(found, Exception) else found, REVISION
            )
    for worker, unseen in _ask(client, _first_unseen, list(paths)).items():
        if unseen:
            raise RecoverableError(
                f"The worker at {worker} cannot see {unseen}. Put the data and the output on a file system that "
                "every node mounts at the same path."
            )


def _ask(client: Any, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Each worker's answer. One that has just died gives none, and will get no work."""
    answers = client.run(function, *arguments, on_error="return")
    return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}


def _first_unseen(paths: list[Path]) -> Path | None:
    return next((path for path in paths if not os.access(path, os.R_OK)), None)


@cache
def get_ready(sender: tuple[str, str]) -> None:
    """Before a worker's first task. It may have joined since the cluster was checked."""
    if sender == THIS_PROCESS:
        return  # whose settings are the user's
    if sender[0] != REVISION:
        raise _other_revision(platform.node(), REVISION, sender[0])
    # Dask's nanny does this too, but `--no-nanny` and dask-mpi have none. Libraries that load later read the variables.
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
    threadpool_limits(1)
    if platform.libc_ver()[0] == "glibc":
        # Dask has glibc return freed memory at once, so that every chunk would fault its pages in afresh.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**28)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)


def _other_revision(worker: str, theirs: str, ours: str) -> RecoverableError:
    return RecoverableError(f"This popengine is {ours}, but the worker at {worker} has {theirs}. {_SAME_INSTALL}")
