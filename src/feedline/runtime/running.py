"""What a pipeline does behind its public methods: build on first use, keep an engine going, and hand out batches."""

import os
import secrets
import threading
import weakref
from collections.abc import Callable, Generator, Mapping
from typing import Any

from feedline.core.errors import DataError, PipelineError
from feedline.graph.inputs import ReadOp
from feedline.graph.node import nodes_in
from feedline.order.launcher import Ranks, launched_ranks
from feedline.order.progress import Progress
from feedline.order.schedule import Schedule
from feedline.plan.planner import Plan
from feedline.runtime.assembly import Assembly
from feedline.runtime.bad_samples import BadSampleLog
from feedline.runtime.batches import Made
from feedline.runtime.engine import Engine, Request
from feedline.runtime.feeding import Feeder
from feedline.runtime.learning import learn_types
from feedline.runtime.options import Options
from feedline.runtime.outputs import Outputs, arranged
from feedline.sources.source import Source
from feedline.sources.supplies import Fed

_runners: "weakref.WeakValueDictionary[int, Runner]" = weakref.WeakValueDictionary()


def _renew_locks() -> None:
    """The threads that held them at a fork are not there to release them."""
    for runner in list(_runners.values()):
        runner._lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)


class Runner:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._seed = secrets.randbits(53) if options.seed is None else options.seed  # exact in any JSON
        self._restored_shuffle_seed: int | None = None
        self._progress, self._bad_samples = Progress(), BadSampleLog()
        self._forget_runtime()

    def _forget_runtime(self) -> None:
        """A copy has none of these."""
        self._assembly: Assembly | None = None
        self._feeder: Feeder | None = None
        self._sources: dict[ReadOp, Source] = {}
        self._engine: Engine | None = None
        self._engine_ranks: Ranks | None = None
        self._stop: Callable[[], Any] = lambda: None
        self._schedule_in_use: Schedule | None = None
        self._loop: object | None = None
        self._lock = threading.RLock()
        _runners[id(self)] = self

    def _graph(self) -> Outputs:
        raise NotImplementedError

    def _feeding(self) -> Feeder:
        self._feeder = self._feeder or Feeder(nodes_in(self._graph()))
        return self._feeder

    def _plan(self) -> Plan:
        with self._lock:
            learn_types(nodes_in(self._graph()), self._options, self._feeding(), self._sources)
            return Plan(self._graph(), self._options.fuse)

    def _assembled(self) -> Assembly:
        with self._lock:
            if self._assembly is None:
                self._assembly = Assembly(self._plan(), self._options, self._feeding(), self._sources)
            return self._assembly

    def _schedule(self) -> Schedule:
        """Not settled by building or by a peek, since some launchers start their ranks after both."""
        return self._schedule_in_use or self._assembled().schedule(
            launched_ranks(), self._seed, self._restored_shuffle_seed
        )

    def _epoch(self, runs_ahead: bool) -> Generator[Any, None, None]:
        with self._lock:
            self._loop = loop = object()
            self._progress.start_loop(runs_ahead)
            self._progress.cursor = self._schedule().settle(self._progress.cursor)
            first, finished = self._progress.cursor, False
        try:
            while True:
                with self._lock:  # a framework's prefetch may be here while its trainer moves the pipeline
                    if self._loop is not loop:
                        raise RuntimeError(
                            "This loop is over: its pipeline has since been moved, or started on another."
                        )
                    if (at := self._progress.cursor).epoch != first.epoch:
                        break
                    if (batch := self._next_batch()) is None:
                        self._end_external_epoch()
                        first = self._progress.cursor if at == first else first  # it was restored at the very end
                        continue
                yield batch
            finished = True
        finally:
            if self._loop is loop:
                self._progress.leave_loop(finished)

    def _end_external_epoch(self) -> None:
        if self._progress.cursor.position == 0:
            raise DataError(
                "The external source is empty or used up. For a new pass each epoch, give a generator function."
            )
        self._progress.end_epoch()

    def _checked(self, inputs: Mapping[str, Any]) -> dict[Fed, Any]:
        return {self._feeding().check(name, data, self._options.batch_size): data for name, data in inputs.items()}

    def _run_now(self, inputs: Mapping[str, Any], by_item: bool) -> Made:
        """The position is taken first, so that other threads need not wait for the batch."""
        with self._lock:
            schedule, progress = self._schedule(), self._progress
            engine, request = self._running(schedule), Request(schedule, progress.cursor, self._seed)
            feed = self._feeding().whole_batch(inputs, progress.cursor)
            self._take_step(schedule)
            steps, cursor = progress.steps, progress.cursor
        try:
            made = engine.make_now(request, feed, by_item)
            if made.errors and not by_item:
                with self._lock:
                    self._bad_samples.add(made.errors, schedule.size, self._options.max_errors)
        except BaseException:
            with self._lock:
                if (progress.steps, progress.cursor) == (steps, cursor):  # a batch that fails uses up no draws
                    progress.rewind(steps - 1)
            raise
        return made

    def _run_in_turn(self, supplies: Mapping[Fed, Any]) -> Any:
        fed = {supply: supply.feed(data) for supply, data in supplies.items()}
        try:
            self._progress.cursor = self._schedule().settle(self._progress.cursor)
            batch = self._next_batch()
        except Exception as error:  # left in the queue, these would be paired with the next call's inputs
            if isinstance(error, PipelineError) or self._assembly is None:
                for supply, item in fed.items():
                    supply.withdraw(item)
            raise
        if batch is not None:
            return batch
        if all(op.runs_on for op in self._feeding().supplies):
            self._progress.end_epoch()
        raise StopIteration

    def _next_batch(self) -> Any:
        """None at the end of an external source."""
        with self._lock:
            schedule, cursor = self._schedule(), self._progress.cursor
            try:
                made = self._running(schedule).get(Request(schedule, cursor, self._seed))
                self._bad_samples.add(made.errors, schedule.size, self._options.max_errors)
            except Exception:
                self._progress.interrupt()
                raise
            if made.is_end:
                return None
            self._take_step(schedule)
        return arranged(self._graph(), made.outputs)

    def _take_step(self, schedule: Schedule) -> None:
        self._progress.take(schedule.after(self._progress.cursor))
        if self._progress.peek_from is None or self._progress.steps > 1:
            self._schedule_in_use = schedule

    def _running(self, schedule: Schedule) -> Engine:
        if self._schedule_in_use is None and self._engine_ranks != launched_ranks():
            self._stop_engine()
        if self._engine is None or self._engine.is_inherited:
            self._engine_ranks = launched_ranks()
            self._engine = self._start_engine(self._engine_ranks, schedule)
            self._stop = weakref.finalize(self, self._engine.stop)
        return self._engine

    def _start_engine(self, ranks: Ranks, schedule: Schedule) -> Engine:
        assembly = self._assembled()
        crew = assembly.start(ranks, is_sharded=schedule.num_shards > 1)
        return Engine(assembly, self._options, crew, assembly.depth)

    def _stop_engine(self) -> None:
        try:
            self._stop()  # a thread that awaits a batch holds the lock until this wakes it
        finally:  # after Ctrl-C too, or every later batch would be asked of a stopped engine
            with self._lock:
                self._engine = None
                self._stop()
