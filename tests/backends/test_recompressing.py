import io
import itertools
import mmap

import numpy as np
import pytest
from PIL import Image

from feedline.backends.cpu.recompressing import RECOMPRESS, recompress
from feedline.core.memory import address_of
from feedline.core.planes import DONE, NEEDS_ROOM
from feedline.core.scratch import Scratch
from tests.fuzz import guards
from tests.helpers import encode, picture, pillow_rgb


def call(shape, planar, quality, source, target, scratch):
    job = np.array([(*shape, planar, quality)], RECOMPRESS)
    return recompress(address_of(job), source, target, scratch.address)


def round_trip(image, quality):
    saved = encode(image[..., 0] if image.shape[2] == 1 else image, quality=quality, subsampling="4:2:0")
    return np.asarray(Image.open(io.BytesIO(saved))).reshape(image.shape)


def check(image, quality, planar=False):
    source = np.ascontiguousarray(image.transpose(2, 0, 1) if planar else image)
    target = np.empty_like(source)
    assert call(image.shape, planar, quality, address_of(source), address_of(target), Scratch()) == DONE
    result = target.transpose(1, 2, 0) if planar else target
    np.testing.assert_array_equal(result, round_trip(image, quality), err_msg=f"{image.shape} at quality {quality}")


@pytest.mark.parametrize(("channels", "planar"), [(3, False), (3, True), (1, False), (1, True)])
def test_every_small_size_has_pillows_pixels(channels, planar):
    random = np.random.default_rng(0)
    for size in itertools.product([*range(1, 20), 31, 32, 33, 49], [*range(1, 20), 23, 24, 25, 32, 33, 65, 89]):
        check(random.integers(0, 256, (*size, channels), np.uint8), int(random.integers(1, 101)), planar)


def test_every_quality_has_pillows_pixels_even_for_the_harshest_images():
    random = np.random.default_rng(1)
    for quality in range(1, 101):
        check(picture(67, 93, quality), quality)
        for side in (1, 2, 4, 8):
            squares = 255 * random.integers(0, 2, (64 // side, 64 // side, 3), np.uint8)
            check(squares.repeat(side, 0).repeat(side, 1), quality)
            check(squares.repeat(side, 0).repeat(side, 1)[..., :1], quality)


def test_photographs_have_pillows_pixels(data):
    paths = sorted(data.glob("imagenet/*/*"))[:20]
    assert paths
    for number, path in enumerate(paths):
        check(pillow_rgb(path), 5 * number + 5)


@pytest.mark.parametrize("at_end", [False, True])
def test_only_the_images_own_bytes_are_touched(at_end):
    sources, targets = guards.guarded(1), guards.guarded(1)
    for *shape, planar in itertools.product((1, 2, 17), (1, 4, 15, 16, 17, 47), (1, 3), (False, True)):
        image = np.full(shape, 77, np.uint8)
        source, target = (guards.place(memory, image.tobytes(), at_end) for memory in (sources, targets))
        assert call(shape, planar, 100, source, target, Scratch()) == DONE
        start = guards.SLOT - image.size if at_end else mmap.PAGESIZE
        assert (targets[start : start + image.size] == 77).all()


def test_it_asks_for_room_before_writing():
    image, scratch = np.full((1, 100_000, 3), 77, np.uint8), Scratch()
    target = np.zeros_like(image)
    assert call(image.shape, False, 100, address_of(image), address_of(target), scratch) == NEEDS_ROOM
    assert not target.any()
    scratch.grow()
    assert call(image.shape, False, 100, address_of(image), address_of(target), scratch) == DONE
    np.testing.assert_array_equal(target, image)
