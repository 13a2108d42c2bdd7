"""Write pictures into record files. This shares no code with the readers that are timed."""

import io
import itertools
import struct
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numba
import numpy as np

from benchmarks import store
from benchmarks.job import IMAGE_KEY, LABEL_KEY, Container, index_of

Samples = Iterable[tuple[bytes, int]]
"""Encoded pictures and their labels."""

RECORDIO_MAGIC = struct.pack("<I", 0xCED7230A)


def pack(container: Container, files: list[Path], labels: list[int]) -> Path:
    """One file or database that holds `files` as they are."""
    name = f"pictures.{container}"

    def fill(out: Path) -> None:
        WRITERS[container](zip(map(Path.read_bytes, files), labels, strict=True), out / name)

    return store.kept(container, files, fill) / name


def write_tfrecord(samples: Samples, out: Path) -> None:
    with out.open("wb") as records, open(index_of(str(out)), "w") as index:
        for picture, label in samples:
            features = {IMAGE_KEY: _field(1, _field(1, picture)), LABEL_KEY: _field(3, _field(1, _varint(label)))}
            entries = (_field(1, _field(1, key.encode()) + _field(2, value)) for key, value in features.items())
            example = _field(1, b"".join(entries))
            length = struct.pack("<Q", len(example))
            record = length + _masked_crc(length) + example + _masked_crc(example)
            print(records.tell(), len(record), file=index)
            records.write(record)


def write_lmdb(samples: Samples, out: Path) -> None:
    import lmdb  # An extra, which no other workload needs.

    with lmdb.open(str(out), map_size=1 << 36) as database, database.begin(write=True) as transaction:
        for number, (picture, label) in enumerate(samples):
            transaction.put(b"%08d" % number, _field(4, picture) + _field(5, label) + _field(7, True))  # Caffe's Datum


def write_recordio(samples: Samples, out: Path) -> None:
    with out.open("wb") as records, open(index_of(str(out)), "w") as index:
        for number, (picture, label) in enumerate(samples):
            print(number, records.tell(), sep="\t", file=index)
            chunks = list(_split_at_magic(struct.pack("<IfQQ", 0, label, number, 0) + picture))
            flags = [0] if len(chunks) == 1 else [1, *[2] * (len(chunks) - 2), 3]
            for flag, chunk in zip(flags, chunks, strict=True):
                head = RECORDIO_MAGIC + struct.pack("<I", flag << 29 | len(chunk))
                records.write(head + chunk + bytes(-len(chunk) % 4))


def write_tar(samples: Samples, out: Path) -> None:
    with tarfile.open(out, "w", format=tarfile.USTAR_FORMAT) as archive:
        for number, (picture, label) in enumerate(samples):
            for extension, content in (("jpg", picture), ("cls", b"%d" % label)):
                member = tarfile.TarInfo(f"{number:08}.{extension}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


WRITERS: dict[Container, Callable[[Samples, Path], None]] = {
    "tfrecord": write_tfrecord,
    "lmdb": write_lmdb,
    "recordio": write_recordio,
    "tar": write_tar,
}


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _masked_crc(data: bytes) -> bytes:
    crc = _crc32c(np.frombuffer(data, np.uint8))
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@numba.njit
def _crc32c(data: np.ndarray) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    return crc ^ 0xFFFFFFFF


def _split_at_magic(payload: bytes) -> Iterator[bytes]:
    words = np.frombuffer(payload, "S4", len(payload) // 4)
    cuts = [-4, *(4 * np.flatnonzero(words == RECORDIO_MAGIC)).tolist(), len(payload)]
    return (payload[before + 4 : after] for before, after in itertools.pairwise(cuts))
