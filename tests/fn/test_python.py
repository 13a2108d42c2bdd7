import pickle
import threading

import numpy as np
import pytest
from PIL import Image

from feedline import DataError, PipelineError, Ragged, fn, samplers, types
from feedline.sources.files import FileSource
from tests.fn import references as ref
from tests.fn.checkers import assert_same
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, samples_of, write_files

COUNT = 10


@pytest.fixture
def paths(tmp_path):
    return write_files(tmp_path, [encode(picture(20 + seed, 30, seed)) for seed in range(COUNT)])


def read(paths, **order):
    files, labels = fn.readers.file(files=paths, **order)
    return fn.decoders.image(files), labels


def numbers(count=COUNT, **order):
    return fn.readers.arrays(np.arange(count), **order)


def first_output(node, **options):
    return samples_of(pipeline_of(node, **options))[0]


def unchanged(value):
    return value


def draw(_, rng):
    return rng.random()


def fail_on(*bad):
    def checked(image, label):
        if label in bad:
            raise KeyError(f"no entry {label}")
        return image

    return checked


def test_later_operators_fuse_on_a_learnt_type(paths):
    planes = fn.python_function(read(paths)[0], function=lambda image: np.float32(image).transpose(2, 0, 1))
    pipeline = pipeline_of(fn.flip(fn.center_crop(planes, crop=8)))
    assert "center_crop → flip: float32[3, 8, 8] CHW" in pipeline.explain()
    expected = [np.float32(ref.centre_cropped(pillow_rgb(path), 8, 8))[:, ::-1].transpose(2, 0, 1) for path in paths]
    assert_same(samples_of(pipeline)[0], expected)


def test_several_inputs_and_outputs_of_every_kind(paths):
    def describe(image, label, name, offset):
        rows = np.ones((label, 4), np.int16)
        return Image.fromarray(image), int(label + offset), name.upper(), rows, encode(image, "PNG"), 0.1

    outputs = fn.python_function(*read(paths), fn.sample.source(), 5, function=describe, num_outputs=6)
    images, labels, names, rows, decoded, tenths = samples_of(
        pipeline_of(*outputs[:4], fn.decoders.image(outputs[4]), outputs[5])
    )
    assert_same(images, [*map(pillow_rgb, paths)])
    assert_same(decoded, images)
    assert_same(rows, [np.ones((label, 4), np.int16) for label in range(COUNT)])
    assert_same(tenths, [np.float32(0.1)] * COUNT)
    assert labels == list(range(5, 5 + COUNT)) and names == [str(path).upper() for path in paths]


def test_functions_follow_each_other_and_need_no_input():
    made = fn.python_function(function=lambda: np.arange(3))
    doubled = fn.python_function(made + 1, function=lambda values: 2 * values)
    assert_same(pipeline_of(fn.python_function(doubled, function=np.sum)).run()[0], [np.int64(12)] * 4)


def test_only_some_samples_change_shape(paths):
    node = fn.python_function(*read(paths), function=lambda image, label: image[label % 2 :])
    assert_same(first_output(node), [pillow_rgb(path)[label % 2 :] for label, path in enumerate(paths)])


def test_a_stated_type_needs_no_call_and_gives_an_array():
    calls = []
    node = fn.python_function(
        numbers(), function=lambda n: calls.append(n) or [n, 2 * n], dtype=types.INT16, shape=(2,)
    )
    pipeline = pipeline_of(node).build()
    assert not calls
    (batch,) = pipeline.run()
    assert isinstance(batch, np.ndarray)
    assert_same(batch, np.int16([[0, 0], [1, 2], [2, 4], [3, 6]]))


def test_a_stated_output_is_right_beside_an_unused_one_that_is_not():
    pair = fn.python_function(numbers(), function=lambda n: (n, n), num_outputs=2, dtype=[types.INT8], shape=())
    assert_same(first_output(pair[0]), np.arange(COUNT, dtype=np.int8))


def test_a_stated_layout_beats_the_guess():
    node = fn.python_function(numbers(), function=lambda _: np.zeros((2, 5, 3), np.uint8), output_layouts="CHW")
    assert first_output(fn.resize(node, size=(4, 6)))[0].shape == (2, 4, 6)


def test_samples_are_spread_over_the_workers():
    meeting = threading.Barrier(3, timeout=20)
    node = fn.python_function(numbers(3), function=lambda _: meeting.wait(), dtype=types.INT64, shape=())
    assert sorted(first_output(node, num_threads=3, prefetch_queue_depth=0)) == [0, 1, 2]


@pytest.mark.parametrize("batch_processing", [False, True])
@pytest.mark.parametrize("cache", ["encoded", "decoded"])
def test_writing_to_inputs_harms_nothing_else(paths, cache, batch_processing):
    def scribble(*inputs):
        for value in inputs:
            for array in value if batch_processing else [value]:
                array[...] = 0
        return inputs[1]

    files, labels = fn.readers.file(files=paths)
    images = fn.decoders.image(files)
    blank = fn.python_function(files, images, labels, function=scribble, batch_processing=batch_processing)
    pipeline = pipeline_of(blank, images, labels, files, cache=cache)
    for _ in range(2):
        blanks, decoded, classes, contents = samples_of(pipeline)
        assert not any(image.any() for image in blanks) and classes == list(range(COUNT))
        assert_same(decoded, [*map(pillow_rgb, paths)])
        assert [bytes(content) for content in contents] == [path.read_bytes() for path in paths]


@pytest.mark.parametrize("shape", [None, (2,)])
def test_it_may_return_one_buffer_again_and_again(shape):
    buffer = np.zeros(2)
    node = fn.python_function(numbers(), function=lambda n: buffer.fill(n) or buffer, shape=shape)
    assert_same(first_output(node, num_threads=1), [np.full(2, float(n)) for n in range(COUNT)])


def test_rng_depends_only_on_seed_operator_epoch_and_position():
    def pipeline(order=None, **options):
        source = numbers(**order or {})
        return pipeline_of(*(fn.python_function(source, function=draw) for _ in range(2)), **options)

    plain = pipeline(num_threads=1)
    epochs = [samples_of(plain) for _ in range(2)]
    assert len(np.unique([*epochs, samples_of(pipeline(seed=1))])) == 6 * COUNT
    assert samples_of(pipeline(num_threads=3, batch_size=7)) == epochs[0]
    assert samples_of(pipeline({"shard_id": 1, "num_shards": 2}))[0] == epochs[0][0][1::2]
    plain.set_epoch(1)
    plain.run()
    resumed = pipeline(seed=9)
    resumed.load_state_dict(plain.state_dict())
    assert samples_of(resumed)[0] == epochs[1][0][4:]


def test_its_own_seed_replaces_the_pipelines():
    node = fn.python_function(numbers(), function=draw, seed=3)
    assert first_output(node, seed=1) == first_output(node, seed=2)


def test_generators_are_uniform_and_independent_and_can_spawn():
    node = fn.python_function(numbers(4000), function=lambda _, rng: [*rng.random(2), rng.spawn(1)[0].random()])
    units = np.array(first_output(node, batch_size=1000))
    assert np.abs(np.sort(units, axis=0).T - np.linspace(0, 1, 4000)).max() < 0.035
    assert np.abs(np.corrcoef(np.hstack([units[1:], units[:-1]]).T) - np.eye(6)).max() < 0.06


@pytest.mark.parametrize("external", [False, True])
def test_a_function_without_rng_moves_no_other_draws(paths, external):
    def run(step):
        images = fn.external_source([*map(pillow_rgb, paths)], batch=False) if external else read(paths)[0]
        boxes = fn.as_boxes(
            fn.external_source([np.float32([[1, 2, 19, 19]])] * COUNT, batch=False, shape=(None, 4), dtype=types.FLOAT)
        )
        crops = fn.random_resized_crop(step(images), size=8)
        sample = fn.flip({"image": crops, "boxes": boxes}, p=0.5)
        return samples_of(pipeline_of(*sample.values(), fn.random.uniform()))

    with_function = run(lambda images: fn.python_function(images, function=unchanged))
    for made, expected in zip(with_function, run(unchanged), strict=True):
        assert_same(made, expected)


@pytest.mark.parametrize("batch_processing", [False, True])
def test_p_chooses_as_for_other_operators_and_keeps_the_type(paths, batch_processing):
    images, labels = read(paths)
    images = fn.center_crop(images, crop=8)
    mirror = (lambda batch, _: [image[:, ::-1] for image in batch]) if batch_processing else lambda x, _: x[:, ::-1]
    for p in (0, 0.5, 1, labels % 2):
        node = fn.python_function(images, labels, function=mirror, p=p, seed=4, batch_processing=batch_processing)
        assert node.spec == images.spec
        assert_same(first_output(node), first_output(fn.flip(images, p=p, seed=4)))


def test_with_p_a_stated_shape_lets_the_size_change(paths):
    images, labels = read(paths)
    node = fn.python_function(
        fn.center_crop(images, crop=8), function=lambda image: image[:3], p=labels % 2, shape=(None, 8, 3)
    )
    assert [len(image) for image in first_output(node)] == [8, 3] * 5


def test_batch_processing_gets_real_batches_and_each_samples_generator():
    def sizes_and_draws(batch, rng):
        return np.full(len(batch), len(batch)), [each.random() for each in rng]

    outputs = fn.python_function(numbers(202), function=sizes_and_draws, num_outputs=2, batch_processing=True)
    sizes, draws = samples_of(pipeline_of(*outputs))
    assert sizes == [4] * 200 + [2] * 2
    assert draws == first_output(fn.python_function(numbers(202), function=draw))


@pytest.mark.parametrize("bad", [0, 5])
def test_an_error_names_the_file_the_line_and_the_cause(paths, bad):
    node = fn.python_function(*read(paths), function=fail_on(bad))
    pipeline = pipeline_of(fn.flip(node)).build()
    with pytest.raises(DataError) as caught:
        samples_of(pipeline)
    assert (caught.value.source, caught.value.index) == (str(paths[bad]), bad)
    for part in (str(paths[bad]), "function=fail_on(bad)", "in checked", "raise KeyError(f", f"no entry {bad}"):
        assert part in str(caught.value)


@pytest.mark.parametrize("batch_processing", [False, True])
def test_on_error_skips_and_replaces_even_the_first_samples(paths, batch_processing):
    paths[0].write_bytes(b"not an image")
    check = fail_on(1, 2, 3, 7)
    function = (lambda *batches: list(map(check, *batches))) if batch_processing else check

    def labels_with(on_error):
        images, labels = read(paths)
        node = fn.python_function(images, labels, function=function, batch_processing=batch_processing)
        pipeline = pipeline_of(node, labels, on_error=on_error, batch_size=5)
        labels = samples_of(pipeline)[1]
        assert {error.index for error in pipeline.errors} == {0, 1, 2, 3, 7}
        return labels

    assert labels_with("skip") == [4, 5, 6, 8, 9]
    replaced = labels_with("replace")
    assert len(replaced) == COUNT and set(replaced) == {4, 5, 6, 8, 9}


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda n: 1 // 0, {}, "ZeroDivisionError"),
        (lambda n: next(iter(())), {}, "StopIteration"),
        (lambda n: None, {}, "NoneType"),
        (lambda n: (n, n), {}, "returned 2 value"),
        (lambda n: n, {"num_outputs": 2}, "returned 1 value"),
        (lambda n: 0.5 if n else 0, {}, "int64 cannot hold"),
        (lambda n: [n], {"shape": (2,)}, r"shape is \(1,\)"),
        (lambda batch: batch[1:], {"batch_processing": True}, "a list or an array of 4 samples"),
        (lambda batch: batch[9], {"batch_processing": True}, "IndexError"),
    ],
)
def test_a_wrong_function_is_a_data_error(function, options, message):
    outputs = fn.python_function(numbers(), function=function, **options)
    with pytest.raises(DataError, match=message):
        first_output(outputs[0] if isinstance(outputs, tuple) else outputs)


@pytest.mark.parametrize(
    "call",
    [
        lambda n: fn.python_function(n, function="abs"),
        lambda n: fn.python_function(n, function=abs, num_outputs=0),
        lambda n: fn.python_function({"image": n}, function=abs),
        lambda n: fn.python_function(n, function=abs, p=2),
        lambda n: fn.python_function(n, function=abs, p=0.5, num_outputs=2),
        lambda n: fn.python_function(n, function=abs, p=0.5, dtype=types.FLOAT),
        lambda n: fn.python_function(n, function=abs, p=0.5, shape=(2,)),
    ],
)
def test_wrong_arguments_fail_where_they_are_written(call):
    with pytest.raises(PipelineError, match=r"fn\.python_function"):
        call(numbers())


def test_learning_opens_the_data_once_and_keeps_to_a_samplers_samples(paths, monkeypatch):
    opened, seen, start = [], set(), FileSource.__init__
    monkeypatch.setattr(FileSource, "__init__", lambda *arguments, **named: opened.append(start(*arguments, **named)))
    labels = read(paths, sampler=samplers.Subset([6, 8]))[1]
    assert sorted(first_output(fn.python_function(labels, function=lambda n: seen.add(int(n)) or n))) == [6, 8]
    assert len(opened) == 1 and seen == {6, 8}


def test_learning_uses_up_nothing_of_a_stream_that_starts_badly():
    stream = fn.external_source(iter([0, 0, 0, 1, 2, 3, 6]), batch=False)
    pipeline = pipeline_of(fn.python_function(stream, function=lambda n: 6 // int(n)) + 1, batch_size=2)
    pipeline.build()
    with pytest.raises(DataError, match="sample 0"):
        pipeline.run()
    stream = fn.external_source(iter([0, 1, 2, 3, 6]), batch=False)
    node = fn.python_function(stream, function=lambda n: 6 // int(n))
    assert first_output(node, batch_size=2, on_error="skip") == [6, 3, 2, 1]


def test_a_fed_batch_that_nothing_can_be_learnt_from_is_not_kept():
    node = fn.python_function(fn.external_source(name="x"), function=lambda n: np.arange(6 // int(n)))
    pipeline = pipeline_of(node + 1).build()
    with pytest.raises(DataError, match="ZeroDivisionError"):
        pipeline.run(x=[0])
    for divisor in (3, 2):
        (batch,) = pipeline.run(x=[divisor])
        assert isinstance(batch, Ragged) and batch[0].tolist() == list(range(1, 6 // divisor + 1))


def test_it_pickles_midway_but_is_not_serialised():
    pipeline = pipeline_of(fn.python_function(numbers(), function=draw) + fn.random.uniform())
    pipeline.run()
    assert_same(pickle.loads(pickle.dumps(pipeline)).run()[0], pipeline.run()[0])
    with pytest.raises(PipelineError, match="a Python callable cannot be serialised"):
        pipeline.serialize()


def test_a_type_as_the_function_is_not_stored_as_a_dtype():
    node = fn.python_function(fn.readers.arrays(np.arange(4)), function=np.float32)
    with pytest.raises(PipelineError, match="Python callable"):
        pipeline_of(node).serialize()
