from feedline import fn
from tests.helpers import pipeline_of, samples_of, write_files


def test_they_follow_a_shuffled_and_padded_order(tmp_path):
    paths = write_files(tmp_path, [b"x"] * 10)
    _, labels = fn.readers.file(files=paths, random_shuffle=True)
    outputs = labels, fn.sample.index(), fn.sample.source(), fn.sample.is_padding()
    labels, indices, sources, padding = samples_of(pipeline_of(*outputs, last_batch="pad"))
    assert indices == labels != sorted(labels)
    assert sources == [str(paths[index]) for index in indices]
    assert padding == [False] * 10 + [True] * 2


def test_the_epoch_counts_on_and_follows_set_epoch():
    pipeline = pipeline_of(fn.sample.epoch(), fn.external_source([1] * 6, batch=False))
    assert [samples_of(pipeline)[0] for _ in range(2)] == [[0] * 6, [1] * 6]
    pipeline.set_epoch(7)
    assert samples_of(pipeline)[0] == [7] * 6
