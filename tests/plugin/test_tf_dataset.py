import gc
import itertools
import logging
import os
import weakref

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

from feedline import PipelineError, StateError, fn, types
from feedline.plugin.tf import FeedlineDataset
from tests.helpers import pipeline_of
from tests.plugin.support import counting, labels, of_columns, order, position, restored, uneven, with_a_bad_file
from tests.runtime.support import frozen, training, write_photos


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 10, 24, 32)[0].parent


def shapes_of(dataset):
    return [spec.shape.as_list() for spec in tf.nest.flatten(dataset.element_spec)]


def test_each_iterator_is_an_epoch_of_the_pipelines_batches(root):
    dataset, bare = FeedlineDataset(training(root)), training(root)
    assert isinstance(dataset, tf.data.Dataset) and len(dataset) == 3
    assert dataset.element_spec == (tf.TensorSpec((None, 32, 32, 3), tf.uint8), tf.TensorSpec((None,), tf.int64))
    for _ in range(3):
        assert frozen(dataset.as_numpy_iterator()) == frozen(bare)


def test_real_pictures_stay_the_callers_without_a_copy(data):
    def make():
        files, classes = fn.readers.file(file_root=data / "imagenet", sampler=list(range(48)))
        return pipeline_of(fn.random_resized_crop(fn.decoders.image(files), size=96), classes)

    assert frozen([[output.numpy() for output in batch] for batch in list(FeedlineDataset(make()))]) == frozen(make())


def test_a_large_batch_is_not_copied(monkeypatch):
    pipeline, made = of_columns(np.ones((8, 1 << 16), np.float32)), []
    loop = pipeline.start_loop
    monkeypatch.setattr(pipeline, "start_loop", lambda *given: (made.append(batch) or batch for batch in loop(*given)))
    (tensor,) = next(iter(FeedlineDataset(pipeline)))
    assert np.shares_memory(np.asarray(memoryview(tensor)), made[0][0])


def test_the_structure_follows_the_pipeline_or_a_lone_dtype():
    x, y = fn.readers.arrays(np.arange(4), np.arange(4) * 2)
    batch = next(iter(FeedlineDataset(pipeline_of({"y": y, "x": x}), {"y": tf.int32})))
    assert (batch["x"].dtype, batch["y"].dtype, batch["y"].numpy().tolist()) == (tf.int64, tf.int32, [0, 2, 4, 6])
    assert FeedlineDataset(pipeline_of(x)).element_spec == (tf.TensorSpec((None,), tf.int64),)
    assert FeedlineDataset(pipeline_of(x), tf.int64, (4,)).element_spec == tf.TensorSpec((4,), tf.int64)


@pytest.mark.parametrize("name", ["UINT8", "INT8", "UINT16", "INT32", "FLOAT16", "BFLOAT16", "FLOAT64", "BOOL"])
def test_dtypes_are_inferred(name):
    pipeline = pipeline_of(fn.cast(fn.readers.arrays(np.array([0, 1, 1, 0])), dtype=getattr(types, name)))
    ((batch,),) = FeedlineDataset(pipeline)
    assert (batch.dtype.name, batch.numpy().astype(int).tolist()) == (name.lower(), [0, 1, 1, 0])


def test_labels_take_another_type_only_if_nothing_is_lost():
    for dtype in (tf.int32, tf.float32):
        batches = list(FeedlineDataset(counting(), (tf.float32, dtype)))
        assert (batches[0][1].dtype, labels(batches)) == (dtype, order(1))
    with pytest.raises(tf.errors.OpError, match="values that int32 cannot hold"):
        list(FeedlineDataset(of_columns(np.array([1 << 40])), tf.int32))


def test_names_and_files_are_strings(root):
    files, _ = fn.readers.file(file_root=root)
    names, contents = next(iter(FeedlineDataset(pipeline_of(fn.sample.source(), files), (tf.string, tf.string))))
    assert contents.numpy().tolist() == [(root / name.decode()).read_bytes() for name in names.numpy()]


@pytest.mark.parametrize(
    ("sample", "batch_size", "stated", "expected"),
    [
        ((2, 3), 4, None, [None, 2, 3]),
        ((2, 3), 4, (None, None, 3), [None, 2, 3]),
        ((2, 3), 4, (4, -1, 3), [4, 2, 3]),
        ((2, 3), 4, tf.TensorShape(None), [None, 2, 3]),
        ((2, 3), 1, (2, 3), [2, 3]),
        ((1, 2, 1, 3), 4, (4, 2, 3), [4, 2, 3]),
        ((1, 2, 1, 3), 4, (4, None, None), [4, 2, 3]),
        ((1,), 4, (4,), [4]),
        ((1,), 1, (), []),
        ((), 4, (4, 1), [4, 1]),
    ],
)
def test_stated_shapes_are_matched_by_squeezing(sample, batch_size, stated, expected):
    values = np.arange(8 * np.prod(sample, dtype=int), dtype=np.float32).reshape(8, *sample)
    dataset = FeedlineDataset(of_columns(values, batch_size=batch_size), output_shapes=[stated])
    batches = [batch.numpy() for (batch,) in dataset]
    assert shapes_of(dataset) == [expected]
    assert list(batches[0].shape) == [batch_size if length is None else length for length in expected]
    assert np.array_equal(np.ravel(batches), values.ravel())


@pytest.mark.parametrize(("last_batch", "size", "steps"), [("partial", None, 3), ("drop", 4, 2), ("pad", 4, 3)])
def test_the_batch_axis_is_known_if_every_batch_is_full(last_batch, size, steps):
    dataset = FeedlineDataset(counting(10, last_batch=last_batch))
    assert (shapes_of(dataset), int(dataset.cardinality()), len(list(dataset))) == ([[size, 1], [size]], steps, steps)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output_dtypes": (tf.float16, tf.int64)}, "float32, not float16"),
        ({"output_dtypes": (tf.float32,)}, "1 entries, but the pipeline has 2"),
        ({"output_shapes": ((None, 2), None)}, r"\(2, 1\), not \(None, 2\)"),
        ({"output_shapes": ((4, 1), (4,))}, "at the end of an epoch"),
        ({"output_shapes": (("a",), None)}, "whole numbers and None"),
        ({"output_dtypes": {"image": tf.float32}}, "names 'image'"),
        ({"output_shapes": (None, None), "shapes": (None, None)}, "only one"),
        ({"ragged": (False, True)}, "cannot be ragged"),
        ({"exec_separated": True, "exec_dynamic": True}, "exclude each other"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_wrong_arguments_fail_at_once(arguments, message):
    with pytest.raises(PipelineError, match=message):
        FeedlineDataset(counting(10), **arguments)


def test_what_is_not_a_pipeline_or_an_option():
    with pytest.raises(TypeError, match="Call it first"):
        FeedlineDataset(counting)
    with pytest.raises(TypeError, match="no option 'batchsize'"):
        FeedlineDataset(counting(), batchsize=2)


def test_dalis_options_replace_the_pipelines_in_a_copy():
    pipeline = counting()
    dataset = FeedlineDataset(
        pipeline,
        dtypes=(tf.float32, tf.int32),
        shapes=((5, 1), (5,)),
        batch_size=5,
        num_threads=3,
        device_id=None,
        exec_separated=True,
        cpu_prefetch_queue_depth=7,
        gpu_prefetch_queue_depth=1,
    )
    assert (len(dataset), labels(dataset), dataset.pipeline.stats()["threads"]) == (4, order(1), 3)
    assert dataset.pipeline.definition().options.prefetch_queue_depth == 7
    assert (pipeline.batch_size, position(pipeline.state_dict())) == (4, (0, 0))
    assert FeedlineDataset(pipeline, batch_size=4, exec_dynamic=True).pipeline is pipeline


def test_a_device_mismatch(caplog):
    with tf.device("/GPU:0"):
        with pytest.raises(PipelineError, match="GPU:0"):
            FeedlineDataset(counting())
        with caplog.at_level(logging.WARNING, "feedline"):
            dataset = FeedlineDataset(counting(), fail_on_device_mismatch=False)
    assert "stays on the CPU" in caplog.text and labels(dataset) == order(1)


SHAPES = [
    [(2,), (0,), (5,), (1,), (3,)],
    [(2, 4), (0, 4), (1, 4), (0, 4), (0, 4)],
    [(2, 3, 3), (1, 5, 3), (4, 1, 3), (2, 2, 3), (1, 1, 3)],
    [(2, 3), (2, 1), (2, 0), (2, 2), (2, 4)],
]


@pytest.mark.parametrize("shapes", SHAPES)
def test_uneven_outputs_are_ragged(shapes):
    samples = uneven(shapes)
    dataset = FeedlineDataset(of_columns(samples)).map(lambda rows: rows * 2)
    assert isinstance(dataset.element_spec, tf.RaggedTensorSpec)
    assert [row for batch in dataset for row in batch.to_list()] == [(sample * 2).tolist() for sample in samples]


@pytest.mark.parametrize("shapes", SHAPES)
def test_sparse_outputs(shapes):
    dataset = FeedlineDataset(of_columns(uneven(shapes)), sparse=[True])
    for (sparse,), (ragged,) in zip(dataset, of_columns(uneven(shapes)), strict=True):
        assert np.array_equal(tf.sparse.to_dense(sparse, -1), ragged.pad(-1))


def test_a_stated_shape_makes_an_output_dense_and_is_checked_on_each_batch():
    samples = uneven([(2,), (2,), (3,), (3,), (1,), (2,)])
    loop = iter(FeedlineDataset(of_columns(samples, batch_size=2), output_shapes=[(None, None)]))
    assert [next(loop)[0].shape for _ in range(2)] == [(2, 2), (2, 3)]
    with pytest.raises(tf.errors.OpError, match="differ in shape"):
        next(loop)
    with pytest.raises(tf.errors.OpError, match=r"\(2, 3\), not \(None, 2\)"):
        list(FeedlineDataset(of_columns(samples, batch_size=2), output_shapes=[(None, 2)]))


def test_the_usual_transformations():
    def made(transform):
        return labels(transform(FeedlineDataset(counting())))

    assert made(lambda dataset: dataset.repeat(3).prefetch(4)) == order(3)
    assert made(lambda dataset: dataset.repeat().map(lambda *both: both, tf.data.AUTOTUNE).take(7)) == order(2)[:28]
    assert made(lambda dataset: dataset.unbatch().batch(3).skip(1)) == order(1)[3:]
    assert made(lambda dataset: tf.data.Dataset.range(2).flat_map(lambda _: dataset)) == order(2)
    dataset = FeedlineDataset(counting())
    assert (int(dataset.repeat(2).cardinality()), dataset.repeat().cardinality()) == (10, tf.data.INFINITE_CARDINALITY)
    with pytest.raises(PipelineError, match='on_error="skip"'):
        dataset.ignore_errors()


def test_in_tf_function():
    dataset = FeedlineDataset(counting())

    def epoch(batches):
        seen = tf.zeros([0], tf.int64)
        for _, batch in batches:
            tf.autograph.experimental.set_loop_options(shape_invariants=[(seen, tf.TensorShape([None]))])
            seen = tf.concat([seen, batch], 0)
        return seen

    passed, captured, iterated = tf.function(epoch), tf.function(lambda: epoch(dataset)), tf.function(epoch)
    seen = [passed(dataset), passed(dataset), captured(), captured(), iterated(iter(dataset))]
    assert np.concatenate(seen).tolist() == order(5)
    made_inside = tf.function(lambda: epoch(FeedlineDataset(counting())))
    assert np.concatenate([made_inside(), made_inside()]).tolist() == order(2)


def drained(session, element):
    batches = []
    while True:
        try:
            batches.append(session.run(element))
        except tf.errors.OutOfRangeError:
            return batches


def test_in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(FeedlineDataset(counting()))
        once = tf.compat.v1.data.make_one_shot_iterator(FeedlineDataset(counting()).repeat(2)).get_next()
        element, seen = iterator.get_next(), []
        gc.collect()
        for _ in range(2):
            session.run(iterator.initializer)
            seen += drained(session, element)
        assert labels(seen) == labels(drained(session, once)) == order(2)


@pytest.mark.parametrize("derive", [lambda dataset: dataset, lambda dataset: dataset.map(lambda *both: both)])
def test_the_state_counts_what_was_taken_and_resumes(derive):
    dataset = FeedlineDataset(counting(18))
    loop = iter(derive(dataset.prefetch(tf.data.AUTOTUNE)).repeat())
    for step in range(1, 8):
        next(loop)
        resumed = FeedlineDataset(counting(18, seed=9))
        resumed.load_state_dict(dataset.state_dict())
        expected = order(3, 18)[step // 5 * 18 + step % 5 * 4 :]
        assert labels(resumed.repeat(3 - step // 5)) == expected


def test_behind_a_prefetch_the_state_takes_the_steps_trained():
    dataset = FeedlineDataset(counting())
    loop = iter(dataset.repeat().prefetch(9))
    for step in range(1, 12):
        next(loop)
        assert position(dataset.state_dict(step)) == (step // 5, step % 5 * 4)
    with pytest.raises(StateError, match="`steps` is 99"):
        dataset.state_dict(99)


def test_a_checkpoint_holds_the_position(tmp_path):
    dataset, resumed = FeedlineDataset(counting()), FeedlineDataset(counting(seed=3))
    first = labels(itertools.islice(dataset, 2))
    path = tf.train.Checkpoint(data=dataset).save(tmp_path / "checkpoint")
    tf.train.Checkpoint(data=resumed).restore(path).assert_consumed()
    assert first + labels(resumed) + labels(resumed) == order(2)


@pytest.mark.parametrize("peek", [lambda dataset: next(iter(dataset)), lambda d: list(d.prefetch(2).take(2))])
def test_a_peek_keeps_a_restored_position(peek):
    dataset = FeedlineDataset(restored(1, 8, 40))
    peek(dataset)
    assert labels(dataset) + labels(dataset) == order(3, 40)[48:]


def test_the_loop_after_a_break_is_the_next_epoch():
    dataset = FeedlineDataset(counting())
    assert [labels(itertools.islice(dataset, 2)) for _ in range(2)] == [order(1)[:8], order(2)[20:28]]
    dataset.set_epoch(4)
    assert labels(dataset) == order(5)[80:]


def test_an_older_iterator_is_refused():
    dataset = FeedlineDataset(counting())
    older, newer = iter(dataset), iter(dataset)
    next(older), next(newer)
    with pytest.raises(tf.errors.InvalidArgumentError, match="newer one"):
        next(older)
    assert labels(newer) == order(1)[4:]


@pytest.mark.parametrize("size", [4, 12, 400])
def test_an_abandoned_prefetch_takes_nothing_after_a_move(size):
    dataset = FeedlineDataset(counting(size))
    start, abandoned = dataset.state_dict(), []
    for _ in range(4):
        abandoned.append(iter(dataset.repeat().prefetch(300)))
        next(abandoned[-1])
        dataset.load_state_dict(start)
        assert labels(dataset) == order(1, size)


def test_a_failed_iterator_does_not_look_finished(tmp_path):
    loop = iter(FeedlineDataset(with_a_bad_file(tmp_path)[0]()))
    next(loop), next(loop)
    for _ in range(2):
        with pytest.raises(tf.errors.OpError, match=r"broken\.jpg"):
            next(loop)


def test_the_pipeline_lives_just_as_long_as_what_is_made_from_it():
    pipeline = counting()
    alive = weakref.ref(pipeline)
    derived = tf.function(lambda dataset: dataset.repeat(2))(FeedlineDataset(pipeline))  # no Python link to the first
    del pipeline
    gc.collect()
    assert labels(derived) == order(2)
    del derived
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("name", ["broken.jpg", "é {{node x}} 100%s.jpg"])
def test_an_error_arrives_whole_at_its_turn_and_loses_nothing(tmp_path, name):
    make, message = with_a_bad_file(tmp_path, name)
    dataset, seen = FeedlineDataset(make()), []
    with pytest.raises(tf.errors.OpError) as raised:
        for batch in dataset.prefetch(3):
            seen.append(batch)
    assert message in str(raised.value) and labels(seen) == list(range(8))
    (tmp_path / name).write_bytes((tmp_path / "0000.jpg").read_bytes())
    assert labels(dataset) == [8]


def test_a_file_name_that_is_not_utf8(tmp_path):
    make, message = with_a_bad_file(tmp_path, os.fsdecode(b"broken\xff.jpg"))
    with pytest.raises(tf.errors.OpError) as raised:
        list(FeedlineDataset(make()))
    assert message.encode(errors="backslashreplace").decode() in str(raised.value)
