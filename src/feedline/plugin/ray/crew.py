"""An engine's jobs, done by Ray actors, and done again if one is lost."""

import contextlib
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, ObjectLostError, OutOfMemoryError, RayActorError

from feedline.core.buffers import BufferPool
from feedline.core.errors import DataError
from feedline.plugin.ray.parcels import Blueprint, owned, packed_work
from feedline.plugin.ray.team import POLL_SECONDS, Team, Terms, Worker
from feedline.runtime.assembly import Assembly
from feedline.runtime.crews import Finished, JobLimits, Work


@dataclass(eq=False)
class _Ticket:
    work: Work
    worker: Worker
    call: Any
    losses: int = 0
    done: bool = False
    is_made: bool = False
    """As far as was known when the last job was sent."""


class RayCrew:
    # A call costs Ray some milliseconds, so jobs are longer than local ones. More are under way, so each is smaller.
    limits = JobLimits(seconds=0.5, bytes=48 << 20, part_of_epoch=1)

    def __init__(self, assembly: Assembly, blueprint: Blueprint, terms: Terms) -> None:
        self._assembly, self._max_retries, self._pool = assembly, terms.max_retries, BufferPool()
        self._tickets: list[_Ticket] = []
        self._node = ray.get_runtime_context().get_node_id()
        self._redone, self._threads = 0, blueprint.options["num_threads"]
        options = {"num_cpus": self._threads, "scheduling_strategy": "SPREAD"} | terms.actor_options
        options["max_concurrency"] = blueprint.options["prefetch_queue_depth"] + 1
        opening = ray.put(blueprint), assembly.size, assembly.fingerprint, terms.num_workers
        self._team = Team(terms, options, lambda actor: actor.open.remote(*opening))

    def submit(self, work: Work) -> _Ticket:
        self._tickets.append(ticket := _Ticket(work, *self._send(work)))
        for each in self._tickets:
            each.is_made = self._team.has_finished(each.call)
        return ticket

    def _send(self, work: Work) -> tuple[Worker, Any]:
        return self._team.give(packed_work(work, self._assembly))

    def _redo(self, lost: _Ticket) -> None:
        """The worker's other jobs go out again too, but only once: one of them may be what kills workers."""
        others = [each for each in self._tickets if each.worker is lost.worker and not each.losses]
        for ticket in [lost, *others] if lost.losses < self._max_retries else [lost]:
            ticket.worker, ticket.call = self._send(ticket.work)
            ticket.losses = max(ticket.losses, 1)
            self._redone += len(ticket.work.counts)

    def wait(self, ticket: _Ticket) -> Finished:
        try:
            while (finished := self._attempt(ticket)) is None:
                self._redo(ticket)
        except Exception:
            self._retire(ticket)
            raise
        for made in finished.batches:
            made.outputs = [owned(output, self._pool) for output in made.outputs]
        self._retire(ticket)
        return finished

    def _attempt(self, ticket: _Ticket) -> Finished | None:
        """None if it was lost, and may be tried again."""
        try:
            finished, ticket.worker.stats = self._result(ticket.call)
        except (RayActorError, ObjectLostError, OutOfMemoryError) as error:
            self._team.check_running()
            self._team.roll_call()
            ticket.losses += 1
            if ticket.losses <= self._max_retries:
                return None
            indices = ticket.work.samples.indices.tolist()
            raise DataError(
                f"A Ray worker died each of the {ticket.losses} time(s) that this batch was tried, with "
                f"max_retries={self._max_retries}. Check the workers' memory, and any Python function in the pipeline. "
                f"Its {len(indices)} samples start with those at {indices[:8]}. {error}"
            ) from None
        return finished

    def _result(self, call: Any) -> Any:
        while True:
            self._team.check_running()
            # This starts to fetch what other machines have finished, so that it is here by its turn.
            if afar := [each.call for each in self._tickets if each.worker.stats.get("node") != self._node]:
                ray.wait(afar, num_returns=len(afar), timeout=0)
            with contextlib.suppress(GetTimeoutError):
                if (result := ray.get(call, timeout=POLL_SECONDS)) is not None:  # None comes once it is closed
                    return result

    def _retire(self, ticket: _Ticket) -> None:
        self._tickets.remove(ticket)
        ticket.done = True

    def cancel(self, ticket: _Ticket) -> None:
        self._retire(ticket)
        if self._team.is_connected:
            ray.cancel(ticket.call, recursive=False)

    def stats(self) -> dict[str, Any]:
        workers = [worker.stats for worker in self._team.workers if worker.stats]
        return {
            "threads": self._threads * len(self._team.workers),
            "workers": workers,
            "batches_in_flight": sum(len(ticket.work.counts) for ticket in list(self._tickets)),
            "redone_batches": self._redone,
        }

    def stop(self) -> None:
        self._team.stop()
