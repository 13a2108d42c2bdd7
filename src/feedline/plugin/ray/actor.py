"""A worker: the local threads, inside a Ray actor."""

import os
from typing import Any

import ray

from feedline.core.errors import DataError
from feedline.order.launcher import Ranks
from feedline.plugin.ray.parcels import Blueprint, sendable, unpacked_work
from feedline.runtime.crews import Finished, LocalCrew


@ray.remote(concurrency_groups={"control": 1})  # so that these calls do not queue behind batches
class FeedlineWorker:
    _crew: LocalCrew
    _has_left = False

    @ray.method(concurrency_group="control")
    def open(self, blueprint: Blueprint, size: int, fingerprint: str, neighbours: int) -> Exception | None:
        """Returns what keeps it from working. `neighbours` is how many workers may share this machine's memory."""
        self._address = ray.util.get_node_ip_address()
        try:
            self._assembly = assembly = blueprint.pipeline().assembly()
            if (assembly.size, assembly.fingerprint) != (size, fingerprint):
                raise DataError(
                    f"It sees a different data set: the names, labels or order of its {assembly.size} samples are not "
                    f"those of the trainer's {size}. Every machine needs the same data at the same path."
                )
            self._crew = assembly.start(Ranks(local_size=neighbours), is_sharded=True)
        except Exception as error:
            error.add_note(f"This is from the Ray worker on {self._address}.")
            return sendable(error)
        return None

    @ray.method(concurrency_group="control")
    def ping(self) -> None:
        pass

    def make(self, packed: tuple[Any, ...]) -> tuple[Finished, dict[str, Any]] | None:
        crew = self._crew
        try:
            finished = crew.wait(crew.submit(unpacked_work(packed, self._assembly)))
        except RuntimeError:
            if self._has_left:  # Ray would print the error, since nobody collects it
                return None
            raise
        for made in finished.batches:
            made.failure = made.failure and sendable(made.failure)
        finished = finished._replace(place=f"Ray worker {os.getpid()} on {self._address}")
        return finished, crew.stats() | {"pid": os.getpid(), "node": ray.get_runtime_context().get_node_id()}

    @ray.method(concurrency_group="control")
    def leave(self) -> None:
        """Before it is killed: removes the cache files that no other worker holds."""
        self._has_left = True
        if hasattr(self, "_crew"):
            self._crew.stop()
