"""What `cache_dir` holds. No damage to it may change a sample."""

import gzip
import time

from feedline import fn
from tests.fuzz.mutators import mutate
from tests.fuzz.oracle import attempt
from tests.helpers import encode, picture, write_files
from tests.sources import kinds


def same_after_damage(folder, reader, chance, **options):
    expected = attempt(reader, folder, cache_dir=folder / "cache", **options)
    for path in sorted((folder / "cache").iterdir()):
        if path.is_file() and (contents := path.read_bytes()):
            end = chance.choice([1000, len(contents)])  # headers and tables come first
            path.write_bytes(mutate(contents[:end], chance) + contents[end:])
    assert expected[1] == "whole" and attempt(reader, folder, cache_dir=folder / "cache", **options) == expected
    return "whole"


def kept_listing(folder, chance):
    for name in "ab":
        write_files(folder / "data" / name, [name.encode()] * 2)
    time.sleep(0.025)  # the listing of a folder that has only just changed is not used again
    return same_after_damage(folder, lambda: fn.readers.file(file_root=folder / "data"), chance)


def kept_index(folder, chance):
    kind = chance.choice([kinds.tfrecord, kinds.mxnet, kinds.webdataset, kinds.caffe])
    reader = kind(folder / "data", range(4))
    if kind is not kinds.caffe and chance.random() < 0.5:
        (path := folder / "data" / "0.data").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    return same_after_damage(folder, reader, chance)


def cache_files(folder, chance):
    paths = write_files(folder, [encode(picture(120, 150, seed), quality=98) for seed in range(2)])

    def reader():
        return fn.random_resized_crop(fn.decoders.image(fn.readers.file(files=paths)[0]), size=8)

    return same_after_damage(folder, reader, chance, cache=chance.choice(["index", "encoded", "decoded"]))


TARGETS = [kept_listing, kept_index, cache_files]
