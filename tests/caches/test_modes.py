import os

import pytest

from feedline import fn, types
from tests.helpers import encode, picture, pipeline_of, run_script, write_files
from tests.runtime.support import epochs, frozen, training

MODES = ["index", "encoded", "decoded"]
ONE_BY_ONE = {"prefetch_queue_depth": 0, "num_threads": 1}  # so that counts are exact


def counts(pipeline, store):
    return pipeline.stats()["caches"][store]


@pytest.mark.parametrize("cache", MODES)
@pytest.mark.parametrize("draft", [False, True])
@pytest.mark.parametrize("on_disk", [False, True])
def test_no_cache_changes_a_byte(photos, tmp_path, cache, draft, on_disk):
    expected, files = epochs(training(photos, draft=draft, cache="none"), 3), sorted(photos.iterdir())
    for _ in range(2):
        assert (
            epochs(training(photos, draft=draft, cache=cache, cache_dir=tmp_path if on_disk else None), 3) == expected
        )
    assert sorted(photos.iterdir()) == files


@pytest.mark.parametrize(("cache", "entries"), [("index", 16), ("encoded", 18), ("decoded", 18)])
def test_later_epochs_and_later_runs_hit(photos, tmp_path, cache, entries):
    for folder, hits in [(None, entries), (tmp_path, entries), (tmp_path, 2 * entries)]:
        pipeline = training(photos, cache=cache, cache_dir=folder, **ONE_BY_ONE)
        epochs(pipeline)
        assert counts(pipeline, cache)["hits"] == hits
        assert counts(pipeline, cache)["bytes"] > 0


def test_ways_of_decoding_one_file_stay_apart(photos, tmp_path):
    def make(**options):
        files, _ = fn.readers.file(file_root=photos)
        images = [
            fn.decoders.image(files, output_type=colour)
            for colour in (types.RGB, types.BGR, types.GRAY, types.ANY_DATA)
        ]
        return pipeline_of(*images, fn.decoders.image(files, dtype=types.UINT16), **options)

    assert epochs(make(cache="decoded", cache_dir=tmp_path)) == epochs(make(cache="none"))


def test_two_readers_share_a_store_but_no_record(tmp_path):
    readers = [fn.readers.file(files=write_files(tmp_path / name, [name.encode()]))[0] for name in "ab"]
    assert epochs(pipeline_of(*readers, cache="encoded", **ONE_BY_ONE)) == [[[[b"a"], [b"b"]]]] * 2


def test_seek_points_take_at_most_a_fiftieth_of_the_data(photos, tmp_path):
    epochs(training(photos, cache_dir=tmp_path, **ONE_BY_ONE))
    (file,) = tmp_path.glob("index-*")
    assert 0 < file.stat().st_size <= sum(path.stat().st_size for path in photos.iterdir()) / 50


@pytest.mark.parametrize(("cache", "budget"), [("index", 1700), ("encoded", 150_000), ("decoded", 900_000)])
def test_a_partial_fit_keeps_its_budget_and_its_share_of_hits(photos, uncached, tmp_path, cache, budget):
    for folder in (None, tmp_path):
        pipeline = training(photos, cache=cache, cache_dir=folder, cache_bytes=budget, **ONE_BY_ONE)
        assert epochs(pipeline) == uncached
        hits = counts(pipeline, cache)["hits"]
        epochs(pipeline)
        assert 3 <= hits < 16 and counts(pipeline, cache)["hits"] == 3 * hits
        assert counts(pipeline, cache)["bytes"] <= budget
    assert sum(path.stat().st_size for path in tmp_path.iterdir() if path.suffix != ".npz") <= budget


@pytest.mark.parametrize("cache", MODES)
@pytest.mark.parametrize("budget", [0, 1, 400, 1 << 60])
def test_extreme_budgets(photos, uncached, cache, budget):
    assert epochs(training(photos, cache=cache, cache_bytes=budget)) == uncached


@pytest.fixture
def replaceable(tmp_path):
    """A folder, and a function that changes its pictures in place but not their sizes or times."""

    def version(first_seed):
        return [encode(picture(200, 264, first_seed + seed), quality=95).ljust(60_000, b"\0") for seed in range(4)]

    paths = write_files(tmp_path / "data", version(0))

    def replace():
        for path, content in zip(paths, version(10), strict=True):
            before = path.stat()
            path.write_bytes(content)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            assert path.stat().st_size == before.st_size

    return tmp_path / "data", replace


@pytest.mark.parametrize("cache", MODES)
def test_a_file_replaced_between_runs(replaceable, tmp_path, cache):
    root, replace = replaceable
    old = epochs(training(root, cache=cache, cache_dir=tmp_path / "cache"))
    replace()
    assert (
        epochs(training(root, cache=cache, cache_dir=tmp_path / "cache")) == epochs(training(root, cache="none")) != old
    )


@pytest.mark.parametrize("cache", ["index", "decoded"])
def test_a_file_replaced_in_mid_run(replaceable, cache):
    root, replace = replaceable
    pipeline, reference = training(root, cache=cache, **ONE_BY_ONE), training(root, cache="none", **ONE_BY_ONE)
    assert epochs(pipeline) == epochs(reference) and counts(pipeline, cache)["hits"] == 4
    replace()
    assert frozen(pipeline) == frozen(reference)


def test_many_empty_caches_leave_the_process_able_to_fork():
    script = """
        import os
        from feedline.caches.store import Store

        stores = [Store(2 << 30, 16) for _ in range(200)]
        if os.fork() == 0:
            os._exit(0)
        print(os.wait()[1])
    """
    result = run_script(script)
    assert result.stdout.strip() == "0", result.stderr
