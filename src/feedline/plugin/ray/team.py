"""Keeps a number of actors alive, and knows which of them can take work."""

import atexit
import collections
import logging
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError

from feedline.core.errors import PipelineError
from feedline.plugin.ray.actor import FeedlineWorker
from feedline.plugin.ray.cluster import connection

POLL_SECONDS = 0.25
"""How soon a wait notices that the pipeline was closed."""
_WARN_SECONDS, _LEAVE_SECONDS = 30, 5
_teams: "weakref.WeakSet[Team]" = weakref.WeakSet()


class Terms(NamedTuple):
    num_workers: int
    max_retries: int
    placement_timeout: float
    actor_options: dict[str, Any]


@dataclass(eq=False)
class Worker:
    actor: Any
    placed: Any
    """A call that returns once Ray has found it a machine."""
    awaited: Any
    """A call that must return before it gets work, or None."""
    has_opened: bool = False
    last_given: float = 0.0
    stats: dict[str, Any] = field(default_factory=dict)

    @property
    def is_placed(self) -> bool:
        return bool(ray.wait([self.placed], timeout=0)[0])


class Team:
    def __init__(self, terms: Terms, options: dict[str, Any], open_on: Callable[[Any], Any]) -> None:
        """`options` are the actors', and `open_on` calls an actor's `open`."""
        self._terms, self._options, self._open_on = terms, options, open_on
        self._connection, self._is_stopped, self._false_starts = connection(), False, 0
        self._unfinished: dict[Any, Worker] = {}
        self.workers = [self._hire() for _ in range(terms.num_workers)]
        _teams.add(self)

    def _hire(self) -> Worker:
        actor = FeedlineWorker.options(**self._options).remote()  # type: ignore[attr-defined]
        return Worker(actor, actor.ping.remote(), self._open_on(actor))

    @property
    def is_connected(self) -> bool:
        return connection() == self._connection

    def check_running(self) -> None:
        if self._is_stopped:
            raise RuntimeError("The pipeline was closed while a batch was awaited.")
        if not self.is_connected:
            raise PipelineError("Ray was shut down under this pipeline. After close(), it carries on with new workers.")

    def give(self, packed: tuple[Any, ...]) -> tuple[Worker, Any]:
        """To the worker with the fewest unfinished jobs. Returns it, and the call."""
        ready, calls = self._ready(), list(self._unfinished)
        for call in ray.wait(calls, num_returns=len(calls), timeout=0, fetch_local=False)[0]:
            del self._unfinished[call]
        jobs = collections.Counter(self._unfinished.values())
        worker = min(ready, key=lambda each: (jobs[each], each.last_given))
        worker.last_given, call = time.monotonic(), worker.actor.make.remote(packed)
        self._unfinished[call] = worker
        return worker, call

    def has_finished(self, call: Any) -> bool:
        """As of the last `give`."""
        return call not in self._unfinished

    def _ready(self) -> list[Worker]:
        """Waits for the first to be ready, but not for the others: the cluster may have no room for them."""
        unplaced_since, has_warned, timeout = time.monotonic(), False, 0.0
        while True:
            self.check_running()
            self._admit(timeout)
            if ready := [worker for worker in self.workers if worker.awaited is None]:
                return ready
            if any(worker.is_placed for worker in self.workers):
                unplaced_since = time.monotonic()
            waited, timeout = time.monotonic() - unplaced_since, POLL_SECONDS
            if waited > self._terms.placement_timeout:
                raise PipelineError(f"{self._shortage(waited)} Free some, ask for less, or raise `placement_timeout`.")
            if waited > _WARN_SECONDS and not has_warned:
                has_warned = True
                logging.getLogger("feedline").warning(self._shortage(waited))

    def _shortage(self, waited: float) -> str:
        needs = {name: self._options[name] for name in ("num_cpus", *self._terms.actor_options)}
        return f"Ray has started no worker in {waited:.0f} s. Each needs {needs}; {ray.available_resources()} is free."

    def _admit(self, timeout: float) -> None:
        waiting = {worker.awaited: worker for worker in self.workers if worker.awaited is not None}
        if not waiting:
            return
        ray.wait(list(waiting), timeout=timeout)
        for call in ray.wait(list(waiting), num_returns=len(waiting), timeout=0)[0]:
            worker = waiting[call]
            try:
                refusal = ray.get(call)
            except ActorUnschedulableError as error:
                raise PipelineError(f"Ray cannot place a worker. Check the actors' options. {error}") from None
            except RayActorError as error:
                self._replace(worker, error)
                continue
            if refusal is not None:  # it stays awaited, so no later batch gets past the error
                raise refusal
            if not worker.has_opened:
                worker.has_opened, self._false_starts = True, 0
            worker.awaited = None

    def _replace(self, worker: Worker, error: Exception) -> None:
        self._false_starts += not worker.has_opened
        if self._false_starts > self._terms.max_retries * len(self.workers):
            raise PipelineError(f"Ray's workers keep dying as they start. Can they all import Feedline? {error}")
        logging.getLogger("feedline").warning("A Ray worker died, and another takes its place. %s", error)
        ray.kill(worker.actor)  # it may only have been out of reach
        self.workers[self.workers.index(worker)] = self._hire()

    def roll_call(self) -> None:
        """Workers often die together, as with their machine, so each must answer before it gets more work."""
        for worker in self.workers:
            worker.awaited = worker.awaited or worker.actor.ping.remote()

    def stop(self) -> None:
        was_stopped, self._is_stopped = self._is_stopped, True
        if was_stopped or not self.is_connected:
            return
        leaving = [worker.actor.leave.remote() for worker in self.workers if worker.is_placed]
        ray.wait(leaving, num_returns=len(leaving), timeout=_LEAVE_SECONDS)
        for worker in self.workers:
            ray.kill(worker.actor)


@atexit.register
def _stop_all() -> None:
    """Registered after Ray's own, and so run before it: the workers can still tidy up."""
    for team in list(_teams):
        team.stop()
