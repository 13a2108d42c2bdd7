"""Reading between pixels and outside the picture."""

import functools

import numpy as np
import pytest
from PIL import Image

from feedline import types
from feedline.graph.stages import Map, Size
from tests.fn.checkers import assert_same, noise
from tests.formulas.support import FORMS, PADS, images_of, run_stage

NN, LINEAR, CUBIC, LANCZOS = types.INTERP_NN, types.INTERP_LINEAR, types.INTERP_CUBIC, types.INTERP_LANCZOS3
WEIGHTS = {
    NN: lambda away: (away <= 0.5) * 1.0,
    LINEAR: lambda away: np.maximum(1 - away, 0),
    CUBIC: lambda t: np.where(t < 1, 1.5 * t**3 - 2.5 * t**2 + 1, (-0.5 * t**3 + 2.5 * t**2 - 4 * t + 2) * (t < 2)),
    LANCZOS: lambda away: np.sinc(away) * np.sinc(away / 3) * (away < 3),
}
SHAPES, FILL = [(1, 1, 3), (2, 5, 3), (9, 1, 3), (12, 17, 3)], [9, 99, 199]
# Odd 32nds of a pixel, which OpenCV's tables hold exactly and which are never halfway.
POINTS = np.float32(np.random.default_rng(0).integers(-400, 700, (19, 23, 2)) / 16 + 1 / 32)


def looked_up(image, x, y, other):
    return other.pixel


def sampled(images, kind, border, points=POINTS, layout="HWC"):
    size = Size(*np.float64(points.shape[:2]).reshape(2, 1))
    fill = np.float64([FILL[: images[0].shape[2]] if images[0].shape[2] <= 3 else [5]])
    stage = Map(looked_up, interp_type=kind, border=border, fill=fill, size=size)
    return run_stage(stage, images, layout, [points] * len(images))


def by_definition(image, kind, border):
    padded = np.pad(np.float64(image) - FILL, [(50, 50), (50, 50), (0, 0)], PADS[border]) + FILL
    across, down = (
        WEIGHTS[kind](np.abs(POINTS[..., axis, np.newaxis] - (np.arange(padded.shape[1 - axis]) - 49.5)))
        for axis in range(2)
    )
    total = np.einsum("yxr,yxc,rcv->yxv", down, across, padded, optimize=True)
    return total / (down.sum(axis=2) * across.sum(axis=2))[..., np.newaxis]


@pytest.mark.parametrize("border", PADS)
@pytest.mark.parametrize("kind", WEIGHTS)
def test_against_the_filters_definitions(kind, border):
    images = [noise(shape) for shape in SHAPES]
    expected = [np.rint(by_definition(image, kind, border)).clip(0, 255).astype(np.uint8) for image in images]
    assert_same(sampled(images, kind, border), expected, kind is not NN)


@pytest.mark.parametrize("border", PADS)
@pytest.mark.parametrize("kind", [NN, LINEAR])  # its cubic and its Lanczos are other curves
def test_against_opencv(kind, border):
    cv2 = pytest.importorskip("cv2")
    images = [noise(shape, np.float32) for shape in SHAPES]
    remap = functools.partial(cv2.remap, borderMode=getattr(cv2, f"BORDER_{border.upper()}"), borderValue=FILL)
    flag = cv2.INTER_NEAREST if kind is NN else cv2.INTER_LINEAR
    assert_same(sampled(images, kind, border), [remap(image, POINTS - 0.5, None, flag) for image in images], 2e-3)


@pytest.mark.parametrize(("kind", "name"), [(CUBIC, "BICUBIC"), (LANCZOS, "LANCZOS")])
def test_enlarging_against_pillow(kind, name):
    image, points = noise((12, 12, 1), np.float32), np.float32(np.dstack(np.indices((30, 30))[::-1]) + 0.5) * 0.4
    expected = np.asarray(Image.fromarray(image[..., 0]).resize((30, 30), Image.Resampling[name]))
    np.testing.assert_allclose(
        sampled([image], kind, "replicate", points)[0][8:-8, 8:-8, 0], expected[8:-8, 8:-8], 0, 0.01
    )


@pytest.mark.parametrize("dtype", ["bool", "int32", "uint32", "int64", "float64"])
def test_the_nearest_pixel_of_any_type_keeps_its_bits(dtype):
    image = noise((12, 17, 1), dtype)
    x, y = np.floor(POINTS).astype(int).transpose(2, 0, 1)
    expected = np.pad(image, [(50, 50), (50, 50), (0, 0)], constant_values=FILL[0])[y + 50, x + 50]
    assert_same(sampled([image], NN, "constant"), [expected])


WILD = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 2.0**24, 1e6, -1e6]
WILD_POINTS = np.float32(np.dstack(np.meshgrid([*WILD, 0.5], [*WILD, 0.5])))


@pytest.mark.parametrize("kind", WEIGHTS)
def test_wild_points_show_the_fill(kind):
    for made in sampled([noise(shape) for shape in SHAPES], kind, "constant", WILD_POINTS):
        assert (made.reshape(-1, 3)[:-1] == FILL).all()


def test_wild_points_stay_within_the_picture():
    """A flat one shows whether anything but its own pixels was read."""
    for number, (dtype, channels, layout) in enumerate(FORMS):
        flat = [np.full_like(image, 77) for image in images_of(dtype, channels)]
        for step, border in enumerate(list(PADS)[1:]):
            made = sampled(flat, list(WEIGHTS)[(number + step) % 3], border, WILD_POINTS, layout)
            assert_same(made, [np.full_like(each, 77) for each in made], 1e-3)
