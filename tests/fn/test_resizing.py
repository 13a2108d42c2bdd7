import numpy as np
import pytest

from feedline import PipelineError, fn, types
from tests.fn import references as ref
from tests.fn.checkers import assert_same, check, first_batch, given, noise
from tests.helpers import picture, pillow_rgb, run_on_files


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"size": 20}, (20, 20)),
        ({"size": (14, 9)}, (14, 9)),
        ({"size": (14.4, 8.6)}, (14, 9)),
        ({"size": (14, 0)}, (14, 20)),
        ({"resize_x": 5}, (3, 5)),
        ({"resize_x": 1}, (1, 1)),
        ({"resize_y": 4}, (4, 5)),
        ({"resize_x": 3, "resize_y": 30}, (30, 3)),
        ({"resize_x": 20, "mode": "stretch"}, (7, 20)),
        ({"resize_shorter": 9}, (9, 12)),
        ({"resize_longer": 25}, (17, 25)),
        ({"size": (20, 20), "mode": "not_larger"}, (14, 20)),
        ({"size": (7, 100), "mode": "not_larger"}, (7, 10)),
        ({"size": (14, 5), "mode": "not_smaller"}, (14, 20)),
        ({"size": (20, 30), "max_size": 15}, (15, 15)),
        ({"size": (20, 30), "max_size": (25, 15)}, (20, 15)),
        ({"resize_x": 20, "max_size": 10}, (10, 10)),
        ({"resize_shorter": 14, "max_size": 10}, (7, 10)),
        ({"resize_shorter": 14, "max_size": 100}, (14, 20)),
    ],
    ids=str,
)
@pytest.mark.parametrize("fixed", [False, True])
def test_ways_to_give_the_size(arguments, expected, fixed):
    image = noise((7, 10, 3))
    check(fn.resize(given([image], "HWC", fixed=fixed), **arguments), [ref.resized(image, *expected)], 1)


@pytest.mark.parametrize("max_size", [None, 61])
def test_the_shorter_side_rounds_as_in_torchvision(max_size):
    sizes = np.random.default_rng(0).integers(20, 300, (300, 2)).tolist()
    images = given([np.zeros(size, np.uint8) for size in sizes], "HW")
    batch = first_batch(fn.resize(images, resize_shorter=40, max_size=max_size), len(sizes))
    assert [image.shape for image in batch] == [ref.shorter_side_size(*size, 40, max_size) for size in sizes]


def size_pairs():
    random = np.random.default_rng(1)
    extremes = [(4000, 9, 3, 9), (9, 4000, 9, 3), (900, 700, 2, 3), (1, 1, 30, 41), (2, 3, 200, 190), (50, 60, 50, 60)]
    lines = [(1, 300, 1, 41), (300, 1, 41, 1), (1, 50, 9, 120), (70, 90, 1, 1), (70, 90, 1, 200), (70, 90, 200, 1)]
    return extremes + lines + np.exp(random.uniform(0, 5.5, (120, 4))).astype(int).tolist()


@pytest.mark.parametrize("kind", ref.FILTERS)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_filters_match_pillow(kind, channels):
    pairs = size_pairs()
    images = [noise((*pair[:2], channels), seed=seed) for seed, pair in enumerate(pairs)]
    node = fn.resize(given(images, "HWC"), size=given([pair[2:] for pair in pairs], fixed=True), interp_type=kind)
    expected = [ref.resized(image, *pair[2:], kind) for image, pair in zip(images, pairs, strict=True)]
    assert_same(first_batch(node, len(pairs)), expected, kind is not types.INTERP_NN)


@pytest.mark.parametrize("kind", ref.FILTERS)
@pytest.mark.parametrize("before", [True, False])
def test_mirrors(kind, before):
    pairs = size_pairs()[3:60]
    images = [noise((*pair[:2], 3), seed=seed) for seed, pair in enumerate(pairs)]
    signs = [[(-1, 1), (1, -1), (-1, -1)][number % 3] for number in range(len(pairs))]
    flags, size = given(signs, fixed=True) < 0, given([pair[2:] for pair in pairs], fixed=True)
    steps = [
        lambda node: fn.flip(node, vertical=flags[0], horizontal=flags[1]),
        lambda node: fn.resize(node, size=size, interp_type=kind),
    ][:: 1 if before else -1]
    expected = [
        ref.resized(image[::y, ::x], *pair[2:], kind) if before else ref.resized(image, *pair[2:], kind)[::y, ::x]
        for image, pair, (y, x) in zip(images, pairs, signs, strict=True)
    ]
    check(steps[1](steps[0](given(images, "HWC"))), expected, kind is not types.INTERP_NN)


def test_a_negative_size_mirrors():
    image = picture(40, 50)
    check(fn.resize(given([image], "HWC"), size=(-21, 33)), [ref.resized(image, 21, 33)[::-1]], 1)
    check(fn.resize(given([image], "HWC"), resize_x=-25), [ref.resized(image, 20, 25)[:, ::-1]], 1)


@pytest.mark.parametrize("kind", ref.FILTERS)
def test_a_region_is_pillows_box(kind):
    image = picture(40, 50)
    node, expected = given([image], "HWC"), ref.resized(image, 17, 60, kind, box=(12.5, 5, 37.5, 30))
    size = {"size": (17, 60), "interp_type": kind}
    check(fn.resize(node, roi_start=(5, 12.5), roi_end=(30, 37.5), **size), [expected], 1)
    check(fn.resize(node, roi_start=(0.125, 0.25), roi_end=(0.75, 0.75), roi_relative=True, **size), [expected], 1)
    check(fn.resize(node, roi_start=(5, 37.5), roi_end=(30, 12.5), **size), [expected[:, ::-1]], 1)


def test_each_axis_has_the_filter_for_its_direction():
    image = picture(40, 10)
    node = fn.resize(given([image], "HWC"), size=(15, 33), min_filter=types.INTERP_CUBIC, mag_filter=types.INTERP_NN)
    check(node, [ref.resized(ref.resized(image, 15, 10, types.INTERP_CUBIC), 15, 33, types.INTERP_NN)], 1)


@pytest.mark.parametrize("factor", [2, 4, 6])
def test_without_antialiasing_only_the_middle_pixels_count(factor):
    image = noise((9 * factor, 21 * factor, 3))
    middle = image.reshape(9, factor, 21, factor, 3)[:, factor // 2 - 1 :, :, factor // 2 - 1 :][:, :2, :, :2]
    expected = np.rint(middle.mean(axis=(1, 3))).astype(np.uint8)
    check(fn.resize(given([image], "HWC"), size=(9, 21), antialias=False), [expected], 1)


@pytest.mark.parametrize("kind", ref.FILTERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-3), ("float16", 0.5), ("uint16", 1), ("int16", 1)])
def test_deeper_types(kind, dtype, tolerance):
    pairs = size_pairs()[:40]
    images = [noise((*pair[:2], 3), dtype, seed) for seed, pair in enumerate(pairs)]
    expected = [ref.resized(image, *pair[2:], kind) for image, pair in zip(images, pairs, strict=True)]
    if "int" in dtype:
        expected = [np.rint(image).clip(np.iinfo(dtype).min, np.iinfo(dtype).max) for image in expected]
    node = fn.resize(given(images, "HWC"), size=given([pair[2:] for pair in pairs], fixed=True), interp_type=kind)
    assert_same(first_batch(node, len(pairs)), [image.astype(dtype) for image in expected], tolerance)


@pytest.mark.parametrize("size", [(13, 17), (40, 50), (90, 111)])
def test_nan_reaches_only_the_pixels_that_read_it(size):
    image = noise((40, 50), np.float32)
    image[20, 31] = image[0, 49] = np.nan
    check(fn.resize(given([image], "HW"), size=size), [ref.resized(image, *size)], 1e-3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_channels_first(dtype):
    image = picture(45, 61).astype(dtype)
    node = fn.resize(given([image.transpose(2, 0, 1)], "CHW"), size=(20, 70))
    check(node, [ref.resized(image, 20, 70).transpose(2, 0, 1)], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no size is given"),
        ({"size": 4, "resize_x": 4}, "cannot be given together"),
        ({"size": (1, 2, 3)}, "one number or 2"),
        ({"size": 4, "mode": "fit"}, "`mode` must be"),
        ({"size": 4, "roi_start": (0, 0)}, "given together"),
        ({"resize_shorter": 4, "max_size": 0}, "`max_size`"),
        ({"size": float("inf")}, "must be finite"),
        ({"size": float("nan")}, "not a number"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_wrong_arguments(arguments, message):
    with pytest.raises(PipelineError, match=message):
        fn.resize(given([picture(5, 5)], "HWC"), **arguments)


def test_the_validation_recipe_on_real_photographs(data):
    paths = sorted((data / "imagenet").glob("*/*"))[::4]

    def recipe(encoded):
        return fn.crop(fn.resize(fn.decoders.image(encoded), resize_shorter=256), crop=224)

    def reference(image):
        return ref.centre_cropped(ref.resized(image, *ref.shorter_side_size(*image.shape[:2], 256)), 224, 224)

    assert_same(run_on_files(paths, recipe), [reference(pillow_rgb(path)) for path in paths], 1)


def random_windows(height, width, count, **arguments):
    """Top, left, height and width, read from a picture of coordinates that is enlarged without filtering."""
    grid = np.moveaxis(np.indices((height, width), np.uint8), 0, -1)
    node = fn.random_resized_crop(given([grid], "HWC"), size=(height, width), interp_type=types.INTERP_NN, **arguments)
    batch = first_batch(node, count).astype(int)
    return np.concatenate([batch[:, 0, 0], batch[:, -1, -1] - batch[:, 0, 0] + 1], axis=1)


def test_random_windows_are_distributed_as_in_torchvision():
    random = np.random.default_rng(0)
    expected = [ref.random_window(45, 60, lambda _: random.random()) for _ in range(4000)]
    made = random_windows(45, 60, 4000)
    quantiles = [np.quantile(windows, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0) for windows in (made, expected)]
    np.testing.assert_allclose(*quantiles, atol=2)


@pytest.mark.parametrize(("size", "expected"), [((6, 200), [0, 96, 6, 8]), ((200, 6), [96, 0, 8, 6])])
def test_if_no_window_fits_the_middle_is_taken(size, expected):
    assert random_windows(*size, 5, random_area=(0.5, 1)).tolist() == [expected] * 5


def test_one_number_stands_for_a_range():
    windows = random_windows(40, 40, 50, random_area=np.float32(0.25), random_aspect_ratio=1)
    assert (windows[:, 2:] == 20).all()


@pytest.mark.parametrize(
    "arguments",
    [{"random_area": (0, 1)}, {"random_aspect_ratio": (2, 1)}, {"num_attempts": 0}, {"num_attempts": 10**9}],
    ids=str,
)
def test_wrong_ranges(arguments):
    with pytest.raises(PipelineError, match=next(iter(arguments))):
        fn.random_resized_crop(given([picture(5, 5)], "HWC"), size=4, **arguments)
