"""Fuse chains of picture operations into passes.

One pass is `[decode] → moves* → [one resample] → (moves | tones)* → store`, with at most one kind of fill.
"""

import collections
from dataclasses import dataclass

import numpy as np

from feedline.graph.inputs import DecodeOp, ExternalOp, OrderOptions, ReadOp
from feedline.graph.node import Node, Op, nodes_in, ops_behind
from feedline.graph.params import RandomOp
from feedline.graph.pictures import LayoutOp, ToneOp, WarpOp


@dataclass(eq=False)
class Pass:
    ops: list[Op]

    @property
    def source(self) -> Node:
        return self.ops[0].inputs[0]

    @property
    def output(self) -> Node:
        return self.ops[-1].outputs[0]

    def can_take(self, op: Op) -> bool:
        warps = [earlier for earlier in self.ops if isinstance(earlier, WarpOp)]
        tones = [earlier for earlier in self.ops if isinstance(earlier, ToneOp)]
        toned = bool(tones)
        filled, resampled = any(warp.fills for warp in warps), any(warp.resamples for warp in warps)
        if isinstance(op, WarpOp):
            # A filter must see its input as it would have been stored: filled, toned and rounded.
            return not (op.resamples and (resampled or filled or toned)) and not (op.fills and filled)
        if isinstance(op, ToneOp):
            # Any other dtype rounds or clamps between the two tones, which only a colour matrix can do for itself.
            follows = not toned or (
                not op.mixes_channels and (self.output.spec.dtype == np.float32 or tones[-1].mixes_channels)
            )
            return follows and not any(warp.adds_channels for warp in warps)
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
        random = sorted((op for op in ops if isinstance(op, RandomOp) and op.is_random), key=lambda op: op.serial)
        self.stream_numbers = {op: number for number, op in enumerate(random)}
        self.mixes_samples = any(op.mixes_samples for op in ops)
        self.steps = _fuse(ops, self.outputs, fuse)

    def explain(self) -> str:
        lines = []
        for number, step in enumerate(self.steps, 1):
            kind = "pass" if isinstance(step, Pass) else "read" if isinstance(step, ReadOp | ExternalOp) else "params"
            results = ", ".join(str(node.spec) for node in ops_of(step)[-1].outputs)
            lines.append(f"{number:2}. {kind:6} {label(step)}: {results}")
        return "\n".join(lines)


def _fuse(ops: list[Op], outputs: list[Node], fuse: bool) -> list[Step]:
    uses = collections.Counter(node.key for node in [*outputs, *(node for op in ops for node in op.inputs)])
    ending_at: dict[Op, Step] = {}  # in order, and a pass runs where its last operation stands
    for op in ops:
        if not isinstance(op, DecodeOp | WarpOp | ToneOp | LayoutOp):
            ending_at[op] = op
            continue
        source = op.inputs[0]
        earlier = ending_at[source.op]
        if (
            fuse
            and isinstance(earlier, Pass)
            and uses[source.key] == 1
            and not isinstance(op, DecodeOp)
            and earlier.can_take(op)
        ):
            del ending_at[source.op]
            ending_at[op] = Pass([*earlier.ops, op])
        else:
            ending_at[op] = Pass([op])
    return list(ending_at.values())
