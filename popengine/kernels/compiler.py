"""How every kernel is compiled: serial, without the GIL, without fast-math, and cached on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_REVISION = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    # Numba's cache misses an edit to a helper in another file, so the cached name covers them all.
    function.__qualname__ += f"_{_REVISION}"
    return numba.njit(function, nogil=True, cache=True, error_model="numpy")


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and have it inlined there."""
    return numba.njit(function, forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
