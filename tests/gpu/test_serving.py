import numpy as np

from feedline import ItemError, fn
from tests.helpers import encode, picture, pillow_rgb, pipeline_of


def test_each_item_gets_its_own_answer_on_the_device(device):
    files = [encode(picture(16, 24, seed)) for seed in range(2)]
    images = fn.crop(fn.decoders.image(fn.external_source(name="files"), device="mixed"), crop=(16, 24))
    results = pipeline_of(images, images.cpu(), device_id=0).run_each(files=[files[0], b"bad", files[1]])
    assert isinstance(results[1], ItemError)
    for (on_device, on_host), file in zip(results[::2], files, strict=True):
        assert on_device.shape == on_host.shape and not isinstance(on_device, np.ndarray)
        np.testing.assert_array_equal(on_host, pillow_rgb(file))
