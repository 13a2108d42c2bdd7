"""Geometry that one matrix describes, so that boxes and keypoints follow it. Pixel i covers [i, i + 1)."""

import functools
import typing
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from feedline.annotations.motion import inverted
from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.formulas.pixels import Pixels
from feedline.formulas.sampling import Border
from feedline.graph.arguments import Colour, Limits, Numbers, PerSample, Real, anywhere, one_of_these
from feedline.graph.families import stages
from feedline.graph.stages import Map, Picture, Size
from feedline.types import INTERP_LINEAR, InterpType

OutputSize = Annotated[PerSample[int | Sequence[int]], Limits(1, count=2)]
Matrix = Annotated[PerSample[Sequence[float]], Limits(count=None)]
_USUAL_ANGLE = 30


def _affine(_: Pixels, x: Any, y: Any, *, matrix: Any) -> tuple[Any, Any]:
    return tuple(matrix[row] * x + (matrix[row + 1] * y + matrix[row + 2]) for row in (0, 3))


def _projective(image: Pixels, x: Any, y: Any, *, matrix: Any) -> tuple[Any, Any]:
    scale = 1.0 / (matrix[6] * x + (matrix[7] * y + matrix[8]))
    return tuple(place * scale for place in _affine(image, x, y, matrix=matrix))


def affine_matrices(*entries: Numbers) -> np.ndarray:
    """From the six numbers of the upper two rows."""
    return np.stack(np.broadcast_arrays(*entries, 0.0, 0.0, np.ones(1)), axis=-1).reshape(-1, 3, 3)


def affine(matrices: np.ndarray, interp_type: InterpType, fill: Numbers, size: Size | None = None) -> Map:
    kind = InterpType(interp_type)
    return Map(_affine, {"matrix": matrices}, interp_type=kind, fill=fill, size=size, matrix=matrices)


def _cosine_and_sine(degrees: Numbers) -> tuple[Numbers, Numbers]:
    return np.cos(np.radians(degrees)).round(15), np.sin(np.radians(degrees)).round(15)  # exact at right angles


def turning(degrees: Numbers, before: Size, after: Size) -> np.ndarray:
    """Anticlockwise, from centre to centre."""
    (cosine, sine), x, y = _cosine_and_sine(degrees), after.width / 2, after.height / 2
    left, top = before.width / 2 - cosine * x + sine * y, before.height / 2 - sine * x - cosine * y
    return affine_matrices(cosine, -sine, left, sine, cosine, top)


def _canvas(image: Picture, degrees: Numbers) -> Size:
    """Large enough, and as even or odd as the side that it is closer to, which keeps small turns sharp."""
    along, across = np.abs(_cosine_and_sine(degrees))
    radians = np.float64(np.radians(np.float32(degrees)))  # rounded as in DALI, which decides the ties at 45°
    is_upright, sides = np.abs(np.tan(radians)) <= 1, []
    for own, other in ((image.height, image.width), (image.width, image.height)):
        length = np.ceil(along * own + across * other - 0.01)
        sides.append(length + (length - np.where(is_upright, own, other)) % 2)
    return Size(*sides)


def _given_size(size: Numbers) -> Size | None:
    return None if size is None else Size(*np.rint(size.T))


@functools.partial(stages, takes_dtype=True)
def rotate(
    image: Picture,
    draws: Draws,
    *,
    angle: Real = None,
    keep_size: bool = False,
    size: OutputSize = None,
    interp_type: InterpType = INTERP_LINEAR,
    fill_value: Colour = 0,
) -> Map:
    """Turn anticlockwise by `angle` degrees, or else by up to 30 either way at random.

    The canvas grows to hold it all, unless `keep_size` or `size` says otherwise.
    """
    if keep_size and size is not None:
        raise PipelineError("`keep_size` and `size` cannot be given together.")
    if angle is None:
        angle = np.full(1, np.nan) if draws.is_rehearsal else _USUAL_ANGLE * (2 * draws.uniform() - 1)
    after = None if keep_size else _given_size(size) or _canvas(image, angle)
    return affine(turning(angle, image.size, after or image.size), interp_type, fill_value, after)


def _backward(matrices: np.ndarray, inverse_map: bool) -> np.ndarray:
    if inverse_map:
        return matrices
    backward = inverted(matrices)
    refuse(anywhere(~(np.abs(backward) < 1e30)) & ~anywhere(np.isnan(matrices)), "`matrix` has no inverse")
    return backward


def _check_count(matrix: np.ndarray, rows: int) -> None:
    if matrix.shape[1] != 3 * rows:
        raise PipelineError(f"`matrix` must be {rows}×3 numbers, not {matrix.shape[1]}.")


@functools.partial(stages, positional=["matrix"], takes_dtype=True)
def warp_affine(
    image: Picture,
    *,
    matrix: Matrix = (1, 0, 0, 0, 1, 0),
    inverse_map: bool = True,
    size: OutputSize = None,
    interp_type: InterpType = INTERP_LINEAR,
    fill_value: Colour = 0,
) -> Map:
    """An output point (x, y, 1) shows the input at the 2×3 `matrix` times it. `inverse_map=False` reverses that."""
    _check_count(np.asarray(matrix), 2)
    matrices = _backward(affine_matrices(*np.asarray(matrix).T), inverse_map)
    return affine(matrices, interp_type, fill_value, _given_size(size))


def centre_offset(pixel_origin: str) -> float:
    """What makes corner coordinates of the user's."""
    one_of_these("pixel_origin", pixel_origin, "corner", "center")
    return 0.5 if pixel_origin == "center" else 0.0


@functools.partial(stages, positional=["matrix"])
def warp_perspective(
    image: Picture,
    *,
    matrix: Matrix = (1, 0, 0, 0, 1, 0, 0, 0, 1),
    inverse_map: bool = True,
    size: OutputSize = None,
    interp_type: InterpType = INTERP_LINEAR,
    border_mode: Border = "constant",
    fill_value: Colour = 0,
    pixel_origin: str = "corner",
) -> Map:
    """As `warp_affine`, with a 3×3 `matrix`. `pixel_origin="center"` and `border_mode` have OpenCV's meanings."""
    _check_count(np.asarray(matrix), 3)
    one_of_these("border_mode", border_mode, *typing.get_args(Border))
    there, back = (affine_matrices(1, 0, half, 0, 1, half) for half in centre_offset(pixel_origin) * np.array([1, -1]))
    matrices = there @ _backward(np.reshape(matrix, (-1, 3, 3)), inverse_map) @ back
    stage = affine(matrices, interp_type, fill_value, _given_size(size))
    return stage._replace(function=_projective, border=border_mode)
