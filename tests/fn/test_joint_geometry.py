"""Whatever is done to a sample, its pixels, masks, boxes and keypoints stay together."""

import itertools

import numpy as np
import pytest

from feedline import fn, types
from feedline.core.errors import DataError, PipelineError
from tests.fn import references as ref
from tests.fn.checkers import assert_same, first_batch, first_batches, given, given_rows
from tests.helpers import encode, pipeline_of, write_files

SIZES = [(96, 120), (130, 99), (101, 101), (90, 150), (111, 93), (100, 140)]
COUNTS = [3, 3, 0, 2, 3, 1]
OUTSIDE = 255


def scene(number):
    """Rectangles side by side. Each has a label of its own, which is its value in the mask and picks its channel."""
    (height, width), count, random = SIZES[number], COUNTS[number], np.random.default_rng(number)
    image, masks = np.zeros((height, width, 3), np.uint8), np.zeros((count, height, width), np.uint8)
    boxes, keypoints = np.zeros((count, 4), np.float32), np.zeros((count, 2, 3), np.float32)
    labels = 3 * (number + 1) + np.arange(count)
    for row in range(count):
        left, top = row * width // 3 + random.integers(4), random.integers(height // 3)
        right, bottom = left + width // 3 - 5, top + height // 2 + random.integers(10)
        image[top:bottom, left:right, row], masks[row, top:bottom, left:right] = 255, 1
        boxes[row], keypoints[row] = (
            (left, top, right, bottom),
            [(left + 8.3, top + 15, 2), (right - 8, bottom - 14, 1)],
        )
    mask = (masks * labels[:, None, None]).sum(axis=0).astype(np.uint8)[..., None]
    return {"image": image, "mask": mask, "masks": masks, "boxes": boxes, "keypoints": keypoints, "labels": labels}


SCENES = [scene(number) for number in range(len(SIZES))]
SOURCE_POINTS = {label: points for s in SCENES for label, points in zip(s["labels"], s["keypoints"], strict=True)}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("scenes"), [encode(s["image"], "PNG") for s in SCENES], ".png")


@pytest.fixture
def sample(paths):
    def field(key):
        return [s[key] for s in SCENES]

    return {
        "image": fn.decoders.image(fn.readers.file(files=paths)[0]),
        "mask": fn.as_mask(given(field("mask"), "HWC"), fill=OUTSIDE),
        "masks": fn.as_instance_masks(given(field("masks"))),
        "boxes": fn.as_boxes(given_rows(field("boxes"))),
        "keypoints": fn.as_keypoints(given_rows(field("keypoints")), flip_pairs=[(0, 1)]),
        "labels": given_rows(field("labels")),
    }


def results_of(sample, **options):
    pipeline = pipeline_of(sample, **{"batch_size": len(SCENES), "num_threads": 1} | options)
    try:
        batch = pipeline.run()
    finally:
        pipeline.close()
    return [{key: np.array(batch[key][row]) for key in sample} for row in range(len(SCENES))]


def anywhere():
    return fn.random.uniform(range=(0, 1))


STEPS = [
    lambda s, size: fn.flip(s, p=0.5),
    lambda s, size: fn.flip(s, horizontal=fn.random.coin_flip(), vertical=fn.random.coin_flip()),
    lambda s, size: fn.resize(s, size=size),
    lambda s, size: fn.resize(s, resize_shorter=size[0], p=0.7),
    lambda s, size: fn.resize(s, size=(size[0], -size[1]), roi_start=(0.1, 0.2), roi_end=(0.9, 1), roi_relative=True),
    lambda s, size: fn.crop(s, crop=size, crop_pos_x=anywhere(), crop_pos_y=anywhere(), out_of_bounds_policy="pad"),
    lambda s, size: fn.crop_mirror_normalize(
        s, crop=size, mirror=fn.random.coin_flip(), output_layout="HWC", out_of_bounds_policy="pad"
    ),
    lambda s, size: fn.center_crop(s, crop=size),
    lambda s, size: fn.crop_or_pad(s, size=size),
    lambda s, size: fn.slice(s, start=[20, -7], shape=size, out_of_bounds_policy="pad"),
    lambda s, size: fn.pad(s, axis_names="HW", shape=size),
    lambda s, size: fn.pad_to_multiple(s),
    lambda s, size: fn.random_resized_crop(s, size=size, random_area=(0.5, 1)),
    lambda s, size: fn.letterbox(s, size=size, position=anywhere()),
    lambda s, size: fn.large_scale_jitter(s, size=size, scale=(0.7, 1.5)),
    lambda s, size: fn.random_bbox_crop(s, scaling=(0.6, 1), aspect_ratio=(0.5, 2), allow_no_crop=False),
]


def within(box, shape, margin):
    """The pixels whose centres are in the box grown by this margin."""
    y, x = np.indices(shape) + 0.5
    return (x > box[0] - margin) & (x < box[2] + margin) & (y > box[1] - margin) & (y < box[3] + margin)


def assert_together(result, slack):
    """Returns how many pixels were found inside boxes."""
    shape, found = result["image"].shape[:2], 0
    assert result["mask"].shape[:2] == result["masks"].shape[1:] == shape
    rows = (result[key] for key in ("labels", "boxes", "masks", "keypoints"))
    for label, box, own, points in zip(*rows, strict=True):
        assert 0 <= box[0] < box[2] <= shape[1]
        assert 0 <= box[1] < box[3] <= shape[0]
        inside, near = within(box, shape, -slack), within(box, shape, slack)
        for shown in (own == 1, result["mask"][..., 0] == label):
            assert shown[inside].all()
            assert not shown[~near].any()
        assert (result["image"][..., label % 3][inside] > 127).all()
        for point in points:
            is_in_box = (point[:2] > box[:2] - 0.01).all() and (point[:2] < box[2:] + 0.01).all()
            assert is_in_box if point[2] else not point.any()
        found += inside.sum()
    return found


@pytest.mark.parametrize("seed", range(48))
def test_a_random_chain_keeps_everything_together(sample, seed):
    random = np.random.default_rng(seed)
    matrices = {}
    for place, step in enumerate(random.permutation([seed % len(STEPS), *random.integers(len(STEPS), size=seed % 5)])):
        sample = STEPS[step](sample, random.integers(70, 130, 2).tolist())
        matrices[f"matrix{place}"] = fn.source_matrix(sample["image"])
    found = 0
    for result in results_of(sample | matrices, seed=seed, fuse=seed % 3 > 0):
        slack, steps = 0.01, [np.eye(3), *(result[key] for key in matrices)]
        for before, after in itertools.pairwise(
            steps
        ):  # a resize may move an edge by a pixel, and the next enlarges it
            zoom = np.abs(before.diagonal() / after.diagonal())[:2]
            slack = slack if (zoom == 1).all() else (slack + 0.5) * zoom.max() + 0.5
        found += assert_together(result, slack)
        for label, box, points in zip(result["labels"], result["boxes"], result["keypoints"], strict=True):
            marker = result["image"][..., label % 3] > 127
            assert not marker[~within(box, marker.shape, slack)].any()
            source, seen = SOURCE_POINTS[label][:: 1 if np.linalg.det(steps[-1]) > 0 else -1], points[:, 2] > 0
            back = np.column_stack([points[:, :2] @ steps[-1][:2, :2].T + steps[-1][:2, 2], points[:, 2]])
            np.testing.assert_allclose(back[seen], source[seen], atol=1e-3)
    assert found > 1000


def tilt(random):
    return np.eye(3) + random.uniform(-1, 1, (3, 3)) * [[0.2, 0.3, 12], [0.3, 0.2, 12], [1e-3, 1e-3, 0]]


PROJECTIONS = [
    lambda s, random: fn.rotate(s, angle=fn.random.uniform(range=(-180, 180))),
    lambda s, random: fn.rotate(s, keep_size=True, p=0.7),
    lambda s, random: fn.rotate(s, angle=90 * fn.random.choice(4), size=(100, 110)),
    lambda s, random: fn.warp_affine(s, tilt(random)[:2], inverse_map=False, size=(120, 130)),
    lambda s, random: fn.warp_affine(s, [-1, 0.2, 100, 0, 1, 0], p=0.5),
    lambda s, random: fn.warp_perspective(s, tilt(random) * random.choice([-2, 1])),
    lambda s, random: fn.warp_perspective(s, tilt(random), inverse_map=False, pixel_origin="center"),
    lambda s, random: fn.random_order(s, [fn.flip, fn.rotate]),
]
POLICIES = [lambda s: fn.rand_augment(s, 5, 20), fn.trivial_augment, lambda s: fn.auto_augment(s, "svhn")]


def grown(flags, pixels, outside=False):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(flags, pixels, constant_values=outside), (2 * pixels + 1,) * 2
    )
    return windows.any(axis=(2, 3))


def assert_meeting(result, slack):
    """A turned box is loose, so it need only hold the rest. Returns how many pixels the instances have."""
    shape = result["image"].shape[:2]
    assert result["mask"].shape[:2] == result["masks"].shape[1:] == shape
    assert set(np.unique(result["mask"])) - {0, OUTSIDE} <= set(result["labels"])
    rows = (result[key] for key in ("labels", "boxes", "masks", "keypoints"))
    for label, box, own, points in zip(*rows, strict=True):
        classed = result["mask"][..., 0] == label
        # A centre that falls on an edge may go either way.
        assert own[~grown(~classed, 2, True)].all() and not own[~grown(classed, 2)].any()
        assert (classed != own).sum() <= 10 + 0.02 * own.sum()
        assert not own[~within(box, shape, slack)].any()
        marker = result["image"][..., label % 3] > 127
        assert marker[~grown(~classed, slack, True)].all() and grown(classed, slack)[marker].all()
        for x, y, _ in points[points[:, 2] > 0]:
            assert own[within([x, y, x, y], shape, slack)].any()
    return result["masks"].sum()


@pytest.mark.parametrize("seed", range(32))
def test_a_random_chain_with_projections(sample, seed):
    random = np.random.default_rng(seed)
    for step in (seed % len(PROJECTIONS), *random.integers(len(PROJECTIONS) - 1, size=seed % 3)):
        if random.random() < 0.5:
            sample = STEPS[random.integers(len(STEPS) - 1)](sample, random.integers(90, 120, 2).tolist())
        sample = PROJECTIONS[step](sample, random)
    assert sum(assert_meeting(result, 4) for result in results_of(sample, seed=seed, fuse=seed % 5 > 0)) > 1000


@pytest.mark.parametrize("seed", range(18))
def test_a_policy_keeps_everything_together(sample, seed):
    """Its colours change, so a copy of the image that only follows it holds the marker."""
    moved = POLICIES[seed % len(POLICIES)](sample | {"copy": sample["image"]})
    results = results_of(fn.flip(moved, p=0.5), seed=seed)
    assert sum(assert_meeting(result | {"image": result["copy"]}, 4) for result in results) > 1000


@pytest.mark.parametrize("step", [*PROJECTIONS[:-1], lambda s, _: fn.rand_augment(s, 4)])
def test_source_matrix_takes_keypoints_back(sample, step):
    moved, count = fn.resize(step(fn.flip(sample, p=0.5), np.random.default_rng(0)), size=80), 0
    for result in results_of(moved | {"matrix": fn.source_matrix(moved["image"])}):
        for label, points in zip(result["labels"], result["keypoints"], strict=True):
            back = np.column_stack([points[:, :2], [1, 1]]) @ result["matrix"].T
            is_mirrored = np.linalg.det(result["matrix"]) * back[0, 2] < 0
            source, seen = SOURCE_POINTS[label][:: -1 if is_mirrored else 1], points[:, 2] > 0
            np.testing.assert_allclose((back[:, :2] / back[:, 2:])[seen], source[seen, :2], atol=1e-3)
            count += seen.sum()
    assert count > 10


def test_a_quarter_turn_is_exact(sample):
    for result, source in zip(results_of(fn.rotate(sample, angle=90)), SCENES, strict=True):
        assert_same([result["image"], result["mask"]], [np.rot90(source["image"]), np.rot90(source["mask"])])
        assert_same([result["masks"]], [np.rot90(source["masks"], axes=(1, 2))])
        width = source["image"].shape[1]
        np.testing.assert_allclose(result["boxes"], abs([0, width, 0, width] - source["boxes"][:, [1, 2, 3, 0]]))


@pytest.mark.parametrize("matrix", [np.zeros(9), [1, 0, 0, 0, 1, 0, 0.02, 0, -1], [1e30, 0, 0, 0, 1e-30, 0, 0, 0, 1]])
def test_a_degenerate_projection_leaves_proper_annotations(sample, matrix):
    for result in results_of(fn.rotate(fn.warp_perspective(sample, matrix))):
        assert len(result["boxes"]) == len(result["masks"]) == len(result["keypoints"])
        assert np.isfinite(result["boxes"]).all() and np.isfinite(result["keypoints"]).all()


def remapped(value, **options):
    y, x = np.float32(np.indices((40, 50, 1))[:2])
    return fn.remap(
        value, given([x * 2 - 9], "HWC"), given([y + x / 3 + 0.1], "HWC"), interp=options.get("interp_type")
    )


BENDS = [fn.water, fn.fish_eye, fn.elastic, fn.lens_correction, remapped, lambda value, **_: fn.jitter(value)]


@pytest.mark.parametrize("bend", BENDS)
def test_bending_moves_masks_of_any_type(bend):
    images = [scene["mask"] + 1 for scene in SCENES]
    dtypes = {"uint8": "HWC", "int16": "HW", "int32": "CHW", "int64": "HWC", "bool": "HW", "float16": "HWC"}
    sample = {"image": given(images, "HWC")}
    for dtype, layout in dtypes.items():
        shaped = {"HWC": images, "HW": [each[..., 0] for each in images], "CHW": [each.T.mT for each in images]}
        sample[dtype] = fn.as_mask(given([each.astype(dtype) for each in shaped[layout]], layout))
    for result, source in zip(results_of(bend(sample, interp_type=types.INTERP_NN)), images, strict=True):
        assert_same([result[dtype].squeeze() for dtype in dtypes], [*map(result["image"][..., 0].astype, dtypes)])
        assert source.min() == source.max() or not np.array_equal(result["image"], source)


@pytest.mark.parametrize("bend", BENDS)
@pytest.mark.parametrize("key", ["boxes", "keypoints", "masks"])
def test_bending_refuses_coordinates(sample, bend, key):
    with pytest.raises(PipelineError, match=f'"{key}" cannot follow'):
        bend({"image": sample["image"], key: sample[key]})


def test_source_matrix_refuses_bending(sample):
    with pytest.raises(PipelineError, match=r"cannot follow this image back through fn\.water"):
        fn.source_matrix(fn.flip(fn.water(sample["image"])))


@pytest.mark.parametrize("mix", [fn.blend, fn.non_linear_blend, fn.crop_and_patch, fn.mixup, fn.cutmix, fn.ricap])
def test_mixing_refuses_a_dict(sample, mix):
    with pytest.raises(PipelineError, match="cannot keep annotations in step"):
        mix(sample)


def test_what_moves_nothing_changes_only_the_image(sample):
    changed = fn.random_erasing(fn.pixelate(fn.color_jitter(fn.blur(sample))))
    assert [key for key in sample if changed[key] is not sample[key]] == ["image"]


@pytest.mark.parametrize("seed", range(4))
def test_a_mosaic_keeps_everything_together(sample, seed):
    results = results_of(fn.flip(fn.mosaic(fn.flip(sample, p=0.5), size=(150, 170)), p=0.5), seed=seed)
    for result in results:
        assert assert_together(result, 0.01) > 0
        assert set(np.unique(result["mask"])) - {0, OUTSIDE} == set(result["labels"])
    assert max(len(set(result["labels"] // 3)) for result in results) >= 3


def test_a_flip_is_exact_and_swaps_left_and_right(sample):
    for result, source in zip(results_of(fn.flip(sample)), SCENES, strict=True):
        width = source["image"].shape[1]
        assert_same([result["image"], result["mask"]], [source["image"][:, ::-1], source["mask"][:, ::-1]])
        assert_same([result["masks"]], [source["masks"][..., ::-1]])
        np.testing.assert_allclose(result["boxes"], abs([width, 0, width, 0] - source["boxes"][:, [2, 1, 0, 3]]))
        np.testing.assert_allclose(result["keypoints"], abs([width, 0, 0] - source["keypoints"][:, ::-1]), atol=1e-4)


def assert_both_kinds_of_mask_agree(change):
    """On noise, in which any other choice of a pixel shows."""
    random = np.random.default_rng(0)
    masks = [random.integers(2, size=(2 * side, 2 * side + 30), dtype=np.uint8) for side in range(10, 74)]
    mask, instances = fn.as_mask(given(masks, "HW")), fn.as_instance_masks(given([each[None] for each in masks]))
    moved = change({"image": given(masks, "HW"), "mask": mask, "masks": instances})
    classes, instances = first_batches(moved["mask"], moved["masks"], count=len(masks))
    assert_same([each[0] for each in instances], classes)


@pytest.mark.parametrize("size", [(21, 35), (45, -33), (-99, 150)])
def test_a_resize_takes_the_same_pixels_of_both_kinds_of_mask(size):
    assert_both_kinds_of_mask_agree(lambda sample: fn.resize(fn.flip(sample, p=0.5), size=size))


@pytest.mark.parametrize("seed", range(2 * len(STEPS) - 2))
def test_any_two_steps_take_the_same_pixels_of_both_kinds_of_mask(seed):
    steps, random = STEPS[:-1], np.random.default_rng(seed)  # the last needs boxes
    first, second, sizes = steps[seed % len(steps)], steps[random.integers(len(steps))], random.integers(9, 70, (2, 2))
    assert_both_kinds_of_mask_agree(lambda sample: second(first(sample, sizes[0].tolist()), sizes[1].tolist()))


def test_half_a_turn_swaps_nothing(sample):
    assert results_of(fn.flip(sample, vertical=1))[0]["keypoints"][..., 2].tolist() == [[2, 1]] * 3


def test_an_instance_leaves_every_field_at_once(sample):
    result, source = results_of(fn.slice(sample, start=[40, 0], shape=[50, 90]))[0], SCENES[0]
    assert result["labels"].tolist() == source["labels"][1:].tolist()
    assert_same(result["masks"], source["masks"][1:, :90, 40:90])
    np.testing.assert_allclose(result["boxes"], (source["boxes"][1:] - [40, 0, 40, 0]).clip(0, [50, 90, 50, 90]))
    np.testing.assert_allclose(result["keypoints"][0], source["keypoints"][1] - [40, 0, 0], atol=1e-4)
    assert result["keypoints"][1, 1].tolist() == [0, 0, 0]


def test_a_batch_may_lose_every_box(sample):
    emptied = fn.slice(sample, start=[0, -30], shape=[40, 20], out_of_bounds_policy="pad")
    moved = fn.random_bbox_crop(fn.flip(emptied), scaling=(0.5, 1))
    for result in results_of(fn.mosaic(moved, size=(16, 24))):
        shapes = [result[key].shape for key in ("boxes", "labels", "keypoints", "masks")]
        assert shapes == [(0, 4), (0,), (0, 2, 3), (0, 16, 24)]
        assert (result["mask"] == OUTSIDE).all()


def test_a_mask_has_its_own_fill(sample):
    for result, source in zip(results_of(fn.pad_to_multiple(sample, fill_values=7)), SCENES, strict=True):
        for key, fill in (("image", 7), ("mask", OUTSIDE)):
            assert_same([result[key]], [ref.windowed(source[key], 0, 0, *result[key].shape[:2], fill)])


def test_a_keypoint_in_the_last_pixel_survives_a_flip():
    image, points = given([np.zeros((25, 25, 3), np.uint8)], "HWC"), given_rows([[[[24.5, 24.5, 2]]]])
    flipped = fn.flip({"image": image, "keypoints": fn.as_keypoints(points)})
    assert first_batch(flipped["keypoints"])[0].tolist() == [[[0.5, 24.5, 2]]]


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("layout", ["ltrb", "xywh", "cxcywh"])
def test_the_format_of_boxes_changes_nothing(sample, layout, relative):
    converted = fn.box_convert(sample["boxes"], format=layout, relative=relative, image=sample["image"])
    moved = fn.center_crop(fn.flip(fn.resize(sample | {"other": converted}, size=(70, 200))), crop=(50, 90))
    back = fn.box_convert(moved["other"], format="ltrb", relative=False, image=moved["image"])
    results = results_of(moved | {"other": back})
    assert_same([result["other"] for result in results], [result["boxes"] for result in results], 1e-3)


def test_undeclared_boxes_are_refused(sample):
    with pytest.raises(PipelineError, match="as_boxes"):
        fn.flip(sample | {"boxes": given_rows([s["boxes"] for s in SCENES])})


def test_rows_that_do_not_match_are_refused(sample):
    with pytest.raises(DataError, match='3 boxes but 5 rows of "labels"'):
        results_of(fn.flip(sample | {"labels": given_rows([np.arange(5)])}))
