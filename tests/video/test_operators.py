"""An image operator does to each frame what it would do to a picture at the clip's place."""

import numpy as np
import pytest

from feedline import DataError, PipelineError, custom, fn, types
from tests.fn import references as ref
from tests.fn.cases import CASES, CHANGES
from tests.fn.cases.kinds import Sample
from tests.fn.checkers import assert_same, first_batch, first_batches, given
from tests.videos import moving

CLIPS = [moving(3, 19, 35, seed) for seed in range(5)]
UNEVEN = [moving(*shape) for shape in [(1, 19, 35), (4, 33, 17), (2, 2, 9)]]
ORDERS = {"FHWC": (0, 1, 2, 3), "FCHW": (0, 3, 1, 2), "CFHW": (3, 0, 1, 2)}


def check(graph, clips=CLIPS, fixed=True, tolerance=0):
    made = first_batch(graph(given(clips, "FHWC", fixed=fixed)), len(clips))
    stills = [
        first_batch(graph(given([clip[at % len(clip)] for clip in clips], "HWC", fixed=fixed)), len(clips))
        for at in range(max(map(len, clips)))
    ]
    assert_same(made, [[still[row] for still in stills[: len(clip)]] for row, clip in enumerate(clips)], tolerance)


@pytest.mark.parametrize("name", [name for name in CHANGES if not name.startswith("noise.")])
def test_every_change(name):
    change = CHANGES[name]
    check(lambda images: change.apply(name, images, **change.arguments()))
    if "one size" in change.needs:
        check(lambda images: change.apply(name, images, **change.arguments() | {"p": 0.6}))
    else:
        check(lambda images: change.apply(name, images, **change.arguments() | {"p": 0.6}), UNEVEN, fixed=False)


@custom.kernel
def darker(image, *, share=0.5):
    return image.pixel * share


OTHERS = {
    "normalised": lambda images: fn.crop_mirror_normalize(
        images,
        crop=9,
        crop_pos_x=fn.random.uniform(range=(0, 1)),
        mirror=fn.random.coin_flip(),
        mean=ref.MEAN,
        std=ref.STD,
        pad_output=True,
    ),
    "given moments": lambda images: fn.normalize(images, mean=ref.MEAN, stddev=ref.STD),
    "arithmetic": lambda images: (images / 255 - [0.4, 0.5, 0.6]) * fn.random.uniform(),
    "cast": lambda images: fn.cast(images, dtype=types.INT8),
    "slice": lambda images: fn.slice(images, start=[3, 1], shape=[5, 7]),
    "pad": lambda images: fn.pad(images, axis_names="HW", align=8),
    "one_of": lambda images: fn.one_of([fn.flip(images), fn.fog(images), images]),
    "cond": lambda images: fn.cond(fn.random.coin_flip(), ~images, images),
    "random_order": lambda images: fn.random_order(images, [fn.blur, fn.equalize]),
    "mosaic": lambda images: fn.mosaic(images, size=30),
    "grey": lambda images: fn.color_space_conversion(images, image_type=types.RGB, output_type=types.GRAY),
    "a still picture": lambda images: fn.blend(images, given([CLIPS[0][0], CLIPS[1][0]], "HWC")),
    "a user's own": lambda images: darker(fn.copy(images)),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_operators(name):
    check(OTHERS[name])


def test_every_operator_that_takes_an_image_takes_a_sequence():
    def graph(name, layout, values):
        return CASES[name].graph(
            Sample(given([np.zeros(1, np.uint8)]), given(values, layout, fixed=True), fn.sample.index())
        )

    of_arrays = {"python_function", "sequence_rearrange", "transpose", "as_instance_masks"}
    for name in CASES.keys() - of_arrays:
        assert graph(name, "FHWC", CLIPS).spec.dtype == graph(name, "HWC", CLIPS[0]).spec.dtype, name


@pytest.mark.parametrize("name", [name for name in CHANGES if name.startswith("noise.")])
def test_noise_is_new_in_each_frame_but_p_is_drawn_once(name):
    still = np.stack([CLIPS[0][0]] * 3)
    made = first_batch(CHANGES[name].apply(name, given([still], "FHWC"), **CHANGES[name].arguments() | {"p": 0.5}), 30)
    assert {len({frame.tobytes() for frame in (*clip, still[0])}) for clip in made} == {1, 4}
    assert len({clip[1].tobytes() for clip in made}) > 8


@pytest.mark.parametrize("before", ORDERS)
@pytest.mark.parametrize("after", ORDERS)
def test_layouts(before, after):
    clips = fn.flip(given([clip.transpose(ORDERS[before]) for clip in UNEVEN], before))
    turned = fn.transpose(clips, perm=[before.index(axis) for axis in after])
    made = first_batches(
        clips, turned, fn.crop_mirror_normalize(clips, output_layout=after, dtype=types.UINT8), count=3
    )
    for batch, layout in zip(made, (before, after, after), strict=True):
        assert_same(batch, [clip[:, :, ::-1].transpose(ORDERS[layout]) for clip in UNEVEN])


@pytest.mark.parametrize("mix", [fn.mixup, fn.cutmix, fn.ricap])
def test_mixed_labels_are_one_a_clip(mix):
    def labels(node):
        return first_batch(mix(node, fn.sample.index(), num_classes=5)[1], 5)

    assert_same(labels(given(CLIPS, "FHWC", fixed=True)), labels(given(CLIPS[0], "HWC")))
    with pytest.raises(PipelineError, match="one length"):
        mix(given(CLIPS, "FHWC"))


def test_annotations_follow_once_a_clip_and_masks_frame_by_frame():
    def moved(images, masks):
        boxes = fn.as_boxes(given([np.float32([[2, 3, 20, 12], [30, 1, 34, 4]])]), format="ltrb", relative=False)
        sample = {"image": images, "mask": fn.as_mask(masks), "boxes": boxes, "labels": given([[4, 7]])}
        sample = fn.rotate(fn.random_resized_crop(sample, size=12), angle=fn.random.uniform(range=(0, 40)))
        return first_batches(*sample.values(), fn.source_matrix(sample["image"]), count=5)

    clips = moved(given(CLIPS, "FHWC"), given([clip[..., 0] for clip in CLIPS], "FHW"))
    stills = moved(given([clip[2] for clip in CLIPS], "HWC"), given([clip[2, ..., 0] for clip in CLIPS], "HW"))
    for of_clips, of_stills in zip(clips[:2], stills[:2], strict=True):
        assert_same([clip[2] for clip in of_clips], of_stills)
    for of_clips, of_stills in zip(clips[2:], stills[2:], strict=True):
        assert_same(of_clips, of_stills)


@pytest.mark.parametrize(
    "move",
    [
        lambda sample: fn.random_resized_crop(fn.flip(sample, p=0.5), size=12),
        lambda sample: fn.rotate(sample, angle=fn.random.uniform(range=(0, 40))),
        lambda sample: fn.mosaic(sample, size=30),
        fn.equalize,
    ],
)
@pytest.mark.parametrize("key", ["mask", "image"])
def test_a_still_picture_moves_with_a_clip_and_stays_still(move, key):
    def moved(*clips):
        images, masks = (
            given([clip[part] for clip in CLIPS], "F" + layout, fixed=True)
            if name in clips
            else given([clip[part][0] for clip in CLIPS], layout, fixed=True)
            for name, part, layout in (("image", ..., "HWC"), ("mask", (..., 0), "HW"))
        )
        sample = move({"image": images, "mask": fn.as_mask(masks)})
        return dict(zip(sample, first_batches(*sample.values(), count=5), strict=True))

    made, stills = moved(key), moved()
    for name in made:
        assert_same([clip[0] for clip in made[name]] if name == key else made[name], stills[name])


def test_an_error_names_the_clip_and_not_the_frame():
    with pytest.raises(DataError, match="does not fit") as caught:
        first_batch(fn.crop(given(UNEVEN, "FHWC"), crop=5), 3)
    assert caught.value.index == 2
    with pytest.raises(DataError, match="has 2 frames, but the sequence that it goes with has 3"):
        first_batch(fn.blend(given(CLIPS, "FHWC"), given([CLIPS[0], CLIPS[1][:2]], "FHWC")), 2)
    with pytest.raises(DataError, match="no frames"):
        first_batch(fn.flip(given([CLIPS[0][:0]], "FHWC")))


def test_operators_of_arrays_see_the_whole_clip():
    clips = given(CLIPS, "FHWC")
    made = first_batches(
        fn.flip(clips)[::2],
        fn.normalize(clips),
        clips * np.float32([1, 2, 3]).reshape(3, 1, 1, 1),
        fn.python_function(fn.flip(clips), function=len),
    )
    clip = CLIPS[0]
    expected = (
        clip[::2, :, ::-1],
        np.float32((clip - clip.mean()) / clip.std()),
        clip * np.float32([1, 2, 3])[:, None, None, None],
        np.int64(3),
    )
    assert_same([batch[0] for batch in made], expected, 1e-5)
