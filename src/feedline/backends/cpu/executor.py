"""Run a plan's steps over one batch."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.backends.cpu.picture_pass import run_pass
from feedline.backends.cpu.picture_source import open_images, open_source
from feedline.caches.budget import Caches
from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.collate import collate
from feedline.core.dtypes import convert
from feedline.core.errors import BadSamples
from feedline.core.ragged import Batch, Ragged
from feedline.core.random import CHANCE, OWN_SEED, Draws, stream
from feedline.core.tasks import Steps
from feedline.graph.arguments import scalar
from feedline.graph.inputs import ExternalOp, HeaderOp, ReadOp
from feedline.graph.node import Node, Op
from feedline.graph.params import Context, ParamOp, RandomOp
from feedline.graph.pictures import ToneOp, WarpOp
from feedline.graph.spec import Spec
from feedline.order.schedule import Samples
from feedline.plan.composition import Composition
from feedline.plan.planner import Pass, Plan, Step, ops_of
from feedline.sources.cached import CachedRecords
from feedline.sources.source import Source


@dataclass(frozen=True)
class Resources:
    """What outlives a batch."""

    plan: Plan
    sources: dict[ReadOp, Source]
    readers: Mapping[ReadOp, Source | CachedRecords]
    caches: Caches
    pool: BufferPool

    def name_of(self, index: int) -> str:
        return next((source.name(index) for source in self.sources.values()), f"sample {index}")


class Execution:
    def __init__(self, resources: Resources, samples: Samples, seed: int, fed: Mapping[ExternalOp, list[Any]]) -> None:
        """`fed` has each external output's samples."""
        self._resources, self._samples, self._seed, self._fed = resources, samples, seed, fed
        self._values: dict[int, Any] = {}
        self.step: Step = resources.plan.steps[0]
        self.op = ops_of(self.step)[0]
        """The one to blame for an error."""
        self.slow_decodes = 0

    def run(self) -> Steps[list[Batch]]:
        for step in self._resources.plan.steps:
            self.step, self.op = step, ops_of(step)[0]
            if isinstance(step, Pass):
                self._values[id(step.output)] = yield from self._pass(step)
            elif isinstance(step, ReadOp):
                fields = yield from self._resources.readers[step].read(self._samples.indices, self._resources.pool)
                self._values.update(zip(map(id, step.outputs), fields, strict=True))
            elif isinstance(step, ExternalOp):
                for node, samples in zip(step.outputs, self._fed[step], strict=True):
                    self._values[id(node)] = collate(samples, node.spec.dtype, node.spec.shape)
            else:
                result = self._param(step) if isinstance(step, ParamOp) else self._header(step)
                result = (yield from result) if isinstance(result, Generator) else result
                self._values[id(step.outputs[0])] = _conform(result, step.outputs[0].spec, len(self._samples.indices))
        outputs = [self._batch(node) for node in self._resources.plan.outputs]
        self._values.clear()
        return outputs

    def _batch(self, node: Node) -> Any:
        value = self._values[id(node)]
        return value.to_ragged() if isinstance(value, Blobs) else value

    def _draws(self, op: RandomOp, offset: int = 0) -> Draws:
        seed, number = (
            (self._seed, self._resources.plan.stream_numbers.get(op, 0)) if op.seed is None else (op.seed, OWN_SEED)
        )
        return Draws(stream(seed, number ^ offset, self._samples.epoch), self._samples.positions)

    def _param(self, op: ParamOp) -> Any:
        operands = [self._batch(value) if isinstance(value, Node) else value for value in op.operands]
        if op.whole_batch:
            return op.function(
                Context(self._samples, self._draws(op), self._resources.name_of, self._resources.pool), *operands
            )
        if op.outputs[0].spec.is_fixed and not any(isinstance(operand, Ragged) for operand in operands):
            return op.function(*operands)
        results = []
        for row in range(len(self._samples.indices)):
            try:
                results.append(op.function(*(operand[row % len(operand)][np.newaxis, ...] for operand in operands))[0])
            except BadSamples as bad:
                raise BadSamples({row: str(bad)}, bad.remedy) from None
            except (ValueError, IndexError) as error:
                raise BadSamples({row: str(error)}, "Check its shape against the operator's arguments") from None
        return Ragged.from_arrays([np.asarray(result) for result in results])

    def _header(self, op: Op) -> np.ndarray:
        assert isinstance(op, HeaderOp)
        source = open_images(op, self._values[id(op.inputs[0])])
        return convert(np.stack(np.broadcast_arrays(*source.sizes, source.channels), axis=1), op.outputs[0].spec.dtype)

    def _pass(self, step: Pass) -> Steps[Batch]:
        source = open_source(step, self._values[id(step.source)])
        composition = Composition(source.sizes, source.channels, source.dtype)
        for op in step.ops:
            self.op = op
            if isinstance(op, ToneOp):
                composition.retone(op.function(**op.arguments.resolve(self._batch)))
            elif isinstance(op, WarpOp):
                chosen = self._chosen(op)
                for warp in op.warps(composition.size, self._draws(op), op.arguments.resolve(self._batch)):
                    composition.warp(warp, chosen)
        self.op = step.ops[0]
        output, slow_decodes = yield from run_pass(
            source, composition, step.output.spec, self._resources.caches, self._resources.pool
        )
        self.slow_decodes += slow_decodes
        return output

    def _chosen(self, op: WarpOp) -> np.ndarray | None:
        if op.chance is None:
            return None
        chance = self._batch(op.chance) if isinstance(op.chance, Node) else op.chance
        return self._draws(op, CHANCE).uniform() < scalar("p", chance)


def _conform(result: Any, spec: Spec, count: int) -> Batch | Blobs:
    """The graph, not the batch in hand, decides whether a value is ragged."""
    if isinstance(result, Blobs):
        return result
    if isinstance(result, Ragged):
        return result.stack() if spec.is_fixed else result
    if len(result) != count:
        result = result.repeat(count, axis=0)
    result = np.ascontiguousarray(result)
    return result if spec.is_fixed else Ragged(result.reshape(-1), np.tile(result.shape[1:], (count, 1)))
