"""What `fn.external_source` draws on. An item is one sample or one batch, for each output."""

import abc
import collections
import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.collate import BYTES
from feedline.core.errors import PipelineError
from feedline.core.ragged import Ragged
from feedline.types import BatchInfo, SampleInfo


class NotFed(PipelineError):
    pass


def _snapshot(value: Any) -> Any:
    """The user may write to a buffer again as soon as we have returned."""
    if isinstance(value, list | tuple | Ragged):
        return [_snapshot(part) for part in value]
    if isinstance(value, BYTES):
        return bytes(value)
    return np.asarray(value).copy() if hasattr(value, "__array__") or hasattr(value, "__array_interface__") else value


class Supply(abc.ABC):
    can_resume = False
    can_replay = True
    """Whether an item that has been used may be used again, after a peek or an error."""

    def __init__(self) -> None:
        self._waiting: collections.deque[Any] = collections.deque()
        self._has_ended = False

    def take(self, place: SampleInfo | BatchInfo) -> Any:
        """Raises `StopIteration` at the end of an epoch."""
        if self._waiting:
            return self._waiting.popleft()
        if self._has_ended:  # asked again, many sources would start their next pass
            raise StopIteration
        try:
            return _snapshot(self._fresh(place))
        except StopIteration:
            self._has_ended = not self.can_resume
            raise

    @abc.abstractmethod
    def _fresh(self, place: Any) -> Any: ...

    def give_back(self, items: list[Any]) -> None:
        self._waiting.extendleft(reversed(items))

    def start_epoch(self) -> None:
        self._has_ended = False


class Fed(Supply):
    can_replay = False

    def __init__(self, name: str | None) -> None:
        super().__init__()
        self._name = name

    def feed(self, batch: Any) -> Any:
        self._waiting.append(item := _snapshot(batch))
        return item

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    def withdraw(self, item: Any) -> None:
        if self._waiting and self._waiting[-1] is item:
            self._waiting.pop()

    def _fresh(self, place: Any) -> Any:
        raise NotFed(f"The input {self._name!r} has no data. Pass it to run(), or to feed_input() first.")


@contextlib.contextmanager
def feeding(batches: Mapping[Fed, Any]) -> Iterator[None]:
    """Lend these batches, for their types to be learnt."""
    with contextlib.ExitStack() as lent:
        for supply, batch in batches.items():
            lent.callback(supply.withdraw, supply.feed(batch))
        yield


class Indexed(Supply):
    """A function of the place, which can be asked again."""

    can_resume = True

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self._function = function

    def _fresh(self, place: Any) -> Any:
        return self._function(place)

    def give_back(self, items: list[Any]) -> None:
        pass


class Called(Supply):
    def __init__(self, function: Callable[[], Any]) -> None:
        super().__init__()
        self._function = function

    def _fresh(self, place: Any) -> Any:
        return self._function()


class Iterated(Supply):
    def __init__(self, start: Callable[[], Iterator[Any]], restarts: bool, endless: bool) -> None:
        super().__init__()
        self._start, self._restarts, self._endless = start, restarts, endless
        self._iterator: Iterator[Any] | None = None
        self._drawn = 0

    def _fresh(self, place: Any) -> Any:
        if self._iterator is None:
            self._iterator = self._start()
        try:
            item = next(self._iterator)
        except StopIteration:
            if not self._endless:
                raise
            self._iterator = self._start()
            item = next(self._iterator)
        self._drawn += 1
        return item

    def start_epoch(self) -> None:
        super().start_epoch()
        is_at_start = self._drawn == len(self._waiting)
        if self._restarts and not self._endless and not is_at_start:
            self._iterator, self._drawn = None, 0
            self._waiting.clear()


def _number(place: SampleInfo | BatchInfo) -> int:
    return place.idx_in_epoch if isinstance(place, SampleInfo) else place.iteration


def _item_of(items: Any, place: SampleInfo | BatchInfo) -> Any:
    if _number(place) >= len(items):
        raise StopIteration
    return items[_number(place)]


def is_one_pass(source: Any) -> bool:
    """An iterator, unless its own `__iter__` does something to rewind it, as in DALI's examples."""
    if not isinstance(source, Iterator):
        return False
    start = type(source).__iter__
    return not (inspect.isfunction(start) and start.__code__.co_names)


def _takes_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # a built-in
        return False
    return False


def supply_for(source: Any, name: str | None, endless: bool, wants_info: bool) -> Supply:
    """`wants_info` is whether a function takes the place itself, rather than the batch's number."""
    if source is None:
        return Fed(name)
    if inspect.isgeneratorfunction(source):
        return Iterated(source, True, endless)
    if isinstance(source, Sequence | np.ndarray) and not endless:
        return Indexed(lambda place: _item_of(source, place))
    if isinstance(source, Iterable):
        return Iterated(lambda: iter(source), not is_one_pass(source), endless)
    if not callable(source) or endless:
        raise PipelineError("`source` must be an iterable or a generator function, or without `cycle` any callable.")
    if _takes_argument(source):
        return Indexed(lambda place: source(place if wants_info else place.iteration))
    return Called(source)
