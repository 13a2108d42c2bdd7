"""Changes in which a value's new level follows from its old one."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from feedline.core.dtypes import PIXEL_TYPES, convert
from feedline.core.errors import PipelineError
from feedline.fn.axes import require_node
from feedline.formulas.pixels import Pixels
from feedline.graph.arguments import Amount, Limits, PerSample, Real, real_number
from feedline.graph.families import kernel, stages
from feedline.graph.node import Node
from feedline.graph.params import elementwise
from feedline.graph.stage_ops import staged
from feedline.graph.stages import Equalise, Formula, Lookup, Picture, Stage
from feedline.graph.tracing import image_operator
from feedline.types import FLOAT, DTypeLike, numpy_dtype

_KEYS = 1 << 16


def _gamma_curve(levels: Any, white: float, gamma: Any) -> Any:
    return white * (levels * (1 / white)) ** gamma


def _gamma_corrected(image: Pixels, *, gamma: Any) -> Any:
    return _gamma_curve(image.pixel, image.white, gamma)


@stages
def gamma_correction(image: Picture, *, gamma: Amount = 0.5) -> Stage:
    """Raise each value, as a part of white, to the power `gamma`. Below 1 it brightens."""
    if image.form.dtype != np.uint8:
        return Formula(_gamma_corrected, {"gamma": gamma})
    return Lookup(convert(_gamma_curve(np.arange(256), 255, np.reshape(gamma, (-1, 1))), image.form.dtype))


def _looked_up(_: Picture, *, table: np.ndarray) -> Lookup:
    return Lookup(table[np.newaxis, :256])


@image_operator
def lookup_table(
    data: Node,
    *,
    keys: Sequence[int] = (),
    values: Sequence[float] = (),
    default_value: float = 0,
    dtype: DTypeLike = FLOAT,
    p: Any = None,
    seed: int | None = None,
) -> Node:
    """Replace each of the `keys`, from 0 to 65,535, by its value, and all else by `default_value`.

    It takes whole numbers of any shape, such as labels or masks.
    """
    require_node(data)
    spec, wanted, places = data.spec, numpy_dtype(dtype), np.asarray(keys).reshape(-1)
    if spec.dtype.kind not in "iub" or spec.encoded:
        raise PipelineError(f"needs whole numbers, not {spec}.")
    if np.size(values) != len(places) or not np.isin(places, np.arange(_KEYS)).all():
        raise PipelineError(f"needs one of `values` for each of `keys`, which are whole numbers below {_KEYS:,}.")
    numbers = np.full(_KEYS + 1, real_number("default_value", default_value))
    numbers[places.astype(np.int64)] = np.ravel(values)
    table = convert(numbers, wanted)
    if spec.is_image and spec.dtype == np.uint8 and wanted.name in PIXEL_TYPES and spec.picture_shape()[2]:
        result = staged(_looked_up, data, table=table, p=p, seed=seed)
        result.spec = dataclasses.replace(result.spec, levels=spec.levels and wanted == np.uint8, span=None)
        return result
    if p is not None:
        raise PipelineError("takes `p` only for uint8 images. Use fn.cond.")
    result_spec = dataclasses.replace(spec, dtype=wanted, levels=False, span=None)
    return elementwise(
        result_spec, lambda found: table[np.minimum(found.astype(np.uint64), _KEYS)], data
    )  # negatives wrap


def posterized(image: Pixels, *, bits: Any) -> Any:
    steps = np.rint(np.exp2(bits))
    if image.dtype == np.uint8:
        return image.pixel & (256.0 - 256.0 / steps).astype(np.uint8)
    step = (1 if image.white == 1 else image.white + 1) / steps
    return np.minimum(image.pixel // step, steps - 1.0) * step


@stages
def posterize(image: Picture, *, num_bits: Annotated[PerSample[int], Limits(0, 8, whole=True)] = 4) -> Formula:
    """Keep only the highest `num_bits` bits of each value."""
    return Formula(posterized, {"bits": num_bits})


def inverted(image: Pixels) -> Any:
    return ~image.pixel if image.dtype == np.uint8 else image.white - image.pixel


@kernel
def invert(image: Pixels) -> Any:
    """The negative: white minus each value."""
    return inverted(image)


def _solarized(image: Pixels, *, threshold: Any) -> Any:
    least = np.ceil(threshold).astype(np.uint8) if image.dtype == np.uint8 else threshold
    return np.where(image.pixel >= least, inverted(image), image.pixel)


def solarizing(image: Picture, *, threshold: Real) -> Formula:
    levels = np.array([image.form.white / 2] if threshold is None else threshold)
    return Formula(_solarized, {"threshold": levels}, where=~(levels > 255) if image.form.dtype == np.uint8 else None)


@image_operator
def solarize(images: Node, *, threshold: PerSample[float] = None, p: Any = None, seed: int | None = None) -> Node:
    """Invert the values that are at least `threshold`, which is half of white unless given."""
    result, spec = staged(solarizing, images, threshold=threshold, p=p, seed=seed), images.spec
    if isinstance(threshold, int | float | np.number):
        if spec.white > 1 and 0 < threshold < 1:
            raise PipelineError(f"a `threshold` of {threshold} is for pixels up to 1, but these run to {spec.white}.")
        if spec.white == 1 and spec.span is not None and threshold >= 2:
            raise PipelineError(f"a `threshold` of {threshold} is for 8-bit levels, but these pixels run to 1.")
    return result


@stages
def equalize(image: Picture) -> Equalise:
    """Flatten each channel's histogram, as Pillow and torchvision do. It needs uint8."""
    return Equalise()


def stretched(image: Pixels) -> Any:
    lowest, highest = image.min(image.pixel), image.max(image.pixel)
    is_flat = highest <= lowest
    gain, black = np.where(is_flat, 1.0, image.white / (highest - lowest)), np.where(is_flat, 0.0, lowest)
    # Without a nudge, rounding could leave the brightest a level short of white.
    return np.floor(image.pixel * gain + (1e-3 - black * gain)) if image.is_integer else (image.pixel - black) * gain


@kernel
def autocontrast(image: Pixels) -> Any:
    """Stretch each channel, so that its darkest value is black and its brightest white."""
    return stretched(image)
