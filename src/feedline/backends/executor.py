"""Run a plan's steps over one batch."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.annotations.masks import Masks
from feedline.backends.cpu.picture_pass import PicturePass
from feedline.backends.cpu.picture_source import open_arrays, open_between, open_images
from feedline.backends.cpu.recolouring import recolouring
from feedline.backends.cuda.balance import Balance
from feedline.backends.cuda.batches import OnDevice
from feedline.backends.cuda.device import Device
from feedline.backends.cuda.picture_pass import DevicePass
from feedline.backends.describing import Describer
from feedline.backends.meter import Meter, MeteredImages
from feedline.caches.budget import Caches
from feedline.codecs.images import EncodedImages
from feedline.codecs.video.frames import VideoFrames
from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.collate import collate
from feedline.core.dtypes import convert
from feedline.core.errors import BadSamples
from feedline.core.ragged import Batch, Ragged, packed
from feedline.core.random import OWN_SEED, Draws, stream
from feedline.core.tasks import Steps
from feedline.graph.inputs import DecodeOp, ExternalOp, HeaderOp, ReadOp
from feedline.graph.node import Frames, Node, Op
from feedline.graph.params import Context, ParamOp, RandomOp
from feedline.graph.pictures import ToneOp, WarpOp
from feedline.graph.placements import PlacementOp
from feedline.graph.sequences import RegroupOp, at_rows
from feedline.graph.spec import Spec
from feedline.graph.stage_ops import StageOp
from feedline.graph.stages import only
from feedline.order.schedule import Samples
from feedline.plan.composition import Composition
from feedline.plan.planner import Pass, Plan, Segment, Step, ops_of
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
    device: Device | None = None
    """Without one, all runs on the CPU."""
    balances: dict[DecodeOp, Balance] = field(default_factory=dict)
    doubtfully_upright: set[int] = field(default_factory=set)
    """Samples whose EXIF orientation was applied although their annotations would fit without it too."""

    def name_of(self, index: int) -> str:
        return next((source.name(index) for source in self.sources.values()), f"sample {index}")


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
        self._meter = meter or Meter()
        self._resources, self._samples, self._seed, self._fed = resources, samples, seed, fed
        self._values: dict[Any, Any] = {}
        self._clips = samples
        self._owners: np.ndarray | None = None
        """While a step runs on frames: each one's row among the clips."""
        self.step: Step = resources.plan.steps[0]
        self.op = ops_of(self.step)[0]
        self.slow_decodes = 0

    @property
    def op(self) -> Op:
        """The one to blame for an error, and to charge for the time."""
        return self._meter.op

    @op.setter
    def op(self, op: Op) -> None:
        self._meter.turn_to(op)

    @property
    def _describer(self) -> Describer:
        return Describer(self._batch, self._pixels, self._draws)  # a kept one would make a cycle, which holds batches

    def run(self) -> Steps[list[Batch]]:
        for step in self._resources.plan.steps:
            self.step, self.op = step, ops_of(step)[0]
            self._enter(self.op.frames)
            try:
                yield from self._step(step)
            except BadSamples as bad:
                raise bad if self._owners is None else _of_clips(bad, self._owners) from None
        self._enter(None)
        outputs = [self._output(node) for node in self._resources.plan.outputs]
        self._values.clear()
        return outputs

    def _enter(self, frames: Frames | None) -> None:
        """Frames are samples that have their clip's position, and so its draws."""
        self._samples, self._owners = self._clips, None
        if frames is not None:
            self._owners = np.arange(len(self._clips.indices)).repeat(self._values[frames.counts.key])
            self._samples = Samples(self._clips.epoch, *(rows[self._owners] for rows in self._clips[1:]))

    def _step(self, step: Step) -> Steps[None]:
        if isinstance(step, Pass):
            self._values[step.output.key] = yield from self._pass(step)
        elif isinstance(step, ReadOp):
            fields = yield from self._resources.readers[step].read(self._samples.indices, self._resources.pool)
            self._values.update(zip((node.key for node in step.outputs), fields, strict=True))
        elif isinstance(step, PlacementOp):
            self._values[step.outputs[0].key] = self._describer.place(step)
        elif isinstance(step, ExternalOp):
            for node, samples in zip(step.outputs, self._fed[step], strict=True):
                self._values[node.key] = collate(samples, node.spec.dtype, node.spec.shape)
        elif isinstance(step, RegroupOp):
            self._values[step.outputs[0].key] = self._regrouped(step)
        else:
            result = self._param(step) if isinstance(step, ParamOp) else self._header(step)
            result = (yield from result) if isinstance(result, Generator) else result
            self._values[step.outputs[0].key] = _conform(result, step.outputs[0].spec, len(self._samples.indices))

    def _regrouped(self, op: RegroupOp) -> Batch | OnDevice:
        value, counts = (self._values[node.key] for node in op.inputs)
        if isinstance(value, OnDevice):
            return value._replace(shapes=op.regroup(value.shapes, counts))
        ragged = packed(value)
        result = Ragged(ragged.values, op.regroup(ragged.shapes, counts))
        return result.stack() if op.outputs[0].spec.is_fixed else result

    def _device_of(self, op: Op) -> Device | None:
        return None if op.device == "cpu" else self._resources.device

    def _output(self, node: Node) -> Any:
        if (device := self._device_of(node.op)) is None or node.spec.dtype.kind == "U":
            return self._batch(node)
        value = self._values[node.key]
        return device.export(
            *OnDevice.of(device, value if isinstance(value, OnDevice) else self._batch(node)), node.spec.is_fixed
        )

    def _pixels(self, node: Node) -> Any:
        """Where the pass under way wants them. A pass on a device uploads what is not there."""
        stays = isinstance(self.step, Pass) and self._device_of(self.step.ops[0]) is not None
        stays = stays and node.frames is self.op.frames
        return self._values[node.key] if stays and isinstance(self._values[node.key], OnDevice) else self._batch(node)

    def _on_host(self, node: Node) -> Any:
        value, device = self._values[node.key], self._resources.device
        if isinstance(value, OnDevice) and device is not None:
            if (key := (node.key, "host")) not in self._values:
                self._values[key] = _conform(value.downloaded(device), node.spec, len(value.shapes))
            value = self._values[key]
        return value if self._owners is None or node.frames is not None else at_rows(value, self._owners)

    def _batch(self, node: Node) -> Any:
        value = self._on_host(node)
        if isinstance(value, Masks):
            return _conform(value.to_ragged(self._resources.pool), node.spec, len(value.sizes))
        return value.to_ragged() if isinstance(value, Blobs) else value

    def _draws(self, op: RandomOp, offset: int = 0) -> Draws:
        numbers = self._resources.plan.stream_numbers
        seed, number = (self._seed, numbers.get(op.serial, 0)) if op.seed is None else (op.seed, OWN_SEED)
        return Draws(stream(seed, number ^ offset, self._samples.epoch), self._samples.positions)

    def _param(self, op: ParamOp) -> Any:
        get = self._on_host if op.is_lazy else self._batch
        operands = [get(value) if isinstance(value, Node) else value for value in op.operands]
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
        source = open_images(op, self._images(op))
        return convert(np.stack(np.broadcast_arrays(*source.sizes, source.channels), axis=1), op.outputs[0].spec.dtype)

    def _pass(self, step: Pass) -> Steps[Batch | OnDevice]:
        count, spec, device = len(self._samples.indices), step.output.spec, self._device_of(step.ops[0])
        made = PicturePass(count, self._resources.caches, self._meter) if device is None else DevicePass(device, count)
        # The CPU's paint kernel reads arrays in its own way.
        if not (isinstance(step.ops[0], DecodeOp) or (device is None and step.segments[0].is_painted)):
            made.read(step.source.spec, self._pixels(step.source))
        for segment in step.segments:
            self.op = segment.ops[0]
            if isinstance(self.op, StageOp):
                stages, chosen, keys = self._describer.describe(self.op, made.size)
                for stage in self.op.adapted(stages):
                    made.stage(only(stage, chosen), segment.source.spec, keys)
            else:
                yield from self._compose(made, segment, step)
        self.op = step.ops[0]
        if isinstance(made, DevicePass):
            return made.finish(spec)
        output, slow_decodes = yield from made.run(spec, self._resources.pool)
        self.slow_decodes += slow_decodes
        if spec.picture_layout == "CHW" and not spec.is_pixels and step.segments[-1].is_painted:
            samples = [np.moveaxis(sample.reshape(*sample.shape[1:], -1), -1, 0) for sample in output]
            output = np.stack(samples) if spec.is_fixed else Ragged.from_arrays(samples)
        return output

    def _compose(self, made: PicturePass | DevicePass, segment: Segment, step: Pass) -> Steps[None]:
        first, before, after = segment.ops[0], segment.source.spec, segment.output.spec
        is_first = segment is step.segments[0] and segment.is_painted
        if isinstance(first, DecodeOp):
            source = open_images(first, self._images(first))
        elif is_first and isinstance(made, PicturePass):
            source = open_arrays(before, self._batch(segment.source))
        else:
            source = open_between(before, *made.size, made.channels)
        composition = Composition(source.sizes.copy(), source.channels, source.dtype)
        for op in segment.ops:
            self.op = op
            if isinstance(op, WarpOp | ToneOp):
                parts, chosen, _ = self._describer.describe(op, composition.size)
                composition.apply([op.adapted(part) for part in parts] if isinstance(op, WarpOp) else parts, chosen)
        self.op, resources = first, self._resources
        where = None if is_first or segment.converts else composition.changed
        if not (segment.is_painted or segment.only_moves):
            made.stage(recolouring(composition, after.dtype, where), before, planar=after.picture_layout == "CHW")
        elif isinstance(made, PicturePass) and segment.only_moves:
            made.move(composition, before, where)
        elif isinstance(made, PicturePass):
            made.paint(source, composition, after, segment is step.segments[-1], where)
        elif isinstance(first, DecodeOp):
            balance = resources.balances.setdefault(first, Balance()) if first.device == "auto" else None
            self.slow_decodes += yield from made.decode(
                source, composition, after, resources.caches, resources.pool, balance
            )
        else:
            made.paint(composition, after, where)

    def _images(self, op: HeaderOp) -> EncodedImages:
        """Headers are read once, however many operations ask."""
        if isinstance(frames := self._values[op.inputs[0].key], VideoFrames):
            return frames
        options = op.form, isinstance(op, DecodeOp) and op.outputs[0].spec.dtype == np.uint16, op.upright
        if (key := (op.inputs[0].key, *options)) not in self._values:
            self._values[key] = images = MeteredImages(self._meter, Blobs.of(self._values[op.inputs[0].key]), *options)
            if len(op.inputs) > 1:
                rows = images.agree_with(self._batch(op.inputs[1])[:, :2])
                self._resources.doubtfully_upright.update(self._samples.indices[rows].tolist())
        return self._values[key]


def _of_clips(bad: BadSamples, owners: np.ndarray) -> BadSamples:
    """A clip's first bad frame speaks for it."""
    return BadSamples(dict(sorted(bad.reasons.items(), reverse=True)), bad.remedy).among(owners)


def _conform(result: Any, spec: Spec, count: int) -> Any:
    """The graph, not the batch in hand, decides whether a value is ragged."""
    if isinstance(result, Blobs | Masks | VideoFrames | tuple):
        return result
    if isinstance(result, Ragged):
        return result.stack() if spec.is_fixed else result
    if len(result) != count:
        result = result.repeat(count, axis=0)
    result = np.ascontiguousarray(result)
    return result if spec.is_fixed else packed(result)
