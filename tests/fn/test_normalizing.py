import numpy as np
import pytest

from feedline import DataError, PipelineError, fn, types
from tests.fn import references as ref
from tests.fn.checkers import check, first_batch, given, noise

IMAGES = [noise((7, 10, 3)), noise((9, 21, 3), seed=1)]


def floats(arrays):
    return [array.astype(np.float32) for array in arrays]


def test_scale_shift_and_each_samples_own_values():
    means = np.float32([[1, 2, 3], [40, 50, 60]])
    own = {"mean": given(means, fixed=True), "std": given([2, 4]), "mirror": given([0, 1])}
    node = fn.crop_mirror_normalize(given(IMAGES, "HWC"), scale=3, shift=1, output_layout=types.NHWC, **own)
    check(node, floats([3 * (IMAGES[0] - means[0]) / 2 + 1, 3 * (IMAGES[1][:, ::-1] - means[1]) / 4 + 1]), 1e-4)


def test_the_fill_is_not_normalised_and_an_added_channel_is_zero():
    outside = {"out_of_bounds_policy": "pad", "fill_values": [-1, -2, -3]}
    node = fn.crop_mirror_normalize(given(IMAGES, "HWC"), crop=(11, 12), mean=100, pad_output=True, **outside)
    windows = [ref.cropped(image - np.float32(100), 11, 12, fill=[-1, -2, -3]) for image in IMAGES]
    check(node, [np.pad(window.transpose(2, 0, 1), [(0, 1), (0, 0), (0, 0)]) for window in windows])


@pytest.mark.parametrize("layout", ["HWC", ""])
@pytest.mark.parametrize(
    ("arguments", "reference"),
    [
        ({}, lambda x: (x - x.mean()) / x.std()),
        ({"ddof": 1, "scale": 2, "shift": 3}, lambda x: 2 * (x - x.mean()) / x.std(ddof=1) + 3),
        ({"axes": [0, 1]}, lambda x: (x - x.mean((0, 1))) / x.std((0, 1))),
        ({"axis_names": "W"}, lambda x: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)),
        ({"mean": 100}, lambda x: (x - 100) / np.sqrt(((x - 100) ** 2).mean())),
        ({"mean": [1, 2, 3]}, lambda x: (x - [1, 2, 3]) / np.sqrt(((x - [1, 2, 3]) ** 2).mean((0, 1)))),
        ({"stddev": [[[2, 3, 4]]]}, lambda x: (x - x.mean((0, 1))) / [2, 3, 4]),
        ({"mean": 1, "stddev": 2, "epsilon": 5}, lambda x: (x - 1) / 3),
        ({"mean": [given([1]), 2, 3], "stddev": 2}, lambda x: (x - [1, 2, 3]) / 2),
    ],
)
def test_normalize(arguments, reference, layout):
    check(fn.normalize(given(IMAGES, layout), **arguments), floats(reference(x.astype(float)) for x in IMAGES), 1e-4)


def test_a_list_goes_with_the_channels_wherever_they_lie():
    node = fn.normalize(given([IMAGES[0].transpose(2, 0, 1)], "CHW"), mean=ref.MEAN, stddev=ref.STD)
    check(node, [ref.standardised(IMAGES[0]).transpose(2, 0, 1)], 1e-5)


def test_over_the_batch():
    pixels = np.concatenate([image.reshape(-1, 3) for image in IMAGES])
    expected = floats((image - pixels.mean(0)) / pixels.std(0) for image in IMAGES)
    check(fn.normalize(given(IMAGES, "HWC"), axis_names="HW", batch=True), expected, 1e-4)


@pytest.mark.parametrize("layout", ["HWC", ""])
def test_where_nothing_varies_the_result_is_the_shift(layout):
    node = fn.normalize(given([np.full((2, 3, 3), 9, np.uint8)], layout), shift=128, dtype=types.UINT8)
    check(node, [np.full((2, 3, 3), 128, np.uint8)])


@pytest.mark.filterwarnings("error")
def test_an_empty_sample_stays_empty():
    check(
        fn.normalize(given([np.zeros((0, 4)), np.zeros((2, 0))]), axes=[0]),
        floats([np.zeros((0, 4)), np.zeros((2, 0))]),
    )


@pytest.mark.parametrize(
    "before",
    [
        lambda images: images,
        lambda images: fn.resize(images, size=8),
        lambda images: fn.cast(images, dtype=types.FLOAT),
        lambda images: fn.cond(fn.random.coin_flip(), images, fn.flip(images)),
    ],
)
def test_a_mean_for_unit_pixels_is_refused_on_levels(before):
    images = before(fn.decoders.image(fn.readers.file(files=["a.jpg"])[0]))
    with pytest.raises(PipelineError, match="Multiply both by 255"):
        fn.crop_mirror_normalize(images, mean=ref.MEAN / 255, std=ref.STD / 255)
    with pytest.raises(PipelineError, match="Multiply both by 255"):
        fn.normalize(images, mean=0.5, stddev=0.5)
    assert fn.normalize(images / 255, mean=0.5, stddev=0.5).spec.dtype == np.float32


@pytest.mark.parametrize(
    "arguments", [{"std": 0}, {"mean": [1, 2]}, {"output_layout": "WHC"}, {"dtype": types.INT64}], ids=str
)
def test_wrong_arguments(arguments):
    with pytest.raises(PipelineError, match="crop_mirror_normalize"):
        fn.crop_mirror_normalize(given(IMAGES, "HWC"), **arguments)


@pytest.mark.parametrize("layout", ["HWC", ""])
def test_each_samples_deviation_must_be_positive(layout):
    with pytest.raises(DataError, match="more than 0"):
        first_batch(fn.normalize(given(IMAGES, layout), mean=0, stddev=given([1.0, 0.0])), 2)
