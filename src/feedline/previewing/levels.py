"""From a sample of any dtype, range and layout to pictures that a screen can show."""

from typing import Any, NamedTuple

import numpy as np

from feedline.core.random import Draws
from feedline.graph.arguments import by_channel
from feedline.graph.node import Node
from feedline.graph.pictures import LayoutOp, PictureOp, ToneOp
from feedline.graph.stages import Size
from feedline.previewing.stages import is_mask
from feedline.previewing.tiles import class_colours

MOST_FRAMES = 3
_OVERSHOOT = 0.25
"""The part of their range by which filters and noise take floats past black and white."""


class Scale(NamedTuple):
    """Each channel is `gain * level + bias`."""

    gain: np.ndarray
    bias: np.ndarray


def normalisation_of(node: Node) -> Scale | None:
    """What the graph has done to 8-bit levels to get these values, if it has fixed that."""
    gain, bias, unknown = np.ones((1, 1)), np.zeros((1, 1)), np.array([np.nan])
    while not node.spec.levels:
        node = node if node.pictures is None else node.pictures
        if not isinstance(op := node.op, PictureOp | LayoutOp):
            return None
        if isinstance(op, ToneOp):
            (tone,) = op.describe(Size(unknown, unknown), Draws.rehearsal(), op.arguments.unknown())
            if not tone.keeps_range:
                own_gain, own_bias = by_channel(tone.gain), by_channel(tone.bias)
                if op.chance is not None or len({gain.size, bias.size, own_gain.size, own_bias.size} - {1}) > 1:
                    return None
                gain, bias = gain * own_gain, bias + gain * own_bias
        node = op.inputs[0]
    return Scale(gain[0], bias[0]) if np.isfinite(gain * bias).all() and gain.all() else None


def frames_of(sample: Any, layout: str) -> list[np.ndarray]:
    """HWC, of an array or a list of frames."""
    if isinstance(sample, list):
        return [frames_of(frame, layout)[0] for frame in sample]
    missing = "".join(axis for axis in "FHWC" if axis not in layout)
    return [*sample.reshape((1,) * len(missing) + sample.shape).transpose([*map((missing + layout).index, "FHWC")])]


def some_of(frames: list[np.ndarray]) -> list[np.ndarray]:
    """A few that run from the first to the last."""
    return [frames[at] for at in np.linspace(0, len(frames) - 1, min(len(frames), MOST_FRAMES)).round().astype(int)]


class Levels:
    """One way to show all of a row's samples."""

    def __init__(self, node: Node, frames: list[np.ndarray]) -> None:
        spec, self._scale, self.remark = node.spec, None, ""
        self._is_mask = is_mask(node)
        if self._is_mask or spec.levels or spec.dtype == np.uint8:
            white = 255.0
        elif (scale := normalisation_of(node)) is not None:
            self._scale, self.remark = scale, "normalisation undone" if spec.is_normalised else ""
            return
        elif spec.dtype.kind == "b" or spec.dtype == np.uint16:
            white = spec.white
        else:
            ends = np.array([_ends(frame) for frame in frames] or [(0, 0)])
            low, high = ends[:, 0].min(), ends[:, 1].max()
            fitting = [
                top for top in (1.0, 255.0) if low >= -_OVERSHOOT * top and top / 16 < high <= (1 + _OVERSHOOT) * top
            ]
            if not fitting:
                self.remark = "stretched to fit"
                return
            white = fitting[0]
        self._scale = Scale(np.array([white / 255]), np.zeros(1))

    def shown(self, frame: np.ndarray) -> np.ndarray:
        """RGB. A second channel alone, or a fourth, is left out; what is not a number is magenta."""
        if self._is_mask:
            return class_colours(frame[..., 0])
        frame = frame[..., : 3 if frame.shape[2] >= 3 else 1]
        if frame.dtype != np.uint8:
            values = frame.astype(np.float32)
            low, high = _ends(values) if self._scale is None else (0, 0)
            gain, bias = self._scale or Scale(np.array([(high - low) / 255 or 1]), np.array([low]))
            with np.errstate(all="ignore"):
                levels = np.rint((values - bias[: values.shape[2]]) / gain[: values.shape[2]]).clip(0, 255)
            frame = np.where(np.isfinite(values).all(axis=2, keepdims=True), levels, (255, 0, 255)).astype(np.uint8)
        return np.ascontiguousarray(np.broadcast_to(frame, (*frame.shape[:2], 3)))


def _ends(frame: np.ndarray) -> tuple[float, float]:
    values = frame.astype(np.float32)
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if values.size else (0, 0)
