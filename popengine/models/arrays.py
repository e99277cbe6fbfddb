"""Checks of a model's arrays. The kernels check nothing, so a file must be checked whole when it is loaded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Arrays = Mapping[str, np.ndarray]


def checked_array(arrays: Arrays, name: str, dtypes: tuple[Any, ...], shape: tuple[int | None, ...]) -> np.ndarray:
    """The array of that name, if it has one of these types and this shape, where None is any length."""
    array = arrays.get(name)
    if array is None or array.dtype not in dtypes or array.ndim != len(shape) or not array.flags.c_contiguous:
        raise ValueError(f"its array {name} is missing or of the wrong type")
    if not array.size or any(want not in (None, has) for want, has in zip(shape, array.shape, strict=True)):
        raise ValueError(f"its array {name} has the wrong shape")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"its array {name} is not finite")
    return array


def check_offsets(offsets: np.ndarray, length: int) -> None:
    """They must cut so many entries into parts, none of them empty."""
    if not (offsets[0] == 0 and offsets[-1] == length and (offsets[1:] > offsets[:-1]).all()):
        raise ValueError("its offsets do not match its arrays")
