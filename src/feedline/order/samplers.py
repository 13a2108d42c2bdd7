"""Orders other than "each sample once". Each is a function of seed, epoch and position, so it shards and resumes."""

import abc
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.core.errors import PipelineError
from feedline.core.ragged import starts_of
from feedline.core.random import SHUFFLE, Draws, stream
from feedline.core.storable import storable
from feedline.order.permutation import shuffled

Pick = Callable[[np.ndarray, int | None, int], np.ndarray]
"""From positions, the shuffle seed (None if the reader does not shuffle) and the epoch, to indices."""


class Order(NamedTuple):
    """A sampler, applied to a data set."""

    length: int
    pick: Pick
    identity: str = ""
    batch_size: int | None = None
    """If given, each run of this many positions must stay together as a batch."""


def _in_order(positions: np.ndarray, size: int, seed: int | None, epoch: int) -> np.ndarray:
    return positions if seed is None else shuffled(positions, size, seed, epoch)


def each_once(size: int) -> Order:
    return Order(size, lambda positions, seed, epoch: _in_order(positions, size, seed, epoch))


def _identity(*parts: Any) -> str:
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()


def _count(name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise PipelineError(f"A sampler's `{name}` must be a whole number, 1 or more, not {value!r}.")
    return int(value)


class Sampler(abc.ABC):
    is_random = True
    """Whether it draws even if the reader does not say `random_shuffle`."""

    @abc.abstractmethod
    def order(self, size: int, all_labels: Callable[[], np.ndarray | None]) -> Order: ...


@storable
@dataclasses.dataclass(frozen=True, eq=False)
class Subset(Sampler):
    """These samples, in this order unless the reader shuffles. A function gives each epoch's, all of one length."""

    indices: Sequence[int] | np.ndarray | Callable[[int], Any]
    is_random = False

    def order(self, size: int, all_labels: Callable[[], np.ndarray | None]) -> Order:
        @functools.lru_cache(maxsize=2)
        def of_epoch(epoch: int) -> np.ndarray:
            given = self.indices(epoch) if callable(self.indices) else self.indices
            indices = np.array(given if hasattr(given, "__array__") else list(given))
            is_list = indices.ndim == 1 and len(indices) > 0 and indices.dtype.kind in "iu"
            if not is_list or not 0 <= indices.min() <= indices.max() < size:
                raise PipelineError(f"A sampler's indices must be one or more whole numbers from 0 to {size - 1}.")
            return indices.astype(np.int64)

        first = of_epoch(0)

        def pick(positions: np.ndarray, seed: int | None, epoch: int) -> np.ndarray:
            indices = of_epoch(epoch) if callable(self.indices) else first
            if len(indices) != len(first):
                raise PipelineError(
                    f"A sampler gave {len(first)} indices for epoch 0 but {len(indices)} for epoch {epoch}."
                )
            return indices[_in_order(positions, len(first), seed, epoch)]

        return Order(len(first), pick, _identity("subset", first))


@storable
@dataclasses.dataclass(frozen=True, eq=False)
class Weighted(Sampler):
    """`num_samples` an epoch, each drawn in proportion to its weight."""

    weights: Sequence[float] | np.ndarray
    num_samples: int | None = None
    replacement: bool = True

    def order(self, size: int, all_labels: Callable[[], np.ndarray | None]) -> Order:
        weights = np.array(self.weights, np.float64)
        if weights.shape != (size,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise PipelineError(f"A sampler needs {size} finite weights, none negative and not all 0.")
        possible = np.flatnonzero(weights)
        length = (
            (size if self.replacement else len(possible))
            if self.num_samples is None
            else _count("num_samples", self.num_samples)
        )
        if not self.replacement and length > len(possible):
            raise PipelineError(f"Without replacement a sampler cannot draw {length} from {len(possible)} samples.")
        totals = weights[possible].cumsum()

        @functools.lru_cache(maxsize=2)
        def race(seed: int, epoch: int) -> np.ndarray:
            """Exponential clocks that run as fast as the weights ring in the order of draws without replacement."""
            times = -np.log1p(-Draws(stream(seed, SHUFFLE, epoch), possible).uniform()) / weights[possible]
            return possible[times.argsort(kind="stable")[:length]]

        def pick(positions: np.ndarray, seed: Any, epoch: int) -> np.ndarray:
            if not self.replacement:
                return race(seed, epoch)[positions]
            units = Draws(stream(seed, SHUFFLE, epoch), positions).uniform()
            return possible[totals[:-1].searchsorted(units * totals[-1], "right")]

        return Order(length, pick, _identity("weighted", weights, self.replacement))


class _Classes:
    def __init__(self, given: Any, size: int, all_labels: Callable[[], np.ndarray | None]) -> None:
        labels = all_labels() if given is None else np.asarray(given)
        if labels is None or labels.shape != (size,):
            raise PipelineError(f"This sampler needs `labels`, one for each of the reader's {size} samples.")
        _, self.numbers, self.sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self._members, self._starts = self.numbers.argsort(kind="stable"), starts_of(self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def member(self, classes: np.ndarray, places: np.ndarray, turns: np.ndarray, seed: int, epoch: int) -> np.ndarray:
        """Each turn has its own shuffle of each class."""
        sizes = self.sizes[classes]
        return self._members[
            self._starts[classes] + shuffled(places % sizes, sizes, seed, epoch, ~(turns * len(self) + classes))
        ]


@storable
@dataclasses.dataclass(frozen=True, eq=False)
class ClassBalanced(Sampler):
    """Every class equally often, and within a class every sample before any is repeated."""

    labels: Sequence[int] | np.ndarray | None = None
    num_samples: int | None = None

    def order(self, size: int, all_labels: Callable[[], np.ndarray | None]) -> Order:
        classes = _Classes(self.labels, size, all_labels)

        def pick(positions: np.ndarray, seed: Any, epoch: int) -> np.ndarray:
            rounds, places = np.divmod(positions, len(classes))
            chosen = shuffled(places, len(classes), seed, epoch, rounds)
            return classes.member(chosen, rounds, rounds // classes.sizes[chosen], seed, epoch)

        length = size if self.num_samples is None else _count("num_samples", self.num_samples)
        return Order(length, pick, _identity("balanced", classes.numbers))


@storable
@dataclasses.dataclass(frozen=True, eq=False)
class Identities(Sampler):
    """Each batch is `p` different labels with `k` samples of each. One that has fewer than `k` repeats some."""

    p: int
    k: int
    labels: Sequence[int] | np.ndarray | None = None
    num_batches: int | None = None

    def order(self, size: int, all_labels: Callable[[], np.ndarray | None]) -> Order:
        classes, p, k = _Classes(self.labels, size, all_labels), _count("p", self.p), _count("k", self.k)
        if p > len(classes):
            raise PipelineError(f"A batch cannot have {p} identities, since the data has {len(classes)}.")

        def pick(positions: np.ndarray, seed: Any, epoch: int) -> np.ndarray:
            groups, places = np.divmod(positions, k)
            rounds, slots = np.divmod(
                groups, len(classes) // p * p
            )  # whole batches, so that none has an identity twice
            return classes.member(shuffled(slots, len(classes), seed, epoch, rounds), places, rounds, seed, epoch)

        batches = -(-size // (p * k)) if self.num_batches is None else _count("num_batches", self.num_batches)
        return Order(batches * p * k, pick, _identity("identities", classes.numbers, p, k), batch_size=p * k)


@storable
@dataclasses.dataclass(frozen=True, eq=False)
class Repeated(Sampler):
    """Repeated augmentation: each chosen sample comes `times` in a row, with draws of its own.

    An epoch keeps the data set's length unless `num_samples` is given, so it sees 1 / `times` of the samples.
    """

    times: int = 3
    num_samples: int | None = None

    def order(self, size: int, all_labels: Callable[[], np.ndarray | None]) -> Order:
        times = _count("times", self.times)

        def pick(positions: np.ndarray, seed: Any, epoch: int) -> np.ndarray:
            rounds, places = np.divmod(positions // times, size)
            return shuffled(places, size, seed, epoch, rounds)

        return Order(
            size if self.num_samples is None else _count("num_samples", self.num_samples),
            pick,
            _identity("repeated", times),
        )


def as_sampler(given: Any) -> Sampler:
    if isinstance(given, Sampler):
        return given
    if callable(given) or isinstance(given, Sequence) or hasattr(given, "__array__"):
        return Subset(given)
    raise PipelineError(
        f"`sampler` is a {type(given).__name__}, whose order could not be resumed. Pass one of feedline.samplers, "
        "a list of indices, or a function from the epoch to a list."
    )
