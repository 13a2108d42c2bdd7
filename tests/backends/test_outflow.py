"""A batch that is written past the CPU's caches has the bytes of one that is not, wherever its samples start."""

import numpy as np
import pytest

from feedline import fn
from feedline.backends.cpu import stage_links
from tests.fn.checkers import assert_same, check, first_batch, given, noise

SIZES = [(5, 86), (1, 300), (9, 85), (3, 1), (7, 257), (2, 128), (6, 1500), (4, 320)]
KINDS = [("HWC", "uint8"), ("CHW", "uint8"), ("HWC", "float32"), ("CHW", "int64")]


@pytest.fixture(params=[0, 1 << 60], ids=["streamed", "in place"], autouse=True)
def threshold(request, monkeypatch):
    monkeypatch.setattr(stage_links, "STREAMING_BYTES", request.param)


def laid_out(images, layout):
    return [np.moveaxis(image, -1, 0) if layout == "CHW" else image for image in images]


def erased(image):
    image = image.copy()
    image[1:4, 40:140], image[:2, :50] = 9, 9
    return image


def rectangles(images):
    return fn.erase(images, anchor=[1, 40, 0, 0], shape=[3, 100, 2, 50], fill_value=9)


CHANGES = {
    "upside down": (lambda x: fn.flip(x, horizontal=False, vertical=True), lambda x: x[::-1]),
    "pad": (
        lambda x: fn.pad_to_multiple(x, multiple=7, fill_values=5),
        lambda x: np.pad(x, [(0, -x.shape[0] % 7), (0, -x.shape[1] % 7), (0, 0)], constant_values=5),
    ),
    "erase": (rectangles, erased),
    "in a chain": (lambda x: fn.flip(rectangles(fn.flip(x))), lambda x: erased(x[:, ::-1])[:, ::-1]),
}


@pytest.mark.parametrize(("layout", "dtype"), KINDS)
@pytest.mark.parametrize(("change", "by_hand"), CHANGES.values(), ids=CHANGES)
def test_moves_and_pastes(layout, dtype, change, by_hand):
    images = [noise((*size, 3), dtype, seed) for seed, size in enumerate(SIZES)]
    check(change(given(laid_out(images, layout), layout)), laid_out(map(by_hand, images), layout))


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_tiles_that_hide_the_whole_picture(layout):
    images = [noise((9, 301, 3), seed=seed) for seed in range(4)]
    windows = [3, 1, 100, 4, 0, 2, 201, 4, 7, 0, 100, 5, 50, 4, 201, 5]
    tiled = fn.ricap(given(laid_out(images, layout), layout), permutation=[3, 2, 1, 0], crop_rois=windows)
    top = np.hstack([images[3][1:5, 3:103], images[2][2:6, :201]])
    bottom = np.hstack([images[1][:5, 7:107], images[0][4:, 50:251]])
    assert_same(first_batch(tiled, 4), laid_out([np.vstack([top, bottom])] * 4, layout))
