import itertools

import numpy as np
import pytest

from feedline import DataError, PipelineError, StateError, fn
from tests.helpers import encode, picture, pipeline_of
from tests.runtime.support import indices

NUMBERS = list(range(22))


class Rewinding:
    """As DALI's examples write it: it starts again as it ends."""

    def __init__(self, items):
        self.items, self.at = items, 0

    def __iter__(self):
        self.at = 0
        return self

    def __next__(self):
        self.at = (self.at + 1) % (len(self.items) + 1)
        if self.at == 0:
            raise StopIteration
        return self.items[self.at - 1]


class Stream(Rewinding):
    def __iter__(self):
        return self


def generator_function(items):
    def generate():
        yield from items

    return generate


def function(items):
    def item(place):
        number = getattr(place, "idx_in_epoch", place)
        if number >= len(items):
            raise StopIteration
        return items[number]

    return item


RESUMABLE = {"list": list, "function": function}
RESTARTING = RESUMABLE | {"generator function": generator_function, "iterable": Rewinding}
ONE_PASS = {
    "generator": lambda items: (item for item in items),
    "iterator": iter,
    "own iterator": Stream,
    "callable": lambda items: Rewinding(items).__next__,
}


@pytest.fixture(params=[True, False], ids=["batches", "samples"])
def batch(request):
    return request.param


def external(kind, batch, numbers=NUMBERS, **arguments):
    items = [numbers[at : at + 4] for at in range(0, len(numbers), 4)] if batch else numbers
    return fn.external_source((RESTARTING | ONE_PASS)[kind](items), batch=batch, **arguments)


def first(pipeline, count):
    return indices(itertools.islice(pipeline, count))


@pytest.mark.parametrize("depth", [0, 2, 9])
@pytest.mark.parametrize("kind", RESTARTING)
def test_each_loop_is_a_pass(kind, batch, depth):
    pipeline = pipeline_of(external(kind, batch), prefetch_queue_depth=depth)
    assert first(pipeline, 1) == NUMBERS[:4]
    assert indices(pipeline) == indices(pipeline) == NUMBERS
    assert first(pipeline, 2) == NUMBERS[:8] and indices(pipeline) == NUMBERS


@pytest.mark.parametrize("depth", [0, 2, 9])
@pytest.mark.parametrize("kind", ONE_PASS)
def test_a_stream_loses_and_repeats_nothing(kind, batch, depth):
    pipeline = pipeline_of(external(kind, batch, list(range(82))), prefetch_queue_depth=depth)
    assert first(pipeline, 1) == NUMBERS[:4]
    seen = first(pipeline, 2) + first(pipeline, 1)
    pipeline.close()
    seen += first(pipeline, 2)
    pipeline.set_epoch(0)
    assert seen + indices(pipeline) == list(range(82))


def test_a_callable_is_asked_again_each_epoch_but_a_generator_is_used_up(batch):
    pipeline = pipeline_of(external("callable", batch))
    assert indices(pipeline) == indices(pipeline) == NUMBERS
    pipeline = pipeline_of(external("generator", batch))
    assert indices(pipeline) == NUMBERS
    with pytest.raises(DataError, match="used up"):
        indices(pipeline)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_an_error_in_the_source_loses_nothing(error):
    calls, items = itertools.count(), iter(NUMBERS)

    def sample():
        if next(calls) == 14:
            raise error
        return next(items)

    pipeline, seen = pipeline_of(fn.external_source(sample, batch=False)), []
    with pytest.raises(error):
        while True:
            seen += indices([pipeline.run()])
    assert error is KeyboardInterrupt or seen == NUMBERS[:12]
    assert seen + indices(pipeline.run() for _ in range(len(seen), 22, 4)) == NUMBERS


@pytest.mark.parametrize("kind", ["list", "generator function", "iterable"])
def test_cycling(kind, batch):
    endless, raising = (pipeline_of(external(kind, batch, NUMBERS[:8], cycle=cycle)) for cycle in ("quiet", "raise"))
    assert first(endless, 5) == (NUMBERS[:8] * 3)[:20]
    for _ in range(2):
        assert indices([raising.run(), raising.run()]) == NUMBERS[:8]
        with pytest.raises(StopIteration):
            raising.run()


@pytest.mark.parametrize("kind", ["generator", "iterator"])
def test_one_pass_cannot_cycle(kind):
    with pytest.raises(PipelineError, match="cannot cycle"):
        external(kind, True, cycle=True)


def test_a_short_last_batch_can_be_dropped():
    assert indices(pipeline_of(external("list", False), last_batch="drop")) == NUMBERS[:20]


def test_several_outputs_and_a_layout(batch):
    planes = picture(5, 6).transpose(2, 0, 1)
    source = [([planes], [7])] if batch else [(planes, 7)]
    images, labels = fn.external_source(source, 2, batch=batch, layout=["CHW"])
    flipped, labels = pipeline_of(fn.flip(images), labels).run()
    assert np.array_equal(flipped[0], planes[..., ::-1]) and labels.tolist() == [7]


@pytest.mark.parametrize(
    ("source", "outputs", "message"),
    [([1], None, "batch=False"), ([[0] * 5], None, "up to 4"), ([([1],)], 2, "2 values"), ([], None, "empty")],
)
def test_wrong_items(source, outputs, message):
    nodes = fn.external_source(source, outputs)
    with pytest.raises(DataError, match=message):
        pipeline_of(*(nodes if outputs else [nodes])).run()


def test_neither_side_can_change_the_others_buffers():
    def reusing():
        buffer = np.zeros(4, int)
        for number in range(5):
            buffer[:] = number
            yield buffer

    pipeline = pipeline_of(fn.external_source(reusing))
    next(iter(pipeline))[0][:] = -1
    assert indices(pipeline) == np.repeat(range(5), 4).tolist()


@pytest.mark.parametrize("kind", RESUMABLE)
def test_resuming(kind, batch):
    pipeline = pipeline_of(external(kind, batch))
    for step in range(1, 7):
        pipeline.run()
        (restored := pipeline_of(external(kind, batch))).load_state_dict(pipeline.state_dict())
        assert indices(restored) == (NUMBERS[4 * step :] or NUMBERS)


@pytest.mark.parametrize("kind", ["generator function", "iterable", *ONE_PASS])
def test_other_sources_say_that_they_cannot_resume(kind):
    with pytest.raises(StateError, match=r"(?s)cannot be asked for a sample again.*test_feeding\.py"):
        pipeline_of(external(kind, True)).state_dict()


def beside_a_reader(source, order=None, **options):
    return pipeline_of(source, fn.readers.arrays(NUMBERS[:16], **order or {}), **options)


@pytest.mark.parametrize("kind", RESTARTING)
@pytest.mark.parametrize("next_epoch", [1, 5])
def test_a_source_stays_paired_with_a_reader(kind, batch, next_epoch):
    pipeline = beside_a_reader(external(kind, batch, NUMBERS[:16]))
    first(pipeline, 3)
    pipeline.set_epoch(next_epoch)
    assert [(fed.tolist(), read.tolist()) for fed, read in pipeline] == [
        (NUMBERS[n : n + 4],) * 2 for n in (0, 4, 8, 12)
    ]


def test_a_break_beside_a_reader_loses_nothing_that_was_prefetched():
    pipeline = beside_a_reader(fn.external_source(itertools.count(), batch=False))
    assert first(pipeline, 3) + indices(pipeline) == list(range(28))


def test_a_restored_order_replaces_the_prefetched_one():
    saved, restored = (beside_a_reader(external("list", False), {"random_shuffle": True}, seed=n) for n in range(2))
    restored.run()
    restored.load_state_dict(saved.state_dict())
    assert [read.tolist() for _, read in restored] == [read.tolist() for _, read in saved]


def test_feeding_by_name():
    pipeline = pipeline_of(fn.external_source(name="a") + fn.external_source(name="b")).build()
    with pytest.raises(PipelineError, match="'b' has no data"):
        pipeline.run(a=[100])
    assert indices([pipeline.run(a=[1, 2], b=np.array([10, 20])), pipeline.run(a=[3], b=[30])]) == [11, 22, 33]
    for number in range(5):
        pipeline.feed_input("a", [number])
        pipeline.feed_input("b", [0])
    assert indices(pipeline.run() for _ in range(5)) == NUMBERS[:5]
    for inputs, message in (({"c": [1]}, "no input named"), ({"a": [0] * 5}, "1 to 4"), ({}, "no data")):
        with pytest.raises(PipelineError, match=message):
            pipeline.run(**inputs)


def test_a_bad_request_fails_alone():
    good = encode(picture(8, 8))
    raising, skipping = (
        pipeline_of(fn.decoders.image(fn.external_source(name="files")), on_error=policy)
        for policy in ("raise", "skip")
    )
    for _ in range(2):
        with pytest.raises(DataError):
            raising.run(files=[b"bad"])
        assert len(raising.run(files=[good])[0]) == 1 and len(skipping.run(files=[good, b"bad", good])[0]) == 2
