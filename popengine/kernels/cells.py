"""Picking some columns out of text whose cells are separated by blanks."""

import numpy as np

from popengine.kernels.compiler import helper, kernel

_NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH = b'\n\r "#'
_ONES, _HIGH = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


def pick_cells(text: bytes, wanted: np.ndarray, *, allow_hash: bool) -> np.ndarray | None:
    """The `wanted` columns (a mask of them all) as bytes, with one space between cells and no empty lines.

    None if a line has another number of cells, or starts with a # that is not allowed.
    """
    picked = np.empty(len(text) + 2, np.uint8)
    # For each count of a line's cells so far: the least count, from it on, at which a cell is wanted or is too many.
    counts = np.arange(len(wanted) + 2, dtype=np.uint64)
    stops = np.append(counts[1:-1][wanted], counts[-1])
    next_stop = stops[np.searchsorted(stops, counts)]
    words = np.frombuffer(text, "<u8", len(text) // 8)
    length = _pick(np.frombuffer(text, np.uint8), words, next_stop, allow_hash, picked)
    return picked[:length] if length >= 0 else None


@kernel
def _pick(text: np.ndarray, words: np.ndarray, next_stop: np.ndarray, allow_hash: bool, picked: np.ndarray) -> int:
    """Between wanted cells, others are counted eight bytes at a time. Elsewhere every byte is written, and the next
    overwrites it unless it is wanted, so nothing branches on a cell's length, which no CPU can predict."""
    # Unsigned indices spare Numba its test for negative ones.
    one, size, beyond = np.uint64(1), np.uint64(len(text)), np.uint64(len(next_stop) - 1)
    eight, word_count = np.uint64(8), np.uint64(len(words))
    at = length = np.uint64(0)
    while at < size:
        while at < size and text[at] <= _SPACE:
            at += one
        if at == size:
            break
        if text[at] == _HASH and not allow_hash:
            return -1
        cells, was_inside, quoted = np.uint64(0), False, False
        while at < size and cells < beyond:
            stop = next_stop[cells]
            if not at % eight and stop > cells + one and not quoted:
                while at // eight < word_count:
                    word = words[at // eight]
                    starts, ends_inside = _cells_starting(word, was_inside)
                    if cells + starts >= stop or not _is_plain(word):
                        break
                    cells, was_inside, at = cells + starts, ends_inside, at + eight
                if at == size:
                    break
            byte = text[at]
            if byte <= _RETURN and byte in (_NEWLINE, _RETURN):
                break
            quoted ^= byte == _QUOTE
            inside = (byte > _SPACE) | quoted
            cells += np.uint64(inside > was_inside)
            picked[length] = max(byte, _SPACE)
            length += np.uint64((next_stop[cells] == cells) & (inside | was_inside))
            was_inside = inside
            at += one
        if cells + one != beyond or quoted:
            return -1
        if picked[length - one] == _SPACE:
            length -= one
        picked[length] = _NEWLINE
        length += one
    return int(np.int64(length))


@helper
def _at_least(word: np.uint64, least: int) -> np.uint64:
    """The high bit of each ASCII byte that is `least` or more."""
    return word + _ONES * np.uint64(128 - least) & _HIGH


@helper
def _is_plain(word: np.uint64) -> bool:
    """Whether it holds only ASCII, with no quote or control character."""
    usual = _at_least(word, _SPACE) & _at_least(word ^ _ONES * np.uint64(_QUOTE), 1) & ~word
    return bool(usual == _HIGH)


@helper
def _cells_starting(word: np.uint64, was_inside: bool) -> tuple[np.uint64, bool]:
    """How many cells start in a plain word, and whether it ends within one."""
    inside = _at_least(word, _SPACE + 1) >> np.uint64(7)
    starts = inside & ~(inside << np.uint64(8) | np.uint64(was_inside))
    return starts * _ONES >> np.uint64(56), bool(inside >> np.uint64(56))
