"""Check what a user's tone or warp returns, since the kernels trust it. NaN stands for what is not known yet."""

from typing import Any

import numpy as np

from feedline.core.dtypes import PIXEL_TYPES
from feedline.core.errors import PipelineError, refuse
from feedline.graph.pictures import Axis, Filter, Tone, Warp
from feedline.graph.spec import Spec
from feedline.graph.stages import Size
from feedline.types import InterpType, numpy_dtype

_ROUNDING = 1e-6


def _by_channel(values: Any) -> np.ndarray:
    """A list or a tuple has an entry for each channel. An array has a row for each sample."""
    if isinstance(values, list | tuple):
        return np.column_stack(np.broadcast_arrays(*values)).astype(np.float64)
    return np.atleast_1d(np.asarray(values, np.float64))


def _matrices(matrix: Any) -> np.ndarray:
    if isinstance(matrix, list | tuple):
        matrix = np.stack(np.broadcast_arrays(*(_by_channel(list(row)) for row in matrix)), axis=1)
    if np.ndim(matrix) > 3 or np.shape(matrix)[-2:] not in ((3, 3), (3, 4)):
        raise PipelineError(f"a tone's `matrix` must be 3×3 or 3×4, not {np.shape(matrix)}.")
    matrices = np.asarray(matrix, np.float64).reshape(-1, 3, np.shape(matrix)[-1])
    return np.pad(matrices, [(0, 0), (0, 0), (0, 4 - matrices.shape[-1])])


def checked_tone(tone: Any, image: Spec) -> Tone:
    if not isinstance(tone, Tone):
        raise PipelineError(f"its function must return a Tone, not {type(tone).__name__}.")
    dtype, gain, bias = numpy_dtype(tone.dtype), _by_channel(tone.gain), _by_channel(tone.bias)
    if dtype.name not in PIXEL_TYPES:
        raise PipelineError(f"a tone gives {', '.join(sorted(PIXEL_TYPES))}, not {dtype}.")
    if tone.matrix is not None and ((gain != 1).any() or bias.any()):
        raise PipelineError("a tone has a `matrix`, or a `gain` and a `bias`, but not both.")
    matrix = None if tone.matrix is None else _matrices(tone.matrix)
    return Tone(dtype, gain, bias, matrix, tone.keeps_range or dtype == image.dtype == np.uint8)


def _checked_axis(axis: Axis, room: np.ndarray, is_filtered: bool) -> Axis:
    if not isinstance(axis, Axis):
        raise PipelineError(f"a warp's rows and columns must each be an Axis, not {type(axis).__name__}.")
    length, shift, scale = (np.reshape(np.asarray(part, np.float64), -1) for part in axis)
    refuse(length % 1 > 0, "an axis has a length of {}, which is not whole", length)
    if is_filtered:
        ends = shift, shift + scale * length
        is_outside = (np.minimum(*ends) < -_ROUNDING) | (np.maximum(*ends) > room + _ROUNDING)
        refuse(is_outside, "a filter reads from {} to {}, which is not a part of its {} pixels", *ends, room)
    else:
        reason = "a shift of {} and a scale of {} need a filter: without one, shifts are whole and scales are 1 or -1"
        refuse((shift % 1 > 0) | (np.abs(np.abs(scale) - 1) > 0), reason, shift, scale)
    return Axis(length, shift, scale)


def checked_warps(result: Any, size: Size) -> tuple[Warp, ...]:
    given = [result] if isinstance(result, Warp) else result
    if not isinstance(given, list | tuple) or not given or not all(isinstance(warp, Warp) for warp in given):
        raise PipelineError("its function must return a Warp, or a list of them.")
    warps: list[Warp] = []
    for rows, columns, kind, fill, channels in given:
        if kind is not None and not isinstance(kind, Filter):
            kind = Filter(InterpType(kind), InterpType(kind), True)
        is_filtered, is_filled = (any(warp[field] is not None for warp in warps) for field in (2, 3))
        if (kind is not None and (is_filtered or is_filled or fill is not None)) or (fill is not None and is_filled):
            raise PipelineError("one operator's warps may have one filter, and in a later warp one fill.")
        if channels is not None:
            raise PipelineError("a warp cannot add channels. A kernel can.")
        rows, columns = (_checked_axis(*each, kind is not None) for each in zip((rows, columns), size, strict=True))
        warps.append(Warp(rows, columns, kind, None if fill is None else _by_channel(fill)))
        size = Size(rows.length, columns.length)
    return tuple(warps)
