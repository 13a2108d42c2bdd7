"""Take a pass's segments through either back end."""

from typing import Any, Protocol

import numpy as np

from feedline.backends.cpu.picture_pass import PicturePass
from feedline.backends.cpu.picture_source import PictureSource, open_images
from feedline.backends.cpu.recolouring import recolouring
from feedline.backends.cuda.balance import Balance
from feedline.backends.cuda.picture_pass import DevicePass
from feedline.backends.describing import Describer
from feedline.backends.meter import Meter
from feedline.backends.resources import Resources
from feedline.backends.values import Values
from feedline.core.tasks import Steps
from feedline.graph.arguments import Numbers
from feedline.graph.inputs import DecodeOp
from feedline.graph.pictures import ToneOp, WarpOp
from feedline.graph.spec import Spec
from feedline.graph.stage_ops import StageOp
from feedline.graph.stages import Size, Stage, only
from feedline.plan.composition import Composition
from feedline.plan.planner import Pass, Segment


class Painter(Protocol):
    """One batch on its way through a pass, from `read` or `decode`. `where` says which samples, if not all."""

    slow_decodes: int
    """The samples that our JPEG decoder did not take."""

    @property
    def size(self) -> Size: ...
    @property
    def channels(self) -> Numbers: ...
    def read(self, first: Segment, pixels: Any) -> None: ...
    def decode(self, source: PictureSource, composition: Composition, spec: Spec, is_last: bool) -> Steps[None]: ...
    def warp(self, segment: Segment, composition: Composition, where: np.ndarray | None, is_last: bool) -> None: ...
    def stage(self, stage: Stage, spec: Spec, keys: Any = 0, planar: bool | None = None) -> None: ...
    def finish(self, spec: Spec) -> Steps[Any]: ...


def run_pass(step: Pass, resources: Resources, values: Values, meter: Meter) -> Steps[tuple[Any, int]]:
    """Returns the batch, and the count of slow decodes."""
    first, count = step.ops[0], len(values.samples.indices)
    made: Painter
    if (device := resources.device_of(first)) is None:
        pixels, made = values.batch, PicturePass(count, resources.caches, resources.pool, meter)
    else:
        balance = resources.balances.setdefault(first, Balance()) if first.device == "auto" else None
        pixels, made = values.anywhere, DevicePass(device, count, resources.caches, resources.pool, balance)
    describer = Describer(values.batch, pixels, values.draws)
    if not isinstance(first, DecodeOp):
        made.read(step.segments[0], pixels(step.source))
    for segment in step.segments:
        meter.turn_to(op := segment.ops[0])
        if isinstance(op, StageOp):
            stages, chosen, keys = describer.describe(op, made.size)
            for stage in op.adapted(stages):
                made.stage(only(stage, chosen), segment.source.spec, keys)
        elif isinstance(op, DecodeOp):
            source = open_images(op, values.images(op))
            composition = Composition(source.sizes.copy(), source.channels, source.dtype)
            _compose(composition, segment, describer, meter)
            yield from made.decode(source, composition, segment.output.spec, segment is step.segments[-1])
        else:
            composition = Composition(np.array(made.size, np.float64), made.channels, segment.source.spec.dtype)
            _compose(composition, segment, describer, meter)
            _apply(made, composition, segment, step)
    meter.turn_to(first)
    return (yield from made.finish(step.output.spec)), made.slow_decodes


def _compose(composition: Composition, segment: Segment, describer: Describer, meter: Meter) -> None:
    for op in segment.ops:
        meter.turn_to(op)
        if isinstance(op, WarpOp | ToneOp):
            parts, chosen, _ = describer.describe(op, composition.size)
            composition.apply([op.adapted(part) for part in parts] if isinstance(op, WarpOp) else parts, chosen)
    meter.turn_to(segment.ops[0])


def _apply(made: Painter, composition: Composition, segment: Segment, step: Pass) -> None:
    takes_all = segment.converts or (segment is step.segments[0] and segment.is_painted)
    where, after = None if takes_all else composition.changed, segment.output.spec
    if segment.is_painted or segment.only_moves:
        made.warp(segment, composition, where, segment is step.segments[-1])
    else:
        is_planar = after.picture_layout == "CHW"
        made.stage(recolouring(composition, after.dtype, where), segment.source.spec, planar=is_planar)
