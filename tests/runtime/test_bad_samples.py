import pickle

import pytest

from feedline import DataError
from tests.runtime.support import epochs, frozen, training, write_photos

IN_ORDER = {"random_shuffle": False}


@pytest.fixture
def paths(tmp_path):
    return write_photos(tmp_path, 40, 24, 24)


def spoil(paths, *numbers):
    for number in numbers:
        content = paths[number].read_bytes()
        paths[number].write_bytes([content[:-100], b"", b"<html>"][number % 3])


def by_index(pipeline):
    return {index: image.tobytes() for batch in pipeline for image, index in zip(*batch, strict=True)}


def test_an_error_names_file_operator_line_and_remedy(paths, tmp_path):
    spoil(paths, 0)
    with pytest.raises(DataError) as caught:
        training(tmp_path, IN_ORDER).run()
    for part in (str(paths[0]), "fn.decoders.image", "support.py:", "images = fn.", "Repair", 'on_error="skip"'):
        assert part in str(caught.value)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.source, error.index) == (str(paths[0]), 0)


def test_an_error_arrives_at_its_turn_and_the_batch_is_tried_again(paths, tmp_path):
    expected, content = frozen(training(tmp_path, IN_ORDER, batch_size=2)), paths[33].read_bytes()
    spoil(paths, 33)
    pipeline, batches = training(tmp_path, IN_ORDER, batch_size=2, prefetch_queue_depth=8), []
    for _ in range(2):
        with pytest.raises(DataError, match="0033"):
            batches.extend(pipeline)
        assert frozen(batches) == expected[:16]
    paths[33].write_bytes(content)
    assert frozen(pipeline) == expected[16:]


@pytest.mark.parametrize("cache", ["none", "index", "encoded", "decoded"])
def test_skip_leaves_the_other_samples_as_they_were(paths, tmp_path, cache, caplog):
    expected, bad = by_index(training(tmp_path)), [3, 4, 20]
    spoil(paths, *bad)
    pipeline = training(tmp_path, on_error="skip", cache=cache)
    assert by_index(pipeline) == {index: image for index, image in expected.items() if index not in bad}
    assert len(by_index(pipeline)) == 37
    assert sorted(error.source for error in pipeline.errors) == [str(paths[number]) for number in bad]
    assert pipeline.stats()["bad_samples"] == caplog.text.count("Left out") == 3


def test_replace_is_repeatable_whatever_the_threads_and_batch_size(paths, tmp_path):
    spoil(paths, *range(10))

    def samples(**options):
        batches = list(training(tmp_path, IN_ORDER, on_error="replace", **options))
        return [(index, image.tobytes()) for batch in batches for image, index in zip(*batch, strict=True)]

    replaced = samples(num_threads=1)
    assert replaced == samples(num_threads=3, batch_size=7)
    assert min(replaced)[0] == 10 and [index for index, _ in replaced[10:]] == list(range(10, 40))


def test_a_wholly_bad_batch_keeps_the_shards_in_step(paths, tmp_path):
    spoil(paths, 0, 2, 4, 6)
    shards = [training(tmp_path, IN_ORDER | {"shard_id": shard, "num_shards": 2}, on_error="skip") for shard in (0, 1)]
    assert [[len(batch[0]) for batch in shard] for shard in shards] == [[1, 4, 4, 4, 4], [4] * 5]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_too_many_errors_raise(paths, tmp_path, on_error):
    spoil(paths, 1, 11, 21)
    assert len(epochs(training(tmp_path, on_error=on_error, max_errors=3), 3)[-1]) == 10
    with pytest.raises(DataError, match="max_errors=2"):
        list(training(tmp_path, on_error=on_error, max_errors=2))
    spoil(paths, *range(25))
    with pytest.raises(DataError, match="max_errors=20"):
        list(training(tmp_path, on_error=on_error))
    spoil(paths, *range(25, 40))
    with pytest.raises(DataError, match="Too many"):
        training(tmp_path, on_error=on_error, max_errors=1000).run()
