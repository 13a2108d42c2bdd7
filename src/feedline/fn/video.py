"""Clips of encoded video, and what the video reader shares with the decoder."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.codecs.video.container import pyav
from feedline.codecs.video.frames import PADDING, Clip, Clips
from feedline.core.blobs import Blobs
from feedline.core.errors import BadSamples, PipelineError
from feedline.core.ragged import Ragged
from feedline.core.random import Draws
from feedline.core.tasks import Steps
from feedline.fn.axes import require_node
from feedline.graph.arguments import (
    Limits,
    PerSample,
    at_most_one,
    one_of_these,
    per_sample,
    unknown_batch,
    whole_number,
)
from feedline.graph.inputs import DecodeOp, require_encoded
from feedline.graph.node import Frames, Node
from feedline.graph.params import Context, batch_wide, drawn, each, lazily
from feedline.graph.sequences import sequence_of
from feedline.graph.spec import ENCODED, INT64, OBJECTS, SEQUENCE_LAYOUTS, Spec
from feedline.graph.tracing import operator
from feedline.sources.clips import MOST_FRAMES, PAD_MODES, ClipChoice, Span, Timeline, TooShort
from feedline.sources.videos import for_each_video, video_in
from feedline.types import BGR, GRAY, RGB, ImageType

_MOST_FPS = 10_000
_FAR = 1e12


def frame_rate(fps: float | None) -> float | None:
    return None if fps is None else Limits(1e-6, _MOST_FPS).checked("fps", np.array([fps], np.float64)).item()


def clip_length(value: Any) -> int:
    if whole_number("sequence_length", value, 1) > MOST_FRAMES:
        raise PipelineError(f"`sequence_length` is past the limit of {MOST_FRAMES:,}.")
    return int(value)


def spacing(name: str, value: Any) -> int:
    if whole_number(name, value, 1) > _FAR:
        raise PipelineError(f"`{name}` is past the limit of {_FAR:,.0f}.")
    return int(value)


def cut_each(count: int, cut: Callable[[int], Clip]) -> tuple[Clip, ...]:
    clips, reasons, remedy = [], {}, "Ask for other frames"
    for row in range(count):
        try:
            clips.append(cut(row))
        except ValueError as error:
            reasons[row], remedy = str(error), "Choose a `pad_mode`" if isinstance(error, TooShort) else remedy
    if reasons:
        raise BadSamples(reasons, remedy)
    return tuple(clips)


def _times(clip: Clip) -> np.ndarray:
    return np.where(clip.numbers == PADDING, -1.0, clip.video.table.edges[clip.numbers])


def facts_of(clips: Node, length: int | None, frame_num: bool | str, timestamps: bool) -> list[Node]:
    """The outputs that say which frames were taken."""
    one_of_these("enable_frame_num", frame_num, False, True, "none", "scalar", "sequence")

    def column(spec: Spec, fact: Callable[[Clip], np.ndarray]) -> Node:
        return batch_wide(spec, lambda _, chosen: Ragged.from_arrays([fact(clip) for clip in chosen]), clips)

    numbers = column(Spec(INT64.dtype, (length,)), lambda clip: clip.numbers)
    numbered = [] if frame_num in (False, "none") else [numbers if frame_num == "sequence" else numbers[0]]
    return numbered + ([column(Spec(np.dtype(np.float64), (length,)), _times)] if timestamps else [])


def pixels_of(
    clips: Node, length: int | None, fill_value: Any, image_type: ImageType, upright: bool, layout: str
) -> Node:
    one_of_these("output_layout", layout, *SEQUENCE_LAYOUTS)
    one_of_these("image_type", colour := ImageType(image_type), RGB, BGR, GRAY)
    fill = Limits(0, 255, 3, whole=True).checked("fill_value", np.array([fill_value], np.float64))[0].astype(np.uint8)
    counts = batch_wide(INT64, lambda _, chosen: np.array([len(clip.numbers) for clip in chosen]), clips)
    frames = batch_wide(ENCODED, lambda _, chosen, __: Clips(chosen, fill), clips, counts)
    frames.frames = Frames(counts, length)
    spec = Spec(np.dtype(np.uint8), (None, None, 1 if colour is GRAY else 3), "HWC", levels=True)
    decoder = DecodeOp(frames, spec, "colour", colour, bool(upright))
    decoder.is_video = True
    return sequence_of(decoder.outputs[0], layout)


def _count_outputs(given: dict[str, Any]) -> int:
    return 1 + (given.get("enable_frame_num", False) not in (False, "none")) + bool(given.get("enable_timestamps"))


def _whole_numbers(name: str, value: Any, least: int, count: int | None = 1) -> Node:
    limits, given = Limits(least, _FAR, count, whole=True), per_sample(name, value)
    if not isinstance(given, Node):
        given = limits.checked(name, given)[0]
    shape = () if count else ((unknown_batch(given) if isinstance(given, Node) else given).size,)
    return each(Spec(INT64.dtype, shape), lambda values: limits.checked(name, values).astype(np.int64), given)


def _timelines(encoded: Node, track: int, fps: float | None) -> Node:
    def open_all(_: Context, batch: Any) -> Steps[tuple[Timeline, ...]]:
        files = Blobs.of(batch)
        return (yield from for_each_video(len(files), lambda row: Timeline(video_in(files[row], track), Span(), fps)))

    return lazily(OBJECTS, open_all, encoded)


@functools.partial(operator, name="decoders.video", hints=("affine", "build_index"), outputs=_count_outputs)
def video(
    encoded: Node,
    *,
    frames: PerSample[Sequence[int]] = None,
    start_frame: PerSample[int | str] = None,
    end_frame: PerSample[int] = None,
    sequence_length: PerSample[int] = None,
    stride: PerSample[int] = None,
    fps: float | None = None,
    pad_mode: str = "constant",
    fill_value: int | Sequence[int] = 0,
    image_type: ImageType = RGB,
    output_layout: str = "FHWC",
    adjust_orientation: bool = True,
    track: int = 0,
    enable_frame_num: bool | str = False,
    enable_timestamps: bool = False,
    seed: int | None = None,
) -> Any:
    """Decode a video file's bytes: all its frames, the listed `frames`, or a run from `start_frame`.

    `start_frame="random"` draws where a run of `sequence_length` starts. With `fps`, all these count frames at that
    rate. Frame numbers and timestamps follow the clip, if they are asked for.
    """
    pyav()
    require_encoded(encoded)
    one_of_these("pad_mode", pad_mode, *PAD_MODES)
    at_most_one(frames=frames, end_frame=end_frame, sequence_length=sequence_length)
    at_most_one(frames=frames, start_frame=start_frame)
    at_most_one(frames=frames, stride=stride)
    timelines = _timelines(encoded, whole_number("track", track, 0), frame_rate(fps))
    if frames is not None:
        listed = _whole_numbers("frames", frames, 0, count=None)
        length: int | None = clip_length(listed.spec.shape[0])
        clips = batch_wide(OBJECTS, functools.partial(_listed, pad_mode=pad_mode), timelines, listed)
    else:
        steps = _whole_numbers("stride", 1 if stride is None else stride, 1)
        lengths = None if sequence_length is None else _whole_numbers("sequence_length", sequence_length, 1)
        ends = None if end_frame is None else _whole_numbers("end_frame", end_frame, 1)
        if isinstance(start_frame, str):
            if start_frame != "random" or lengths is None:
                raise PipelineError('`start_frame` is a number, or "random" together with a `sequence_length`.')
            starts = drawn(INT64, _random_starts, seed, timelines, lengths, steps)
        else:
            starts = _whole_numbers("start_frame", 0 if start_frame is None else start_frame, 0)
        if lengths is None:
            ends = batch_wide(INT64, _ends, timelines) if ends is None else ends
            lengths = each(INT64, lambda start, end, step: (end - start + step - 1) // step, starts, ends, steps)
        clips = batch_wide(OBJECTS, functools.partial(_runs, pad_mode=pad_mode), timelines, starts, lengths, steps)
        is_fixed = pad_mode != "none" and isinstance(sequence_length, int | np.integer)
        length = clip_length(sequence_length) if is_fixed else None
    pixels = pixels_of(clips, length, fill_value, image_type, adjust_orientation, output_layout)
    facts = facts_of(clips, length, enable_frame_num, enable_timestamps)
    return (pixels, *facts) if facts else pixels


def _ends(_: Context, timelines: Sequence[Timeline]) -> np.ndarray:
    return np.array([timeline.length for timeline in timelines])


def _random_starts(draws: Draws, timelines: Sequence[Timeline], lengths: Any, steps: Any) -> np.ndarray:
    return np.array([*map(Timeline.random_start, timelines, lengths.tolist(), steps.tolist(), draws.uniform())])


def _runs(_: Context, timelines: Sequence[Timeline], *columns: np.ndarray, pad_mode: str) -> tuple[Clip, ...]:
    def cut(row: int) -> Clip:
        start, length, stride = (int(column[row]) for column in columns)
        if length < 1 and start < timelines[row].length:
            raise ValueError(f"`end_frame` is not past its `start_frame`, {start}")
        return timelines[row].run(start, length, stride, pad_mode)

    return cut_each(len(timelines), cut)


def _listed(_: Context, timelines: Sequence[Timeline], ticks: np.ndarray, *, pad_mode: str) -> tuple[Clip, ...]:
    return cut_each(len(timelines), lambda row: timelines[row].clip(ticks[row], pad_mode))


def chosen_clips(places: Node, choice: ClipChoice) -> Node:
    """Of a `VideoSource`'s first output."""

    def cut(draws: Draws, batch: Sequence[tuple[Timeline, int]]) -> tuple[Clip, ...]:
        units = draws.uniform().tolist()
        return cut_each(len(batch), lambda row: choice.cut(*batch[row], units[row]))

    return drawn(OBJECTS, cut, None, places)


@operator
def sequence_rearrange(sequence: Node, *, new_order: PerSample[Sequence[int]]) -> Node:
    """Frame i of the result is frame `new_order[i]`. Frames may be repeated or left out."""
    require_node(sequence)
    if not sequence.spec.shape or "F" not in (sequence.spec.layout or "F"):
        raise PipelineError(f"needs a sequence, not {sequence.spec}.")
    order, axis = _whole_numbers("new_order", new_order, 0, count=None), max(sequence.spec.layout.find("F"), 0)

    def rearrange(clips: np.ndarray, places: np.ndarray) -> np.ndarray:
        Limits(0, clips.shape[1 + axis] - 1, None, whole=True).checked("new_order", places)
        return np.stack([clip.take(own, axis) for clip, own in zip(clips, places, strict=True)])

    shape = (*sequence.spec.shape[:axis], *order.spec.shape, *sequence.spec.shape[axis + 1 :])
    return each(dataclasses.replace(sequence.spec, shape=shape), rearrange, sequence, order)
