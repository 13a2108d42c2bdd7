"""One batch's values and draws, in the form and with the rows that the step under way needs."""

from typing import Any

import numpy as np

from feedline.annotations.masks import Masks
from feedline.backends.cuda.batches import OnDevice
from feedline.backends.meter import Meter, MeteredFrames, MeteredImages
from feedline.backends.resources import Resources
from feedline.codecs.images import EncodedImages
from feedline.codecs.video.frames import Clips
from feedline.core.blobs import Blobs
from feedline.core.errors import BadSamples
from feedline.core.ragged import Ragged, packed
from feedline.core.random import OWN_SEED, Draws, stream
from feedline.graph.inputs import DecodeOp, HeaderOp
from feedline.graph.node import Frames, Node
from feedline.graph.params import RandomOp
from feedline.graph.sequences import at_rows
from feedline.graph.spec import Spec
from feedline.order.schedule import Samples


class Values:
    def __init__(self, resources: Resources, samples: Samples, seed: int, meter: Meter) -> None:
        self._resources, self._clips, self._seed, self._meter = resources, samples, seed, meter
        self.stored: dict[Any, Any] = {}
        """By their nodes' keys, as they were made."""
        self.samples = samples
        """One for each row of the step under way."""
        self._frames: Frames | None = None
        self._owners: np.ndarray | None = None

    def enter(self, frames: Frames | None) -> None:
        """Frames are samples that have their clip's position, and so its draws."""
        if frames is self._frames:
            return
        self.samples, self._frames, self._owners = self._clips, frames, None
        if frames is not None:
            self._owners = np.arange(len(self._clips.indices)).repeat(self.stored[frames.counts.key])
            self.samples = self._clips.take(self._owners)

    def of_whole_samples(self, bad: BadSamples) -> BadSamples:
        """A clip's first bad frame speaks for it."""
        if self._owners is None:
            return bad
        return BadSamples(dict(sorted(bad.reasons.items(), reverse=True)), bad.remedy).among(self._owners)

    def on_host(self, node: Node) -> Any:
        value, device = self.stored[node.key], self._resources.device
        if isinstance(value, OnDevice) and device is not None:
            if (key := (node.key, "host")) not in self.stored:
                self.stored[key] = conform(value.downloaded(device), node.spec, len(value.shapes))
            value = self.stored[key]
        return value if self._owners is None or node.frames is not None else at_rows(value, self._owners)

    def batch(self, node: Node) -> Any:
        """An array or a `Ragged`."""
        value = self.on_host(node)
        if isinstance(value, Masks):
            return conform(value.to_ragged(self._resources.pool), node.spec, len(value.sizes))
        return value.to_ragged() if isinstance(value, Blobs) else value

    def anywhere(self, node: Node) -> Any:
        """As `batch`, but what is on a device stays there."""
        value = self.stored[node.key]
        return value if isinstance(value, OnDevice) and node.frames is self._frames else self.batch(node)

    def draws(self, op: RandomOp, offset: int = 0) -> Draws:
        numbers = self._resources.plan.stream_numbers
        seed, number = (self._seed, numbers.get(op.serial, 0)) if op.seed is None else (op.seed, OWN_SEED)
        return Draws(stream(seed, number ^ offset, self.samples.epoch), self.samples.positions)

    def images(self, op: HeaderOp) -> EncodedImages:
        """Headers are read once, however many operations ask."""
        options = op.form, isinstance(op, DecodeOp) and op.outputs[0].spec.dtype == np.uint16, op.upright
        if (key := (op.inputs[0].key, *options)) not in self.stored:
            if isinstance(files := self.stored[op.inputs[0].key], Clips):
                self.stored[key] = MeteredFrames(self._meter, files, op.upright)
            else:
                self.stored[key] = MeteredImages(self._meter, self._owners, Blobs.of(files), *options)
            if len(op.inputs) > 1:
                rows = self.stored[key].agree_with(self.batch(op.inputs[1])[:, :2])
                self._resources.doubtfully_upright.update(self.samples.indices[rows].tolist())
        return self.stored[key]


def conform(result: Any, spec: Spec, count: int) -> Any:
    """The graph, not the batch in hand, decides whether a value is ragged."""
    if isinstance(result, Blobs | Masks | tuple):
        return result
    if isinstance(result, Ragged):
        return result.stack() if spec.is_fixed else result
    if len(result) != count:
        result = result.repeat(count, axis=0)
    result = np.ascontiguousarray(result)
    return result if spec.is_fixed else packed(result)
