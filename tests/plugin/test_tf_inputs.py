import itertools

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

from feedline import PipelineError, fn
from feedline.plugin.tf import FeedlineDataset, Input
from tests.helpers import encode, picture, pillow_rgb, pipeline_of
from tests.plugin.support import uneven
from tests.plugin.test_tf_dataset import drained

Dataset = tf.data.Dataset


def doubling(source=None, **options):
    return pipeline_of(fn.external_source(name="x", **(source or {})) * 2, **options)


def rows(dataset):
    return [np.asarray(batch).tolist() for (batch,) in dataset]


def generated(samples, shape, dtype=tf.uint8):
    return Dataset.from_generator(lambda: iter(samples), output_signature=tf.TensorSpec(shape, dtype))


@pytest.mark.parametrize(
    ("given", "source"),
    [
        (lambda numbers: numbers, {}),
        (lambda numbers: Input(numbers.batch(4), batch=True), {}),
        (lambda numbers: Input(numbers.batch(4), batch=None), {"batch": True}),
    ],
)
def test_samples_or_batches_restart_each_epoch(given, source):
    dataset = FeedlineDataset(doubling(source), input_datasets={"x": given(Dataset.range(10))})
    next(iter(dataset))
    assert len(dataset) == 3
    assert rows(dataset) == rows(dataset) == [[0, 2, 4, 6], [8, 10, 12, 14], [16, 18]]


@pytest.mark.parametrize(("last_batch", "sizes"), [("drop", [4, 4]), ("partial", [4, 4, 2])])
def test_the_last_batch(last_batch, sizes):
    dataset = FeedlineDataset(doubling(last_batch=last_batch), input_datasets={"x": Dataset.range(10)})
    assert (list(map(len, rows(dataset))), len(dataset)) == (sizes, len(sizes))


def test_a_shuffled_input_is_whole_and_new_each_epoch():
    dataset = FeedlineDataset(doubling(), input_datasets={"x": Dataset.range(30).shuffle(30, seed=1)})
    epochs = [list(itertools.chain(*rows(dataset))) for _ in range(3)]
    assert all(sorted(epoch) == list(range(0, 60, 2)) for epoch in epochs) and len(set(map(tuple, epochs))) == 3


def test_uneven_pictures_with_an_endless_argument():
    pictures = [picture(10 + at, 20 - at, at) for at in range(6)]
    images, width = fn.external_source(name="images"), fn.external_source(name="width")
    inputs = {
        "images": Input(generated(pictures, (None, None, 3)), layout="HWC"),
        "width": Dataset.from_tensors(5.0).repeat(),
    }
    dataset = FeedlineDataset(
        pipeline_of(fn.crop(images, crop_h=7, crop_w=width, crop_pos_x=0, crop_pos_y=0)), input_datasets=inputs
    )
    assert dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert [image for (batch,) in dataset for image in batch.to_list()] == [each[:7, :5].tolist() for each in pictures]


@pytest.mark.parametrize("batch", [False, True])
def test_encoded_files(batch):
    files = [encode(picture(16, 24, seed)) for seed in range(5)]
    strings = Dataset.from_tensor_slices(files)
    pipeline = pipeline_of(fn.decoders.image(fn.external_source(name="files")))
    dataset = FeedlineDataset(
        pipeline, input_datasets={"files": Input(strings.batch(4) if batch else strings, batch=batch)}
    )
    assert [image for (images,) in dataset for image in images.to_list()] == [
        pillow_rgb(file).tolist() for file in files
    ]


def test_ragged_batches():
    samples = uneven([(2, 3), (0, 3), (4, 3), (1, 3), (1, 3)])
    batches = generated(samples, (None, 3), tf.float32).ragged_batch(4)
    dataset = FeedlineDataset(doubling(), input_datasets={"x": Input(batches, batch=True)})
    assert [row for (batch,) in dataset for row in batch.to_list()] == [(sample * 2).tolist() for sample in samples]


def test_beside_a_reader_and_fed_by_another_pipeline():
    inner = FeedlineDataset(pipeline_of(fn.readers.arrays(np.arange(6) * 10)), tf.int64)
    pipeline = pipeline_of(fn.readers.arrays(np.arange(6)) + fn.external_source(name="x"))
    dataset = FeedlineDataset(pipeline, input_datasets={"x": Input(inner, batch=True)}).repeat(2).prefetch(2)
    assert rows(dataset) == [[0, 11, 22, 33], [44, 55]] * 2


def test_an_endless_input_and_the_users_pipeline_stays_as_it_was():
    pipeline = doubling()
    dataset = FeedlineDataset(pipeline, input_datasets={"x": Dataset.range(3).repeat()})
    assert (dataset.cardinality(), rows(dataset.take(2))) == (
        tf.data.INFINITE_CARDINALITY,
        [[0, 2, 4, 0], [2, 4, 0, 2]],
    )
    assert pipeline.run(x=[1, 2])[0].tolist() == [2, 4]


def test_a_source_of_its_own_may_have_several_outputs_and_restart():
    def pairs():
        yield from ((np.int32(at), np.float32(-at)) for at in range(5))

    dataset = FeedlineDataset(pipeline_of(*fn.external_source(pairs, num_outputs=2, batch=False, cycle="raise")))
    for _ in range(2):
        assert [(a.tolist(), b.tolist()) for a, b in dataset.as_numpy_iterator()] == [
            ([0, 1, 2, 3], [0, -1, -2, -3]),
            ([4], [-4]),
        ]


def test_an_endless_input_gives_as_many_samples_as_the_others():
    batches = generated([[1, 1], [1, 1, 1, 1], [1]], (None,), tf.int64)
    pipeline = pipeline_of(fn.external_source(name="numbers") * fn.external_source(name="ones"))
    inputs = {"numbers": Dataset.counter(), "ones": Input(batches, batch=True)}
    dataset = FeedlineDataset(pipeline, input_datasets=inputs)
    assert rows(dataset) == rows(dataset) == [[0, 1], [2, 3, 4, 5], [6]]


def test_in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        dataset = FeedlineDataset(doubling(), input_datasets={"x": Dataset.range(5)}).repeat(2)
        iterator = tf.compat.v1.data.make_initializable_iterator(dataset)
        session.run(iterator.initializer)
        assert rows(drained(session, iterator.get_next())) == [[0, 2, 4, 6], [8]] * 2


def test_an_inputs_error_arrives_whole():
    def failing():
        yield from range(8)
        raise KeyError("the ninth is missing")

    numbers = Dataset.from_generator(failing, output_signature=tf.TensorSpec((), tf.int64))
    loop = iter(FeedlineDataset(doubling(), input_datasets={"x": numbers}))
    assert rows(itertools.islice(loop, 2)) == [[0, 2, 4, 6], [8, 10, 12, 14]]
    with pytest.raises(tf.errors.OpError, match="the ninth is missing"):
        next(loop)


@pytest.mark.parametrize(
    ("source", "inputs", "message"),
    [
        ({}, lambda: None, "Give one data set for each"),
        ({}, lambda: {"x": Dataset.range(4), "y": Dataset.range(4)}, "Give one data set for each"),
        ({}, lambda: [Dataset.range(4)], "is a dict"),
        ({}, lambda: {"x": [1, 2]}, "must be a tf.data.Dataset"),
        ({}, lambda: {"x": Dataset.range(4).enumerate()}, "must be one tensor"),
        ({}, lambda: {"x": Dataset.range(0)}, "do not make one batch"),
        ({}, lambda: {"x": Input(Dataset.range(4), batch=True)}, "scalars"),
        ({"ndim": 0}, lambda: {"x": Dataset.range(4).batch(2)}, "batch=True"),
        ({"layout": "HWC"}, lambda: {"x": Input(Dataset.range(4), layout="CHW")}, "layout 'CHW', not 'HWC'"),
    ],
)
def test_wrong_inputs(source, inputs, message):
    with pytest.raises((PipelineError, TypeError), match=message):
        FeedlineDataset(doubling(source), input_datasets=inputs())
