"""A scheduled size comes as one tensor from every adapter that is asked for it."""

import importlib

import numpy as np
import pytest

from feedline import DataError, fn, pipeline_def

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 9, 9, 3), np.uint8)


@pipeline_def(batch_size=4, seed=0)
def growing():
    images = fn.readers.arrays(IMAGES)
    return fn.crop(images, crop=fn.schedule({0: 5, 1: 7})), fn.crop(images, crop=fn.sample.index() + 1)


def adapter_of(framework):
    pytest.importorskip({"tf": "tensorflow", "pytorch": "torch"}.get(framework, framework))
    module = importlib.import_module(f"feedline.plugin.{framework}")
    return module.FeedlineDataset if framework == "tf" else module.FeedlineLoader


@pytest.mark.parametrize("framework", ["pytorch", "jax", "tf"])
def test_one_tensor_in_each_epoch(framework):
    loader = adapter_of(framework)(growing(), ragged={0: False})
    for margin in (2, 1):
        ((images, uneven),) = loader
        assert images.shape == (4, 9 - 2 * margin, 9 - 2 * margin, 3)
        np.testing.assert_array_equal(images, IMAGES[:, margin:-margin, margin:-margin])
        assert [len(list(sample)) for sample in uneven] == [1, 2, 3, 4]


@pytest.mark.parametrize("framework", ["pytorch", "jax"])
def test_samples_that_do_differ(framework):
    with pytest.raises(DataError, match="output 1 differ in shape"):
        next(iter(adapter_of(framework)(growing(), ragged=False)))


def test_channels_last():
    images, _ = next(iter(adapter_of("pytorch")(growing(), channels_last=True, ragged=(False, True))))
    assert (images.shape, images.stride(1)) == ((4, 3, 5, 5), 1)
