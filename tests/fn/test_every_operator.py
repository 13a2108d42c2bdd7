"""The checks that every operator goes through. A new operator needs a line in `CASES`."""

import math
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest
from PIL import Image

from feedline import Pipeline, fn, types
from feedline.graph.node import OPERATORS, calls_behind
from tests.fn import references as ref
from tests.fn.checkers import assert_same, random_boxes
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, samples_of, write_files

SIZES = [(1, 1), (1, 37), (41, 1), (2, 3), (17, 33), (64, 48), (75, 101), (333, 350), (9, 200)]


class Sample(NamedTuple):
    """A case's graph gets one of nodes, and its reference gets one of values."""

    file: Any
    image: Any
    index: Any


class Case(NamedTuple):
    graph: Callable
    reference: Callable
    tolerance: float = 0


def randomly_cropped(s):
    return ref.windowed(s.image, *ref.random_window(*s.image.shape[:2], lambda draw: ref.unit(5, s.index, draw)))


def normal_draw(s):
    return math.sqrt(-2 * math.log(1 - ref.unit(5, s.index))) * math.cos(2 * math.pi * ref.unit(5, s.index, 1))


def grey(s):
    return np.asarray(Image.open(s.file).convert("L"))[..., np.newaxis]


PAD = {"out_of_bounds_policy": "pad"}


def standardised(image):
    return ((image - image.mean()) / max(image.std(), image.size**-0.5)).astype(np.float32)


def cropped_or_padded(image, height, width):
    top, left = (max((have - want) // 2, 0) for have, want in zip(image.shape, (height, width), strict=False))
    kept = image[top : top + height, left : left + width]
    down, across = height - kept.shape[0], width - kept.shape[1]
    return np.pad(kept, [(down // 2, down - down // 2), (across // 2, across - across // 2), (0, 0)])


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


def scaled(image, factor):
    return ref.resized(image, *(max(round(length * factor), 1) for length in image.shape[:2]))


def letterboxed(s):
    fitted = scaled(s.image, min(30 / s.image.shape[0], 44 / s.image.shape[1]))
    return ref.windowed(fitted, -((30 - fitted.shape[0]) // 2), -((44 - fitted.shape[1]) // 2), 30, 44, 114)


def jittered(s):
    image = scaled(s.image, (0.1 + 1.9 * ref.unit(5, s.index)) * (32 / max(s.image.shape[:2])))
    top, left = (int(ref.unit(5, s.index, 1 + axis) * (max(image.shape[axis] - 32, 0) + 1)) for axis in (0, 1))
    return ref.windowed(image, top, left, 32, 32)


def around_a_box(s):
    box = fn.as_boxes(supplied([np.float32([[0, 2, 8, 14]])] * len(SIZES)))
    return fn.instance_crop({"image": s.image, "boxes": box}, size=(18, 16), padding=1.5, fill_values=9)["image"]


def half_window(s):
    return np.float32([ref.unit(5, s.index, 2) / 2, ref.unit(5, s.index, 3) / 2])


def tiled(s):
    """Every sample is the same, as partners depend on the batch."""
    tile = fn.external_source([picture(5, 7)] * len(SIZES), batch=False, layout="HWC", shape=(5, 7, 3))
    return fn.mosaic(tile, size=(12, 12), center=(0.5, 0.5), fill_values=9)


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
    "color_twist": Case(
        lambda s: fn.color_twist(s.image, hue=40, saturation=0.7, contrast=1.2, brightness=0.9),
        lambda s: ref.as_bytes(ref.twisted(s.image, 40, 0.7, 1.2, 0.9)),
        1,
    ),
    "instance_crop": Case(around_a_box, lambda s: ref.windowed(s.image, -1, -4, 18, 16, 9)),
    "large_scale_jitter": Case(lambda s: fn.large_scale_jitter(s.image, size=32, seed=5), jittered, 1),
    "letterbox": Case(lambda s: fn.letterbox(s.image, size=(30, 44), fill_values=114), letterboxed, 1),
    "mosaic": Case(tiled, lambda s: ref.windowed(np.tile(picture(5, 7), (2, 2, 1)), -1, 1, 12, 12, 9)),
    "pad_to_multiple": Case(
        lambda s: fn.pad_to_multiple(s.image, multiple=8, fill_values=7),
        lambda s: np.pad(s.image, [(0, -n % 8) for n in s.image.shape[:2]] + [(0, 0)], constant_values=7),
    ),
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
    "crop_or_pad": Case(lambda s: fn.crop_or_pad(s.image, size=(20, 36)), lambda s: cropped_or_padded(s.image, 20, 36)),
    "per_image_standardization": Case(
        lambda s: fn.per_image_standardization(s.image), lambda s: standardised(s.image), 1e-5
    ),
    "io.file.read": Case(lambda s: fn.io.file.read(fn.sample.source()), lambda s: np.fromfile(s.file, np.uint8)),
    "external_source": Case(
        lambda s: fn.external_source(list(range(5, 14)), batch=False), lambda s: np.int64(5 + s.index)
    ),
    "arithmetic": Case(lambda s: s.image / 255 - 0.5, lambda s: (s.image / 255 - 0.5).astype(np.float32), 1e-6),
    "cast": Case(lambda s: fn.cast(s.image, dtype=types.INT8), lambda s: s.image.clip(0, 127).astype(np.int8)),
    "center_crop": Case(
        lambda s: fn.center_crop(s.image, crop=(20, 31)), lambda s: ref.centre_cropped(s.image, 20, 31)
    ),
    "cond": Case(lambda s: fn.cond(s.index % 2, ~s.image, s.image), lambda s: ~s.image if s.index % 2 else s.image),
    "crop": Case(
        lambda s: fn.crop(s.image, crop=(13, 22), crop_pos_x=0.25, fill_values=[1, 2, 3], **PAD),
        lambda s: ref.cropped(s.image, 13, 22, x=0.25, fill=[1, 2, 3]),
    ),
    "crop_mirror_normalize": Case(
        lambda s: fn.crop_mirror_normalize(s.image, crop=(8, 19), mirror=1, mean=ref.MEAN, std=ref.STD, **PAD),
        lambda s: ref.cropped(ref.standardised(s.image), 8, 19)[:, ::-1].transpose(2, 0, 1),
        1e-5,
    ),
    "decoders.image": Case(lambda s: fn.decoders.image(s.file, output_type=types.BGR), lambda s: s.image[..., ::-1]),
    "decoders.image_crop": Case(
        lambda s: fn.decoders.image_crop(s.file, crop=(9, 20), crop_pos_y=1, **PAD),
        lambda s: ref.cropped(s.image, 9, 20, y=1),
    ),
    "decoders.image_random_crop": Case(lambda s: fn.decoders.image_random_crop(s.file, seed=5), randomly_cropped),
    "decoders.image_slice": Case(
        lambda s: fn.decoders.image_slice(s.file, [3, 1], [20, 7], **PAD), lambda s: ref.windowed(s.image, 1, 3, 7, 20)
    ),
    "decoders.mask": Case(lambda s: fn.decoders.mask(s.file), grey),
    "flip": Case(lambda s: fn.flip(s.image, vertical=1), lambda s: s.image[::-1, ::-1]),
    "normalize": Case(
        lambda s: fn.normalize(s.image, axis_names="HW", epsilon=1),
        lambda s: ((s.image - s.image.mean((0, 1))) / np.sqrt(s.image.var((0, 1)) + 1)).astype(np.float32),
        1e-4,
    ),
    "one_hot": Case(lambda s: fn.one_hot(s.index, num_classes=11), lambda s: np.eye(11, dtype=np.float32)[s.index]),
    "one_of": Case(
        lambda s: fn.one_of([s.image, fn.flip(s.image)], seed=5),
        lambda s: s.image if ref.unit(5, s.index) < 0.5 else s.image[:, ::-1],
    ),
    "pad": Case(
        lambda s: fn.pad(s.image, axis_names="HW", shape=1, align=16, fill_value=7),
        lambda s: np.pad(s.image, [(0, -n % 16) for n in s.image.shape[:2]] + [(0, 0)], constant_values=7),
    ),
    "peek_image_shape": Case(lambda s: fn.peek_image_shape(s.file), lambda s: np.array(s.image.shape)),
    "python_function": Case(
        lambda s: fn.flip(fn.python_function(s.image, function=np.flipud)), lambda s: s.image[::-1, ::-1]
    ),
    "random.choice": Case(
        lambda s: fn.random.choice([3, 5, 8], seed=5), lambda s: np.int32([3, 5, 8][int(3 * ref.unit(5, s.index))])
    ),
    "random.coin_flip": Case(lambda s: fn.random.coin_flip(seed=5), lambda s: np.int32(ref.unit(5, s.index) < 0.5)),
    "random.normal": Case(lambda s: fn.random.normal(seed=5), lambda s: np.float32(normal_draw(s)), 1e-6),
    "random.uniform": Case(lambda s: fn.random.uniform(seed=5), lambda s: np.float32(2 * ref.unit(5, s.index) - 1)),
    "random_resized_crop": Case(
        lambda s: fn.random_resized_crop(s.image, size=(24, 29), seed=5),
        lambda s: ref.resized(randomly_cropped(s), 24, 29),
        1,
    ),
    "resize": Case(lambda s: fn.resize(s.image, size=(23, 40)), lambda s: ref.resized(s.image, 23, 40), 1),
    "sample.epoch": Case(lambda s: fn.sample.epoch(), lambda s: np.int64(0)),
    "sample.index": Case(lambda s: fn.sample.index(), lambda s: np.int64(s.index)),
    "sample.is_padding": Case(lambda s: fn.sample.is_padding(), lambda s: False),
    "sample.source": Case(lambda s: fn.sample.source(), lambda s: str(s.file)),
    "schedule": Case(lambda s: fn.schedule({0: [3, 4], 2: [5, 6]}), lambda s: np.int64([3, 4])),
    "slice": Case(
        lambda s: fn.slice(s.image, start=[0, 0], end=[30, 5], out_of_bounds_policy="trim_to_shape"),
        lambda s: s.image[:5, :30],
    ),
    "stack": Case(lambda s: fn.stack(s.image, ~s.image, axis=1), lambda s: np.stack([s.image, ~s.image], axis=1)),
    "subscript": Case(lambda s: s.image[::2, -1, 1:], lambda s: s.image[::2, -1, 1:]),
    "transpose": Case(lambda s: fn.transpose(s.image, perm=[2, 0, 1]), lambda s: s.image.transpose(2, 0, 1)),
}
each_operator = pytest.mark.parametrize("name", CASES)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """JPEGs in colour and, for the mask decoder, in grey."""
    return {
        channels: write_files(
            tmp_path_factory.mktemp("files"),
            [encode(picture(*size, seed, channels), quality=95) for seed, size in enumerate(SIZES)],
        )
        for channels in (1, 3)
    }


@pytest.fixture
def paths(files, name):
    return files[1 if name == "decoders.mask" else 3]


def outputs_of(name, paths):
    encoded, labels = fn.readers.file(files=paths)
    return CASES[name].graph(Sample(encoded, fn.decoders.image(encoded), labels)), labels


def run(name, paths, **options):
    return samples_of(pipeline_of(*outputs_of(name, paths), **{"num_threads": 1} | options))[0]


def test_every_operator_has_a_case():
    assert set(CASES) == {name for name in OPERATORS if not name.startswith("readers.")}


@each_operator
def test_its_case_calls_it(name, paths):
    assert name in [call.name for call in calls_behind(outputs_of(name, paths))]


@each_operator
def test_against_the_reference(name, paths):
    expected = [CASES[name].reference(Sample(path, pillow_rgb(path), index)) for index, path in enumerate(paths)]
    assert_same(run(name, paths), expected, CASES[name].tolerance)


@each_operator
def test_fused_against_unfused(name, paths):
    assert_same(run(name, paths), run(name, paths, fuse=False), CASES[name].tolerance)


@each_operator
def test_threads_and_batch_size_change_nothing(name, paths):
    assert_same(run(name, paths, batch_size=2), run(name, paths, num_threads=3, batch_size=9))


@each_operator
def test_it_can_be_stored(name, paths):
    pipeline, expected = pipeline_of(*outputs_of(name, paths)), run(name, paths)
    assert_same(samples_of(pickle.loads(pickle.dumps(pipeline)))[0], expected)
    if name != "python_function":  # JSON cannot hold a callable
        assert_same(samples_of(Pipeline.deserialize(pipeline.serialize()))[0], expected)
