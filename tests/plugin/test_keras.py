import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

import keras

from feedline import PipelineError, fn
from feedline.plugin.tf import FeedlineDataset
from tests.helpers import pipeline_of
from tests.plugin.support import counting, order, position, restored, with_a_bad_file


class Recorder(keras.Model):
    """It keeps the labels that it is really trained on."""

    def __init__(self, steps_per_execution=1):
        super().__init__()
        self.log = tf.Variable(tf.zeros([0], tf.int64), shape=[None], trainable=False)
        self.compile("sgd", steps_per_execution=steps_per_execution, jit_compile=False)

    def call(self, x):
        return x

    def train_step(self, batch):
        self.log.assign(tf.concat([self.log, batch[1]], 0))
        return {"steps": tf.constant(1.0)}

    @property
    def seen(self):
        return self.log.numpy().tolist()


def recorder(peeks=False, **options):
    """Under a strategy Keras peeks at a batch to build the model, and TensorFlow adds a prefetch."""
    with (tf.distribute.OneDeviceStrategy("/CPU:0") if peeks else tf.distribute.get_strategy()).scope():
        return Recorder(**options)


class Saver(keras.callbacks.Callback):
    def __init__(self, dataset, stop_after=None):
        super().__init__()
        self.dataset, self.stop_after, self.states = dataset, stop_after, []

    def on_train_batch_end(self, batch, logs=None):
        self.states.append(position(self.dataset.state_dict()))
        self.model.stop_training = len(self.states) == self.stop_after


def prefetched(dataset):
    return dataset.map(lambda *both: both, num_parallel_calls=2).prefetch(8)


def test_fit_evaluate_and_predict():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.002), "mse")
    train, validation = FeedlineDataset(counting(18)), FeedlineDataset(counting(10, {"random_shuffle": False}))
    history = model.fit(train, epochs=4, validation_data=validation, shuffle=False, verbose=0).history
    assert position(train.state_dict()) == (4, 0) and history["val_loss"][-1] < 0.1
    assert model.predict(validation, verbose=0).round().ravel().tolist() == list(range(10))


@pytest.mark.parametrize("peeks", [False, True])
@pytest.mark.parametrize("derive", [lambda dataset: dataset, prefetched])
@pytest.mark.parametrize("start", [0, 88])
def test_no_sample_is_lost_without_the_callback(peeks, derive, start):
    model = recorder(peeks)
    model.fit(derive(FeedlineDataset(restored(start // 80, start % 80, 80))), epochs=3 - start // 80, verbose=0)
    assert model.seen == order(3, 80)[start:]


@pytest.mark.parametrize("peeks", [False, True])
@pytest.mark.parametrize("start", [0, 8, 16])
def test_with_the_callback_even_where_a_prefetch_outruns_the_epoch(peeks, start):
    model, dataset = recorder(peeks), FeedlineDataset(restored(0, start, 18))
    saver = Saver(dataset)
    model.fit(prefetched(dataset), epochs=2, callbacks=[dataset.callback(), saver], verbose=0)
    assert model.seen == order(2, 18)[start:]
    assert saver.states == [(step // 5, step % 5 * 4) for step in range(start // 4 + 1, 11)]


@pytest.mark.parametrize("peeks", [False, True])
@pytest.mark.parametrize("steps_per_execution", [1, 3])
def test_a_stopped_fit_goes_on_in_this_process_or_another(peeks, steps_per_execution):
    model, dataset = recorder(peeks, steps_per_execution=steps_per_execution), FeedlineDataset(counting())
    endless, settings = prefetched(dataset.repeat()), {"steps_per_epoch": 6, "epochs": 2, "verbose": 0}
    model.fit(endless, callbacks=[dataset.callback(), Saver(dataset, 9 // steps_per_execution)], **settings)
    other, resumed = recorder(peeks), FeedlineDataset(counting(seed=5))
    resumed.load_state_dict(dataset.state_dict())
    model.fit(endless, callbacks=[dataset.callback()], **settings)
    other.fit(prefetched(resumed.repeat()), callbacks=[resumed.callback()], **settings)
    assert (model.seen, other.seen) == (order(5)[:84], order(5)[36:84])


def test_several_steps_an_execution_end_with_the_epoch():
    model, dataset = recorder(steps_per_execution=3), FeedlineDataset(counting())
    saver = Saver(dataset)
    model.fit(prefetched(dataset), epochs=2, callbacks=[dataset.callback(), saver], verbose=0)
    assert (model.seen, saver.states) == (order(2), [(0, 12), (1, 0), (1, 12), (2, 0)])


def test_with_the_callback_a_shortened_first_epoch_is_not_a_peek():
    model, dataset = recorder(), FeedlineDataset(counting())
    model.fit(dataset.take(2), epochs=2, callbacks=[dataset.callback()], verbose=0)
    assert model.seen == order(1)[:8] + order(2)[20:28]


def test_the_callback_follows_the_initial_epoch():
    model, dataset = recorder(), FeedlineDataset(counting())
    model.fit(dataset, initial_epoch=2, epochs=4, callbacks=[dataset.callback()], verbose=0)
    assert model.seen == order(4)[40:]


def test_the_callback_follows_a_backup(tmp_path):
    (tmp_path / "training_metadata.json").write_text('{"epoch": 2, "batch": 0}')
    model, dataset = recorder(), FeedlineDataset(counting())
    model.build((None, 1))
    model.fit(dataset, epochs=3, callbacks=[dataset.callback(), keras.callbacks.BackupAndRestore(tmp_path)], verbose=0)
    assert model.seen == order(3)[40:]


def test_a_restored_source_of_unknown_length_must_not_shorten_later_epochs():
    samples = [(np.float32(at), np.int64(at)) for at in range(20)]
    model, dataset = recorder(), FeedlineDataset(pipeline_of(*fn.external_source(samples, 2, batch=False)))
    dataset.load_state_dict(dataset.state_dict() | {"position": 12})
    with pytest.raises(PipelineError, match="steps_per_epoch"):
        model.fit(dataset, epochs=3, callbacks=[dataset.callback()], verbose=0)
    model.fit(dataset.repeat(), steps_per_epoch=4, epochs=3, callbacks=[dataset.callback()], verbose=0)
    assert model.seen == [*range(12, 20), *range(20), *range(20)]


@pytest.mark.parametrize("steps_per_execution", [1, 2])
def test_an_error_arrives_whole(tmp_path, steps_per_execution):
    make, message = with_a_bad_file(tmp_path)
    with pytest.raises(tf.errors.OpError) as raised:
        recorder(steps_per_execution=steps_per_execution).fit(prefetched(FeedlineDataset(make())), verbose=0)
    assert message in str(raised.value)
