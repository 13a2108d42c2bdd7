"""Operators that need to know white refuse an image that has been taken out of its range."""

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional

from feedline import PipelineError, custom, fn, types
from tests.fn.checkers import assert_same, check, first_batch, given, noise

PIXELS = noise((9, 8, 3))
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def levels():
    return fn.decoders.image(fn.external_source(lambda: [PIXELS], layout="HWC", dtype=types.UINT8, shape=PIXELS.shape))


def normalised(images):
    return fn.crop_mirror_normalize(images, mean=255 * MEAN, std=255 * STD, output_layout="HWC")


OUT_OF_RANGE = {
    "crop_mirror_normalize": normalised,
    "as torchvision": lambda x: fn.crop_mirror_normalize(x / 255, mean=MEAN, std=STD, dtype=types.FLOAT16),
    "normalize": fn.normalize,
    "by rows": lambda x: fn.normalize(x, axis_names="W"),
    "per_image_standardization": fn.per_image_standardization,
    "by hand": lambda x: x / 127.5 - 1,
    "still bright": lambda x: x * 1.1,
    "noisy": lambda x: x + fn.random.normal(shape=PIXELS.shape),
    "shifted": lambda x: x + fn.random.normal(),
    "then moved": lambda x: fn.rotate(fn.flip(normalised(x))),
    "then chosen": lambda x: fn.one_of([normalised(x), fn.normalize(x)]),
    "floats of any range": lambda _: fn.crop_mirror_normalize(given([np.float32(PIXELS)], "HWC"), mean=0.5, std=0.2),
}
IN_RANGE = {
    "divided": lambda x: x / 255,
    "by std": lambda x: fn.crop_mirror_normalize(x, std=255, output_layout="HWC"),
    "restored": lambda x: normalised(x) * STD + MEAN,
    "by a node": lambda x: x / fn.random.uniform(values=[255.0]),
}


@pytest.mark.parametrize("step", OUT_OF_RANGE.values(), ids=OUT_OF_RANGE)
def test_the_graph_shows_it(step):
    images = step(levels())
    with pytest.raises(PipelineError, match="has been normalised"):
        fn.color_jitter(images)


@custom.kernel
def negative(image):
    return image.white - image.pixel


@pytest.mark.parametrize(
    "operator",
    [
        fn.sharpness,
        fn.invert,
        fn.solarize,
        fn.posterize,
        fn.autocontrast,
        fn.gamma_correction,
        fn.fog,
        fn.snow,
        negative,
    ],
)
def test_all_that_need_white_refuse(operator):
    with pytest.raises(PipelineError, match="has been normalised"):
        operator(normalised(levels()))


def test_a_policy_asks_for_bytes():
    with pytest.raises(PipelineError, match="needs uint8"):
        fn.rand_augment(normalised(levels()))


@pytest.mark.parametrize("step", IN_RANGE.values(), ids=IN_RANGE)
def test_floats_from_0_to_1_are_taken(step):
    wanted = functional.adjust_sharpness(torch.from_numpy(PIXELS).permute(2, 0, 1) / 255, 2)
    check(fn.sharpness(step(levels())), [wanted.permute(1, 2, 0).numpy()], 1e-4)


def test_what_needs_no_white_follows_normalising():
    images, wanted = normalised(levels()), np.float32((PIXELS / 255 - MEAN) / STD)
    check(fn.color_space_conversion(images), [wanted[..., ::-1]], 1e-5)
    assert set(first_batch(fn.noise.salt_and_pepper(images, prob=1)).ravel()) == {-1, 1}
    erased = first_batch(fn.random_erasing(images, value="random", p=1))
    assert 0 < np.mean(np.abs(erased - wanted) > 1e-4) < 0.5


def test_a_choice_between_ranges():
    unit = levels() / 255
    chosen = fn.cond(fn.random.coin_flip(probability=0), (unit - 0.5) * 2, fn.invert(unit))
    assert_same(first_batch(chosen), [np.float32(1 - PIXELS / 255)], 1e-6)


def test_a_threshold_in_levels_on_floats_up_to_1():
    with pytest.raises(PipelineError, match="for 8-bit levels"):
        fn.solarize(levels() / 255, threshold=128)
