"""Boxes, keypoints and masks."""

import numpy as np

from feedline import fn
from tests.fn import references as ref
from tests.fn.cases.kinds import SIZES, Case
from tests.fn.checkers import random_boxes

BOXES = [random_boxes(1 + index % 4, index) for index in range(len(SIZES))]
ANCHORS = random_boxes(11, 99)


def supplied(arrays):
    return fn.external_source(arrays, batch=False, shape=(None, *arrays[0].shape[1:]))


def boxes():
    return fn.as_boxes(supplied(BOXES), relative=True)


def flipped_keypoints(s):
    points = fn.as_keypoints(supplied([rows.reshape(-1, 2, 2) for rows in BOXES]), relative=True, flip_pairs=[(0, 1)])
    return fn.flip({"image": s.image, "keypoints": points})["keypoints"]


def mirrored_boxes(s):
    return np.abs(np.float32([1, 0, 1, 0]) - BOXES[s.index][:, [2, 1, 0, 3]])


def flipped_masks(s):
    masks = fn.as_instance_masks(fn.stack(s.image[:, :, 0] > 99, s.image[:, :, 1] > 99))
    return fn.flip({"image": s.image, "masks": masks})["masks"]


def around_a_box(s):
    box = fn.as_boxes(supplied([np.float32([[0, 2, 8, 14]])] * len(SIZES)))
    return fn.instance_crop({"image": s.image, "boxes": box}, size=(18, 16), padding=1.5, fill_values=9)["image"]


def half_window(s):
    return np.float32([ref.unit(5, s.index, 2) / 2, ref.unit(5, s.index, 3) / 2])


CASES = {
    "as_boxes": Case(lambda s: fn.flip({"image": s.image, "boxes": boxes()})["boxes"], mirrored_boxes, 1e-6),
    "as_instance_masks": Case(flipped_masks, lambda s: (s.image[:, ::-1, :2] > 99).transpose(2, 0, 1).astype(np.uint8)),
    "as_keypoints": Case(flipped_keypoints, lambda s: mirrored_boxes(s)[:, [0, 3, 2, 1]].reshape(-1, 2, 2), 1e-6),
    "as_mask": Case(
        lambda s: fn.center_crop({"image": s.image, "mask": fn.as_mask(s.image, fill=255)}, crop=(20, 31))["mask"],
        lambda s: ~ref.centre_cropped(~s.image, 20, 31),
    ),
    "bb_flip": Case(lambda s: fn.bb_flip(boxes()), mirrored_boxes),
    "box_convert": Case(
        lambda s: fn.box_convert(boxes(), format="cxcywh", relative=False, image=s.image),
        lambda s: ref.centred(BOXES[s.index]) * np.float32(s.image.shape[1::-1] * 2),
        1e-4,
    ),
    "box_encoder": Case(
        lambda s: fn.box_encoder(boxes(), supplied([np.ones(len(rows), int) for rows in BOXES]), anchors=ANCHORS)[0],
        lambda s: ref.matched(BOXES[s.index], np.ones(4, int), ANCHORS)[0],
        1e-6,
    ),
    "instance_crop": Case(around_a_box, lambda s: ref.windowed(s.image, -1, -4, 18, 16, 9)),
    "random_bbox_crop": Case(  # any window of half the size keeps a box about the middle
        lambda s: fn.random_bbox_crop(
            supplied([np.float32([[0, 0, 1, 1]])] * len(SIZES)), scaling=(0.5, 0.5), allow_no_crop=False, seed=5
        )[0],
        half_window,
        1e-6,
    ),
    "source_matrix": Case(
        lambda s: fn.source_matrix(fn.flip(fn.resize(s.image, size=(10, 20)))),
        lambda s: np.float32([[-s.image.shape[1] / 20, 0, s.image.shape[1]], [0, s.image.shape[0] / 10, 0], [0, 0, 1]]),
        1e-4,
    ),
}
