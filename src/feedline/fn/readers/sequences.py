"""One clip a sample."""

from collections.abc import Sequence
from operator import index
from typing import Any, Literal

import numpy as np

from feedline.codecs.video.container import pyav
from feedline.core.errors import DataError, PipelineError
from feedline.core.urls import StorageOptions, Url
from feedline.fn import decoders
from feedline.fn.readers.order import READER_HINTS, order_options, reader
from feedline.fn.tensors import cast
from feedline.fn.video import chosen_clips, clip_length, facts_of, frame_rate, pixels_of, spacing
from feedline.graph.arguments import at_most_one, one_of_these, whole_number
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Frames, Node
from feedline.graph.params import batch_wide
from feedline.graph.sequences import sequence_of
from feedline.graph.spec import ENCODED, INT64, OBJECTS, SEQUENCE_LAYOUTS
from feedline.graph.tracing import operator_with_hints
from feedline.sources.clips import PAD_MODES, ClipChoice, Span
from feedline.sources.frame_folders import FrameFolders
from feedline.sources.listing import IMAGE_PATTERNS, Listing, list_files, list_folder, matcher
from feedline.sources.paths import Path, Paths, absolute, parent
from feedline.sources.videos import NOT_LOCAL, VIDEO_PATTERNS, VideoSource, read_video_list
from feedline.types import FLOAT, RGB, UINT8, DTypeLike, ImageType, numpy_dtype

_MOST_CLIPS = 10_000


def _choice(
    length: int, stride: int, step: int, clips: Any, uniform_sample: bool, fps: float | None, pad_mode: str
) -> ClipChoice:
    one_of_these("pad_mode", pad_mode, *PAD_MODES)
    if isinstance(clips, str):
        one_of_these("clips", clips, "all", "random")
    elif (clips := whole_number("clips", clips, 1)) > _MOST_CLIPS:
        raise PipelineError(f"`clips` is past the limit of {_MOST_CLIPS:,}.")
    if step != -1 and clips != "all":
        raise PipelineError('`step` is for clips="all".')
    if uniform_sample and (stride, step, clips) != (1, -1, "all"):
        raise PipelineError("`uniform_sample` chooses the frames itself, so it takes no `stride`, `step` or `clips`.")
    length, stride = clip_length(length), spacing("stride", stride)
    step = length * stride if step == -1 else spacing("step", step)
    return ClipChoice(length, stride, step, "spread" if uniform_sample else clips, frame_rate(fps), pad_mode)


@operator_with_hints((*READER_HINTS, "additional_decode_surfaces", "skip_vfr_check", "num_decoders"))
def video(
    *,
    sequence_length: int,
    filenames: Paths | None = None,
    file_root: Path | None = None,
    file_list: Path | None = None,
    labels: Sequence[int] | None = None,
    stride: int = 1,
    step: int = -1,
    clips: Literal["all", "random"] | int = "all",
    uniform_sample: bool = False,
    fps: float | None = None,
    pad_mode: str | None = None,
    pad_sequences: bool = False,
    fill_value: int | Sequence[int] = 0,
    file_list_frame_num: bool = False,
    file_list_include_preceding_frame: bool = False,
    enable_frame_num: bool | str = False,
    enable_timestamps: bool = False,
    image_type: ImageType = RGB,
    dtype: DTypeLike = UINT8,
    normalized: bool = False,
    output_layout: str = "FHWC",
    adjust_orientation: bool = True,
    track: int = 0,
    **order: Any,
) -> Any:
    """Give clips of `sequence_length` frames, `stride` apart; then labels, frame numbers and timestamps, if any.

    `clips` is "all" (one every `step` frames, by default end to end), "random" (one a video, drawn each epoch) or how
    many to space evenly. `fps` resamples first. A video too short for a clip is a bad sample, unless there is a
    `pad_mode`.
    """
    pyav()
    at_most_one(filenames=filenames, file_list=file_list)
    at_most_one(pad_mode=pad_mode, pad_sequences=pad_sequences or None)
    if filenames is None and file_root is None and file_list is None:
        raise PipelineError("needs `filenames`, a `file_root` or a `file_list`.")
    names: Any = [filenames] if isinstance(filenames, str) or hasattr(filenames, "__fspath__") else filenames
    if labels is not None and (names is None or len(labels) not in (0, len(names))):
        raise PipelineError("`labels` needs `filenames`, and one label for each.")
    numbers = [] if labels is None else [index(label) for label in labels]
    one_of_these("dtype", numpy_dtype(dtype).name, *["uint8"] * (not normalized), "float32")
    pad_mode = pad_mode or ("constant" if pad_sequences else "none")
    choice = _choice(sequence_length, stride, step, clips, uniform_sample, fps, pad_mode)
    listed = None if file_list is None else absolute(file_list)
    root, track = absolute(parent(listed or "") if file_root is None else file_root), whole_number("track", track, 0)
    if isinstance(root, Url) or isinstance(listed, Url):
        raise PipelineError(NOT_LOCAL)
    seconds: Any = "seconds, outwards" if file_list_include_preceding_frame else "seconds"

    def listing() -> tuple[Listing, list[Span]]:
        if listed is not None:
            files, bounds = read_video_list(listed)
            return files, [Span(start, end, "frames" if file_list_frame_num else seconds) for start, end in bounds]
        if names is not None:
            return list_files(names, numbers or range(len(names))), []
        return list_folder(root, matcher(VIDEO_PATTERNS, case_sensitive=False), None), []

    def open_source(cache_dir: str | None) -> VideoSource:
        files, spans = listing()
        if not len(files):
            raise DataError(f"There are no videos in {listed or (root if names is None else '`filenames`')}.")
        return VideoSource(root, files, spans, choice, track, cache_dir)

    places, label = ReadOp(open_source, order_options(**order), OBJECTS, INT64).outputs
    chosen = chosen_clips(places, choice)
    pixels = pixels_of(chosen, choice.length, fill_value, image_type, adjust_orientation, output_layout)
    pixels = pixels / 255 if normalized else cast(pixels, dtype=FLOAT) if numpy_dtype(dtype) == np.float32 else pixels
    others = [label] * (names is None or labels is not None)
    others += facts_of(chosen, choice.length, enable_frame_num, enable_timestamps)
    return (pixels, *others) if others else pixels


@reader
def sequence(
    *,
    file_root: Path,
    sequence_length: int,
    stride: int = 1,
    step: int = 1,
    image_type: ImageType = RGB,
    output_layout: str = "FHWC",
    enable_labels: bool = False,
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> Any:
    """Give runs of `sequence_length` pictures, `stride` apart, one every `step`, from each folder under `file_root`.

    Frames are in the order of the numbers in their names. With `enable_labels`, the top folder's number follows.
    """
    one_of_these("output_layout", output_layout, *SEQUENCE_LAYOUTS)
    root, length = absolute(file_root, storage_options), clip_length(sequence_length)
    stride, step = spacing("stride", stride), spacing("step", step)

    def open_source(_: str | None) -> FrameFolders:
        listing = list_folder(root, matcher(IMAGE_PATTERNS, case_sensitive=False), None)
        return FrameFolders(root, listing, length, stride, step, storage_options)

    files, label = ReadOp(open_source, order_options(**order), ENCODED, INT64).outputs
    files.frames = Frames(batch_wide(INT64, lambda *_: np.array([length]), label), length)
    clips: Node = sequence_of(decoders.image(files, output_type=image_type), output_layout)
    return (clips, label) if enable_labels else clips
