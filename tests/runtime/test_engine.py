import os
import threading
import time

import numpy as np
import pytest

from feedline import PipelineError, fn
from feedline.core.tasks import for_each
from feedline.sources.files import FileSource
from tests.helpers import encode, picture, pipeline_of, samples_of, write_files
from tests.runtime.support import epochs, frozen, indices, numbered, our_threads, training, write_photos


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    contents = [encode(picture(40 + seed, 90 - seed, seed), "JPEG" if seed % 5 else "PNG") for seed in range(50)]
    return write_files(tmp_path_factory.mktemp("photos"), contents)[0].parent


@pytest.fixture
def before_each_read(monkeypatch):
    """Stands in for storage that is slow or failing."""
    fetch = FileSource.fetch

    def install(action):
        def staged_fetch(source, wanted, pool):
            yield for_each(len(wanted), lambda row: action(wanted[row]), reads_storage=True)
            return (yield from fetch(source, wanted, pool))

        monkeypatch.setattr(FileSource, "fetch", staged_fetch)

    return install


@pytest.mark.parametrize(("threads", "depth"), [(1, 2), (2, 1), (3, 0), (8, 5)])
def test_threads_and_prefetching_change_no_byte(root, threads, depth):
    expected = epochs(training(root, num_threads=1, prefetch_queue_depth=0), 3)
    assert epochs(training(root, num_threads=threads, prefetch_queue_depth=depth), 3) == expected


@pytest.mark.parametrize("batch_size", [1, 3, 7])
def test_batch_size_changes_no_sample(root, batch_size):
    def samples(batch_size):
        files, _ = fn.readers.file(file_root=root, random_shuffle=True)
        crops = fn.decoders.image_random_crop(files)
        outputs = files, crops, fn.resize(crops, size=9), fn.random.normal(shape=[2])
        return frozen([samples_of(pipeline_of(*outputs, batch_size=batch_size))])

    assert samples(batch_size) == samples(50)


def test_cheap_batches_are_made_together_and_come_apart():
    pipeline = numbered(1003, batch_size=2)
    batches, most_ready = [], 0
    for batch in pipeline:
        batches.append(batch)
        most_ready = max(most_ready, pipeline.stats()["ready_batches"])
    assert most_ready > 3
    assert frozen(batches) == frozen(numbered(1003, batch_size=2, prefetch_queue_depth=0))


def test_a_view_keeps_its_batch(root):
    pipeline = training(root, batch_size=25)
    views = [(view := pipeline.run()[0][3:5, ::2], view.copy()) for _ in range(30)]
    pipeline.close()
    assert all(np.array_equal(view, copy) for view, copy in views)


@pytest.mark.parametrize("cache", ["encoded", "decoded"])
def test_writing_to_a_batch_changes_no_other(root, cache):
    def make():
        files, labels = fn.readers.file(file_root=root)
        return pipeline_of(files, fn.decoders.image(files), labels, fn.sample.index(), cache=cache)

    pipeline = make()
    for _ in range(2):
        for batch, expected in zip(pipeline, make(), strict=True):
            assert frozen([batch]) == frozen([expected])
            for output in batch:
                getattr(output, "values", output)[...] = 1


def test_stats(tmp_path):
    write_photos(tmp_path, 9, 16, 16)
    (tmp_path / "other.png").write_bytes(encode(picture(16, 16), "PNG"))
    pipeline = training(tmp_path, num_threads=3)
    assert pipeline.stats() == {"batches": 0, "samples": 0, "bad_samples": 0}
    list(pipeline)
    stats = pipeline.stats()
    assert [stats[name] for name in ("batches", "samples", "slow_decodes", "threads")] == [3, 10, 1, 3]
    assert len(stats["steps"]) == len(pipeline.explain().splitlines())
    assert stats["steps"][0]["name"] == "readers.file" and stats["steps"][0]["seconds"] > 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system cannot bind threads")
def test_cpu_affinity_binds_the_workers_alone(before_each_read):
    allowed, seen = os.sched_getaffinity(0), set()
    before_each_read(lambda _: seen.update(os.sched_getaffinity(0)))
    pipeline = numbered(8, cpu_affinity=[max(allowed)])
    list(pipeline)
    assert (seen, pipeline.stats()["threads"], os.sched_getaffinity(0)) == ({max(allowed)}, 1, allowed)
    with pytest.raises(PipelineError, match="may use only"):
        numbered(8, cpu_affinity=[max(allowed) + 1]).run()


@pytest.mark.parametrize("may_start_threads", [True, False])
def test_slow_storage_is_read_ahead_on_extra_threads(before_each_read, monkeypatch, may_start_threads):
    expected, readers, others = indices(numbered(96, batch_size=16)), set(), our_threads()
    start = threading.Thread.start

    def start_workers_only(thread):
        if "reader" in thread.name:
            raise RuntimeError("can't start new thread")
        start(thread)

    if not may_start_threads:
        monkeypatch.setattr(threading.Thread, "start", start_workers_only)
    before_each_read(lambda _: (time.sleep(0.002), readers.add(threading.current_thread().name)))
    pipeline = numbered(96, batch_size=16, num_threads=1)
    assert indices(pipeline) == expected
    assert any("reader" in name for name in readers) == may_start_threads
    pipeline.close()
    assert our_threads() <= others


def test_an_unexpected_error_arrives_at_its_turn_and_loses_no_sample(before_each_read):
    failing = {301}

    def read(index):
        if index in failing:
            raise ConnectionError("the server went away")

    before_each_read(read)
    pipeline, batches = numbered(400, {"random_shuffle": False}, batch_size=2), []
    with pytest.raises(ConnectionError):
        batches.extend(pipeline)
    assert indices(batches) == list(range(300))
    failing.clear()
    assert indices(pipeline) == list(range(300, 400))
