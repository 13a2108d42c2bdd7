"""Geometry that bends. Masks of classes follow it; boxes and keypoints cannot."""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from feedline.core.errors import PipelineError
from feedline.fn.projecting import centre_offset
from feedline.formulas.pixels import Pixels
from feedline.formulas.textures import smooth_noise
from feedline.graph.arguments import Colour, Limits, OtherImage, PerSample, Positive, Real
from feedline.graph.families import mapping, stages
from feedline.graph.stages import Map, Picture
from feedline.types import INTERP_LINEAR, INTERP_NN, InterpType

_SPLINE_DEVIATION = 0.55
"""Of `smooth_noise`, as a part of that of its grid's numbers."""


def _looked_up(_: Pixels, x: Any, y: Any, *, mapx: Pixels, mapy: Pixels, offset: float) -> tuple[Any, Any]:
    return mapx.pixel + offset, mapy.pixel + offset


@stages
def remap(
    image: Picture,
    *,
    mapx: OtherImage,
    mapy: OtherImage,
    interp: InterpType = INTERP_LINEAR,
    pixel_origin: str = "corner",
    fill_value: Colour = 0,
) -> Map:
    """Each output pixel shows the point of the input that the two maps hold there. They give the output its size."""
    if any(each.form.channels != 1 or each.form.dtype != np.float32 for each in (mapx, mapy)):
        raise PipelineError("`mapx` and `mapy` must each be one channel of FLOAT.")
    constants = {"offset": centre_offset(pixel_origin)}
    return Map(_looked_up, {"mapx": mapx, "mapy": mapy}, constants, InterpType(interp), fill=fill_value, size=mapx.size)


@functools.partial(mapping, interp_type=INTERP_NN)
def fish_eye(image: Pixels, x: Any, y: Any) -> tuple[Any, Any]:
    """Swell the middle, as a fish-eye lens does. The corners show the fill."""
    across, down = 2.0 * image.x / image.width - 1.0, 2.0 * image.y / image.height - 1.0
    squared = across * across + down * down
    # (r + 1 - sqrt(1 - r²)) / 2r, in a form that has no 0 / 0 at the centre
    scale = 0.5 + 0.5 * np.sqrt(squared) / (1.0 + np.sqrt(np.maximum(1.0 - squared, 0.0)))
    column, row = (across * scale + 1.0) * (0.5 * image.width), (down * scale + 1.0) * (0.5 * image.height)
    return np.where(squared > 1.0, -math.inf, column), row


@mapping
def lens_correction(
    image: Pixels,
    x: Any,
    y: Any,
    *,
    camera_matrix: Annotated[PerSample[Sequence[float]], Limits(count=None)] = None,
    distortion_coeffs: Annotated[PerSample[Sequence[float]], Limits(count=None)] = (-0.3, 0, 0, 0),
) -> tuple[Any, Any]:
    """Undo a lens's distortion, as OpenCV's `undistort` does.

    `camera_matrix` is (fx, cx, fy, cy) or 3×3; by default the focal length is the longer side, about the middle.
    `distortion_coeffs` is (k1, k2, p1, p2), and then k3, or k3 to k6.
    """
    focal = np.maximum(image.width, image.height)
    usual = (focal, (image.width - 1.0) / 2, focal, (image.height - 1.0) / 2)
    camera: Any = usual if camera_matrix is None else camera_matrix
    if len(camera) not in (4, 9) or len(distortion_coeffs) not in (4, 5, 8):
        raise PipelineError("needs 4 or 9 numbers in `camera_matrix`, and 4, 5 or 8 in `distortion_coeffs`.")
    fx, cx, fy, cy = camera if len(camera) == 4 else camera[[0, 2, 4, 5]]
    k1, k2, p1, p2, *further = list(distortion_coeffs)
    k3, *below = further or [0.0]
    a, b = (image.x - cx) * (1.0 / fx), (image.y - cy) * (1.0 / fy)
    q, twice = a * a + b * b, 2.0 * a * b
    radial = 1.0 + q * (k1 + q * (k2 + q * k3))
    if below:
        radial = radial / (1.0 + q * (below[0] + q * (below[1] + q * below[2])))
    across, down = a * radial + p1 * twice + p2 * (q + 2.0 * a * a), b * radial + p2 * twice + p1 * (q + 2.0 * b * b)
    return fx * across + (cx + 0.5), fy * down + (cy + 0.5)


def _rippled(image: Pixels, x: Any, y: Any, *, across: Any, down: Any) -> tuple[Any, Any]:
    return x + across[0] * np.sin(across[1] * image.y + across[2]), y + down[0] * np.cos(down[1] * image.x + down[2])


@stages
def water(
    image: Picture,
    *,
    ampl_x: Real = 10,
    ampl_y: Real = 10,
    freq_x: Real = 0.049087,
    freq_y: Real = 0.049087,
    phase_x: Real = 0,
    phase_y: Real = 0,
    interp_type: InterpType = INTERP_NN,
    fill_value: Colour = 0,
    mask: Real = 1,
) -> Map:
    """Ripples: (x, y) shows (x + ampl_x sin(freq_x y + phase_x), y + ampl_y cos(freq_y x + phase_y)).

    A sample whose `mask` is 0 is left alone.
    """
    waves = {"across": (ampl_x, freq_x, phase_x), "down": (ampl_y, freq_y, phase_y)}
    numbers = {name: np.column_stack(np.broadcast_arrays(*parts)) for name, parts in waves.items()}
    return Map(_rippled, numbers, interp_type=InterpType(interp_type), fill=fill_value, where=np.not_equal(mask, 0))


def _jittered(image: Pixels, x: Any, y: Any, *, degree: Any) -> tuple[Any, Any]:
    return tuple(place + np.floor(degree * image.uniform()) - np.floor(degree * 0.5) for place in (x, y))


@stages
def jitter(
    image: Picture,
    *,
    nDegree: Annotated[PerSample[int], Limits(1, 1 << 16, whole=True)] = 2,
    interp_type: InterpType = INTERP_NN,
    fill_value: Colour = 0,
    mask: Real = 1,
) -> Map:
    """Each pixel shows a random one of the `nDegree` × `nDegree` about it. A sample whose `mask` is 0 is left alone.

    Moves are by whole pixels and stop at the edges, so every `interp_type` and `fill_value` gives the same.
    """
    InterpType(interp_type)
    return Map(_jittered, {"degree": nDegree}, border="replicate", fill=fill_value, where=np.not_equal(mask, 0))


@mapping
def elastic(image: Pixels, x: Any, y: Any, *, alpha: Real = 50, sigma: Positive = 5) -> tuple[Any, Any]:
    """Displace by a smooth random field, as strong and as wide as torchvision's `ElasticTransform` makes it."""
    strength = alpha / (2 * math.sqrt(math.pi) * _SPLINE_DEVIATION * sigma)
    column, row = x / (2.0 * sigma), y / (2.0 * sigma)
    return tuple(
        place + strength * (smooth_noise(image, column, row, layer) - 0.5) for layer, place in enumerate((x, y))
    )
