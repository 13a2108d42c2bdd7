"""Sequences. An image operator sees their frames as a batch of pictures, in which a clip's rows share its draws."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline.annotations.masks import Masks
from feedline.core.errors import PipelineError, refuse
from feedline.core.ragged import Batch, Ragged, shapes_of, starts_of
from feedline.graph.joint import is_sample
from feedline.graph.node import Frames, Node, Op, nodes_in
from feedline.graph.params import Context, batch_wide, each, lazily
from feedline.graph.pictures import LayoutOp
from feedline.graph.spec import INT64, Spec

_CHANNELS_FIRST = "CFHW"


class RegroupOp(Op):
    """Gives the values of its first input other shapes, wherever they lie: `regroup` takes shapes and frame counts."""

    def __init__(
        self, values: Node, frames: Frames, spec: Spec, regroup: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> None:
        super().__init__([values, frames.counts], spec)
        self.regroup, self.frames, self.outputs[0].frames = regroup, None, None


def _shapes_of_frames(shapes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    refuse(shapes[:, 0] == 0, "it has no frames", remedy="Leave it out")
    refuse(shapes[:, 0] != counts, "it has {} frames, but the sequence that it goes with has {}", shapes[:, 0], counts)
    return shapes[:, 1:].repeat(counts, axis=0)


def _shapes_of_clips(shapes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    starts = starts_of(counts)
    differs = (shapes != shapes[starts].repeat(counts, axis=0)).any(axis=1)
    refuse(np.logical_or.reduceat(differs, starts), "its frames differ in size", remedy="Resize them first")
    return np.column_stack([counts, shapes[starts]])


def _swapped(sequence: Node) -> Node:
    """Between FCHW and CFHW."""
    (first, second, *rest), layout = sequence.spec.shape, sequence.spec.layout
    spec = dataclasses.replace(sequence.spec, shape=(second, first, *rest), layout=layout[1] + layout[0] + layout[2:])
    return each(spec, lambda clips: clips.swapaxes(1, 2), sequence)


def frames_of(sequence: Node, like: Frames | None = None) -> Node:
    """Its frames as pictures. With `like`, they have the rows of those frames."""
    known = sequence.pictures
    if known is not None and like in (None, known.frames) and known.op.device == sequence.op.device:
        return known
    clips = _swapped(sequence) if sequence.spec.layout == _CHANNELS_FIRST else sequence
    spec = dataclasses.replace(clips.spec, shape=clips.spec.shape[1:], layout=clips.spec.layout[1:])
    frames = like or Frames(_counts_of(clips), clips.spec.shape[0])
    pictures = RegroupOp(clips, frames, spec, _shapes_of_frames).outputs[0]
    pictures.frames = frames
    sequence.pictures = pictures if like is None else known
    return pictures


def _counts_of(clips: Node) -> Node:
    length = clips.spec.shape[0]
    counts = (
        batch_wide(INT64, lambda _, batch: shapes_of(batch)[:, 0], clips)
        if length is None
        else each(INT64, np.asarray, length)
    )
    counts.op.device = "cpu"
    return counts


def sequence_of(pictures: Node, layout: str | None = None) -> Node:
    """The clips that these frames make up."""
    assert pictures.frames is not None
    if layout is not None and layout.replace("F", "") != pictures.spec.layout:
        pictures = LayoutOp(pictures, layout.replace("F", "")).outputs[0]
    frames, spec = pictures.frames, pictures.spec
    assert frames is not None
    spec = dataclasses.replace(spec, shape=(frames.length, *spec.shape), layout="F" + spec.layout)
    sequence = RegroupOp(pictures, frames, spec, _shapes_of_clips).outputs[0]
    sequence = _swapped(sequence) if layout == _CHANNELS_FIRST else sequence
    sequence.pictures = pictures
    return sequence


def at_rows(value: Any, rows: np.ndarray) -> Any:
    if isinstance(value, Masks):
        return Masks(value.instances.of_samples(rows), value.sizes[rows])
    return Ragged.from_arrays([value[row] for row in rows.tolist()]) if isinstance(value, Ragged) else value[rows]


def _of_first_frames(node: Node) -> Node:
    """What is not a picture is the same for all of a clip's frames."""
    assert node.frames is not None

    def take(_: Context, value: Batch | Masks, counts: np.ndarray) -> Any:
        return at_rows(value, starts_of(counts))

    result = lazily(node.spec, take, node, node.frames.counts)
    result.frames = result.op.frames = None
    return result


def _in_each_frame(still: Node, frames: Frames | None) -> Node:
    result = batch_wide(still.spec, lambda _, batch: batch, still)
    result.frames = result.op.frames = frames
    return result


def _with_nodes(value: Any, change: Callable[[Node], Node]) -> Any:
    if isinstance(value, Node):
        return change(value)
    if not nodes_in(value):
        return value
    if isinstance(value, Mapping):
        return {key: _with_nodes(part, change) for key, part in value.items()}
    return (list if isinstance(value, list) else tuple)(_with_nodes(part, change) for part in value)


def _is_picture(node: Node) -> bool:
    return bool(node.spec.layout and node.spec.picture_layout)


def sequences_in(value: Any) -> list[Node]:
    return [node for node in nodes_in(value) if node.spec.is_sequence]


def frame_by_frame(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call an image operator that was given sequences."""
    first = sequences_in((arguments, keywords))[0]
    frames, opened = frames_of(first).frames, dict[int, Node]()

    def open_up(node: Node) -> Node:
        if node.spec.is_sequence and node.key not in opened:
            opened[node.key] = frames_of(node, frames)
        return opened.get(node.key, node)

    def close(node: Node) -> Node:
        if node.frames is None:
            return node
        if not _is_picture(node):
            return _of_first_frames(node)
        keeps_order = first.spec.layout == _CHANNELS_FIRST and node.spec.layout == "CHW"
        return sequence_of(node, _CHANNELS_FIRST if keeps_order else None)

    # A sample's still pictures, such as one mask for a whole clip, must have the rows of what they move with.
    sample = arguments[0] if arguments and is_sample(arguments[0]) else {}
    stills = [key for key, node in sample.items() if isinstance(node, Node) and _is_picture(node)]
    if stills:
        arguments = ({**sample} | {key: _in_each_frame(sample[key], frames) for key in stills}, *arguments[1:])
    result = function(*_with_nodes(arguments, open_up), **_with_nodes(keywords, open_up))
    if is_sample(result):
        result = {key: _of_first_frames(node) if key in stills else node for key, node in result.items()}
    return _with_nodes(result, close)


def rows_a_sample(pictures: Node) -> int:
    """For operators that mix samples: a frame meets the one at its place in another clip."""
    if pictures.frames is None:
        return 1
    if pictures.frames.length is None:
        raise PipelineError("mixes clips, so they need one length that the graph fixes, such as a `sequence_length`.")
    return pictures.frames.length
