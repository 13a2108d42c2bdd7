import numpy as np
import pytest

from feedline import fn
from tests.helpers import picture, pipeline_of, samples_of


def standardized(images):
    return samples_of(pipeline_of(fn.per_image_standardization(fn.readers.arrays(images, layout="HWC"))))[0]


def reference(image):
    image = image.astype(np.float64)
    return (image - image.mean()) / max(image.std(), image.size**-0.5)


def test_tensorflows_own_example():
    (image,) = standardized(np.tile(np.uint8([0, 1, 2]), (1, 32, 32, 1)))
    assert image.dtype == np.float32 and np.allclose(image, [-1.225, 0, 1.225], atol=1e-3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_odd_flat_and_large_images(dtype):
    nearly_white = np.full((300, 301, 3), 255)
    nearly_white[0, :9] = 0
    images = [each.astype(dtype) for each in (picture(1, 1), picture(7, 5), np.full((4, 4, 3), 9), nearly_white)]
    for found, image in zip(standardized(images), images, strict=True):
        np.testing.assert_allclose(found, reference(image), atol=1e-4)


def test_padding_counts_as_in_the_cifar_recipe():
    image = picture(32, 32)
    padded = fn.crop_or_pad(fn.readers.arrays(image[np.newaxis]), size=(40, 29))
    ((found,),) = samples_of(pipeline_of(fn.per_image_standardization(padded)))
    np.testing.assert_allclose(found, reference(np.pad(image[:, 1:30], [(4, 4), (0, 0), (0, 0)])), atol=1e-4)
