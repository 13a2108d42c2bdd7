"""Order and reuse in the real `Gpu`, on streams that put all work off."""

import concurrent.futures
import gc

import numpy as np
import pytest

from feedline import PipelineError, fn
from feedline.backends.cuda import gpu as gpu_module
from feedline.backends.cuda import opening
from feedline.backends.cuda.gpu import Gpu
from tests.gpu.lazy_driver import LazyDriver
from tests.helpers import encode, picture, pipeline_of, write_files

COUNT, TRAINER = 4096, 77
SHAPES = np.array([[COUNT]])


def add(sample, item, source, target, amount):
    if item < len(source):
        target[item] = source[item] + amount


def made(gpu, value):
    """A buffer that will be full of `value`."""
    target = gpu.empty(COUNT, np.int32)
    gpu.launch(add, 1, COUNT, gpu.upload(np.full(COUNT, value - 1, np.int32)), target, 1)
    return target


def batch_of(gpu, value):
    return gpu.export(made(gpu, value), SHAPES, np.int32, True)


def train_on(driver, batch, seen, stream=TRAINER, runs_on=TRAINER):
    """Take it as a framework would, and queue a read."""
    batch.__dlpack__(stream=stream)
    values = driver.array(batch._address, batch.shape, batch.dtype)
    driver.queue(runs_on, lambda: seen.append(set(values.ravel().tolist())))


def test_uploads_and_kernels_do_not_hold_up_the_host():
    gpu = Gpu(driver := LazyDriver())
    array = np.arange(COUNT, dtype=np.int32)
    source, target = gpu.upload(array), gpu.empty(COUNT, np.int32)
    array[:] = -1
    gpu.launch(add, 1, COUNT, source, target, 5)
    assert driver.host_waits == 0
    np.testing.assert_array_equal(gpu.download(target), np.arange(COUNT) + 5)


def test_an_upload_does_not_wait_for_earlier_kernels_or_spoil_their_input():
    gpu = Gpu(driver := LazyDriver())
    results = [made(gpu, value) for value in range(5)]
    driver.finish(driver.uploading)
    with driver.current():
        assert not driver.is_done(driver.record(driver.computing)._replace(position=1))
    assert [set(gpu.download(result).tolist()) for result in results] == [{value} for value in range(5)]


def test_order_holds_as_work_moves_between_threads():
    gpu = Gpu(LazyDriver())
    buffer = made(gpu, 0)
    for _ in range(4):
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(gpu.launch, add, 1, COUNT, buffer, buffer, 1).result()
    assert set(gpu.download(buffer).tolist()) == {4}


def test_a_consumer_waits_on_its_stream_for_its_own_batch_only():
    gpu, seen = Gpu(driver := LazyDriver()), []
    first, _second = batch_of(gpu, 1), batch_of(gpu, 2)
    train_on(driver, first, seen)
    driver.finish(TRAINER)
    assert (seen, driver.host_waits) == ([{1}], 0)
    with driver.current():
        assert not driver.is_done(driver.record(driver.computing))


@pytest.mark.parametrize(("stream", "runs_on"), [(TRAINER, TRAINER), (None, 1), (0, 1), (2, 1), (-1, 1)])
@pytest.mark.parametrize("total_bytes", [1 << 30, 1 << 20])
def test_memory_is_not_reused_before_the_consumer_has_read_it(stream, runs_on, total_bytes):
    gpu, seen = Gpu(driver := LazyDriver(total_bytes)), []
    for value in range(30):
        train_on(driver, batch_of(gpu, value), seen, stream, runs_on if stream != 2 else stream)
        if stream == 2:  # the legacy stream follows each thread's default one
            driver.queue(runs_on, lambda: driver.finish(2))
        driver.finish(driver.computing)
    gpu.close()
    driver.finish_all()
    assert seen == [{value} for value in range(30)]
    assert not driver.blocks


def test_a_steady_loop_stops_allocating():
    gpu = Gpu(driver := LazyDriver())
    for value in range(50):
        assert set(batch_of(gpu, value).as_cpu().ravel().tolist()) == {value}
        if value == 5:
            allocations = driver.allocations
    assert driver.allocations == allocations


def test_a_host_that_runs_ahead_is_held_back(monkeypatch):
    monkeypatch.setattr(gpu_module, "_SPARE_PINNED_BYTES", 100_000)
    gpu, random = Gpu(driver := LazyDriver(16 * 100_000)), np.random.default_rng(0)
    for size in random.integers(1, 40_000, 200):
        gpu.upload(np.zeros(size, np.uint8))
        assert max(driver.used(), driver.used(pinned=True)) <= 100_000 + 2 * 40_000
    driver.finish_all()


def test_small_blocks_do_not_pile_up():
    gpu = Gpu(driver := LazyDriver())
    for _ in range(300):
        gpu.upload(np.zeros(8))
    assert len(driver.blocks) <= 2 * 64


def test_a_full_gpu_first_gives_up_spare_memory_and_then_says_what_to_do():
    gpu = Gpu(driver := LazyDriver(1 << 24))
    gpu.empty(1 << 19, np.uint8)
    everything = gpu.empty(1 << 24, np.uint8)
    with pytest.raises(MemoryError, match=r"GPU 0 is full: the pipeline holds 16 MiB and needs 2 MiB .*batch_size"):
        gpu.empty(1 << 21, np.uint8)
    del everything
    assert set(gpu.download(made(gpu, 3)).tolist()) == {3}
    driver.finish_all()


def test_a_batch_outlives_its_device():
    gpu = Gpu(driver := LazyDriver())
    row = batch_of(gpu, 9)[0]
    gpu.close()
    values = row.copy().as_cpu()
    assert set(values.tolist()) == {9} and len(driver.blocks) == 1
    del row
    assert not driver.blocks


def test_a_forked_child_gets_an_error_and_frees_nothing(monkeypatch):
    gpu = Gpu(driver := LazyDriver())
    batch, blocks = batch_of(gpu, 1), set(driver.blocks)
    monkeypatch.setattr("os.getpid", lambda: -1)
    for use in (batch.as_cpu, batch.__dlpack__, lambda: gpu.empty(1, np.uint8)):
        with pytest.raises(PipelineError, match="spawn"):
            use()
    gpu.close()
    assert set(driver.blocks) == blocks


@pytest.mark.parametrize("threads", [1, 4])
def test_a_pipeline_gives_the_cpus_batches_and_leaves_nothing_behind(tmp_path, monkeypatch, threads):
    driver = LazyDriver(1 << 22)
    monkeypatch.setattr(opening, "open_device", lambda _: Gpu(driver))
    files = write_files(tmp_path, [encode(picture(20 + seed, 40 - seed % 7, seed)) for seed in range(40)])

    def pipeline(device):
        images = fn.decoders.image(fn.readers.file(files=files)[0], device=device)
        return pipeline_of(images, fn.resize(images, size=(9, 11)), batch_size=2, device_id=0, num_threads=threads)

    on_gpu, on_cpu = pipeline("mixed"), pipeline("cpu")
    for _ in range(2):
        for (whole, small), (expected_whole, expected_small) in zip(on_gpu, on_cpu, strict=True):
            np.testing.assert_array_equal(whole.as_cpu().values, expected_whole.values)
            np.testing.assert_allclose(small.as_cpu(), expected_small.astype(int), atol=1)
    del on_gpu, whole, small
    gc.collect()
    driver.finish_all()
    assert not driver.blocks
