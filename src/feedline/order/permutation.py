"""A shuffle that is computed, not stored: any position of any epoch costs the same, and no memory."""

import numpy as np

from feedline.core.digest import mix
from feedline.core.jit import brief_kernel
from feedline.core.random import SHUFFLE, Stream, random_bits, stream

_ROUNDS = 12
_FEWEST_HALF_BITS = 3  # narrower Feistel networks are measurably unfair


@brief_kernel
def _permute(seed: int, number: int, epoch: int, sizes: np.ndarray, turns: np.ndarray, places: np.ndarray) -> None:
    """A Feistel network on the next power of four, applied again until the result is below the size."""
    first_key = random_bits(Stream(seed, number, epoch), 0, 0)
    for row in range(len(places)):
        value, size, key, half = (
            places[row],
            sizes[row % len(sizes)],
            first_key ^ mix(turns[row % len(turns)]),
            _FEWEST_HALF_BITS,
        )
        while 1 << 2 * half < size:
            half += 1
        mask = (1 << half) - 1
        while True:
            left, right = value >> half, value & mask
            for step in range(_ROUNDS):
                left, right = right, left + mix(key ^ (right << 4 | step)) & mask  # a sum, unlike xor, can be odd
            value = left << half | right
            if value < size:
                break
        places[row] = value


def shuffled(
    places: np.ndarray, size: int | np.ndarray, seed: int, epoch: int, turn: int | np.ndarray = 0
) -> np.ndarray:
    """What lies at these `places`, all below `size`, of the epoch's permutation. Each `turn` has another."""
    indices = places.astype(np.int64)
    _permute(
        *stream(seed, SHUFFLE, epoch), np.array(size, np.int64, ndmin=1), np.array(turn, np.int64, ndmin=1), indices
    )
    return indices
