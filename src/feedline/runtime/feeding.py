"""Pulls each batch's external inputs, in order, on the consumer's thread, and loses none that were pulled ahead."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.core.collate import BYTES, as_array
from feedline.core.errors import DataError, PipelineError
from feedline.core.ragged import Ragged
from feedline.graph.inputs import ExternalOp, ReadOp
from feedline.graph.node import Node, ops_behind
from feedline.graph.spec import UNKNOWN
from feedline.graph.tracing import making
from feedline.order.schedule import ENDLESS, Cursor, Samples, Schedule
from feedline.sources.supplies import Fed, NotFed
from feedline.types import BatchInfo, SampleInfo

_NOT_BATCHES = str | BYTES | Mapping | Set


@dataclass
class Feed:
    samples: Samples
    items: dict[ExternalOp, list[Any]] = field(default_factory=dict)
    """As they were taken: one batch, or each sample."""
    columns: dict[ExternalOp, list[Any]] = field(default_factory=dict)
    """For each output, its samples."""
    is_end: bool = False
    failure: Exception | None = None
    is_used: bool = False

    def for_rows(self, samples: Samples) -> dict[ExternalOp, list[Any]]:
        """`columns`, without the samples that have been skipped."""
        if len(samples.positions) == len(self.samples.positions):
            return self.columns
        rows = self.samples.positions.searchsorted(samples.positions).tolist()
        return {op: [[column[row] for row in rows] for column in columns] for op, columns in self.columns.items()}


def _columns(op: ExternalOp, items: list[Any]) -> list[Any]:
    count = len(op.outputs)
    items = items if op.several else [[item] for item in items]
    if any(not isinstance(item, list) or len(item) != count for item in items):
        raise DataError(f"The source must give a tuple or list of {count} values.\n  in {op.call}")
    columns = items[0] if op.batch else [list(column) for column in zip(*items, strict=True)]
    if not all((isinstance(column, list) or np.ndim(column)) and len(column) for column in columns):
        raise DataError(f"A batch is a list or an array of samples. For one sample, pass batch=False.\n  in {op.call}")
    return columns


def _indexable(batch: Any) -> Any:
    """By row, unlike a table's column, which goes by label."""
    return np.asarray(batch) if hasattr(batch, "__array__") and not isinstance(batch, Ragged) else list(batch)


class Feeder:
    def __init__(self, outputs: list[Node]) -> None:
        ops = ops_behind(outputs)
        self.supplies = {op: op.make_supply() for op in ops if isinstance(op, ExternalOp)}
        self._named = {op.name: supply for op, supply in self.supplies.items() if isinstance(supply, Fed)}
        self._is_only_fed = len(self._named) == len(self.supplies) and not any(isinstance(op, ReadOp) for op in ops)
        self._feeds: dict[Cursor, Feed] = {}
        self._schedule: Schedule | None = None

    def check(self, name: str, batch: Any, batch_size: int) -> Fed:
        if name not in self._named:
            names = sorted(map(str, self._named))
            raise PipelineError(f"This pipeline has no input named {name!r} to feed. It has {names}.")
        is_batch = isinstance(batch, list) or (
            hasattr(batch, "__len__") and getattr(batch, "ndim", 1) > 0 and not isinstance(batch, _NOT_BATCHES)
        )
        if not is_batch or not 0 < len(batch) <= batch_size:
            raise PipelineError(f"The input {name!r} takes a list or an array of 1 to {batch_size} samples.")
        return self._named[name]

    def is_whole_batch(self, inputs: Mapping[str, Any]) -> bool:
        """Whether these checked inputs are all that a batch needs."""
        has_all = self._is_only_fed and len(inputs) == len(self._named)
        return has_all and len({len(batch) for batch in inputs.values()}) == 1

    def has_queue(self) -> bool:
        """Whether batches that were fed earlier are yet to be made."""
        return bool(self._feeds) or not all(supply.is_empty for supply in self._named.values())

    def whole_batch(self, inputs: Mapping[str, Any], cursor: Cursor) -> Feed:
        """It passes by the queues, and is not copied, since its caller waits for it."""
        columns = {op: [_indexable(inputs[str(op.name)])] for op in self.supplies}
        count = len(next(iter(inputs.values())))
        positions = np.arange(cursor.position, cursor.position + count)
        return Feed(Samples(cursor.epoch, positions, positions.copy(), np.zeros(count, np.bool_)), {}, columns)

    def _example(self, op: ExternalOp) -> list[Any]:
        """A first sample for each output, which is not used up."""
        try:
            item = self.supplies[op].take(BatchInfo(0, 0) if op.batch else SampleInfo(0, 0, 0, 0))
        except StopIteration:
            raise DataError(f"The source is empty.\n  in {op.call}") from None
        self.supplies[op].give_back([item])
        return [column[0] for column in _columns(op, [item])]

    def learn_types(self) -> None:
        """Of the inputs that waited for a first sample. Raises `NotFed`."""
        for op in self.supplies:
            if any(node.spec is UNKNOWN for node in op.outputs):
                examples = self._example(op)
                with making(op.call):
                    for node, stated, example in zip(op.outputs, op.stated, examples, strict=True):
                        as_array(example)  # which refuses what no batch could hold
                        node.spec = stated.spec(example)

    def peek(self, schedule: Schedule, steps: int) -> Feed:
        """The batch after the first `steps`, or the end or failure that comes first. Nothing is used up."""
        feeds, cursor = [], Cursor(0, 0)
        try:
            for _ in range(steps + 1):
                feeds.append(feed := self._pull(schedule, cursor))
                if feed.is_end or feed.failure or (cursor := schedule.after(cursor)).epoch > 0:
                    break
        finally:
            for pulled in reversed(feeds):
                self._give_back(pulled)
        return feed

    def move_to(self, schedule: Schedule, cursor: Cursor) -> bool:
        """This batch is wanted now. Returns whether there are feeds that were pulled ahead and no longer hold."""
        first = next((place for place, feed in self._feeds.items() if place == cursor or not feed.is_used), cursor)
        if first == cursor and schedule == self._schedule:
            return False
        for place, feed in reversed(self._feeds.items()):
            if place == cursor or not feed.is_used:
                self._give_back(feed)
        stale, self._feeds, self._schedule = self._feeds, {}, schedule
        return bool(stale)

    def at(self, schedule: Schedule, cursor: Cursor) -> Feed:
        if cursor not in self._feeds:
            feed = self._pull(schedule, cursor)
            if isinstance(feed.failure, NotFed):
                return feed
            self._feeds[cursor] = feed
        return self._feeds[cursor]

    def use(self, cursor: Cursor) -> None:
        """Its batch's turn has come."""
        if (feed := self._feeds.get(cursor)) is not None:
            feed.is_used = True
            self._feeds = {place: kept for place, kept in self._feeds.items() if place == cursor or not kept.is_used}
            if feed.failure or feed.is_end or not all(supply.can_replay for supply in self.supplies.values()):
                del self._feeds[cursor]

    def _give_back(self, feed: Feed) -> None:
        for op, items in feed.items.items():
            self.supplies[op].give_back(items)
        feed.items = {}

    def _pull(self, schedule: Schedule, cursor: Cursor) -> Feed:
        feed = Feed(schedule.samples([cursor])[0])
        try:
            for op, supply in self.supplies.items():
                if cursor.position == 0:
                    supply.start_epoch()
                feed.items[op] = []
                self._take(op, feed, schedule.steps_before(cursor))
        except BaseException as error:
            self._give_back(feed)
            if not isinstance(error, Exception):  # Ctrl-C does not wait for the batch's turn
                raise
            feed.failure = error
            return feed
        try:
            self._count(feed, schedule)
        except DataError as error:
            feed.failure = error
        return feed

    def _take(self, op: ExternalOp, feed: Feed, iteration: int) -> None:
        epoch, positions = feed.samples.epoch, feed.samples.positions.tolist()
        places = (
            [BatchInfo(iteration, epoch)]
            if op.batch
            else (SampleInfo(at, row, iteration, epoch) for row, at in enumerate(positions))
        )
        try:
            for place in places:
                feed.items[op].append(self.supplies[op].take(place))
        except StopIteration:
            pass

    def _gather(self, feed: Feed) -> None:
        for op in sorted(feed.items, key=lambda op: op.follows_others):
            items = feed.items[op]
            if op.follows_others and feed.columns:
                count = min(len(columns[0]) for columns in feed.columns.values())
                self.supplies[op].give_back(items[count:])
                del items[count:]
            feed.columns[op] = _columns(op, items) if items else [[]]

    def _count(self, feed: Feed, schedule: Schedule) -> None:
        self._gather(feed)
        counts, most = (
            {len(column) for columns in feed.columns.values() for column in columns},
            len(feed.samples.indices),
        )
        count, has_reader = max(counts), schedule.size != ENDLESS
        if not has_reader and (
            0 in counts or (count < most and schedule.last_batch == "drop" and not any(op.batch for op in feed.items))
        ):
            feed.is_end = True
        elif len(counts) > 1 or count > most or (has_reader and count < most):
            calls = "".join(
                f"\n  {[len(column) for column in columns]} from {op.call}" for op, columns in feed.columns.items()
            )
            raise DataError(
                f"This batch needs {'' if has_reader else 'equal inputs of up to '}{most} samples, but has:{calls}"
            )
        else:
            feed.samples = feed.samples.take(slice(count))
