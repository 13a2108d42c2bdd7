"""A pipeline whose batches are made on Ray's actors."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from feedline.core.errors import PipelineError
from feedline.graph.arguments import whole_number
from feedline.graph.node import nodes_in, ops_behind
from feedline.order.launcher import Ranks
from feedline.order.schedule import Schedule
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import checked_pipeline, external_sources
from feedline.plugin.ray.cluster import connect
from feedline.plugin.ray.crew import RayCrew
from feedline.plugin.ray.parcels import Blueprint
from feedline.plugin.ray.team import Terms
from feedline.runtime.engine import Engine

_OURS_TO_SET = ("max_concurrency", "max_restarts", "max_task_retries", "name", "lifetime", "get_if_exists")


class RemotePipeline(Pipeline):
    """Goes on from where `pipe` stands, and gives the batches that it would. `pipe` is left as it is.

    Each worker has the pipeline's `num_threads`, by default one, and reserves as many CPUs. A batch whose worker dies
    is tried `max_retries` more times. It is an error if Ray has room for no worker for `placement_timeout` seconds.
    `actor_options` are Ray's, such as `resources` or `runtime_env`.
    """

    def __init__(
        self,
        pipe: Pipeline,
        num_workers: int,
        *,
        max_retries: int = 3,
        placement_timeout: float = 600,
        actor_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(**dataclasses.asdict(checked_pipeline(pipe).definition().options))
        self._go_on_from(pipe)
        if not (isinstance(placement_timeout, int | float) and placement_timeout > 0):
            raise PipelineError(f"`placement_timeout` must be a number of seconds above 0, not {placement_timeout!r}.")
        if taken := [name for name in actor_options or {} if name in _OURS_TO_SET]:
            raise PipelineError(f"Feedline starts and replaces its workers, so `actor_options` cannot have {taken}.")
        self._terms = Terms(
            whole_number("num_workers", num_workers, 1),
            whole_number("max_retries", max_retries, 0),
            placement_timeout,
            dict(actor_options or {}),
        )
        self._folder = os.getcwd()
        self._check_can_travel()

    def _check_can_travel(self) -> None:
        if self._options.cpu_affinity:
            raise PipelineError("Ray chooses where its workers run. Leave `cpu_affinity` out.")
        for op in ops_behind(nodes_in(self._graph())):
            if op.device == "gpu" or (op.device == "auto" and self._options.device_id is not None):
                raise PipelineError(
                    f"Ray's workers run a pipeline on the CPU, but this operator is for a GPU.\n  in {op.call}\n  "
                    "Leave `device` out, and let the framework move each batch."
                )
        for op in external_sources(self):
            if not op.make_supply().can_resume:
                raise PipelineError(
                    "Each Ray worker opens the data for itself, which it cannot do with an external source that is "
                    f"fed, iterated or called without an argument.\n  in {op.call}\n  "
                    "Use a function of SampleInfo, a list or fn.readers.dataset; or for Ray Data, as_stage()."
                )

    def _blank(self, options: dict[str, Any]) -> Pipeline:
        other = RemotePipeline.__new__(RemotePipeline)
        Pipeline.__init__(other, **options)
        other._terms, other._folder = self._terms, self._folder
        return other

    def _start_engine(self, ranks: Ranks, schedule: Schedule) -> Engine:
        if self._engine is not None:  # and so, inherited
            raise PipelineError("Ray does not survive a fork. Start processes with 'spawn', or before the first batch.")
        assembly = self._assembled()
        self._check_can_travel()  # a variant has other options, and only now are all the operations known
        blueprint = Blueprint.of(self, self._folder)
        connect()
        depth = self._terms.num_workers * self._options.prefetch_queue_depth
        return Engine(assembly, self._options, RayCrew(assembly, blueprint, self._terms), depth)
