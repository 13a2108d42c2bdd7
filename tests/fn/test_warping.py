"""Geometry that turns or bends."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import v2

from feedline import DataError, PipelineError, fn, types
from tests.fn import references as ref
from tests.fn.cases import warps
from tests.fn.cases.kinds import probed
from tests.fn.checkers import (
    applied,
    assert_close,
    assert_refused,
    assert_same,
    check,
    first_batch,
    given,
    noise,
    random_images,
)

IMAGES = random_images(8)
PERSPECTIVE = np.array([[1.3, 0.4, -21], [-0.3, 1.2, -9], [1e-3, 2e-3, 1]])
BORDERS = {
    "constant": "grid-constant",
    "replicate": "nearest",
    "reflect": "reflect",
    "reflect_101": "mirror",
    "wrap": "grid-wrap",
}


@pytest.mark.parametrize("kind", [types.INTERP_NN, types.INTERP_LINEAR, types.INTERP_CUBIC, types.INTERP_LANCZOS3])
def test_right_angles_only_move_pixels(kind):
    turns = range(-3, 5)
    node = fn.rotate(given(IMAGES, "HWC"), angle=90 * given(turns), interp_type=kind)
    check(node, [np.rot90(image, count) for image, count in zip(IMAGES, turns, strict=True)])


def test_the_canvas_is_dalis():
    """As DALI 2.4 gave them, for 51×50 pixels."""
    sizes = {44.99: (73, 72), 45: (72, 73), -45: (72, 73), 45.01: (72, 73), 135: (73, 72), 225: (73, 72), 315: (72, 73)}
    made = applied(fn.rotate, [noise((51, 50, 3))] * len(sizes), angle=given(list(sizes)))
    assert [image.shape[:2] for image in made] == list(sizes.values())


def test_the_canvas_holds_it_all_with_little_to_spare():
    angles = np.random.default_rng(0).uniform(-400, 400, 60)
    images = [np.ones((*(np.array(image.shape[:2]) + 20), 1), np.float32) for image in random_images(len(angles))]
    for image, angle, made in zip(images, angles, applied(fn.rotate, images, angle=given(angles)), strict=True):
        corners = cv2.boxPoints(((0, 0), image.shape[1::-1], angle))
        spare = made.shape[1::-1] - np.ptp(corners, axis=0)
        assert ((spare > -0.02) & (spare < 2)).all()
        assert made.sum() == pytest.approx(image.size, rel=0.01)


@pytest.mark.parametrize("angle", [7, -33, 140])
def test_a_photograph_turns_as_in_pillow(photographs, angle):
    def pillow(kind):
        return [np.asarray(Image.fromarray(image).rotate(angle, kind, fillcolor=(1, 2, 3))) for image in photographs]

    options = {"angle": angle, "keep_size": True, "fill_value": (1, 2, 3)}
    assert_close(applied(fn.rotate, photographs, interp_type=types.INTERP_NN, **options), pillow(0), strays=2e-3)
    # Along the edge we blend with the fill, as DALI and OpenCV do.
    assert_close(applied(fn.rotate, photographs, **options), pillow(Image.Resampling.BILINEAR), 1, strays=0.03)


def test_without_an_angle_each_sample_turns_by_up_to_30_degrees():
    cards = probed("rotate", [np.zeros((9, 9))] * 300, lambda x, y, _: (x, y, 0), keep_size=True)
    angles = [np.degrees(np.arctan2(*(card[4, 5] - card[4, 4])[1::-1])) for card in cards]
    assert stats.kstest(angles, "uniform", (-30, 60)).pvalue > 1e-3


@pytest.mark.parametrize("kind", [types.INTERP_CUBIC, types.INTERP_LANCZOS3])
def test_wide_filters_are_those_of_pillows_resize(kind):
    image = noise((20, 30, 3), np.float32)
    (made,) = applied(fn.warp_affine, [image], [0.4, 0, 0, 0, 0.5, 0], size=(40, 75), interp_type=kind)
    assert_same([made[8:-8, 8:-8]], [ref.resized(image, 40, 75, kind)[8:-8, 8:-8]], 0.01)


def test_random_matrices_forwards():
    matrices = np.random.default_rng(1).normal([[1, 0, 0], [0, 1, 0]], [0.3, 0.3, 9], (len(IMAGES), 2, 3))
    node = fn.warp_affine(given(IMAGES, "HWC"), given(matrices, fixed=True), inverse_map=False, fill_value=(9, 99, 199))
    backwards = map(cv2.invertAffineTransform, matrices)
    check(
        node, [ref.as_bytes(ref.projected(*pair, fill=(9, 99, 199))) for pair in zip(IMAGES, backwards, strict=True)], 1
    )


@pytest.mark.parametrize("border", BORDERS)
def test_borders(border):
    node = fn.warp_perspective(given(IMAGES, "HWC"), PERSPECTIVE, size=(90, 100), border_mode=border)
    check(
        node, [ref.as_bytes(ref.projected(image, PERSPECTIVE, (90, 100), mode=BORDERS[border])) for image in IMAGES], 1
    )


def test_centred_pixels_are_opencvs(photographs):
    made = applied(fn.warp_perspective, photographs, PERSPECTIVE, inverse_map=False, pixel_origin="center")
    assert_close(made, [cv2.warpPerspective(image, PERSPECTIVE, image.shape[1::-1]) for image in photographs], 2, 0.005)


def test_a_horizon_within_the_picture_shows_the_fill():
    matrix, image = [1, 0, 0, 0, 1, 0, 0, -1, 4.5], np.full((9, 40, 3), 200, np.uint8)
    assert (applied(fn.warp_perspective, [image], matrix, fill_value=7)[0][4:] == 7).all()


def test_remap_is_opencvs_and_shows_the_fill_for_wild_places():
    x, y = np.random.default_rng(0).integers(-8, 280, (2, 11, 37)).astype(np.float32) / 4
    expected = [cv2.remap(image, x, y, cv2.INTER_LINEAR, borderValue=(5, 5, 5)) for image in IMAGES]
    x[0, :4], y[1, :4] = [[np.nan, np.inf, -np.inf, 1e30]] * 2
    for image in expected:
        image[:2, :4] = 5
    check(fn.remap(given(IMAGES, "HWC"), given([x]), given([y]), pixel_origin="center", fill_value=5), expected, 1)


@pytest.mark.parametrize("count", [4, 5, 8])
def test_lens_correction_is_opencvs_undistort(photographs, count):
    camera, terms = (
        np.array([[150.0, 0, 70], [0, 140, 60], [0, 0, 1]]),
        np.array([-0.3, 0.1, 0.01, 0.02, 0.05, 0.1, -0.05, 0.2]),
    )
    made = applied(fn.lens_correction, photographs, camera_matrix=camera, distortion_coeffs=terms[:count])
    assert_close(made, [cv2.undistort(image, camera, terms[:count]) for image in photographs], 2, 0.005)


def test_the_usual_lens_is_about_the_middle():
    cameras = [(max(h, w), (w - 1) / 2, max(h, w), (h - 1) / 2) for h, w, _ in map(np.shape, IMAGES)]
    expected = [ref.as_bytes(warps.undistorted(*pair, (-0.3, 0, 0, 0))) for pair in zip(IMAGES, cameras, strict=True)]
    check(fn.lens_correction(given(IMAGES, "HWC")), expected, 1)


def displacements(name, count, side, **arguments):
    cards = probed(name, [np.zeros((side, side))] * count, lambda x, y, _: (x, y, 0), **arguments)
    return np.moveaxis(list(cards), -1, 1)[:, :2] - ref.grid(cards[0])


@pytest.mark.parametrize("degree", [1, 2, 3, 6])
def test_jitter_reads_each_neighbour_equally_often(degree):
    steps = np.int64(displacements("jitter", 2, 100, nDegree=degree)[..., 4:-4, 4:-4]) + degree // 2
    assert (steps.min(), steps.max()) == (0, degree - 1)
    assert degree == 1 or stats.chisquare(np.bincount((steps[:, 0] * degree + steps[:, 1]).ravel())).pvalue > 1e-3


@pytest.mark.parametrize(("alpha", "sigma"), [(50, 5), (20, 2)])
def test_elastic_is_as_strong_and_as_wide_as_torchvisions(alpha, sigma):
    def measures(fields):
        inner = np.array(fields)[..., 20:-20, 20:-20]
        along = [
            np.mean(inner[..., step:] * inner[..., :-step]) / inner.var() for step in (sigma, 2 * sigma, 5 * sigma)
        ]
        return inner.std(), [*along, inner.mean() / inner.std(), np.mean(inner[:, 0] * inner[:, 1]) / inner.var()]

    torch.manual_seed(0)
    draw = v2.ElasticTransform(float(alpha), float(sigma)).make_params
    theirs = measures(
        [draw([torch.zeros(3, 200, 200)])["displacement"][0].permute(2, 0, 1).numpy() * 100 for _ in range(12)]
    )
    ours = measures(displacements("elastic", 12, 200, alpha=alpha, sigma=sigma))
    assert ours[0] == pytest.approx(theirs[0], rel=0.06)
    assert ours[1] == pytest.approx(theirs[1], abs=0.1)


def test_a_singular_matrix_fails_its_sample():
    matrices = given(np.float32([[1, 0, 0, 0, 1, 0], [1, 2, 0, 2, 4, 0]]), fixed=True)
    with pytest.raises(DataError, match="sample 1: `matrix` has no inverse"):
        first_batch(fn.warp_affine(given(IMAGES, "HWC"), matrices, inverse_map=False), 2)


def test_maps_of_two_sizes_fail_their_sample():
    with pytest.raises(DataError, match="size"):
        applied(fn.remap, IMAGES, given([noise((4, 5), np.float32)]), given([noise((3, 5), np.float32)]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda images: fn.rotate(images, keep_size=True, size=9), "cannot be given together"),
        (lambda images: fn.rotate(images, fill_value=(1, 2)), "2 fill values"),
        (lambda images: fn.warp_affine(images, np.eye(3)), "2×3 numbers, not 9"),
        (lambda images: fn.warp_affine(images, np.zeros(6), inverse_map=False), "no inverse"),
        (lambda images: fn.warp_perspective(images, border_mode="mirror"), "`border_mode` must be one of"),
        (lambda images: fn.warp_perspective(images, pixel_origin="centre"), "`pixel_origin` must be one of"),
        (lambda images: fn.remap(images, images, images), "one channel of FLOAT"),
        (lambda images: fn.lens_correction(images, distortion_coeffs=[0.1]), "4, 5 or 8"),
        (lambda images: fn.lens_correction(images, camera_matrix=[1, 2, 3]), "4 or 9"),
        (lambda images: fn.jitter(images, nDegree=1.5), "whole number"),
        (lambda images: fn.elastic(images, sigma=0), "above 0"),
    ],
)
def test_mistakes(mistake, message):
    assert_refused(mistake, message)


@pytest.mark.parametrize(
    ("operator", "name", "value", "others"),
    [
        (fn.flip, "horizontal", np.nan, {}),
        (fn.flip, "vertical", np.nan, {}),
        (fn.crop_mirror_normalize, "mirror", np.nan, {}),
        (fn.crop_or_pad, "fill_values", np.nan, {"size": 80}),
        (fn.letterbox, "fill_values", np.nan, {"size": 80}),
        (fn.pad, "fill_value", np.nan, {}),
        (fn.resize, "size", np.inf, {}),
        (fn.resize, "resize_shorter", np.inf, {}),
        (fn.letterbox, "size", np.inf, {}),
        (fn.large_scale_jitter, "size", np.inf, {}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_numbers_that_are_none(operator, name, value, others):
    with pytest.raises(DataError, match=r"is not a number|must be finite"):
        applied(operator, IMAGES[:2], **{name: given([8.0, value])}, **others)
    with pytest.raises(PipelineError, match=r"is not a number|must be finite"):
        operator(given(IMAGES, "HWC"), **{name: value}, **others)
