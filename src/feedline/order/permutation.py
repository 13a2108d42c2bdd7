"""A shuffle that is computed, not stored: any position of any epoch costs the same, and no memory."""

import numpy as np

from feedline.core.digest import mix
from feedline.core.jit import brief_kernel
from feedline.core.random import SHUFFLE, Stream, random_bits, stream

_ROUNDS = 12
_FEWEST_HALF_BITS = 3  # narrower Feistel networks are measurably unfair


@brief_kernel
def _permute(seed: int, number: int, epoch: int, size: int, places: np.ndarray) -> None:
    """A Feistel network on the next power of four, applied again until the result is below `size`."""
    key, half = random_bits(Stream(seed, number, epoch), 0, 0), _FEWEST_HALF_BITS
    while 1 << 2 * half < size:
        half += 1
    mask = (1 << half) - 1
    for row in range(len(places)):
        value = places[row]
        while True:
            left, right = value >> half, value & mask
            for turn in range(_ROUNDS):
                left, right = right, left + mix(key ^ (right << 4 | turn)) & mask  # a sum, unlike xor, can be odd
            value = left << half | right
            if value < size:
                break
        places[row] = value


def shuffled(places: np.ndarray, size: int, seed: int, epoch: int) -> np.ndarray:
    """The samples at these `places`, all below `size`, of the epoch's permutation."""
    indices = places.astype(np.int64)
    _permute(*stream(seed, SHUFFLE, epoch), size, indices)
    return indices
