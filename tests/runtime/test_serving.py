"""`run` and `run_each` as a server calls them."""

import gc
import os
import pickle
import re
import struct
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline import DataError, ItemError, PipelineError, fn, trace, types
from feedline.codecs import images as image_codecs
from feedline.core import collate
from feedline.core.tasks import for_each
from feedline.graph.node import Call
from feedline.graph.params import batch_wide
from feedline.graph.spec import INT64
from feedline.graph.tracing import making
from feedline.runtime.workers import Workers
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, run_script, samples_of, write_files
from tests.runtime.support import tracks_in

PATIENCE = 60
GOOD = [encode(picture(40 + 7 * seed, 90 - 5 * seed, seed), "PNG" if seed == 3 else "JPEG") for seed in range(8)]
LARGE = encode(picture(400, 500))


class Unconvertible:
    def __array__(self, *_, **__):
        raise KeyError("it will not convert")


def stating_size(jpeg, side):
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", side, side) + jpeg[at + 4 :]


def released_view():
    with memoryview(b"gone") as view:
        return view


BAD = [
    (b"", "empty"),
    (b"not a picture", "not an image"),
    (LARGE[: len(LARGE) // 2], "truncated"),
    (LARGE[: len(LARGE) // 2] + b"\xff\xd9", "truncated"),  # only decoding finds this one
    (GOOD[3][:-200], "truncated"),
    (stating_size(LARGE, 65000), "limit"),
    (None, "NoneType"),
    ("cat.jpg", "shape"),
    (3.5, "shape"),
    ({"image": GOOD[0]}, "dict"),
    (np.full(9, 0.5), "cannot hold"),
    (Unconvertible(), "will not convert"),
    (released_view(), "released"),
]


def decoding(**options):
    return pipeline_of(fn.decoders.image(fn.external_source(name="files")), **{"batch_size": 16} | options)


def check(results, items):
    """Against Pillow. `items` has a file's bytes, or a bad item and its reason."""
    assert list(results.errors) == [place for place, item in enumerate(items) if isinstance(item, tuple)]
    for place, (result, item) in enumerate(zip(results, items, strict=True)):
        if isinstance(item, tuple):
            assert isinstance(result, ItemError) and result.index == place and item[1] in result.reason
        else:
            np.testing.assert_array_equal(result[0], pillow_rgb(item))


def run_and_check(pipeline, items):
    check(pipeline.run_each(files=[item[0] if isinstance(item, tuple) else item for item in items]), items)


def test_a_reader_and_a_server_share_a_transform_and_its_pixels(data):
    def transform(files):
        images = fn.random_resized_crop(fn.decoders.image(files), size=64)
        return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=120, std=60)

    paths = sorted((data / "imagenet").rglob("*.JPEG"))[:24]
    (trained,) = samples_of(pipeline_of(transform(fn.readers.file(files=paths)[0]), batch_size=8))
    served = pipeline_of(transform(fn.external_source(name="files", dtype=types.UINT8, ndim=1)), batch_size=8)
    files = [path.read_bytes() for path in paths]
    np.testing.assert_array_equal(served.run(files=files[:8])[0], trained[:8])
    np.testing.assert_array_equal(served.run(files=files[8:11])[0], trained[8:11])
    results = served.run_each(files=[files[16], b"bad", *files[18:]])  # each call starts at a whole batch's position
    np.testing.assert_array_equal(results.outputs[0], [trained[16], *trained[18:]])


def test_direct_and_queued_batches_draw_alike_and_a_failed_one_uses_no_draws():
    def drawing():
        return pipeline_of(fn.random_resized_crop(fn.decoders.image(fn.external_source(name="files")), size=8))

    direct, queued = drawing(), drawing()
    for files in (GOOD[:1], [b"bad"], GOOD[:4], GOOD[2:4]):
        queued.feed_input("files", files)
        if files == [b"bad"]:
            for pipeline, inputs in ((direct, {"files": files}), (queued, {})):
                with pytest.raises(DataError, match="sample 4"):
                    pipeline.run(**inputs)
        else:
            np.testing.assert_array_equal(direct.run(files=files)[0], queued.run()[0])
    assert direct.cursor() == queued.cursor() and direct.steps_taken() == 3


def test_run_takes_its_turn_behind_the_queue_and_run_each_passes_it_by():
    pipeline = pipeline_of(fn.external_source(name="x") + 0)
    for number in (1, 2, 3):
        pipeline.feed_input("x", [number])
    assert pipeline.run()[0].tolist() == [1]
    assert list(pipeline.run_each(x=[9])) == [(9,)]
    assert [pipeline.run(x=[4])[0][0], pipeline.run()[0][0], pipeline.run()[0][0], pipeline.run(x=[5])[0][0]] == [
        2,
        3,
        4,
        5,
    ]


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda data: np.frombuffer(data, np.uint8)])
def test_every_kind_of_bytes_and_every_batch_size(kind):
    pipeline = decoding(batch_size=8)
    for count in range(1, 9):
        check(pipeline.run_each(files=tuple(map(kind, GOOD[:count]))), GOOD[:count])
    check(pipeline.run_each(files=[kind(GOOD[0]), GOOD[1]]), GOOD[:2])
    check(pipeline.run_each(files=np.tile(np.frombuffer(GOOD[0], np.uint8), (2, 1))), [GOOD[0]] * 2)


def test_outputs_are_not_the_callers_buffers():
    pipeline, batch = (
        pipeline_of(fn.external_source(name="x", dtype=types.UINT8, shape=(2,))),
        np.ones((3, 2), np.uint8),
    )
    outputs = pipeline.run(x=batch)[0], pipeline.run_each(x=list(batch)).outputs[0]
    batch[:] = 0
    assert np.all(outputs)


@pytest.mark.parametrize("bad", BAD, ids=range(len(BAD)))
def test_a_bad_item_fails_alone_even_as_the_very_first(bad):
    alone, leading = decoding(), decoding()
    assert list(alone.run_each(files=[bad[0]]).errors) == [0]
    for pipeline in (alone, leading):
        run_and_check(pipeline, [bad, GOOD[0], bad, GOOD[3]])
        run_and_check(pipeline, [bad])


def test_a_first_batch_of_the_wrong_type_does_not_spoil_run():
    pipeline = decoding()
    with pytest.raises(PipelineError):
        pipeline.run(files=["cat.jpg"])
    np.testing.assert_array_equal(pipeline.run(files=GOOD[:1])[0][0], pillow_rgb(GOOD[0]))


def test_too_many_bytes_fail_alone(monkeypatch):
    for module in (collate, image_codecs):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", len(LARGE) - 1)
    for large in (LARGE, memoryview(LARGE), np.frombuffer(LARGE, np.uint8)):
        run_and_check(decoding(), [GOOD[0], (large, "past the limit")])


def test_errors_are_neither_counted_nor_kept(caplog):
    pipeline = decoding(on_error="skip", max_errors=0)
    for _ in range(3):
        results = pipeline.run_each(files=[b"", b"bad"])
        assert results.outputs is None and results.map(pytest.fail) == list(results.errors.values())
    run_and_check(pipeline, GOOD)
    assert pipeline.errors == [] and "bad sample" not in caplog.text


def test_an_error_names_the_item_and_the_line_and_pickles():
    error = pickle.loads(pickle.dumps(decoding().run_each(files=[GOOD[0], b""])[1]))
    assert isinstance(error, DataError) and (error.index, error.reason) == (1, "it cannot be decoded: it is empty")
    assert str(error).startswith("item 1: it cannot") and "test_serving.py" in str(error)


def test_several_inputs_stay_paired_through_failures_at_each_step():
    files, sizes = fn.external_source(name="files"), fn.external_source(name="sizes")
    inverses = fn.python_function(sizes, function=lambda size: 1 / (int(size) - 7))
    pipeline = pipeline_of({"crop": fn.crop(fn.decoders.image(files), crop=sizes), "inverse": inverses}, batch_size=8)
    results = pipeline.run_each(files=[GOOD[0], GOOD[1], b"", GOOD[3], GOOD[4], GOOD[5]], sizes=[7, 9, 5, 999, "x", 11])
    assert list(results.errors) == [0, 2, 3, 4]
    assert [(each["crop"].shape, each["inverse"]) for each in results[1::4]] == [((9, 9, 3), 0.5), ((11, 11, 3), 0.25)]
    assert results.map(lambda crop, inverse: 4 * inverse)[1::4] == [2, 1]


def test_map_cannot_mispair():
    results = pipeline_of(fn.external_source(name="x") + 0).run_each(x=[1, None, 3])
    assert results.map(lambda x: (x, -x))[::2] == [(1, -1), (3, -3)]  # as many outputs as good items
    assert results.map(lambda x: {"twice": 2 * x})[2] == {"twice": 6} and results[-1] == (3,)
    with pytest.raises(ValueError, match="given 2 samples, but returned 3"):
        results.map(lambda _: [1, 2, 3])


def test_a_wrong_call_raises(tmp_path):
    pair = pipeline_of(fn.external_source(name="a") + fn.external_source(name="b"))
    reading = pipeline_of(fn.readers.file(files=write_files(tmp_path, GOOD))[0], fn.external_source(name="a"))
    for pipeline, inputs in ((pair, {}), (pair, {"a": [1]}), (pair, {"a": [1], "b": [1, 2]}), (reading, {"a": [1]})):
        with pytest.raises(PipelineError, match="equally many"):
            pipeline.run_each(**inputs)
    for batch in ([], [1] * 5, b"ab", bytearray(2), "ab", {0: 1}, {1}, 3, np.array(3)):
        with pytest.raises(PipelineError, match="1 to 4"):
            pair.run_each(a=batch, b=[1])


@pytest.mark.parametrize("threads", [1, 3])
def test_eight_clients_with_good_and_bad_images_get_their_own_answers(threads):
    pipeline, items = decoding(num_threads=threads), [*GOOD, *GOOD, LARGE, LARGE, *BAD]
    pipeline.run(files=GOOD[:1])

    def client(seed):
        random, good = np.random.default_rng(seed), 0
        for _ in range(12):
            batch = [items[at] for at in random.integers(len(items), size=random.choice([1, 2, 5, 16]))]
            run_and_check(pipeline, batch)
            np.testing.assert_array_equal(pipeline.run(files=[GOOD[seed]])[0][0], pillow_rgb(GOOD[seed]))
            with pytest.raises(DataError):
                pipeline.run(files=[GOOD[seed], b""])
            good += 1 + sum(isinstance(item, bytes) for item in batch)
        return good

    with ThreadPoolExecutor(8) as pool:
        good = sum(pool.map(client, range(8)))
    stats = pipeline.stats()
    assert stats["samples"] == good + 1 and all(step["seconds"] > 0 for step in stats["steps"])


def calling(function, **options):
    numbers = fn.external_source(name="x", dtype=types.INT64, ndim=0)
    return pipeline_of(
        fn.python_function(numbers, function=function, dtype=types.INT64, shape=()), fn.sample.index(), **options
    )


def test_calls_overlap_each_on_its_own_thread_and_at_its_own_position():
    together = threading.Barrier(8, timeout=PATIENCE)
    pipeline = calling(lambda _: (together.wait(), threading.get_native_id())[1], num_threads=2)

    def client(_):
        threads, positions = pipeline.run(x=[0])
        assert threads[0] == threading.get_native_id()
        return positions[0]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(client, range(8))) == list(range(0, 32, 4))


def test_a_large_batch_uses_every_worker():
    together = threading.Barrier(3, timeout=PATIENCE)
    pipeline = calling(lambda _: (together.wait(), threading.get_native_id())[1], num_threads=3)
    assert len(set(pipeline.run(x=[0, 0, 0])[0])) == 3


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_cpu_affinity_holds_for_one_item():
    pipeline = calling(lambda _: len(os.sched_getaffinity(0)), cpu_affinity=[min(os.sched_getaffinity(0))])
    assert pipeline.run_each(x=[0])[0][0] == 1


@pytest.mark.parametrize("count", [1, 4])
def test_closing_ends_a_call_and_the_next_starts_afresh(count):
    entered, closed = threading.Event(), threading.Event()
    pipeline = calling(lambda number: (entered.set(), closed.wait(PATIENCE), number)[2], num_threads=2)
    with ThreadPoolExecutor(2) as pool:
        call = pool.submit(pipeline.run_each, x=[1] * count)
        entered.wait(PATIENCE)
        closing = pool.submit(pipeline.close)  # which waits for busy workers
        (closing if count == 1 else call).exception(PATIENCE)
        closed.set()
        with pytest.raises(RuntimeError, match="closed"):
            call.result()
    assert pipeline.run(x=[5])[0].tolist() == [5]


def test_a_forked_server_and_ctrl_c():
    script = """
        import os, signal, time
        from feedline import Pipeline, fn

        def negated(number):
            if number == 0:
                signal.pthread_kill(main, signal.SIGINT)
                time.sleep(0.2)
            return -number

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
        import threading
        main, pipe = threading.get_ident(), Pipeline(batch_size=4, num_threads=2)
        pipe.set_outputs(fn.python_function(fn.external_source(name="x"), function=negated))
        pipe.run(x=[1, 2])
        for batch in ([0], [1, 0, 2]):
            try:
                pipe.run_each(x=batch)
            except KeyboardInterrupt:
                print(*pipe.run(x=[3, 4])[0], flush=True)
        if os.fork() == 0:
            print(*pipe.run_each(x=[5, 6]).outputs[0], flush=True)
            os._exit(0)
        os.wait()
    """
    result = run_script(script)
    assert result.stdout.split() == ["-3", "-4", "-3", "-4", "-5", "-6"], result.stderr


def test_a_fork_while_another_thread_is_in_the_pipeline():
    script = """
        import os, signal, threading
        from feedline import Pipeline, fn, types

        def held(number):
            if number == 0 and os.getpid() == parent:
                entered.set()
                forked.wait()
            return number

        entered, forked, parent = threading.Event(), threading.Event(), os.getpid()
        numbers, pipe = fn.external_source(name="x", dtype=types.INT64, ndim=0), Pipeline(batch_size=1)
        pipe.set_outputs(fn.python_function(numbers, function=held, dtype=types.INT64, shape=()))
        pipe.feed_input("x", [0])
        threading.Thread(target=pipe.run).start()
        entered.wait()
        if os.fork() == 0:
            signal.alarm(30)
            print(*pipe.run_each(x=[5])[0], flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """
    assert run_script(script).stdout.split() == ["5"]


def test_buffers_outlive_a_closed_call_while_workers_write_to_them():
    entered, released, buffers = threading.Event(), threading.Event(), []

    def steps(_, numbers):
        buffers.append(weakref.ref(buffer := np.zeros(2, np.int64)))  # a kernel would hold only its address
        yield for_each(2, lambda _: (entered.set(), released.wait(PATIENCE)))
        return buffer

    def call():
        with pytest.raises(RuntimeError, match="closed"):
            pipeline.run_each(x=[1, 2])

    numbers = fn.external_source(name="x", dtype=types.INT64, ndim=0)
    with making(Call("steps", {}, "", 0)):
        pipeline = pipeline_of(batch_wide(INT64, steps, numbers), num_threads=2)
    with ThreadPoolExecutor(2) as pool:
        called = pool.submit(call)
        entered.wait(PATIENCE)
        pool.submit(pipeline.close)
        called.result(PATIENCE)
        gc.collect()
        was_alive = buffers[0]() is not None
        released.set()
    assert was_alive


def test_ctrl_c_while_closing_leaves_a_pipeline_that_works(monkeypatch):
    def interrupted(workers, stop=Workers.stop):
        stop(workers)
        raise KeyboardInterrupt

    run_and_check(pipeline := decoding(), GOOD)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Workers, "stop", interrupted)
        pipeline.close()
    run_and_check(pipeline, GOOD)


def test_a_preview_with_nothing_to_show_leaves_a_server_running():
    run_and_check(pipeline := decoding(), GOOD)
    with pytest.raises(PipelineError, match="has no data"):
        pipeline.preview()
    assert pipeline.stats()["samples"] == len(GOOD)


def test_skipped_items_are_not_kept_past_the_limit():
    pipeline = decoding(on_error="skip", max_errors=0)
    for _ in range(3):
        pipeline.run(files=GOOD[:1])
        with pytest.raises(DataError, match="bad: 1, past"):
            pipeline.run(files=[GOOD[0], b""])
    assert len(pipeline.errors) == 1


@pytest.mark.parametrize(("clients", "count"), [(1, 1), (4, 1), (2, 4)])
def test_calls_have_costs_a_verdict_and_a_trace(tmp_path, clients, count):
    images = fn.decoders.image(fn.external_source(name="files"))
    pipeline = pipeline_of(fn.python_function(images, function=lambda image: time.sleep(0.04) or image), num_threads=2)
    pipeline.run(files=[GOOD[3]] * count)
    with trace(tmp_path / "trace.json"), ThreadPoolExecutor(clients, "client") as pool:
        list(pool.map(lambda _: pipeline.run_each(files=[GOOD[3]] * count), range(12)))
    stats, tracks = pipeline.stats(), {name for _, name in tracks_in(tmp_path / "trace.json")}
    assert (stats["batches"], stats["samples"], stats["slow_decodes"]) == (13, 13 * count, 13 * count)
    assert (stats["limit"], stats["costs"][0]["name"]) == ("operator", "python_function") and stats["slow_files"]
    assert "prefetch" not in stats["verdict"] and max(map(int, re.findall(r"(\d+)%", stats["verdict"]))) <= 100
    assert "client_0" in tracks and ("feedline-worker-0" in tracks) == (count > 1)
