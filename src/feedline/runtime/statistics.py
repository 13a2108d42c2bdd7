"""An engine's counts and times, and the part of its run that is fit to be judged."""

import functools
import itertools
import operator
import threading
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline.graph.inputs import DecodeOp, ReadOp
from feedline.graph.node import Op, ops_behind
from feedline.graph.pictures import WarpOp
from feedline.graph.python import PythonOp
from feedline.order.launcher import launched_ranks
from feedline.plan.planner import Pass, label, ops_of
from feedline.runtime.assembly import Assembly
from feedline.runtime.batches import sample_name
from feedline.runtime.costs import Part, Parts, unix_time
from feedline.runtime.crews import MOST_NAMED, Finished
from feedline.runtime.machine import default_threads
from feedline.runtime.options import Options
from feedline.runtime.trace import Timeline, timeline
from feedline.runtime.verdict import TOO_EARLY, Cost, Run, Trait, judge
from feedline.sources.in_memory import DatasetSource
from feedline.sources.source import StoredSource

_LONG_ENOUGH = 1.0
"""The seconds after which even a run of few jobs is judged."""
_numbers = itertools.count(1)


class Delay(NamedTuple):
    """The consumer's, for one job: it started later jobs from `asked`, and then waited until `served`."""

    asked: float
    waiting_from: float
    served: float
    feeds: list[tuple[float, float]]
    """When external sources were called, and when they returned."""
    is_direct: bool = False
    """Whether the caller brought the batch, which was then made at once."""


@dataclass
class _Steady:
    """Totals that leave out the first jobs, and any that compiling held up."""

    steps: list[float]
    parts: list[float]
    jobs: int = 0
    batches: int = 0
    """Made, whereas `samples` have been taken."""
    samples: int = 0
    seconds: float = 0.0
    waiting: float = 0.0
    feeding: float = 0.0
    ordering: float = 0.0
    slow_decoding: float = 0.0

    def add(self, finished: Finished, delay: Delay) -> None:
        feeding = sum(ended - started for started, ended in delay.feeds)
        self.jobs += 1
        self.batches += len(finished.batches)
        self.waiting += delay.served - delay.waiting_from
        self.feeding += feeding
        self.ordering += delay.waiting_from - delay.asked - feeding
        self.slow_decoding += finished.bill.slow_seconds
        self.steps, self.parts = _added(self.steps, finished.seconds), _added(self.parts, finished.bill.parts)


def _added(totals: list[float], more: list[float]) -> list[float]:
    return list(map(operator.add, totals, more))


class Statistics:
    def __init__(self, assembly: Assembly, options: Options, depth: int) -> None:
        self._assembly, self._options, self._depth = assembly, options, depth
        self._parts, self._labels = Parts(assembly.plan), [label(step) for step in assembly.plan.steps]
        self._name = f"pipeline {next(_numbers)}"
        self._batches = self._samples = self._slow_decodes = self._jobs = 0
        self._wait_seconds, self._step_seconds = 0.0, [0.0] * len(self._labels)
        self._slow_files: dict[tuple[int, int], str] = {}
        self._asks = self._found = self._found_none = self._found_most = 0
        self._steady = _Steady([0.0] * len(self._labels), [0.0] * len(self._parts))
        self._is_steady, self._is_direct, self._served = False, False, 0.0
        self._lock = threading.Lock()  # direct calls end side by side

    def asked(self, ready: int) -> None:
        """A batch is wanted, and so many are made and not yet taken."""
        self._asks += 1
        self._found += ready
        if ready == 0:
            self._found_none += 1
        elif ready > self._found_most:
            self._found_most = ready
        if (events := timeline()) is not None:
            events.count(self._name, "queue depth", unix_time(time.perf_counter()), ready)

    def served(self, samples: int) -> None:
        with self._lock:
            now = time.perf_counter()
            self._batches += 1
            self._samples += samples
            if self._is_steady:
                self._steady.seconds += now - self._served
                self._steady.samples += samples
            self._served = now

    def collected(self, finished: Finished, delay: Delay) -> None:
        if (events := timeline()) is not None:
            self._record(events, finished, delay)
        with self._lock:
            self._jobs += 1
            self._is_direct = delay.is_direct
            self._wait_seconds += delay.served - delay.waiting_from
            self._slow_decodes += finished.slow_decodes
            self._step_seconds = _added(self._step_seconds, finished.seconds)
            for part, index in finished.slow_samples:
                if len(self._slow_files) < MOST_NAMED and (part, index) not in self._slow_files:
                    self._slow_files[part, index] = sample_name(self._assembly.sources, self._parts[part].op, index)
            # The first jobs start at once, and share whatever is slow only the first time.
            self._is_steady = self._jobs > self._depth + 1 and self._batches > 0 and not finished.bill.is_distorted
            if self._is_steady:
                self._steady.add(finished, delay)
                self._steady.seconds += max(delay.served - self._served, 0)
                self._served = max(delay.served, self._served)

    def _record(self, events: Timeline, finished: Finished, delay: Delay) -> None:
        for feed in delay.feeds:
            events.span(self._name, "consumer", "external_source", "feeding", *map(unix_time, feed))
        if not delay.is_direct:  # such a caller works, on a track of its own
            events.span(
                self._name, "consumer", "wait", "waiting", unix_time(delay.waiting_from), unix_time(delay.served)
            )
        group = f"{self._name}, {finished.place}" if finished.place else self._name
        for thread, step, doing, started, ended in finished.bill.spans:
            events.span(group, thread, self._labels[step], doing, started, ended)

    def report(self, crew: dict[str, Any]) -> dict[str, Any]:
        """`crew` is its statistics."""
        steady, asks = self._steady, max(self._asks, 1)
        charged = zip(self._blank_costs, steady.parts, strict=True)
        costs = [cost._replace(seconds=seconds) for cost, seconds in charged if seconds > 0]
        costs.sort(key=lambda cost: -cost.seconds)
        is_enough = steady.seconds > 0 and (steady.jobs > max(self._depth, 1) or steady.seconds >= _LONG_ENOUGH)
        verdict = judge(self._run(costs, crew)) if is_enough else TOO_EARLY
        return {
            "batches": self._batches,
            "samples": self._samples,
            "wait_seconds": self._wait_seconds,
            "samples_per_second": steady.samples / steady.seconds if is_enough else None,
            **crew,
            "queue_depth": {"mean": self._found / asks, "max": self._found_most, "empty": self._found_none / asks},
            "slow_decodes": self._slow_decodes,
            "slow_files": list(dict.fromkeys(self._slow_files.copy().values())),
            "steps": [
                {"name": name, "seconds": total, "batch_seconds": spent / steady.batches if steady.batches else None}
                for name, total, spent in zip(self._labels, self._step_seconds, steady.steps, strict=True)
            ],
            "costs": [
                {"kind": kind, "name": name, "where": where, "seconds": seconds}
                for kind, name, where, seconds, _ in costs
            ],
            "limit": verdict.limit,
            "verdict": verdict.text,
        }

    def _run(self, costs: list[Cost], crew: dict[str, Any]) -> Run:
        steady = self._steady
        return Run(
            self._options,
            crew["threads"],
            steady.seconds,
            steady.waiting,
            steady.feeding,
            steady.ordering,
            costs,
            steady.slow_decoding,
            sources=" or ".join(map(_where, self._assembly.feeder.supplies)),
            cores=self._cores,
            is_on_ray="workers" in crew,
            is_direct=self._is_direct,
        )

    @functools.cached_property
    def _cores(self) -> int:
        """Bound threads have all that they may use."""
        return 0 if self._options.cpu_affinity else default_threads(launched_ranks(), None)

    @functools.cached_property
    def _blank_costs(self) -> list[Cost]:
        return [Cost(part.kind, part.name, _where(part.op), 0.0, _traits(part, self._assembly)) for part in self._parts]


def _where(op: Op) -> str:
    return f"{op.call.file}:{op.call.line}"


def _resamples(op: Op) -> bool:
    return isinstance(op, WarpOp) and op.resamples


def _traits(part: Part, assembly: Assembly) -> frozenset[Trait]:
    op, steps = part.op, assembly.plan.steps
    source = assembly.sources[op] if isinstance(op, ReadOp) else None
    segment = next(
        (each.ops for step in steps if isinstance(step, Pass) for each in step.segments if op in each.ops), []
    )
    resizes = (later for step in steps for later in ops_of(step) if _resamples(later) and later.call is not op.call)
    is_python = isinstance(op, PythonOp)
    holds: dict[Trait, bool] = {
        "python": is_python,
        "dataset": isinstance(source, DatasetSource),
        "remote": source is not None and source.is_remote,
        "cached": isinstance(source, StoredSource) if part.kind == "storage" else bool(assembly.sources),
        "can_draft": isinstance(op, DecodeOp) and not op.draft and op.device == "cpu" and any(map(_resamples, segment)),
        "precedes_resize": (is_python or bool(segment))
        and not _resamples(op)
        and any(op in ops_behind(later.inputs[:1]) for later in resizes),
        "video": isinstance(op, DecodeOp) and op.is_video,
        "on_gpu": op.device != "cpu",
    }
    return frozenset(trait for trait, is_so in holds.items() if is_so)
