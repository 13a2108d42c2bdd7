import numpy as np
import pytest

from feedline import Pipeline, PipelineError, Ragged, fn, pipeline_def
from tests.helpers import pipeline_of
from tests.runtime.support import epochs, write_photos


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 6, 24, 32)[0].parent


def graph(root):
    files, labels = fn.readers.file(file_root=root, random_shuffle=True)
    return fn.random_resized_crop(fn.decoders.image(files), size=8), labels


def test_the_three_ways_to_define_a_graph_agree(root):
    class Subclass(Pipeline):
        def define_graph(self):
            return graph(root)

    with Pipeline(batch_size=4, seed=1) as block:
        block.set_outputs(*graph(root))
    decorated = pipeline_def(graph)(root, batch_size=4, seed=1)
    assert epochs(block.build()) == epochs(decorated) == epochs(Subclass(4, seed=1))


def test_outputs(root):
    files, labels = fn.readers.file(file_root=root)
    images = fn.decoders.image(files)
    batch = pipeline_of({"whole": images, "small": fn.resize(images, size=8), "label": labels}).run()
    assert list(batch) == ["whole", "small", "label"]
    assert isinstance(batch["whole"], Ragged) and batch["whole"][0].shape == (24, 32, 3)
    assert type(batch["small"]) is np.ndarray and batch["small"].shape == (4, 8, 8, 3)
    assert (batch["label"].dtype, batch["label"].shape) == (np.int64, (4,))
    assert type(pipeline_of(labels).run()) is tuple


def test_a_call_overrides_the_decorators_options(root):
    factory = pipeline_def(batch_size=2, last_batch="drop")(graph)
    assert (len(factory(root)), len(factory(root, batch_size=4))) == (3, 1)


def test_a_parameter_named_like_an_option_is_both():
    def constant(batch_size=3):
        return fn.sample.index() * 0 + batch_size

    plain, with_option = pipeline_def(constant), pipeline_def(constant, batch_size=2)
    for pipeline, size in [(plain(), 3), (plain(5), 5), (with_option(), 2), (with_option(batch_size=4), 4)]:
        assert pipeline.run()[0].tolist() == [size] * size


def test_a_misspelt_option_is_named(root):
    for make in (lambda: Pipeline(4, threads=2), lambda: pipeline_def(graph)(root, batch_size=4, threads=2)):
        with pytest.raises(TypeError, match="threads"):
            make()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("batch_size", value) for value in (None, 0, 2.5, "4", True, 1 << 40)),
        *(("cpu_affinity", value) for value in ([], 3, "0-3", [-1])),
        ("num_threads", 0),
        ("seed", -2),
        ("prefetch_queue_depth", -1),
        ("last_batch", "fill"),
        ("on_error", "ignore"),
        ("cache", True),
        ("cache_bytes", "1G"),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(PipelineError, match=name):
        Pipeline(**{"batch_size": 4, name: value})


def test_options_that_tune_dalis_executor_change_nothing(root):
    hints = {"exec_async": False, "exec_pipelined": False, "py_num_workers": 3, "device_id": None}
    assert epochs(pipeline_of(*graph(root), **hints)) == epochs(pipeline_of(*graph(root)))


def test_outputs_must_be_nodes_and_cannot_change(root):
    with pytest.raises(PipelineError, match="no outputs"):
        Pipeline(4).run()
    for outputs in [(), (None,), ({},), (fn.sample.index(), 3)]:
        with pytest.raises(PipelineError, match="must be nodes"):
            Pipeline(4).set_outputs(*outputs)
    with pytest.raises(PipelineError, match="once it is built"):
        pipeline_of(*graph(root)).build().set_outputs(*graph(root))


def test_without_a_seed_each_pipeline_draws_its_own():
    assert len({pipeline_of(fn.random.uniform(), seed=None).run()[0].tobytes() for _ in range(3)}) == 3


def test_without_a_reader_there_is_no_length():
    pipeline = pipeline_of(fn.sample.index())
    assert pipeline and [pipeline.run()[0].tolist() for _ in range(2)] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    with pytest.raises(TypeError, match="no length"):
        len(pipeline)


def test_readers_stay_paired(root):
    paths = sorted(root.iterdir())
    first, second = fn.readers.file(files=paths, random_shuffle=True)[1], fn.readers.file(files=paths)[1]
    left, right = pipeline_of(first, second, batch_size=6).run()
    assert left.tolist() == right.tolist() != list(range(6))
    with pytest.raises(PipelineError, match="equally many"):
        pipeline_of(first, fn.readers.file(files=paths[1:])[1]).build()


def test_explain_reads_no_data(tmp_path):
    assert "decoders.image → random_resized_crop" in pipeline_of(*graph(tmp_path / "absent")).explain()
