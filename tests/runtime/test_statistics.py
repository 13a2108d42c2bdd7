"""Staged runs. In each, the culprit costs many times what all else does, so a busy machine cannot change it."""

import contextlib
import json
import re
import time
from pathlib import Path

import numba
import numpy as np
import pytest

from feedline import fn, trace
from feedline.core.tasks import for_each
from feedline.sources.files import FileSource
from tests.helpers import encode, picture, pipeline_of, write_files
from tests.runtime.support import numbered, tracks_in, training, write_photos
from tests.sources.servers import WebServer


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("small"), 64, 16, 16)[0].parent


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    content = encode(np.tile(picture(500, 500), (4, 6, 1)), quality=95)
    return write_files(tmp_path_factory.mktemp("large"), [content] * 2)[0].parent


def judged(pipeline, batches=10, step=0.0):
    """After that many batches, or as many more as a verdict needs."""
    with contextlib.closing(pipeline):
        for count in range(1, 2000):
            pipeline.run()
            time.sleep(step)
            if count >= batches and (stats := pipeline.stats())["limit"]:
                assert json.loads(json.dumps(stats, allow_nan=False)) == stats
                return stats
    pytest.fail("there is no verdict")


def blamed_line(stats):
    return Path(__file__).read_text().splitlines()[int(re.search(r"test_statistics.py:(\d+)", stats["verdict"])[1]) - 1]


def after(seconds, value=None):
    time.sleep(seconds)
    return value


def slow_down_reads(monkeypatch, seconds):
    fetch = FileSource.fetch

    def slow_fetch(source, wanted, pool):
        yield for_each(len(wanted), lambda _: time.sleep(seconds), reads_storage=True)
        return (yield from fetch(source, wanted, pool))

    monkeypatch.setattr(FileSource, "fetch", slow_fetch)


@pytest.mark.parametrize("batch_size", [1, 16])  # the workers read the first themselves
def test_a_slow_disk(small, monkeypatch, batch_size):
    slow_down_reads(monkeypatch, 0.1)
    stats = judged(training(small, batch_size=batch_size, num_threads=2))
    assert stats["limit"] == "storage" and 'cache="encoded"' in stats["verdict"]


def test_latency_that_read_ahead_hides_is_not_blamed(small, monkeypatch):
    slow_down_reads(monkeypatch, 0.015)
    images = fn.python_function(fn.readers.file(file_root=small)[1], function=lambda label: after(0.004, label))
    stats = judged(pipeline_of(images, batch_size=64, num_threads=1), batches=8)
    assert stats["steps"][0]["batch_seconds"] > 0.9 and stats["limit"] == "operator"


def test_a_slow_server(small):
    with WebServer(small) as server, contextlib.ExitStack() as stack:
        stack.callback(server.shutdown)
        server.fault = lambda _: after(0.25)
        files, _ = fn.readers.file(files=[server.url(path) for path in sorted(small.iterdir())])
        stats = judged(pipeline_of(fn.resize(fn.decoders.image(files), size=8), cache="none"), batches=15)
    assert stats["limit"] == "storage" and "fn.readers.file" in blamed_line(stats)
    assert "prefetch_queue_depth above 2" in stats["verdict"] and 'cache="index"' in stats["verdict"]


@pytest.mark.parametrize("draft", [False, True])
def test_large_jpegs(large, draft):
    images = fn.decoders.image(fn.readers.file(file_root=large)[0], draft=draft)
    stats = judged(pipeline_of(fn.resize(images, size=32), batch_size=2))
    assert stats["limit"] == "decoding" and "fn.decoders.image" in blamed_line(stats)
    assert ("draft=True" in stats["verdict"]) != draft and stats["slow_files"] == []


def test_files_for_the_slow_decoder(tmp_path):
    paths = write_files(tmp_path, [encode(np.tile(picture(500, 500), (3, 3, 1)), progressive=True, quality=95)] * 2)
    stats = judged(training(tmp_path, batch_size=2))
    assert stats["limit"] == "decoding" and "baseline JPEG" in stats["verdict"]
    assert sorted(Path(name).name for name in stats["slow_files"]) == [path.name for path in paths]


def test_a_heavy_operator_in_the_decoders_pass(tmp_path):
    write_photos(tmp_path, 4)
    images = fn.resize(fn.decoders.image(fn.readers.file(file_root=tmp_path)[0]), size=400)
    images = fn.gaussian_blur(images, sigma=40.0)
    pipeline = pipeline_of(fn.resize(fn.invert(images), size=32))
    stats = judged(pipeline)
    assert pipeline.explain().count(" pass ") == 1
    assert stats["limit"] == "operator" and "fn.gaussian_blur" in blamed_line(stats)
    assert "resizing before it" in stats["verdict"] and "decoding" in [cost["kind"] for cost in stats["costs"]]


def test_a_heavy_resize_is_told_from_the_decoder_in_its_own_kernel(small):
    images = fn.decoders.image(fn.readers.file(file_root=small)[0])
    stats = judged(pipeline_of(fn.resize(images, size=2000), batch_size=4))
    assert stats["limit"] == "operator" and "fn.resize" in blamed_line(stats)


def test_a_slow_python_operator(small):
    images = fn.decoders.image(fn.readers.file(file_root=small)[0])
    images = fn.python_function(images, function=lambda image: image)
    images = fn.python_function(images, function=lambda image: after(0.04, image))
    stats = judged(pipeline_of(fn.resize(images, size=8)))
    assert stats["limit"] == "operator" and "after(0.04" in blamed_line(stats) and "GIL" in stats["verdict"]
    assert stats["costs"][0]["name"] == "python_function" and stats["queue_depth"]["empty"] > 0.2


def test_a_slow_data_set():
    class Slow(list):
        def __getitem__(self, index):
            return after(0.03, (index,))

    stats = judged(pipeline_of(*fn.readers.dataset(Slow(range(64)))))
    assert stats["limit"] == "operator" and "fn.readers.dataset" in blamed_line(stats)


def test_a_slow_external_source():
    images = fn.external_source(lambda _: after(0.03, picture(16, 16)), batch=False, layout="HWC")
    stats = judged(pipeline_of(fn.resize(images, size=8)))
    assert stats["limit"] == "operator" and "fn.external_source" in blamed_line(stats)


def test_a_slow_consumer(small):
    stats = judged(training(small), batches=8, step=0.3)
    assert stats["limit"] == "consumer" and stats["samples_per_second"] <= 4 / 0.3 * 1.3
    assert stats["queue_depth"]["max"] >= 2 and stats["queue_depth"]["mean"] > 1


@pytest.mark.parametrize(
    ("at", "compiles", "limit"), [(1, False, "consumer"), (6, True, "consumer"), (6, False, "operator")]
)
def test_a_stall_is_left_out_if_it_is_the_first_or_compiles(at, compiles, limit):
    def stall(indices):
        if indices[0] == at:
            time.sleep(1.5)
            assert not compiles or numba.njit(lambda: 1)()
        return indices

    _, labels = fn.readers.arrays(np.zeros(64), np.arange(64))
    stalled = fn.python_function(labels, function=stall, batch_processing=True, dtype=np.int64, shape=())
    assert judged(pipeline_of(stalled, batch_size=1), batches=13, step=0.2)["limit"] == limit


def test_a_short_run_gets_no_verdict(small):
    pipeline = training(small)
    pipeline.run()
    stats = pipeline.stats()
    assert (stats["limit"], stats["samples_per_second"], stats["costs"]) == (None, None, []) and "Too few" in stats[
        "verdict"
    ]


@pytest.mark.parametrize("count", [5, 130])
def test_slow_files_are_named_once_and_within_bounds(tmp_path, count):
    png, jpeg = encode(picture(8, 8), "PNG"), encode(picture(8, 8))
    paths = write_files(tmp_path, [b"bad", *[png, jpeg] * count])
    pipeline = training(tmp_path, batch_size=7, on_error="skip")
    for _ in range(2):
        list(pipeline)
    names = [Path(name).name for name in pipeline.stats()["slow_files"]]
    assert len(set(names)) == len(names) == min(count, 100) and set(names) <= {path.name for path in paths[1::2]}
    assert pipeline.stats()["slow_decodes"] == 2 * count


def test_python_between_kernels_is_charged_to_its_own_step(small, monkeypatch):
    fields = FileSource.fields
    monkeypatch.setattr(FileSource, "fields", lambda *arguments: after(0.1, fields(*arguments)))
    stats = judged(training(small))
    assert stats["costs"][0]["name"] == "readers.file" and stats["limit"] == "operator"
    assert max(stats["steps"], key=lambda step: step["batch_seconds"]) is stats["steps"][0]


def test_the_trace_agrees_with_the_statistics(small, tmp_path):
    images = fn.decoders.image(fn.readers.file(file_root=small)[0])
    pipeline = pipeline_of(fn.python_function(images, function=lambda image: after(0.005, image)), num_threads=3)
    with trace(tmp_path / "trace.json"):
        list(pipeline)
    stats, tracks = pipeline.stats(), {name: track for (_, name), track in tracks_in(tmp_path / "trace.json").items()}
    assert {"consumer", "queue depth", *(f"feedline-worker-{number}" for number in range(3))} <= set(tracks)
    depths = [event["args"]["batches"] for event in tracks.pop("queue depth")]
    assert (len(depths), max(depths), np.mean(depths)) == (16, *map(stats["queue_depth"].get, ("max", "mean")))
    assert sum(event["dur"] for event in tracks.pop("consumer")) / 1e6 == pytest.approx(stats["wait_seconds"], abs=1e-3)
    for name in {step["name"] for step in stats["steps"]}:
        traced = sum(event["dur"] for track in tracks.values() for event in track if event["name"] == name)
        counted = sum(step["seconds"] for step in stats["steps"] if step["name"] == name)
        assert traced / 1e6 == pytest.approx(counted, rel=0.1, abs=0.05)


def test_a_trace_keeps_the_last_events_of_every_pipeline_even_after_an_error(tmp_path):
    first, second = numbered(400, prefetch_queue_depth=0), pipeline_of(fn.external_source(lambda: [1, 2]))
    with pytest.raises(ZeroDivisionError), trace(tmp_path / "trace.json", max_events=50):
        list(first)
        _ = second.run(), 1 / 0
    tracks = tracks_in(tmp_path / "trace.json")
    assert 25 < sum(map(len, tracks.values())) <= 50 and len({group for group, _ in tracks}) == 2
    assert "external_source" in [
        event["name"] for (_, name), track in tracks.items() if name == "consumer" for event in track
    ]


def test_a_trace_of_nothing_and_a_trace_to_nowhere(tmp_path):
    with trace(tmp_path / "trace.json"):
        pass
    assert tracks_in(tmp_path / "trace.json") == {}
    with pytest.raises(FileNotFoundError), trace(tmp_path / "absent" / "trace.json"):
        pytest.fail("the run would be lost")
