"""Each of these could hang or crash, so each has a process and a time limit."""

import textwrap

import pytest

from tests.runtime.support import output_of, script, training, write_photos

PRELUDE = """
import gc, os, signal, sys, threading, time
from feedline.sources.files import FileSource
from tests.runtime.support import frozen, indices, numbered, our_threads, training
root = sys.argv[1]

def stall_reads():
    reading, released, fetch = threading.Event(), threading.Event(), FileSource.fetch
    def stalled(*arguments):
        reading.set()
        released.wait()
        return fetch(*arguments)
    FileSource.fetch = stalled
    return reading, released
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = write_photos(tmp_path_factory.mktemp("photos"))[0].parent
    training(root).run()  # compiles, outside the time limits
    return root


def printed(source, root):
    return output_of(PRELUDE + textwrap.dedent(source), root)


def test_exit_in_mid_epoch(root):
    source = "loop = iter(training(root, num_threads=4, prefetch_queue_depth=50)); next(loop); sys.exit(3)"
    result = script(PRELUDE + source, root)
    assert (result.returncode, result.stderr) == (3, "")


def test_ctrl_c_interrupts_a_wait_and_loses_no_batch(root):
    source = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        expected = indices(numbered(20))
        reading, released = stall_reads()
        threading.Thread(target=lambda: (reading.wait(), os.kill(os.getpid(), signal.SIGINT))).start()
        pipeline = numbered(20)
        try:
            pipeline.run()
        except KeyboardInterrupt:
            released.set()
            print(indices(pipeline) == expected)
    """
    assert printed(source, root) == "True"


def test_a_forked_child_and_its_parent_both_carry_on(root):
    source = """
        expected, pipeline = frozen(training(root)), training(root)
        pipeline.run()
        child = os.fork()
        same = frozen(pipeline.run() for _ in range(3)) == expected[1:]
        if not child:
            sys.exit(not same)
        print(same, os.waitpid(child, 0)[1])
    """
    assert printed(source, root) == "True 0"


def test_close_from_another_thread_ends_a_wait(root):
    source = """
        reading, released = stall_reads()
        pipeline = numbered(20)
        closer = threading.Thread(target=lambda: (reading.wait(), pipeline.close()))
        closer.start()
        try:
            list(pipeline)
        except RuntimeError as error:
            released.set()
            closer.join()
            print("closed" in str(error), len(our_threads()), len(indices(pipeline)))
    """
    assert printed(source, root) == "True 0 20"


def test_closing_at_any_moment_loses_no_batch_and_leaks_no_thread(root):
    source = """
        sys.setswitchinterval(1e-5)
        expected, pipeline, batches = indices(numbered(3000)), numbered(3000, prefetch_queue_depth=0), []
        def keep_closing():
            while len(batches) < 750:
                pipeline.close()
                time.sleep(0.002)
        closer = threading.Thread(target=keep_closing, daemon=True)
        closer.start()
        while len(batches) < 750:
            try:
                batches.append(pipeline.run())
            except RuntimeError as error:
                assert "closed" in str(error)
        closer.join()
        pipeline.close()
        print(indices(batches) == expected, len(our_threads()))
    """
    assert printed(source, root) == "True 0"


def test_a_thousand_abandoned_iterators_leave_nothing(root):
    source = """
        from feedline.runtime.workers import Job
        pipeline = training(root, num_threads=2)
        for _ in range(1000):
            next(iter(pipeline))
        workers = [thread for thread in our_threads() if "worker" in thread.name]
        gc.collect()
        print(len(workers), sum(isinstance(thing, Job) for thing in gc.get_objects()) <= 3 + len(our_threads()))
    """
    assert printed(source, root) == "2 True"


def test_dropped_or_closed_pipelines_let_go_of_threads_and_files_at_once(root, tmp_path):
    source = f"""
        training(root).run()
        gc.collect()
        gc.disable()
        files, closed = len(os.listdir("/dev/fd")), []
        for _ in range(10):
            next(iter(training(root, cache="encoded", cache_dir={str(tmp_path)!r})))
            closed.append(training(root, cache="decoded", cache_dir={str(tmp_path)!r}))
            closed[-1].run()
            closed[-1].close()
        print(len(our_threads()), len(os.listdir("/dev/fd")) - files)
    """
    assert printed(source, root) == "0 0"
