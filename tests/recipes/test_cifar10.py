import numpy as np
import pytest

from feedline import PipelineError, recipes, types
from tests.helpers import picture
from tests.recipes.support import epoch, with_draws, write_cifar

IMAGES = [picture(32, 32, seed) for seed in range(38)] + [np.full((32, 32, 3), level, np.uint8) for level in (0, 200)]
LABELS = [number % 10 for number in range(40)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("cifar")
    write_cifar(root / "cifar-10-batches-bin/data_batch_1.bin", IMAGES, LABELS)
    write_cifar(root / "cifar-10-batches-bin/test_batch.bin", IMAGES[::-1], LABELS[::-1])
    return root


def parsed_by_tensorflow(tf, path):
    for record in tf.data.FixedLengthRecordDataset(str(path), 3073):
        values = tf.io.decode_raw(record, tf.uint8)
        planes = tf.cast(tf.reshape(values[1:], (3, 32, 32)), tf.float32)
        yield tf.transpose(planes, (1, 2, 0)), tf.one_hot(values[0], 10)


def test_training_equals_tensorflows_for_the_same_draws(root):
    tf = pytest.importorskip("tensorflow")
    parsed = list(parsed_by_tensorflow(tf, root / "cifar-10-batches-bin/data_batch_1.bin"))
    samples = with_draws(recipes.cifar10, root, layout="HWC", one_hot=True)
    assert sorted(index for *_, index in samples) == list(range(40)) != [index for *_, index in samples]
    for image, label, top, left, mirror, index in samples:
        expected = tf.image.resize_with_crop_or_pad(parsed[index][0], 40, 40)[top : top + 32, left : left + 32]
        expected = tf.image.per_image_standardization(tf.image.flip_left_right(expected) if mirror else expected)
        np.testing.assert_allclose(image, expected, atol=1e-4)
        np.testing.assert_array_equal(label, parsed[index][1])


def test_evaluation_equals_tensorflows(root):
    tf = pytest.importorskip("tensorflow")
    images, labels = epoch(recipes.cifar10(root, train=False, layout="HWC", one_hot=True, batch_size=16))
    expected, targets = zip(*parsed_by_tensorflow(tf, root / "cifar-10-batches-bin/test_batch.bin"), strict=True)
    np.testing.assert_allclose(images, tf.image.per_image_standardization(tf.stack(expected)), atol=1e-4)
    np.testing.assert_array_equal(labels, targets)


def test_constant_pixels(tmp_path):
    path = write_cifar(tmp_path / "one.bin", [np.full((32, 32, 3), [0, 1, 2], np.uint8)], [7])
    images, labels = recipes.cifar10(path, train=False, layout="HWC", batch_size=1).run()
    np.testing.assert_allclose(images[0], np.full((32, 32, 3), [-1.225, 0, 1.225]), atol=1e-3)
    assert labels.dtype == np.int64 and labels.tolist() == [7]


def test_every_offset_and_mirror_is_equally_likely(tmp_path):
    marked = np.zeros((32, 32, 3), np.uint8)
    marked[10, 8] = 255
    path = write_cifar(tmp_path / "marked.bin", [marked] * 4500, [0] * 4500)
    images, _ = epoch(recipes.cifar10(path, batch_size=500, seed=0))
    rows, columns = np.divmod(images[:, 0].reshape(4500, -1).argmax(axis=1), 32)
    for places, expected in (rows, range(6, 15)), (columns, [*range(4, 13), *range(19, 28)]):
        seen, counts = np.unique(places, return_counts=True)
        assert seen.tolist() == list(expected)
        np.testing.assert_allclose(counts, 4500 / len(seen), rtol=0.25)


def test_dtype_layout_and_shards(root):
    whole, _ = epoch(recipes.cifar10(root, train=False, batch_size=8))
    options = {"dtype": types.FLOAT16, "layout": "HWC", "shard_id": 1, "num_shards": 2}
    images, labels = epoch(recipes.cifar10(root, train=False, batch_size=4, **options))
    assert images.dtype == np.float16 and labels.tolist() == LABELS[::-1][1::2]
    np.testing.assert_allclose(images, whole[1::2].transpose(0, 2, 3, 1), atol=2e-3)
    with pytest.raises(PipelineError, match="float type"):
        recipes.cifar10(root, dtype=types.UINT8, batch_size=4)


def test_only_the_statistics_need_a_second_pass(root):
    assert recipes.cifar10(root, batch_size=4).explain().count(". pass ") == 2
