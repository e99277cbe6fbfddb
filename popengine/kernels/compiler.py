"""How every kernel is compiled: serial, without the GIL, without fast-math, and cached on disk."""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba.core.serialize import dumps

from popengine.files import atomic
from popengine.fingerprints import fingerprint
from popengine.version import digest_of

_SOURCES = digest_of(Path(__file__).parent)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    # Numba's cache misses an edit to a helper in another file, so the cached name covers them all.
    function.__qualname__ += f"_{_SOURCES}"
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # neither the install nor the user's home can be written to
        compiled.enable_caching()
        stem = f"{function.__module__}.{function.__qualname__}"
        compiled._cache._cache_file = _CacheFiles(Path(compiled.stats.cache_path), stem)
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and have it inlined there."""
    return numba.njit(function, forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class _CacheFiles(NamedTuple):
    """A file for each signature and CPU, named after them.

    Numba numbers its files in a shared index. Two workers that compile at once can take the same number, and one then
    runs code that was made for other types, or for another CPU.
    """

    folder: Path
    stem: str

    def save(self, key: Any, code: Any) -> None:
        with suppress(OSError), atomic(self._file(key)) as temporary:  # a full quota costs only the next start's time
            temporary.write_bytes(dumps(code))

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(self._file(key).read_bytes())
        return None

    def _file(self, key: Any) -> Path:
        return self.folder / f"{self.stem}.{fingerprint([numba.__version__, sys.version, repr(key)])}.nbc"
