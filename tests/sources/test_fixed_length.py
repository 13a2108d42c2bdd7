import numpy as np
import pytest

from feedline import DataError, fn
from tests.sources.support import pipeline_for, read, read_skipping
from tests.sources.writers import write

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
PLANES = [image.transpose(2, 0, 1).tobytes() for image in IMAGES]


def test_cifar10_from_the_unpacked_archive(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    for number, name in enumerate(["data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"]):
        write(folder / name, bytes([number + 7]), PLANES[number])
    write(folder / "batches.meta.txt", b"airplane\r\nsea bird\r\n\r\n")
    assert read(fn.readers.cifar10(tmp_path)) == [IMAGES[:2].tolist(), [7, 8]]
    assert read(fn.readers.cifar10(folder, train=False)) == [IMAGES[2:].tolist(), [9]]
    assert pipeline_for(fn.readers.cifar10(folder)).class_names == ["airplane", "sea bird"]
    write(folder / "batches.meta.txt", b"caf\xe9")
    with pytest.raises(DataError, match=r"batches\.meta\.txt is not UTF-8"):
        read(fn.readers.cifar10(folder))


@pytest.mark.parametrize(("label", "expected"), [("fine", 99), ("coarse", 19)])
def test_cifar100(tmp_path, label, expected):
    write(tmp_path / "train.bin", bytes([19, 99]), PLANES[0])
    assert read(fn.readers.cifar100(tmp_path, label=label)) == [IMAGES[:1].tolist(), [expected]]


@pytest.mark.parametrize(("start", "message"), [(b"\x80", "pickle"), (b"\x0a", "label is 10")])
def test_what_is_not_cifar10_is_refused(tmp_path, start, message):
    with pytest.raises(DataError, match=message):
        read(fn.readers.cifar10(write(tmp_path / "batch", start, PLANES[0])))


def test_header_footer_and_a_remainder(tmp_path):
    path = write(tmp_path / "a", b"\x1f\x8b\x08", b"abcdef", b"!")
    assert read(fn.readers.fixed_length(path, 2, header_bytes=3, footer_bytes=1)) == [[b"ab", b"cd", b"ef"]]
    (records,), (error,) = read_skipping(fn.readers.fixed_length(path, 2, header_bytes=3))
    assert records == [b"ab", b"cd", b"ef"] and "record 3 at offset 9" in error
    with pytest.raises(DataError, match="cut short"):
        read(fn.readers.fixed_length(path, 2, header_bytes=20))
