import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

from feedline import PipelineError, fn
from feedline.plugin.tf import FeedlineIterator, iterator_op
from tests.helpers import pipeline_of
from tests.plugin.support import counting, labels, of_columns, order, uneven, with_a_bad_file
from tests.runtime.support import frozen, training, write_photos


def session_runs(count, **arguments):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        outputs = FeedlineIterator()(**arguments)
        return outputs, [session.run(outputs) for _ in range(count)]


def test_it_runs_on_through_the_epochs_with_dalis_arguments():
    outputs, batches = session_runs(
        10, pipeline=counting(), shapes=[(4, 1), (4, 1)], dtypes=[tf.float32, tf.int32], device_id=-1, batch_size=-1
    )
    assert [(output.shape, output.dtype) for output in outputs] == [((4, 1), tf.float32), ((4, 1), tf.int32)]
    assert labels(batches) == order(2)


def test_a_serialised_pipeline(tmp_path):
    write_photos(tmp_path, 6, 24, 32)
    _, batches = session_runs(2, serialized_pipeline=training(tmp_path).serialize(), batch_size=3, num_threads=1)
    assert frozen(batches) == frozen(training(tmp_path, batch_size=3))


def test_sparse_outputs_and_a_list_that_stops_short():
    boxes = uneven([(2, 4), (0, 4), (1, 4)])
    _, [(sparse, dense)] = session_runs(1, pipeline=of_columns(boxes, np.arange(3)), sparse=[True])
    assert (sparse.dense_shape.tolist(), dense.tolist()) == ([3, 2, 4], [0, 1, 2])
    assert (
        [boxes[row][box, side] for row, box, side in sparse.indices]
        == sparse.values.tolist()
        == np.concatenate(boxes).ravel().tolist()
    )


@pytest.mark.parametrize("wrap", [tf.function, lambda function: function])
def test_in_a_function_or_eagerly(wrap):
    pipeline = counting()
    step = wrap(lambda: iterator_op(pipeline))
    assert labels(step() for _ in range(10)) == order(2)


def test_the_end_of_a_source_is_out_of_range():
    with pytest.raises(tf.errors.OutOfRangeError):
        session_runs(3, pipeline=pipeline_of(fn.external_source([[1, 2], [3]])))


def test_an_error_arrives_whole(tmp_path):
    make, message = with_a_bad_file(tmp_path)
    with pytest.raises(tf.errors.OpError) as raised:
        session_runs(3, pipeline=make())
    assert message in str(raised.value)


def test_wrong_calls():
    with pytest.raises(PipelineError, match="either"):
        iterator_op()
    with pytest.raises(PipelineError, match="each call would make a new pipeline"):
        iterator_op(counting(), batch_size=2)
