"""Run a plan's steps over one batch."""

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from feedline.backends.cpu.picture_source import open_images
from feedline.backends.cuda.batches import OnDevice
from feedline.backends.describing import Describer
from feedline.backends.meter import Meter
from feedline.backends.passes import run_pass
from feedline.backends.resources import Resources
from feedline.backends.values import Values, conform
from feedline.core.collate import collate
from feedline.core.dtypes import convert
from feedline.core.errors import BadSamples
from feedline.core.ragged import Batch, Ragged, packed
from feedline.core.tasks import Steps
from feedline.graph.inputs import ExternalOp, HeaderOp, ReadOp
from feedline.graph.node import Node, Op
from feedline.graph.params import Context, ParamOp
from feedline.graph.placements import PlacementOp
from feedline.graph.sequences import RegroupOp
from feedline.order.schedule import Samples
from feedline.plan.planner import Pass, Step, ops_of


class Execution:
    def __init__(
        self,
        resources: Resources,
        samples: Samples,
        seed: int,
        fed: Mapping[ExternalOp, list[Any]],
        meter: Meter | None = None,
    ) -> None:
        """`fed` has each external output's samples."""
        self._resources, self._fed, self._meter = resources, fed, meter or Meter()
        self._values = Values(resources, samples, seed, self._meter)
        self._meter.turn_to(ops_of(resources.plan.steps[0])[0])
        self.slow_decodes = 0

    @property
    def op(self) -> Op:
        """The one to blame for an error, and to charge for the time."""
        return self._meter.op

    def run(self) -> Steps[list[Batch]]:
        values = self._values
        for step in self._resources.plan.steps:
            self._meter.turn_to(ops_of(step)[0])
            values.enter(self.op.frames)
            try:
                results = yield from self._results(step)
            except BadSamples as bad:
                raise values.of_whole_samples(bad) from None
            values.stored.update(zip((node.key for node in ops_of(step)[-1].outputs), results, strict=True))
        values.enter(None)
        outputs = [self._output(node) for node in self._resources.plan.outputs]
        values.stored.clear()
        return outputs

    def _results(self, step: Step) -> Steps[Any]:
        """One for each of its outputs."""
        resources, values = self._resources, self._values
        if isinstance(step, Pass):
            pixels, slow_decodes = yield from run_pass(step, resources, values, self._meter)
            self.slow_decodes += slow_decodes
            return (pixels,)
        if isinstance(step, ReadOp):
            return (yield from resources.readers[step].read(values.samples.indices, resources.pool))
        if isinstance(step, ExternalOp):
            columns = zip(step.outputs, self._fed[step], strict=True)
            return [collate(samples, node.spec.dtype, node.spec.shape) for node, samples in columns]
        if isinstance(step, PlacementOp):
            return (Describer(values.batch, values.batch, values.draws).place(step),)
        if isinstance(step, RegroupOp):
            return (self._regrouped(step),)
        result = self._param(step) if isinstance(step, ParamOp) else self._header(step)
        result = (yield from result) if isinstance(result, Generator) else result
        return (conform(result, step.outputs[0].spec, len(values.samples.indices)),)

    def _output(self, node: Node) -> Any:
        if (device := self._resources.device_of(node.op)) is None or node.spec.dtype.kind == "U":
            return self._values.batch(node)
        return device.export(*OnDevice.of(device, self._values.anywhere(node)), node.spec.is_fixed)

    def _regrouped(self, op: RegroupOp) -> Batch | OnDevice:
        value, counts = self._values.stored[op.inputs[0].key], self._values.batch(op.inputs[1])
        if isinstance(value, OnDevice):
            return value._replace(shapes=op.regroup(value.shapes, counts))
        ragged = packed(value)
        result = Ragged(ragged.values, op.regroup(ragged.shapes, counts))
        return result.stack() if op.outputs[0].spec.is_fixed else result

    def _param(self, op: ParamOp) -> Any:
        resources, values = self._resources, self._values
        get = values.on_host if op.is_lazy else values.batch
        operands = [get(value) if isinstance(value, Node) else value for value in op.operands]
        if op.whole_batch:
            return op.function(Context(values.samples, values.draws(op), resources.name_of, resources.pool), *operands)
        if op.outputs[0].spec.is_fixed and not any(isinstance(operand, Ragged) for operand in operands):
            return op.in_blocks(operands, resources.pool)
        if (whole := op.in_one_call(operands)) is not None:
            return whole
        results = []
        for row in range(len(values.samples.indices)):
            try:
                results.append(op.function(*(operand[row % len(operand)][np.newaxis, ...] for operand in operands))[0])
            except BadSamples as bad:
                raise BadSamples({row: str(bad)}, bad.remedy) from None
            except (ValueError, IndexError) as error:
                raise BadSamples({row: str(error)}, "Check its shape against the operator's arguments") from None
        return Ragged.from_arrays([np.asarray(result) for result in results])

    def _header(self, op: Op) -> np.ndarray:
        assert isinstance(op, HeaderOp)
        source = open_images(op, self._values.images(op))
        return convert(np.stack(np.broadcast_arrays(*source.sizes, source.channels), axis=1), op.outputs[0].spec.dtype)
