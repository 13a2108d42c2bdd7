"""Make the first samples of a pipeline's next batch, on the calling thread and apart from its engine."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

from feedline.backends.resources import Resources
from feedline.core.errors import PipelineError
from feedline.graph.node import Call, Node, ops_behind
from feedline.graph.params import batch_wide
from feedline.graph.spec import PLACEMENT
from feedline.graph.tracing import making
from feedline.order.schedule import Samples
from feedline.plan.planner import Plan
from feedline.runtime.assembly import Assembly
from feedline.runtime.batches import BatchMaker, Made, OnError
from feedline.runtime.engine import Request
from feedline.runtime.options import Options


@dataclasses.dataclass
class Sampled:
    samples: Samples
    values: dict[int, list[Any]]
    """Each node's samples, by its key. Where a node has a row for each frame, a sample is a list of its frames."""


class _Maker:
    def __init__(self, assembly: Assembly, request: Request, fuse: bool) -> None:
        self._assembly, self._request, self._fuse = assembly, request, fuse
        schedule, cursor, _ = request
        # The feeder keeps what it pulls, for the batch that is really made.
        self._feed = assembly.feeder.at(schedule, cursor) if assembly.feeder.supplies else None
        if self._feed is not None and (self._feed.failure or self._feed.is_end):
            raise self._feed.failure or PipelineError("The external source is at its end, so there is nothing to show.")
        self.batch = self._feed.samples if self._feed else schedule.samples([cursor])[0]

    def make(self, nodes: Iterable[Node], samples: Samples, on_error: OnError) -> Made:
        plan, sources = Plan(tuple(nodes), self._fuse), self._assembly.sources
        plan.stream_numbers = self._assembly.plan.stream_numbers  # a part of the graph would be numbered otherwise
        resources = Resources.bare(plan, sources)
        maker = BatchMaker(resources, self._request.seed, self._request.schedule, on_error, self._feed)
        return maker.make_here(samples)


def _outputs_of(made: Made) -> list[Any]:
    if made.failure is not None:
        raise made.failure
    return made.outputs


def _samples_of(node: Node, batches: dict[int, Any], count: int) -> list[Any]:
    if node.frames is None:
        return list(batches[node.key][:count])
    edges = [0, *batches[node.frames.counts.key][:count].cumsum().tolist()]
    return [list(batches[node.key][start:end]) for start, end in itertools.pairwise(edges)]


def sample(assembly: Assembly, request: Request, options: Options, nodes: Iterable[Node], count: int) -> Sampled:
    """The outputs come from the pipeline's own passes. `nodes` need a second run, since keeping them splits those."""
    maker, plan = _Maker(assembly, request, options.fuse), assembly.plan
    with making(Call("preview", {}, "", 0)):
        own = [*plan.outputs, batch_wide(PLACEMENT, lambda context: context.samples)]
    made = maker.make(own, maker.batch if plan.mixes_samples else maker.batch.take(slice(count)), "raise")
    if made.failure is not None and options.on_error != "raise":  # what stands in depends on the whole batch
        made = maker.make(own, maker.batch, options.on_error)
    *outputs, samples = _outputs_of(made)
    values = {node.key: list(batch[:count]) for node, batch in zip(plan.outputs, outputs, strict=True)}
    others = {node.key: node for node in nodes if node.key not in values}.values()
    mixed = {node.key for node in others if any(op.mixes_samples for op in ops_behind([node]))}
    for is_mixed, rows in ((False, samples.take(slice(count))), (True, samples)):
        if group := [node for node in others if (node.key in mixed) == is_mixed]:
            made_for = {node.key: node for node in [*group, *(node.frames.counts for node in group if node.frames)]}
            batches = dict(zip(made_for, _outputs_of(maker.make(made_for.values(), rows, "raise")), strict=True))
            values |= {node.key: _samples_of(node, batches, count) for node in group}
    return Sampled(samples.take(slice(count)), values)
