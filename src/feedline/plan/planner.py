"""Fuse chains of picture operations into passes.

A pass takes each sample through all its segments in turn. A segment is one operation's stages, or
`[decode] → moves* → [one resample] → (moves | tones)* → store`, with at most one kind of fill.
"""

import collections
import functools
from dataclasses import dataclass

import numpy as np

from feedline.graph.inputs import DecodeOp, ExternalOp, OrderOptions, ReadOp
from feedline.graph.node import Node, Op, nodes_in, ops_behind
from feedline.graph.params import RandomOp
from feedline.graph.pictures import LayoutOp, PictureOp, ToneOp, WarpOp
from feedline.graph.stage_ops import StageOp
from feedline.graph.stages import FORMULA_TYPES


@dataclass(eq=False)
class _Run:
    ops: list[Op]

    @property
    def source(self) -> Node:
        return self.ops[0].inputs[0]

    @property
    def output(self) -> Node:
        return self.ops[-1].outputs[0]


class Segment(_Run):
    def __init__(self, first: Op) -> None:
        super().__init__([])
        self._fills = self._resamples = self._adds_channels = False
        self._last_tone: ToneOp | None = None
        self.append(first)

    def append(self, op: Op) -> None:
        self.ops.append(op)
        if isinstance(op, WarpOp):
            self._fills |= op.fills
            self._resamples |= op.resamples
            self._adds_channels |= op.adds_channels
        elif isinstance(op, ToneOp):
            self._last_tone = op

    @functools.cached_property
    def converts(self) -> bool:
        """Whether it changes anything but its samples' sizes and values."""
        return self.source.spec.storage != self.output.spec.storage

    @functools.cached_property
    def only_moves(self) -> bool:
        if not all(isinstance(op, WarpOp) and not op.resamples for op in self.ops) or self.converts:
            return False
        return self.source.spec.storage[2] is not None

    @functools.cached_property
    def is_painted(self) -> bool:
        """Moves alone are quicker as copies, and tones alone as a formula, unless they make planes of floats."""
        if not all(isinstance(op, ToneOp | LayoutOp) for op in self.ops):
            return not (isinstance(self.ops[0], StageOp) or self.only_moves)
        (source, _, channels), (target, is_planar, _) = self.source.spec.storage, self.output.spec.storage
        is_known = channels is not None and {source.name, target.name} <= FORMULA_TYPES
        return not is_known or (is_planar and target == np.float32)

    def can_take(self, op: Op) -> bool:
        if isinstance(op, StageOp) or isinstance(self.ops[0], StageOp):
            return False
        filled, resampled, tone = self._fills, self._resamples, self._last_tone
        if isinstance(op, WarpOp):
            # A filter must see its input as it would have been stored: filled, toned and rounded.
            return not (op.resamples and (resampled or filled or tone is not None)) and not (op.fills and filled)
        if isinstance(op, ToneOp):
            # Any other dtype rounds or clamps between the two tones, which only a colour matrix can do for itself.
            follows = tone is None or (
                not op.mixes_channels and (self.output.spec.dtype == np.float32 or tone.mixes_channels)
            )
            return follows and not self._adds_channels
        return True


class Pass(_Run):
    def __init__(self, first: Op) -> None:
        super().__init__([first])
        self.segments = [Segment(first)]

    def take(self, op: Op) -> bool:
        """Add it at the end, if it can go there."""
        last, (dtype, _, channels) = self.segments[-1], self.output.spec.storage
        if (op.device == "cpu") != (last.ops[0].device == "cpu"):
            return False
        if last.can_take(op):
            last.append(op)
        elif dtype in (np.uint8, np.float32) and channels is not None:
            self.segments.append(Segment(op))
        else:
            return False
        self.ops.append(op)
        return True


Step = Op | Pass


def ops_of(step: Step) -> list[Op]:
    return step.ops if isinstance(step, Pass) else [step]


def label(step: Step) -> str:
    calls = dict.fromkeys(op.call for op in ops_of(step))
    return " → ".join(call.name for call in calls)


class Plan:
    def __init__(self, outputs: tuple[Node, ...] | dict[str, Node], fuse: bool) -> None:
        self.outputs = nodes_in(outputs)
        ops = ops_behind(self.outputs)
        self.readers = [op for op in ops if isinstance(op, ReadOp)]
        self.order = OrderOptions()
        for reader in self.readers:
            self.order |= reader.order
        serials = sorted({op.serial for op in ops if isinstance(op, RandomOp) and op.is_random})
        self.stream_numbers = {serial: number for number, serial in enumerate(serials)}
        """By serial, which an operation shares with those that stand in for it."""
        self.mixes_samples = any(op.mixes_samples for op in ops)
        self.off_the_cpu = [op for op in ops if op.device != "cpu"]
        self.steps = _fuse(ops, self.outputs, fuse)

    def explain(self) -> str:
        lines = []
        for number, step in enumerate(self.steps, 1):
            kind = "pass" if isinstance(step, Pass) else "read" if isinstance(step, ReadOp | ExternalOp) else "params"
            results = ", ".join(str(node.spec) for node in ops_of(step)[-1].outputs)
            lines.append(f"{number:2}. {kind:6} {label(step)}: {results}")
            if isinstance(step, Pass) and len(step.segments) > 1:
                lines[-1] += f", in {len(step.segments)} segments"
            if (last := ops_of(step)[-1]).device != "cpu" and last.makes_pixels:
                lines[-1] += f", device={last.device!r}"
            elif last.device != "cpu" and any(node.op is last for node in self.outputs):
                lines[-1] += f", handed out on {last.device!r}"
        return "\n".join(lines)


def _fuse(ops: list[Op], outputs: list[Node], fuse: bool) -> list[Step]:
    uses = collections.Counter(node.key for node in [*outputs, *(node for op in ops for node in op.inputs)])
    ending_at: dict[Op, Step] = {}  # in order, and a pass runs where its last operation stands
    for op in ops:
        if not isinstance(op, DecodeOp | PictureOp | LayoutOp):
            ending_at[op] = op
            continue
        source = op.inputs[0]
        earlier = ending_at[source.op]
        can_fuse = fuse and uses[source.key] == 1 and not isinstance(op, DecodeOp)
        is_taken = can_fuse and isinstance(earlier, Pass) and earlier.take(op)
        ending_at[op] = ending_at.pop(source.op) if is_taken else Pass(op)
    return list(ending_at.values())
