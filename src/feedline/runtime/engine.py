"""Keeps the next few batches under way. It holds nothing of the public object, whose finaliser stops it."""

import collections
import logging
import os
import time
from typing import Any, NamedTuple

from feedline.core.ragged import Packed
from feedline.order.schedule import Cursor, Schedule
from feedline.runtime.assembly import Assembly
from feedline.runtime.batches import Made
from feedline.runtime.crews import Crew, Finished, Work
from feedline.runtime.feeding import Feed
from feedline.runtime.options import Options
from feedline.runtime.serving import ServingCrew
from feedline.runtime.statistics import Delay, Statistics
from feedline.runtime.trace import timeline


class Request(NamedTuple):
    """All that a batch depends on."""

    schedule: Schedule
    cursor: Cursor
    seed: int


class _Order(NamedTuple):
    first: Request
    cursors: list[Cursor]  # of each batch, and of the one after
    ticket: Any


class Engine:
    def __init__(self, assembly: Assembly, options: Options, crew: Crew, depth: int) -> None:
        """`depth` jobs are kept under way beyond the one that is awaited."""
        self._plan, self._crew, self._depth = assembly.plan, crew, depth
        self._orders: collections.deque[_Order] = collections.deque()
        self._ready: collections.deque[tuple[Request, Made]] = collections.deque()
        self._batches_a_job, self._feeder = 1, assembly.feeder if assembly.feeder.supplies else None
        self._statistics = Statistics(assembly, options, depth)
        self._process, self._has_reported_doubts = os.getpid(), False
        self._doubtfully_upright: set[int] = set()

    @property
    def is_inherited(self) -> bool:
        """After a fork the threads are gone, and their locks may be held for ever."""
        return os.getpid() != self._process

    def get(self, request: Request) -> Made:
        """Wait for this batch, and start on those that follow it."""
        if not self._ready or self._ready[0][0] != request:
            self._ready.clear()
            self._collect(request)
        else:
            self._statistics.asked(self._ready_batches())
        made = self._ready.popleft()[1]
        if made.failure is not None:
            raise made.failure
        if not made.is_end:
            self._statistics.served(len(made.outputs[0]))
            if self._doubtfully_upright and request.schedule.after(request.cursor).epoch > request.cursor.epoch:
                self._report_doubts()
        return made

    def make_now(self, request: Request, feed: Feed, by_item: bool) -> Made:
        """A batch that its caller has brought, apart from the queue. Any number of threads may be here at once."""
        assert isinstance(self._crew, ServingCrew)  # Ray's takes no fed inputs
        asked, counts = time.perf_counter(), [len(feed.samples.indices)]
        work = Work(request.schedule, request.seed, feed.samples, counts, feed, timeline() is not None)
        finished = self._crew.make_now(work, by_item)
        self._statistics.collected(finished, Delay(asked, asked, time.perf_counter(), [], is_direct=True))
        (made,) = finished.batches
        if made.failure is not None:
            raise made.failure
        if made.outputs:
            self._statistics.served(len(made.outputs[0]))
        return made

    def _report_doubts(self) -> None:
        if not self._has_reported_doubts:
            self._has_reported_doubts = True
            logging.getLogger("feedline").warning(
                "%d images with an EXIF orientation agree with their stated size both turned and as stored. "
                "They were turned upright.",
                len(self._doubtfully_upright),
            )

    def _collect(self, request: Request) -> None:
        asked, feeds = time.perf_counter(), list[tuple[float, float]]()
        has_moved = self._feeder is not None and self._feeder.move_to(request.schedule, request.cursor)
        while self._orders and (has_moved or self._orders[0].first != request):
            self._crew.cancel(self._orders.popleft().ticket)
        while len(self._orders) <= self._depth:
            following = request._replace(cursor=self._orders[-1].cursors[-1]) if self._orders else request
            if (instead := self._start(following, feeds)) is not None:
                if self._orders:  # it waits for its turn
                    break
                self._used(request)
                self._ready.append((request, instead))
                return
        self._statistics.asked(self._ready_batches())
        order, started = self._orders[0], time.perf_counter()
        try:
            finished = self._crew.wait(order.ticket)
        finally:
            if order.ticket.done:  # otherwise Ctrl-C came first, and the batches can still be had
                self._orders.popleft()
        self._statistics.collected(finished, Delay(asked, started, time.perf_counter(), feeds))
        self._ready += (
            (request._replace(cursor=cursor), made)
            for cursor, made in zip(order.cursors, finished.batches, strict=False)
        )
        self._used(request)
        self._learn(order, finished)

    def _used(self, request: Request) -> None:
        if self._feeder is not None:
            self._feeder.use(request.cursor)

    def _start(self, request: Request, feeds: list[tuple[float, float]]) -> Made | None:
        """Returns the end or the failure that comes instead of this batch, if one does. `feeds` gets the times."""
        try:
            feed, started = None, time.perf_counter()
            if self._feeder is not None:
                feed = self._feeder.at(request.schedule, request.cursor)
                feeds.append((started, time.perf_counter()))
            if feed is not None and (feed.is_end or feed.failure):
                return Made(failure=feed.failure, is_end=feed.is_end)
            self._submit(request, feed)
        except Exception as error:  # a sampler may be the user's function
            return Made(failure=error)
        return None

    def _submit(self, request: Request, feed: Feed | None) -> None:
        schedule, cursor, seed = request
        cursors = [cursor, schedule.after(cursor)]
        while len(cursors) <= self._batches_a_job and cursors[-1].epoch == cursor.epoch:
            cursors.append(schedule.after(cursors[-1]))
        samples, counts = (feed.samples, [len(feed.samples.indices)]) if feed else schedule.samples(cursors[:-1])
        ticket = self._crew.submit(Work(schedule, seed, samples, counts, feed, timeline() is not None))
        self._orders.append(_Order(request, cursors, ticket))

    def _learn(self, order: _Order, finished: Finished) -> None:
        batches = finished.batches
        self._doubtfully_upright |= finished.doubtfully_upright
        if (
            self._plan.mixes_samples
            or self._depth == 0
            or self._feeder is not None
            or any(made.errors or made.failure for made in batches)
        ):
            self._batches_a_job = 1
            return
        schedule, outputs, limits = order.first.schedule, batches[0].outputs, self._crew.limits
        size = sum((output.values if isinstance(output, Packed) else output).nbytes for output in outputs)
        affordable = min(
            limits.seconds * len(batches) / max(sum(finished.seconds), 1e-6),
            limits.bytes / max(size, 1),
        ) * (len(outputs[0]) / schedule.batch_size)
        self._batches_a_job = max(
            min(int(affordable), limits.samples // schedule.batch_size, int(schedule.steps() * limits.part_of_epoch)), 1
        )

    def _ready_batches(self) -> int:
        ready = len(self._ready)
        for order in tuple(self._orders):  # another thread may be asking
            if order.ticket.is_made:
                ready += len(order.cursors) - 1
        return ready

    def stats(self) -> dict[str, Any]:
        return self._statistics.report(self._crew.stats() | {"ready_batches": self._ready_batches()})

    def stop(self) -> None:
        if not self.is_inherited:
            self._crew.stop()
