import numpy as np
import pytest

from feedline import DataError, PipelineError, recipes
from feedline.recipes.tf import input_fn
from tests.helpers import picture
from tests.recipes.support import epoch, labelled_files, write_cifar, write_class_folders, write_records

tf = pytest.importorskip("tensorflow")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, images = tmp_path_factory.mktemp("input_fn"), [picture(32, 32, seed) for seed in range(10)]
    write_cifar(root / "cifar/cifar-10-batches-bin/data_batch_1.bin", images, range(10))
    write_cifar(root / "cifar/cifar-10-batches-bin/test_batch.bin", images[:5], range(5))
    for name in "train", "validation":
        write_records(root / f"imagenet/{name}-00000-of-00001", labelled_files())
    write_class_folders(root / "faces", labelled_files())
    return root


def joined(dataset):
    return [np.concatenate(output) for output in zip(*dataset.as_numpy_iterator(), strict=True)]


def assert_same(dataset, pipeline):
    for ours, expected in zip(joined(dataset), epoch(pipeline), strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("folder", ["cifar", "cifar/cifar-10-batches-bin"])
def test_cifar10_is_recognised(root, folder, train):
    dataset = input_fn(train, str(root / folder), 4, 1, 2, seed=3)
    assert isinstance(dataset, tf.data.Dataset) and len(dataset) == (3 if train else 2)
    assert [spec.shape[1:] for spec in dataset.element_spec] == [(32, 32, 3), (10,)]
    assert_same(dataset, recipes.cifar10(root / "cifar", train=train, one_hot=True, layout="HWC", batch_size=4, seed=3))


@pytest.mark.parametrize("train", [True, False])
def test_imagenet_has_vgg_preprocessing_and_1001_classes(root, train):
    dataset = input_fn(train, root / "imagenet", 4, seed=3)
    assert [spec.shape[1:] for spec in dataset.element_spec] == [(224, 224, 3), (1001,)]
    options = {"variant": "tensorflow", "one_hot": True, "layout": "HWC", "batch_size": 4, "seed": 3}
    assert_same(dataset, recipes.imagenet(root / "imagenet", train=train, **options))


@pytest.mark.parametrize("train", [True, False])
def test_facenet_crops_and_mirrors_at_random_only_in_training(root, train):
    options = {"size": 16, "seed": 3}
    pipeline = recipes.facenet(
        root / "faces", None, 6 * train, random_shuffle=train, layout="HWC", batch_size=4, **options
    )
    assert_same(input_fn(train, root / "faces", 4, recipe="facenet", **options), pipeline)


def test_each_epoch_is_a_new_shuffle_of_every_sample(root):
    dataset = input_fn(True, root / "cifar", 4, 3, seed=0)
    assert len(dataset) == 9
    orders = joined(dataset)[1].argmax(1).reshape(3, 10)
    assert (np.sort(orders) == np.arange(10)).all() and len(np.unique(orders, axis=0)) == 3
    later = joined(input_fn(True, root / "cifar", 4, 2, initial_epoch=1, seed=0))[1]
    np.testing.assert_array_equal(later.argmax(1), orders[1:].ravel())


def test_for_ever_and_never(root):
    endless = input_fn(False, root / "cifar", 5, None, tf.data.AUTOTUNE, one_hot=False)
    assert endless.cardinality() == tf.data.INFINITE_CARDINALITY
    assert joined(endless.take(4))[1].tolist() == list(range(5)) * 4
    assert list(input_fn(False, root / "cifar", 5, 0)) == []


def test_a_graph_reads_it_until_it_is_out_of_range(root):
    seen = []
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(input_fn(False, root / "cifar", 4, 2, one_hot=False))
        _, labels = iterator.get_next()
        session.run(iterator.initializer)
        with pytest.raises(tf.errors.OutOfRangeError):
            for _ in range(5):
                seen += session.run(labels).tolist()
    assert seen == list(range(5)) * 2


def test_options_reach_the_recipe(root):
    options = {"variant": "habana", "one_hot": False, "size": 20, "layout": "CHW", "shard_id": 1, "num_shards": 2}
    images, labels = joined(input_fn(False, root / "imagenet", 3, **options))
    assert images.shape == (3, 3, 20, 20) and labels.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_epochs": -2}, "`num_epochs`"),
        ({"num_parallel_calls": 0}, "`num_parallel_calls`"),
        ({"initial_epoch": -1}, "`initial_epoch`"),
        ({"recipe": "mnist"}, "'cifar10', 'imagenet', 'facenet'"),
    ],
)
def test_bad_arguments(root, arguments, message):
    with pytest.raises(PipelineError, match=message):
        input_fn(True, root / "cifar", 4, **arguments)


def test_missing_data_is_named_at_once(tmp_path):
    with pytest.raises(DataError, match="nowhere"):
        input_fn(True, tmp_path / "nowhere", 4)
