"""Each of these could hang or crash, so each has a process and a time limit."""

import importlib.util
import textwrap

import pytest

from tests.runtime.support import output_of, script, training, write_photos

PRELUDE = """
import gc, os, signal, sys, threading, time
from tests.plugin.support import counting, labels, order
from tests.runtime.support import our_threads, training
root = sys.argv[1]
"""
ADAPTERS = {
    "tensorflow": "import tensorflow as tf; from feedline.plugin.tf import FeedlineDataset as Adapter\n",
    "torch": "from feedline.plugin.pytorch import FeedlineLoader as Adapter\n",
    "jax": "from feedline.plugin.jax import FeedlineLoader as Adapter\n",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = write_photos(tmp_path_factory.mktemp("photos"))[0].parent
    training(root).run()  # compiles, outside the time limits
    return root


def program(framework, source):
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"{framework} is not installed")
    return PRELUDE + ADAPTERS[framework] + textwrap.dedent(source)


def test_frameworks_are_imported_on_use_and_a_missing_one_names_its_extra():
    source = """
        import sys, feedline, feedline.plugin, feedline.recipes
        assert not {"torch", "tensorflow", "jax"} & set(sys.modules)
        sys.modules.update(torch=None, tensorflow=None, jax=None)
        for name in ("pytorch", "tf", "jax"):
            try:
                __import__(f"feedline.plugin.{name}")
            except ModuleNotFoundError as error:
                print(str(error).split()[-1])
    """
    assert output_of(source).split() == ["'feedline[torch]'", "'feedline[tensorflow]'", "'feedline[jax]'"]


@pytest.mark.parametrize("framework", ADAPTERS)
def test_abandoned_loops_leak_nothing_and_exit_in_mid_epoch(root, framework):
    source = """
        for _ in range(3):
            adapter = Adapter(training(root, num_threads=2))
            for _ in range(10):
                next(iter(adapter))
        del adapter
        gc.collect()
        print(len(our_threads()))
        loop = iter(Adapter(training(root, num_threads=4, prefetch_queue_depth=50)))
        next(loop)
        sys.exit(3)
    """
    result = script(program(framework, source), root)
    assert (result.returncode, result.stdout.strip()) == (3, "0") and "Traceback" not in result.stderr, result.stderr


def test_exit_while_tensorflow_prefetches(root):
    source = """
        from feedline import fn
        from tests.helpers import pipeline_of

        def slowly(images, _):
            product = tf.fill([1200, 1200], tf.cast(images[0, 0, 0, 0], tf.float32))
            return tf.reduce_sum(product @ product @ product)

        fed = Adapter(pipeline_of(fn.external_source(name="x")), input_datasets={"x": tf.data.Dataset.counter()})
        loops = [
            iter(Adapter(training(root)).repeat().prefetch(100_000)),
            iter(Adapter(training(root)).repeat().map(slowly).prefetch(1000)),
            iter(fed.prefetch(100_000)),
        ]
        for loop in loops:
            next(loop)
        sys.exit(3)
    """
    result = script(program("tensorflow", source), root)
    assert result.returncode == 3 and "Traceback" not in result.stderr, result.stderr


def test_exit_while_tensorflow_waits_for_a_source_that_never_answers(root):
    source = """
        from feedline import fn
        from tests.helpers import pipeline_of

        def stalling():
            yield from [[1], [2]]
            stalled.set()
            threading.Event().wait()

        stalled = threading.Event()
        loop = iter(Adapter(pipeline_of(fn.external_source(stalling), prefetch_queue_depth=0)).prefetch(5))
        next(loop)
        stalled.wait()
        sys.exit(3)
    """
    assert script(program("tensorflow", source), root, timeout=60).returncode == 3


@pytest.mark.parametrize("framework", ADAPTERS)
def test_ctrl_c_ends_a_loop(root, framework):
    source = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        adapter, stops = Adapter(training(root)), 0
        list(adapter)
        for attempt in range(10):
            try:
                threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
                while True:
                    list(adapter)
            except KeyboardInterrupt:
                stops += 1
            except RuntimeError as error:  # TensorFlow wraps one that comes while it raises an epoch's end
                stops += "REPLACED BY KeyboardInterrupt" in str(error)
        adapter.set_epoch(0)
        print(stops, sorted(labels(adapter)) == list(range(16)))
    """
    result = script(program(framework, source), root)
    assert result.stdout.strip() == "10 True", result.stderr
