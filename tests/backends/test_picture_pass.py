import numpy as np
import pytest

from feedline import DataError, fn, types
from tests.fn.checkers import assert_same, first_batch, given, noise
from tests.helpers import encode, run_on_files, write_files

WILD = [np.nan, np.inf, -np.inf, 1e300, -1e300, 2.0**63, 2.0**31, -(2.0**31)]
GRAPHS = {
    "resize": lambda images, value: fn.resize(images, size=value),
    "resize_shorter": lambda images, value: fn.resize(images, resize_shorter=value),
    "region": lambda images, value: fn.resize(images, size=4, roi_start=value, roi_end=3),
    "random_resized_crop": lambda images, value: fn.random_resized_crop(images, size=value),
    "crop": lambda images, value: fn.crop(images, crop=value, out_of_bounds_policy="pad"),
    "position": lambda images, value: fn.crop(images, crop=2, crop_pos_x=value),
    "center_crop": lambda images, value: fn.center_crop(images, crop=value),
    "slice": lambda images, value: fn.slice(images, start=value, shape=2),
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_wild_values_fail_their_sample(name):
    for value in WILD:
        with pytest.raises(DataError, match="sample 1: "):
            first_batch(GRAPHS[name](given([noise((6, 9, 3))], "HWC"), given([1.0, value])), 2)


def test_a_window_far_outside_is_all_fill():
    node = fn.slice(given([noise((6, 9, 3))], "HWC"), start=[-1e14, 1e14], shape=2, out_of_bounds_policy="pad")
    assert_same(first_batch(fn.flip(node)), [np.zeros((2, 2, 3), np.uint8)])


def test_an_image_without_pixels_is_an_error():
    with pytest.raises(DataError, match="no pixels"):
        first_batch(fn.flip(given([np.zeros((0, 4, 3), np.uint8)], "HWC")))


def test_samples_may_differ_in_channels(tmp_path):
    images = [noise((5, 9, channels)) for channels in (3, 1, 4)]
    paths = write_files(tmp_path, [encode(image.squeeze(), "PNG") for image in images])

    def normalised(mean):
        return lambda files: fn.crop_mirror_normalize(fn.decoders.image(files, output_type=types.ANY_DATA), mean=mean)

    assert_same(run_on_files(paths, normalised(9)), [image.transpose(2, 0, 1) - np.float32(9) for image in images])
    with pytest.raises(DataError, match=r"0001.* 1 channel\(s\), but 3 values"):
        run_on_files(paths, normalised([1, 2, 3]))
