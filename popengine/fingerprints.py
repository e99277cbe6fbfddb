"""Short names for contents: equal for equal settings and data, on any machine."""

import hashlib
import json
from typing import Any

import numpy as np


def fingerprint(value: Any) -> str:
    """32 hex digits for JSON-like data, which may hold NumPy arrays."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_describe).encode()).hexdigest()[:32]


def _describe(values: Any) -> list[Any]:
    array, unit = np.asarray(values), [str(values.unit)] if hasattr(values, "unit") else []
    contents = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return [array.dtype.str, array.shape, hashlib.sha256(contents.data).hexdigest(), *unit]


def random_key(*purpose: Any) -> int:
    """64 random bits that depend only on what they are for."""
    return int(fingerprint(purpose)[:16], 16)
