import collections
import os
import pickle
import re

import numpy as np
import pytest

from feedline import DataError, Pipeline, PipelineError, StateError, fn
from tests.helpers import pipeline_of
from tests.sources import kinds

NUMBERS = list(range(26))


def each_of(some):
    return pytest.mark.parametrize("kind", some, ids=lambda kind: kind.__name__)


@pytest.fixture
def make(kind, tmp_path):
    reader = kind(tmp_path / "data", NUMBERS)
    return lambda order=None, **options: pipeline_of(*reader(**{"random_shuffle": True} | (order or {})), **options)


def steps(batches):
    """Each batch's numbers, having checked that pictures and labels agree."""
    batches = list(batches)
    assert all((image == label).all() for batch in batches for image, label in zip(*batch, strict=True))
    return [np.asarray(labels).tolist() for _, labels in batches]


def numbers(batches):
    return [number for step in steps(batches) for number in step]


def test_the_kinds_are_all_the_readers():
    assert {kind.__name__ for kind in kinds.ALL} == set(fn.readers.__all__)


@each_of(kinds.ALL)
class TestEveryReader:
    def test_each_epoch_is_a_new_shuffle_of_everything(self, make):
        assert numbers(make({"random_shuffle": False})) == NUMBERS
        pipeline = make(num_threads=1)
        first, second = numbers(pipeline), numbers(pipeline)
        assert sorted(first) == sorted(second) == NUMBERS and first != second and max(first[:13]) >= 13
        assert numbers(make(num_threads=3)) == first

    def test_shards(self, make):
        pipelines = [make({"shard_id": shard, "num_shards": 4}, batch_size=6) for shard in range(4)]
        for _ in range(2):
            shards = [steps(pipeline) for pipeline in pipelines]
            assert sorted(number for shard in shards for step in shard for number in step) == NUMBERS
            assert all(len(shard) == len(pipelines[0]) and all(shard) for shard in shards)

    def test_resuming_and_pickling(self, make):
        pipeline, restored = make(), make(seed=1, batch_size=5)
        rest = numbers(make())[len(numbers([pipeline.run(), pipeline.run()])) :]
        restored.load_state_dict(pipeline.state_dict())
        assert numbers(restored) == rest == numbers(pickle.loads(pickle.dumps(pipeline)))

    def test_other_data_of_the_same_length_is_refused(self, make, kind, tmp_path):
        other = pipeline_of(*kind(tmp_path / "other", [n + 1 for n in NUMBERS])(random_shuffle=True))
        with pytest.raises(StateError, match="different data set"):
            other.load_state_dict(make().state_dict())

    def test_serialising(self, make, kind):
        if kind is kinds.dataset:
            with pytest.raises(PipelineError, match="cannot be serialised"):
                pipeline_of(fn.readers.dataset(collections.deque([1]))).serialize()
        else:
            assert numbers(Pipeline.deserialize(make().serialize())) == numbers(make())

    def test_no_cache_changes_a_sample_or_writes_beside_the_data(self, make, tmp_path):
        before, uncached = sorted(tmp_path.glob("data/**/*")), make(cache="none")
        expected = numbers(uncached), numbers(uncached)
        for cache in ("index", "encoded", "decoded"):
            for folder in (None, tmp_path / "cache", tmp_path / "cache"):
                pipeline = make(cache=cache, cache_dir=folder)
                assert (numbers(pipeline), numbers(pipeline)) == expected
        assert sorted(tmp_path.glob("data/**/*")) == before


def last_file(tmp_path):
    return max(path for path in tmp_path.glob("data/**/*") if path.is_file() and path.name != "lock.mdb")


def cut(path):
    size = len(path.read_bytes().rstrip(b"\0")) if path.suffix == ".data" else path.stat().st_size
    os.truncate(path, size - 2)


def check_on_error(pipelines, kind, path):
    raising, skipping, replacing = pipelines
    where = r", record \d+ at offset \d+" if kind in kinds.RECORD_FILES else r", record \d+" * (kind in kinds.DATABASES)
    with pytest.raises(DataError, match=re.escape(str(path)) + where):
        numbers(raising)
    kept = set(numbers(skipping))
    lost = {error.index for error in skipping.errors}
    assert 25 in lost and min(lost) >= 13 and kept == set(NUMBERS) - lost
    replaced = numbers(replacing)
    assert len(replaced) == 26 and set(replaced) == kept
    assert skipping.state_dict()["epoch"] == 1


def for_each_policy(make):
    return [make(on_error=policy).build() for policy in ("raise", "skip", "replace")]


@each_of([*kinds.RECORD_FILES, *kinds.DATABASES, kinds.file, kinds.coco, kinds.numpy])
@pytest.mark.parametrize("harm", [cut, os.unlink])
def test_a_file_that_is_cut_or_vanishes_while_in_use(make, kind, tmp_path, harm):
    pipelines, path = for_each_policy(make), last_file(tmp_path)
    harm(path)
    check_on_error(pipelines, kind, path)


@each_of([*kinds.RECORD_FILES, kinds.file, kinds.coco, kinds.numpy])
def test_a_file_that_was_cut_before(make, kind, tmp_path):
    cut(path := last_file(tmp_path))
    check_on_error(for_each_policy(make), kind, path)


@each_of(kinds.DATABASES)
def test_a_database_that_was_cut_before(make, tmp_path):
    cut(path := last_file(tmp_path))
    with pytest.raises(DataError, match=f"{path}: the file is cut short at offset"):
        make().build()


@each_of([*kinds.RECORD_FILES, *kinds.DATABASES, kinds.file, kinds.coco, kinds.numpy])
def test_a_corrupt_record(make, kind, tmp_path):
    path = last_file(tmp_path)
    is_cifar = kind in (kinds.cifar10, kinds.cifar100)
    old = b"NUMPY" if kind is kinds.numpy else path.read_bytes()[-3073:] if is_cifar else kinds.image(25)
    path.write_bytes(path.read_bytes().replace(old, b"\xff" + old[1:]))
    check_on_error(for_each_policy(make), kind, path)
