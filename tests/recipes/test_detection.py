import json

import numpy as np
import pytest

from feedline import recipes, types
from feedline.recipes.common import MEAN, STD
from tests.helpers import encode
from tests.sources.writers import write

BOX = [20, 12, 44, 40]  # a white object on black, in images of these sizes; the last is only black
SIZES = [(48, 64), (80, 60), (56, 56), (50, 90), (64, 48)]
POINTS = [[32, 20, 2], [38, 30, 2], [26, 30, 1]]
SMALL = {
    "ssd": {},
    "instance_segmentation": {"size": 96},
    "semantic_segmentation": {"size": 40, "base_size": 48},
    "pose": {},
}


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    root, images, (left, top, right, bottom) = tmp_path_factory.mktemp("recipes"), [], BOX
    for number, (height, width) in enumerate(SIZES):
        mask = np.zeros((height, width), np.uint8)
        mask[top:bottom, left:right] = number < 4
        write(root / f"images/{number}.jpg", encode(np.dstack([255 * mask] * 3), quality=95))
        write(root / f"masks/{number}.png", encode(mask, "PNG"))
        images.append({"id": number, "file_name": f"{number}.jpg", "height": height, "width": width})
    person = {
        "category_id": 5,
        "bbox": [left, top, right - left, bottom - top],
        "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
        "keypoints": np.ravel(POINTS).tolist(),
    }
    found = [person | {"image_id": number} for number in range(4)]
    categories = [{"id": 5, "name": "person", "keypoints": ["nose", "left_hand", "right_hand"]}]
    text = json.dumps({"images": images, "annotations": found, "categories": categories})
    write(root / "coco.json", text.encode())

    def recipe(name, **options):
        annotations = root / ("masks" if name == "semantic_segmentation" else "coco.json")
        defaults = {"batch_size": 4, "seed": 0} | SMALL[name]
        return getattr(recipes, name)(root / "images", annotations, **defaults | options)

    return recipe


def is_white(image):
    return image[0] * STD[0] + MEAN[0] > 127


def in_source(points, matrix):
    return np.reshape(points, (-1, 2)) @ matrix[:2, :2].T + matrix[:2, 2]


def flattened(pipeline):
    batches = [batch.values() if isinstance(batch, dict) else batch for _ in range(2) for batch in pipeline]
    return [np.array(sample) for batch in batches for output in batch for sample in output]


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("name", SMALL)
def test_threads_change_nothing_and_seeds_only_training(make, name, train):
    one, two, reseeded = (
        flattened(make(name, train=train, num_threads=threads, seed=seed)) for threads, seed in [(1, 0), (2, 0), (2, 1)]
    )
    assert len(one) == len(two) > 0 and all(map(np.array_equal, one, two))
    assert all(map(np.array_equal, one, reseeded)) != train


@pytest.mark.parametrize("name", SMALL)
def test_dtype_layout_and_shards(make, name):
    batch = make(name, dtype=types.FLOAT16, layout="HWC", batch_size=2, shard_id=0, num_shards=2).run()
    images = batch[0 if name == "ssd" else "image"]
    assert (images.dtype, len(images), images.shape[3]) == (np.float16, 2, 3)


def test_ssd(make):
    pipeline = make("ssd")
    assert pipeline.epoch_size() == 4
    for _ in range(5):
        ((images, boxes, labels),) = pipeline
        assert (images.shape, boxes.shape, labels.shape) == ((4, 3, 300, 300), (4, 8732, 4), (4, 8732))
        assert images.dtype == boxes.dtype == np.float32 and set(labels.flat) == {0, 1}
        for image, own, matched in zip(images, boxes, labels == 1, strict=True):
            rows, columns = np.nonzero(is_white(image))
            extent = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / 300
            seen = [*(extent[:2] + extent[2:]) / 2, *(extent[2:] - extent[:2])]
            assert np.abs(own[matched] - seen).max() < 0.06


def test_ssd_for_evaluation(make):
    images, boxes, labels, ids = make("ssd", train=False, batch_size=5).run()
    assert images.shape == (5, 3, 300, 300) and ids.tolist() == [0, 1, 2, 3, 4]
    assert [each.tolist() for each in labels] == [[1]] * 4 + [[]]
    np.testing.assert_allclose(boxes[0] * [64, 48, 64, 48], [BOX], rtol=1e-6)


@pytest.mark.parametrize("train", [True, False])
def test_instance_segmentation(make, train):
    batch = make("instance_segmentation", train=train).run()
    assert set(batch) == {"image", "boxes", "labels", "masks", "image_id", *([] if train else ["matrix", "is_padding"])}
    assert batch["image"].shape == (4, 3, 96, 96) and any(map(len, batch["boxes"]))
    for row in range(4):
        boxes, masks = batch["boxes"][row], batch["masks"][row]
        assert masks.shape == (len(boxes), 96, 96) and batch["labels"][row].tolist() == [1] * len(boxes)
        assert (masks.any(axis=0) == is_white(batch["image"][row])).mean() > 0.98
        if not train:
            np.testing.assert_allclose(in_source(boxes, batch["matrix"][row]).ravel(), BOX, atol=1e-3)


def test_semantic_segmentation(make):
    pipeline = make("semantic_segmentation", batch_size=5, size=64, ignore_index=200)
    batch = pipeline.run()
    assert {key: value.shape for key, value in batch.items()} == {"image": (5, 3, 64, 64), "mask": (5, 64, 64)}
    assert batch["mask"].dtype == np.uint8 and set(batch["mask"].flat) == {0, 1, 200}
    for image, mask in zip(batch["image"], batch["mask"], strict=True):
        assert ((mask == 1) == is_white(image)).mean() > 0.98


def test_semantic_segmentation_for_evaluation(make):
    batch = make("semantic_segmentation", train=False).run()
    assert set(batch) == {"image", "mask", "matrix", "is_padding"}
    assert [mask.shape for mask in batch["mask"]] == [(48, 64), (64, 48), (48, 48), (48, 86)]
    assert [image.shape for image in batch["image"]] == [(3, *mask.shape) for mask in batch["mask"]]


@pytest.mark.parametrize("train", [True, False])
def test_pose(make, train):
    (batch,) = make("pose", train=train)
    assert set(batch) == {"image", "keypoints", "image_id", *([] if train else ["matrix", "is_padding"])}
    assert (batch["image"].shape, batch["keypoints"].shape) == ((4, 3, 256, 192), (4, 3, 3))
    for row, points in enumerate(batch["keypoints"]):
        x, y, _ = points.astype(int).T
        assert is_white(batch["image"][row])[y, x].all() and x[1] > x[0] > x[2]  # mirrored or not
        if not train:
            np.testing.assert_allclose(
                in_source(points[:, :2], batch["matrix"][row]), np.array(POINTS)[:, :2], atol=1e-3
            )
