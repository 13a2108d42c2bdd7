"""A NumPy generator for each sample, seeded by an operator's draws."""

import functools
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from feedline.core.random import Draws

_WORDS = 4  # of 64 bits, as PCG64 asks for


class _Seed(ISpawnableSeedSequence):
    """Words that are random already. NumPy's own sequence would hash them, which takes longer than a small function."""

    def __init__(self, words: np.ndarray) -> None:
        self._words = words

    @functools.cached_property
    def _hashed(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._words.tolist())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return self._words if n_words == _WORDS and dtype is np.uint64 else self._hashed.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._hashed.spawn(n_children)


class Generators:
    def __init__(self, draws: Draws) -> None:
        halves = (draws.uniform(2, _WORDS) * 2.0**32).astype(np.uint64)
        self._words = halves[:, 0] << np.uint64(32) | halves[:, 1]

    def __getitem__(self, row: int) -> np.random.Generator:
        """A new one each time, at the same start."""
        return np.random.Generator(np.random.PCG64(_Seed(self._words[row])))  # type: ignore[arg-type]
