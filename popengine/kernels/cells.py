"""Picking some columns out of text whose cells are separated by blanks."""

import numpy as np

from popengine.kernels.compiler import kernel

_NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH = b'\n\r "#'


def pick_cells(text: bytes, wanted: np.ndarray, *, allow_hash: bool) -> np.ndarray | None:
    """The `wanted` columns (a mask of them all) as bytes, with one space between cells and no empty lines.

    None if a line has another number of cells, or starts with a # that is not allowed.
    """
    picked = np.empty(len(text) + 2, np.uint8)
    by_count = np.concatenate([[False], wanted, [False]]).astype(np.uint8)
    length = _pick(np.frombuffer(text, np.uint8), by_count, allow_hash, picked)
    return picked[:length] if length >= 0 else None


@kernel
def _pick(text: np.ndarray, wanted: np.ndarray, allow_hash: bool, picked: np.ndarray) -> int:
    """Every byte is written, and the next overwrites it unless it is wanted. So nothing branches on a cell's length,
    which no CPU can predict, and parsing, which costs far more, is left with only the cells that matter."""
    # Unsigned indices spare Numba its test for negative ones.
    one, size, beyond = np.uint64(1), np.uint64(len(text)), np.uint64(len(wanted) - 1)
    at = length = np.uint64(0)
    while at < size:
        while at < size and text[at] <= _SPACE:
            at += one
        if at == size:
            break
        if text[at] == _HASH and not allow_hash:
            return -1
        cells, was_inside, quoted = np.uint64(0), False, False
        while at < size:
            byte = text[at]
            if byte <= _RETURN and byte in (_NEWLINE, _RETURN):
                break
            quoted ^= byte == _QUOTE
            inside = (byte > _SPACE) | quoted
            cells += np.uint64(inside > was_inside)
            picked[length] = max(byte, _SPACE)
            length += np.uint64(wanted[min(cells, beyond)] & (inside | was_inside))
            was_inside = inside
            at += one
        if cells + one != beyond or quoted:
            return -1
        if picked[length - one] == _SPACE:
            length -= one
        picked[length] = _NEWLINE
        length += one
    return int(np.int64(length))
