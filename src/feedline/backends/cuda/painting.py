"""The kernel for warps and tones. A thread makes one pixel, filtering along one axis and then the other."""

from typing import Any

import numpy as np

from feedline.backends.cpu.paint_link import limits_of, mixers_of, tones_of
from feedline.backends.cuda.batches import Images, held_as, of_rows
from feedline.backends.cuda.copying import narrowed, widened
from feedline.backends.cuda.device import Device
from feedline.backends.cuda.scalars import HALF, ZERO, clamp, floor, rint, split
from feedline.backends.cuda.taps import BEFORE, COUNT, MOST, PLACES, WEIGHTS, BatchTaps
from feedline.core.dtypes import convert
from feedline.core.memory import record_type
from feedline.graph.spec import Spec
from feedline.graph.stages import FORMULA_TYPES, Size
from feedline.plan.composition import Composition

_AXIS = {"before": BEFORE, "count": COUNT, "places": PLACES, "weights": WEIGHTS, "most": MOST}
_JOB = record_type(
    **dict.fromkeys(("pixels", "width", "channels", "target", "target_pixel", "target_channel"), np.int64),
    **dict.fromkeys(("source", "source_channel", "source_channels", "down_first"), np.int64),
    # The inner axis is filtered first.
    **{f"{axis}_{name}": np.int64 for axis in ("inner", "outer") for name in (*_AXIS, "stride")},
)
_LEVELS, _MIXED_LEVELS, _LIMITS = range(3)
"""Rows of lowest and highest, which are equal for floats."""
_FLOAT32 = np.dtype(np.float32)


def _places(job: Any, item: int) -> tuple[int, int]:
    """Among the pixels that show the source, along the inner axis and the outer."""
    y, x = split(item, job.width)
    return (y if job.down_first else x) - job.inner_before, (x if job.down_first else y) - job.outer_before


def _stored(value: Any, ranges: Any, row: int) -> Any:
    return value if ranges[row, 0] == ranges[row, 1] else rint(clamp(value, ranges[row, 0], ranges[row, 1]))


def _as_level(value: Any, ranges: Any) -> Any:
    lowest, highest = ranges[_LEVELS, 0], ranges[_LEVELS, 1]
    return value if lowest == highest else clamp(floor(value + HALF), lowest, highest)


def _filtered(job: Any, inner: int, outer: int, channel: int, source: Any, taps: Any, ranges: Any) -> Any:
    places, weights = taps
    inner_count, outer_count = (
        places[job.inner_places + job.inner_count + inner],
        places[job.outer_places + job.outer_count + outer],
    )
    corner = job.source + channel * job.source_channel + places[job.inner_places + inner] * job.inner_stride
    corner += places[job.outer_places + outer] * job.outer_stride
    total = ZERO
    for line in range(outer_count):
        part = ZERO
        for tap in range(inner_count):
            weight = weights[job.inner_weights + inner * job.inner_most + tap]
            if weight != ZERO:  # so that a NaN spreads no further than the filter does
                part += weight * np.float32(source[corner + line * job.outer_stride + tap * job.inner_stride])
        weight = weights[job.outer_weights + outer * job.outer_most + line]
        total += weight * _as_level(part, ranges)
    return _as_level(total, ranges)


def _paint(
    sample: int, item: int, jobs: Any, target: Any, source: Any, taps: Any, tones: Any, mixers: Any, ranges: Any
) -> None:
    job = jobs[sample]
    if item >= job.pixels:
        return
    inner, outer = _places(job, item)
    is_shown, mixes = 0 <= inner < job.inner_count and 0 <= outer < job.outer_count, mixers.shape[1] == 3
    red = green = blue = ZERO
    if is_shown and mixes:
        red = _filtered(job, inner, outer, 0, source, taps, ranges)
        green = _filtered(job, inner, outer, 1, source, taps, ranges)
        blue = _filtered(job, inner, outer, 2, source, taps, ranges)
    for channel in range(job.channels):
        value = tones[sample, channel, 2]
        if is_shown and channel < job.source_channels:
            if mixes:
                value = green * mixers[sample, channel, 1] + (
                    red * mixers[sample, channel, 0] + mixers[sample, channel, 3]
                )
                value = _stored(blue * mixers[sample, channel, 2] + value, ranges, _MIXED_LEVELS)
            else:
                value = _filtered(job, inner, outer, channel, source, taps, ranges)
            value = value * tones[sample, channel, 0] + tones[sample, channel, 1]
        target[job.target + item * job.target_pixel + channel * job.target_channel] = _stored(value, ranges, _LIMITS)


def _pick(sample: int, item: int, jobs: Any, target: Any, source: Any, places: Any, fills: Any) -> None:
    """For values of any type, when each pixel has one tap and no tone."""
    job = jobs[sample]
    if item >= job.pixels:
        return
    inner, outer = _places(job, item)
    is_shown, at = 0 <= inner < job.inner_count and 0 <= outer < job.outer_count, job.source
    if is_shown:
        at += places[job.inner_places + inner] * job.inner_stride + places[job.outer_places + outer] * job.outer_stride
    for channel in range(job.channels):
        has_value = is_shown and channel < job.source_channels
        value = source[at + channel * job.source_channel] if has_value else fills[sample, channel]
        target[job.target + item * job.target_pixel + channel * job.target_channel] = value


def _jobs(target: Images, source: Images, taps: BatchTaps, corners: Any) -> np.ndarray:
    jobs, down_first = np.empty(len(source.starts), _JOB), taps.down_first & (source.dtype == np.uint8)
    row, column, jobs["source_channel"] = source.strides
    jobs["pixels"], jobs["width"], jobs["channels"] = target.pixels, target.width, target.channels
    jobs["target"], (_, jobs["target_pixel"], jobs["target_channel"]) = target.starts, target.strides
    jobs["source"], jobs["source_channels"] = source.starts - corners[0] * row - corners[1] * column, source.channels
    jobs["down_first"] = down_first
    for axis, is_down in (("inner", down_first), ("outer", ~down_first)):
        own = np.where(is_down[:, np.newaxis], taps.axes[:, 0], taps.axes[:, 1])
        jobs[f"{axis}_stride"] = np.where(is_down, row, column)
        for name, place in _AXIS.items():
            jobs[f"{axis}_{name}"] = own[:, place]
    return jobs


def painted(
    device: Device,
    source: Images,
    corners: Any,
    taps: BatchTaps,
    composition: Composition,
    rows: np.ndarray,
    spec: Spec,
) -> Images:
    """Of these rows of the composition. `corners` has the top and the left of the window that each source holds."""
    only_picks, dtype = not spec.is_pixels or composition.only_moves, spec.dtype
    if not only_picks:
        source = source if source.dtype.name in FORMULA_TYPES else widened(device, source)
        dtype = dtype if dtype.name in FORMULA_TYPES else _FLOAT32
    size, channels = Size(*composition.sizes[:, rows]), of_rows(composition.channels, rows)
    target = Images.empty(device, size, channels, dtype, spec.picture_layout == "CHW")
    jobs, places = device.upload(_jobs(target, source, taps, corners)), device.upload(taps.places)
    grid, pictures = (len(rows), int(target.pixels.max())), (jobs, target.values, source.values)
    if only_picks:
        fills = convert(np.zeros((1, 1)) if composition.fill is None else composition.fill, dtype)
        fills = np.broadcast_to(of_rows(fills, rows), (len(rows), channels.max())).copy()
        device.launch(_pick, *grid, *pictures, places, device.upload(fills.view(held_as(dtype))))
        return target
    mixer = composition.mixer
    mixers = np.zeros((1, 1, 1), np.float32) if mixer is None else of_rows(mixers_of(mixer), rows)
    ranges = np.array(
        [limits_of(each) for each in (source.dtype, mixer.dtype if mixer else _FLOAT32, dtype)], np.float32
    )
    tables = (device.upload(table) for table in (of_rows(tones_of(composition, spec), rows), mixers, ranges))
    device.launch(_paint, *grid, *pictures, (places, device.upload(taps.weights)), *tables)
    return target if dtype == spec.dtype else narrowed(device, target, spec.dtype)
