"""Counter-based random numbers: a draw is a pure function of seed, operator, epoch, position and draw number."""

import math
from typing import Any, NamedTuple

import numpy as np

from feedline.core.jit import brief_kernel, inline
from feedline.core.memory import shift_right

_WORD, _GAMMA_ATTEMPTS = 0xFFFFFFFF, 6
OWN_SEED, SHUFFLE, REPLACEMENT, CHANCE = _WORD, _WORD - 1, _WORD - 2, 1 << 30
"""Stream numbers. Operators are numbered from 0, and `CHANCE` is added for the draw that `p=` makes."""


class Stream(NamedTuple):
    seed: int  # 64 bits, as a signed number
    number: int
    epoch: int


def stream(seed: int, number: int, epoch: int) -> Stream:
    return Stream((seed + (1 << 63)) % (1 << 64) - (1 << 63), number, epoch)


@inline
def philox(counter: tuple[int, int, int, int], key: tuple[int, int]) -> tuple[int, int, int, int]:
    """Philox4x32-10, of Salmon, Moraes, Dror and Shaw. The counter's words may be vectors."""
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        first, second = (c0 & _WORD) * 0xD2511F53, (c2 & _WORD) * 0xCD9E8D57
        c0, c1, c2, c3 = (
            second >> 32 & _WORD ^ c1 ^ k0,
            second & _WORD,
            first >> 32 & _WORD ^ c3 ^ k1,
            first & _WORD,
        )
        k0, k1 = k0 + 0x9E3779B9 & _WORD, k1 + 0xBB67AE85 & _WORD
    return c0, c1, c2, c3


@inline
def random_bits(source: Stream, position: Any, draw: Any) -> Any:
    """The counter holds 40 bits of position, 24 of epoch, 32 of stream and 32 of draw.

    `position` and `draw` are numbers, or both vectors of uint64.
    """
    number = draw & 0 | source.number
    counter = position & _WORD, (position >> 32 & 0xFF | source.epoch << 8) & _WORD, number, draw & _WORD
    words = philox(counter, (source.seed & _WORD, shift_right(source.seed, 32)))
    return words[0] << 32 | words[1]


@inline
def random_unit(source: Stream, position: int, draw: int) -> float:
    return shift_right(random_bits(source, position, draw), 11) * 2.0**-53


@brief_kernel
def _fill_units(seed: int, number: int, epoch: int, positions: np.ndarray, first: int, units: np.ndarray) -> None:
    for row in range(units.shape[0]):
        for draw in range(units.shape[1]):
            units[row, draw] = random_unit(Stream(seed, number, epoch), positions[row], first + draw)


class Draws:
    """One operator's random numbers for a batch. Each call gives new ones, with a row for each sample."""

    def __init__(self, source: Stream, positions: np.ndarray) -> None:
        self.stream, self.positions, self._drawn = source, positions, 0

    @classmethod
    def rehearsal(cls) -> "Draws":
        """For trying an operator out while the graph is defined."""
        return cls(Stream(0, 0, -1), np.zeros(1, np.int64))

    @property
    def is_rehearsal(self) -> bool:
        return self.stream.epoch < 0

    def take(self, count: int) -> int:
        """Set `count` draws aside for a kernel, and return the number of the first."""
        self._drawn += count
        return self._drawn - count

    def uniform(self, *shape: int) -> np.ndarray:
        """In [0, 1)."""
        units = np.empty((len(self.positions), math.prod(shape)))
        _fill_units(*self.stream, self.positions, self.take(units.shape[1]), units)
        return units.reshape(len(units), *shape)

    def normal(self, *shape: int) -> np.ndarray:
        radius = np.sqrt(-2 * np.log1p(-self.uniform(*shape)))
        return radius * np.cos(2 * np.pi * self.uniform(*shape))

    def _log_gamma(self, order: np.ndarray, *shape: int) -> np.ndarray:
        """Marsaglia and Tsang's method, which accepts over 95% of attempts. Without logs small orders underflow."""
        base = np.asarray(order, np.float64)[..., np.newaxis] + 2 / 3
        deviates = self.normal(*shape, _GAMMA_ATTEMPTS)
        cubes = np.maximum(1 + deviates / np.sqrt(9 * base), 1e-9) ** 3
        bounds = deviates**2 / 2 + base * (1 - cubes + np.log(cubes))
        first = (np.log1p(-self.uniform(*shape, _GAMMA_ATTEMPTS)) < bounds).argmax(axis=-1, keepdims=True)
        return np.log(base * np.take_along_axis(cubes, first, -1))[..., 0] + np.log1p(-self.uniform(*shape)) / order

    def beta(self, alpha: np.ndarray, beta: np.ndarray, *shape: int) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -self._log_gamma(alpha, *shape) + self._log_gamma(beta, *shape)))
