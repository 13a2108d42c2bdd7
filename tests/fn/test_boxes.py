"""`fn.bb_flip`, `fn.box_encoder` and `fn.random_bbox_crop`."""

import numpy as np
import pytest

from feedline import fn
from feedline.core.errors import DataError, PipelineError
from feedline.fn.box_encoding import ssd300_default_boxes
from tests.fn import references as ref
from tests.fn.checkers import assert_same, first_batch, first_batches, given, given_rows, random_boxes

BOXES = [random_boxes(count, seed) for seed, count in enumerate([3, 0, 1, 20, 2, 7])]
LABELS = [np.arange(1, len(boxes) + 1, dtype=np.int32) for boxes in BOXES]
SSD = {"scaling": (0.3, 1), "aspect_ratio": (0.5, 2), "allow_no_crop": False}


def as_xywh(boxes):
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


@pytest.mark.parametrize(("ltrb", "written"), [(True, np.asarray), (False, as_xywh), (None, as_xywh)])
def test_each_sample_is_flipped_as_its_flags_say(ltrb, written):
    across, down, expected = [1, 1, 0, 1, 0, 0], [0, 1, 1, 1, 0, 1], [boxes.copy() for boxes in BOXES]
    for boxes, x, y in zip(expected, across, down, strict=True):
        boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]] if x else boxes[:, [0, 2]]
        boxes[:, [1, 3]] = 1 - boxes[:, [3, 1]] if y else boxes[:, [1, 3]]
    node = fn.bb_flip(given_rows([*map(written, BOXES)]), ltrb=ltrb, horizontal=given(across), vertical=given(down))
    assert_same(first_batch(node, 6), [*map(written, expected)], 1e-6)


def test_pixel_boxes_are_not_taken_for_relative_ones():
    with pytest.raises(DataError, match="look like pixels"):
        first_batch(fn.bb_flip(given_rows([BOXES[0] * 300])))
    with pytest.raises(PipelineError, match="needs relative"):
        fn.bb_flip(fn.as_boxes(given_rows(BOXES)))


def test_the_default_anchors_are_those_of_ssd300():
    anchors = ref.centred(ssd300_default_boxes())
    assert anchors.shape == (8732, 4)
    expected = [[0.01333, 0.01333, 0.07, 0.07], [0.04, 0.01333, 0.07, 0.07], [0.5, 0.5, 0.6152, 1]]
    np.testing.assert_allclose(anchors[[0, 1, -1]], expected, atol=1e-4)


def encoded(boxes, labels, **arguments):
    return first_batches(*fn.box_encoder(given_rows(boxes), given_rows(labels), **arguments), count=len(boxes))


@pytest.mark.parametrize("criteria", [0, 0.3, 0.5, 1])
@pytest.mark.parametrize("count", [1, 7, 8, 9, 17, 1001])
def test_boxes_are_matched_as_in_the_reference(count, criteria):
    anchors = random_boxes(count, 99)
    expected = [ref.matched(*pair, anchors, criteria) for pair in zip(BOXES, LABELS, strict=True)]
    boxes, labels = encoded(BOXES, LABELS, anchors=anchors, criteria=criteria)
    assert_same(labels, [pair[1] for pair in expected])
    assert_same(boxes, [pair[0] for pair in expected], 1e-6)


def test_offsets_are_relative_to_the_anchor():
    anchors, means, stds = random_boxes(100, 99), [0.1, -0.1, 0.2, 0], [0.1, 0.1, 0.2, 0.3]
    made = encoded(BOXES, LABELS, anchors=anchors, offset=True, scale=300, means=means, stds=stds)[0]
    for offsets, boxes, labels in zip(made, BOXES, LABELS, strict=True):
        (found, classes), own = ref.matched(boxes, labels, anchors), ref.centred(anchors)
        plain = np.hstack([(found[:, :2] - own[:, :2]) / own[:, 2:], np.log(found[:, 2:] / own[:, 2:])])
        np.testing.assert_allclose(offsets, (plain - means) / stds * (classes > 0)[:, None], atol=1e-4)


def test_the_last_anchor_and_the_last_box_win_ties():
    boxes = np.float32([[0, 0, 0.25, 0.25]] * 2)
    assert encoded([boxes], [[4, 9]], anchors=[0, 0, 1, 1] * 19)[1][0].tolist() == [0] * 18 + [9]


def test_a_box_with_no_area_matches_nothing():
    boxes, labels = encoded([np.float32([[0.5, 0.2, 0.5, 0.7]])], [[3]], offset=True)
    assert not np.any(boxes[0])
    assert not np.any(labels[0])


def test_a_batch_with_no_boxes_gives_the_anchors():
    boxes, labels = encoded(BOXES[1:2], LABELS[1:2])
    assert_same(boxes, [ref.centred(ssd300_default_boxes())])
    assert not np.any(labels[0])


def test_each_box_needs_a_label():
    with pytest.raises(DataError, match="3 boxes but 2 labels"):
        encoded(BOXES[:1], [[1, 2]])


def crops(boxes, count=120, **arguments):
    """For each sample: its boxes, the window as ltrb, and the boxes, labels and indices that are left."""
    labels = given_rows([10 + np.arange(len(rows)) for rows in boxes])
    outputs = fn.random_bbox_crop(given_rows(boxes), labels, output_bbox_indices=True, **arguments)
    return [
        (boxes[row % len(boxes)], np.hstack([anchor, anchor + shape]), *map(np.array, rest))
        for row, (anchor, shape, *rest) in enumerate(zip(*first_batches(*outputs, count=count), strict=True))
    ]


def test_a_crop_keeps_the_boxes_centred_in_it():
    for boxes, window, kept, labels, indices in crops(BOXES, **SSD):
        sides, centres = window[2:] - window[:2], ref.centred(boxes)[:, :2]
        assert 0 <= window.min() <= window.max() <= 1 + 1e-6
        assert sides.min() >= 0.3 - 1e-6
        assert 0.5 - 1e-5 <= sides[0] / sides[1] <= 2 + 1e-5
        assert indices.tolist() == np.flatnonzero(((centres > window[:2]) & (centres < window[2:])).all(1)).tolist()
        assert len(indices) or not len(boxes)
        assert labels.tolist() == (10 + indices).tolist()
        expected = (boxes[indices] - np.tile(window[:2], 2)) / np.tile(sides, 2)
        np.testing.assert_allclose(kept, expected.clip(0, 1), atol=1e-5)


@pytest.mark.parametrize("every", [True, False])
@pytest.mark.parametrize("kind", ["iou", "overlap"])
def test_a_crop_meets_its_threshold(kind, every):
    boxes, lowest = np.float32([[0.1, 0.1, 0.6, 0.7], [0.4, 0.3, 0.9, 0.9]]), 1
    for _, window, *_ in crops([boxes], thresholds=[0.3], threshold_type=kind, all_boxes_above_threshold=every, **SSD):
        shared = ref.shared_areas(boxes, window[None])[:, 0]
        scores = ref.ious(boxes, window[None]) if kind == "iou" else shared / ref.areas(boxes)
        assert scores.max() >= 0.3 - 1e-5
        lowest = min(lowest, scores.min())
    assert (lowest >= 0.3 - 1e-5) == every


def test_not_cropping_is_one_choice_among_the_thresholds():
    made = crops([np.float32([[0, 0, 1, 1]])], 900, thresholds=[0, 0.05], num_attempts=50, **SSD | {"allow_no_crop": 1})
    assert np.mean([window.tolist() == [0, 0, 1, 1] for _, window, *_ in made]) == pytest.approx(1 / 3, abs=0.05)


def test_a_threshold_that_cannot_be_met_gives_the_best_window():
    for boxes, window, kept, *_ in crops([np.float32([[0.4, 0.4, 0.6, 0.6]])], 4, thresholds=[0.9], **SSD):
        assert len(kept) == 1
        assert ref.ious(boxes, window[None]).item() > 0.35


@pytest.mark.parametrize("threshold", [-0.5, 60, np.nan])
def test_a_share_to_prune_by_is_from_0_to_1(threshold):
    with pytest.raises(PipelineError, match="`bbox_prune_threshold` must be from 0 to 1"):
        crops(BOXES, bbox_prune_threshold=threshold, **SSD)


def test_boxes_can_be_pruned_by_how_much_of_them_is_left():
    for boxes, window, _, _, indices in crops(BOXES, bbox_prune_threshold=0.6, **SSD):
        left = ref.shared_areas(boxes, window[None])[:, 0] / ref.areas(boxes)
        assert indices.tolist() == np.flatnonzero(left >= 0.6).tolist()


def test_a_fixed_crop_is_in_whole_pixels():
    for _, window, *_ in crops(BOXES, input_shape=[200, 100], crop_shape=[120, 70], allow_no_crop=False):
        assert (window[2:] - window[:2]).tolist() == [120, 70]
        assert (window == window.round().clip(0, [200, 100, 200, 100])).all()


def test_a_box_just_past_the_edge_is_clipped_and_kept():
    [(_, _, kept, labels, _)] = crops([np.float32([[0.5, 0.25, 1.003, 0.75]])], 1)
    assert (kept.tolist(), labels.tolist()) == ([[0.5, 0.25, 1, 0.75]], [10])
