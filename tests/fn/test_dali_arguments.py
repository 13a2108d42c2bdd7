"""What a pipeline written for DALI passes."""

import cv2
import numpy as np
import pytest

from feedline import Pipeline, fn, types
from tests.fn.checkers import applied, assert_refused, assert_same, check, first_batches, given, noise
from tests.helpers import pipeline_of

IMAGE = noise((20, 30, 3))


def test_a_warp_to_floats_does_not_round_and_fills_in_that_type():
    matrix = np.float32([[1, 0, 0.5], [0, 1, -2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    wanted = cv2.warpAffine(np.float32(IMAGE), matrix, (30, 20), flags=flags, borderValue=(-1, -1, -1))
    check(fn.warp_affine(given([IMAGE], "HWC"), matrix, fill_value=-1, dtype=types.FLOAT), [wanted], 1e-3)


def test_a_warp_to_bytes_rounds_and_saturates():
    image = noise((20, 30, 3), np.float32) * 2
    wanted = np.uint8(np.clip(np.rint(np.rot90(image)), 0, 255))
    check(fn.rotate(given([image], "HWC"), angle=90, interp_type=types.INTERP_NN, dtype=types.UINT8), [wanted])


def test_a_mask_keeps_its_type_and_samples_passed_over_do_not():
    sample = {"image": given([IMAGE], "HWC"), "mask": fn.as_mask(given([IMAGE[..., :1]], "HWC"))}
    turned = fn.rotate(sample, angle=180, p=given([1, 0]), dtype=types.FLOAT16)
    images, masks = first_batches(turned["image"], turned["mask"], count=2)
    assert_same(images, np.float16([IMAGE[::-1, ::-1], IMAGE]))
    assert_same(masks, [IMAGE[::-1, ::-1, :1], IMAGE[..., :1]])


def test_dtype_of_crops_and_resizes():
    padded = np.pad(np.float32(IMAGE), ((1, 1), (1, 1), (0, 0)), constant_values=-1)
    outside = {"out_of_bounds_policy": "pad", "fill_values": -1, "dtype": types.FLOAT}
    assert_same(applied(fn.crop, [IMAGE], crop=(22, 32), **outside), [padded])
    assert_same(applied(fn.slice, [IMAGE], start=(-1, -1), shape=(32, 22), **outside), [padded])
    for operator in (fn.resize, fn.random_resized_crop):
        plain = applied(operator, [IMAGE], size=9, seed=1)
        assert_same(applied(operator, [IMAGE], size=9, seed=1, dtype=types.FLOAT), np.float32(plain))
    assert_refused(lambda images: fn.rotate(images, dtype=types.INT64), "fn.cast")


def test_jitter_stays_within_the_image():
    (made,) = applied(
        fn.jitter, [np.ones((40, 40, 1), np.uint8)], nDegree=3, fill_value=9, interp_type=types.INTERP_LINEAR
    )
    assert (made == 1).all()


def test_color_twist_of_bgr():
    (wanted,) = applied(fn.color_twist, [IMAGE], hue=40, contrast=1.2)
    assert_same(
        applied(fn.color_twist, [IMAGE[..., ::-1].copy()], hue=40, contrast=1.2, image_type=types.BGR),
        [wanted[..., ::-1]],
        1,
    )


@pytest.mark.parametrize("name", fn.experimental.__all__)
def test_experimental_names(name):
    assert getattr(fn.experimental, name) is getattr(fn, name)


def test_constant_maps_and_second_images():
    images = fn.decoders.image(fn.external_source(name="images", layout="HWC", dtype=types.UINT8, shape=IMAGE.shape))
    rows, columns = np.mgrid[:20, :30].astype(np.float32)
    mirrored = fn.experimental.remap(images, 29 - columns, rows, pixel_origin="center")
    stored = pipeline_of(mirrored, fn.blend(images, IMAGE[::-1], ratio=0), batch_size=2).serialize()
    moved, blended = Pipeline.deserialize(stored).run(images=[IMAGE, ~IMAGE])
    assert_same(moved, [IMAGE[:, ::-1], ~IMAGE[:, ::-1]])
    assert_same(blended, [IMAGE[::-1]] * 2)
