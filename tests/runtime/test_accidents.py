"""Forks, Ctrl-C, full disks and neighbours at awkward moments. Each has a process and a time limit."""

import gzip
import textwrap

import pytest

from tests.runtime.support import output_of, training, write_photos
from tests.sources import kinds
from tests.sources.support import read

PRELUDE = """
import contextlib, gc, multiprocessing, os, resource, signal, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from feedline import DataError, fn
from tests.helpers import pipeline_of
from tests.runtime.support import epochs, frozen, indices, our_threads, training
from tests.sources.support import read
photos, records, cache = map(Path, sys.argv[1:])
signal.signal(signal.SIGINT, signal.default_int_handler)

def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(0 if work() else 1)
    return os.waitpid(child, 0)[1] == 0

def payloads(name="*.gz", **options):
    return read(fn.readers.tfrecord(records / name), **options)

def files_in(folder):
    return [path.name for path in folder.rglob("*") if path.is_file()]

@contextlib.contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, before)
"""


@pytest.fixture(scope="module")
def data_sets(tmp_path_factory):
    """Each is read once, which compiles outside the time limits."""
    photos, records = write_photos(tmp_path_factory.mktemp("photos"))[0].parent, tmp_path_factory.mktemp("records")
    for cache in ("encoded", "decoded"):
        training(photos, cache=cache).run()
    read(kinds.tfrecord(records, range(40))())
    for path in list(records.iterdir()):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    return photos, records


@pytest.fixture
def printed(data_sets, tmp_path):
    return lambda source: output_of(PRELUDE + textwrap.dedent(source), *data_sets, tmp_path)


def test_forks_at_any_moment_carry_on_with_a_shared_cache(printed):
    source = """
        expected, pipeline = sum(epochs(training(photos), 3), []), training(photos, cache="decoded", cache_dir=cache)
        for step in range(9):
            assert frozen([pipeline.run()]) == [expected[step]]
            assert in_a_child(lambda: frozen(pipeline.run() for _ in range(3)) == expected[step + 1 : step + 4])
    """
    assert printed(source) == ""


def test_a_fork_while_a_kernel_is_being_compiled(printed):
    source = """
        from feedline.core.jit import compile_function
        from llvmlite import ir
        def write_slowly(function):
            compiling.set()
            time.sleep(0.3)
            ir.IRBuilder(function.append_basic_block()).ret_void()
        compiling = threading.Event()
        threading.Thread(target=compile_function, args=[write_slowly]).start()
        compiling.wait()
        print(in_a_child(lambda: len(frozen(training(photos))) == 4), len(frozen(training(photos))))
    """
    assert printed(source) == "True 4"


def test_a_fork_while_a_worker_is_inside_a_data_set(printed):
    source = """
        parent, inside, released = os.getpid(), threading.Event(), threading.Event()
        class Slow(list):
            def __getitem__(self, index):
                if index == 4 and os.getpid() == parent:
                    inside.set()
                    released.wait()
                return index
        pipeline = pipeline_of(fn.readers.dataset(Slow(range(12)), parallel=False), num_threads=1)
        pipeline.run()
        inside.wait()
        print(in_a_child(lambda: pipeline.run()[0].tolist() == [4, 5, 6, 7]))
        released.set()
    """
    assert printed(source) == "True"


def test_a_child_forked_while_a_file_is_inflated_holds_nobody_up(printed):
    source = """
        from feedline.sources import inflating
        copy, children = inflating._copy, []
        def fork_and_copy(*arguments):
            children.append(multiprocessing.get_context("fork").Process(target=time.sleep, args=[60], daemon=True))
            children[-1].start()
            return copy(*arguments)
        inflating._copy = fork_and_copy
        same = payloads(cache_dir=cache) == payloads(cache_dir=cache)
        print(same, [child.is_alive() for child in children])
    """
    assert printed(source) == "True [True, True]"


def test_spawned_processes_open_one_empty_cache_at_once(printed):
    source = """
        from tests.sources.support import pipeline_for, plain_epoch
        pipeline = pipeline_for(fn.readers.tfrecord(records / "*.gz"), cache="encoded", cache_dir=cache)
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            print(pool.map(plain_epoch, [pipeline] * 4, chunksize=1) == [payloads("*.data")] * 4)
        print(sorted(name.partition("-")[0] for name in files_in(cache)))
    """
    assert printed(source).split("\n") == ["True", str(["encoded", "index", "inflated", "inflated", "records"])]


def test_ctrl_c_while_threads_are_started_leaves_none(printed):
    source = """
        pipeline, start = training(photos, num_threads=3), threading.Thread.start
        threading.Thread.start = lambda thread: signal.raise_signal(signal.SIGINT) if our_threads() else start(thread)
        try:
            pipeline.run()
        except KeyboardInterrupt:
            threading.Thread.start = start
            print(len(our_threads()), frozen(pipeline) == frozen(training(photos)))
    """
    assert printed(source) == "0 True"


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_run_that_is_stopped_while_inflating_leaves_no_part_for_ever(printed, stop):
    source = f"""
        from feedline.sources import inflating
        def stopped():
            inflating._copy = lambda *_: os.kill(os.getpid(), signal.{stop}) or time.sleep(9)
            with contextlib.suppress(KeyboardInterrupt):
                payloads(cache_dir=cache)
            return not files_in(cache)
        print(in_a_child(stopped), payloads(cache_dir=cache) == payloads("*.data"), len(files_in(cache)))
    """
    assert printed(source) == f"{stop == 'SIGINT'} True 4"


def test_a_full_disk_costs_only_the_keeping_of_listings_and_indexes(printed):
    source = """
        expected = payloads("*.data"), epochs(training(photos))
        for size in (0, 300):
            with files_limited_to(size):
                assert (payloads("*.data", cache_dir=cache), epochs(training(photos, cache_dir=cache))) == expected
        print({name.partition("-")[0] for name in files_in(cache)})
    """
    assert printed(source) == "{'index'}"


def test_a_full_disk_under_a_gzipped_file_is_an_error_that_passes(printed):
    source = """
        with files_limited_to(300):
            try:
                payloads(cache_dir=cache)
            except DataError as error:
                print("0.gz" in str(error), str(cache) in str(error), files_in(cache))
        print(payloads(cache_dir=cache) == payloads("*.data"))
    """
    assert printed(source).split("\n") == ["True True []", "True"]


def test_pipelines_on_several_threads_share_one_cache_dir(printed):
    source = """
        expected = epochs(training(photos)), payloads("*.data")
        def both(mode):
            options = {"cache": mode, "cache_dir": cache, "num_threads": 2}
            return epochs(training(photos, **options)), payloads(**options)
        with ThreadPoolExecutor(4) as pool:
            print(list(pool.map(both, ["index", "encoded", "decoded"] * 4)) == [expected] * 12)
        gc.collect()
        print(len(our_threads()))
    """
    assert printed(source).split() == ["True", "0"]
