"""Random numbers as a function of what they are for, so that no chunking or retry can change them."""

import numpy as np


def hashed(values: np.ndarray, key: int) -> np.ndarray:
    """64 random bits for each integer: the output function of SplitMix64 (Steele, Lea & Flood 2014).

    `key` should itself be random, since it only shifts the sequence.
    """
    bits = values.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key % 2**64)
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ bits >> np.uint64(31)
