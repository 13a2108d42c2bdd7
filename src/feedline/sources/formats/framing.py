"""Find the records of a TFRecord or RecordIO file from their headers alone.

After damage the search goes on from the next header that is valid, and what lay between becomes one `BROKEN` record.
Bounds: reads go through one buffer, and a record's length is believed only as far as the file reaches.
"""

from collections.abc import Iterator

import numpy as np

from feedline.core.jit import inline, kernel
from feedline.core.memory import address_of, c_pread, load_i64, load_u32
from feedline.sources.formats.crc32c import masked_crc

PLAIN, TFRECORD, RECORDIO = range(3)
BROKEN = -1
"""As a record's size."""
RECORDIO_MAGIC = 0xCED7230A
WHOLE, FIRST, MIDDLE, LAST = range(4)
"""Parts of a RecordIO record."""

_BUFFER, _LONGEST_SEARCH, _RECORDS_A_CALL = 1 << 16, 1 << 26, 1 << 16


@inline
def _header(framing: int, at: int) -> tuple[int, int]:
    """The whole size of the chunk, or 0 if this is no header, and which part of a record it is."""
    if framing == TFRECORD:
        is_valid = 0 <= load_i64(at) < 1 << 60 and masked_crc(at, 8) == load_u32(at + 8)
        return (16 + load_i64(at) if is_valid else 0), WHOLE
    word = load_u32(at + 4)
    return (
        8 + ((word & 0x1FFFFFFF) + 3 & -4) if load_u32(at) == RECORDIO_MAGIC and word >> 29 <= LAST else 0
    ), word >> 29


@inline
def is_intact(framing: int, address: int, size: int) -> bool:
    """Of a record that has been read."""
    if framing != TFRECORD:
        return True
    return (
        size >= 16
        and _header(framing, address)[0] == size
        and masked_crc(address + 12, size - 16) == load_u32(address + size - 4)
    )


@inline
def _record_end(framing: int, file: int, offset: int, file_size: int, buffer: int) -> int:
    """0 if no whole record starts here."""
    header_bytes, is_first = 12 if framing == TFRECORD else 8, True
    while c_pread(file, buffer, header_bytes, offset) == header_bytes:
        size, part = _header(framing, buffer)
        offset += size
        if size == 0 or offset > file_size or is_first != (part <= FIRST):
            return 0
        if part in (WHOLE, LAST):
            return offset
        is_first = False
    return 0


@inline
def _next_record(framing: int, file: int, start: int, file_size: int, buffer: int) -> int:
    for offset in range(start, min(start + _LONGEST_SEARCH, file_size), _BUFFER - 16):
        got = c_pread(file, buffer + 16, _BUFFER, offset)
        for at in range(min(got - 11, _BUFFER - 16)):
            if (
                _header(framing, buffer + 16 + at)[0] != 0
                and _record_end(framing, file, offset + at, file_size, buffer) != 0
            ):
                return offset + at
    return file_size


@kernel
def _find_some(framing: int, file: int, offset: int, file_size: int, buffer: int, found: np.ndarray) -> tuple[int, int]:
    count = 0
    while offset < file_size and count < len(found):
        end = _record_end(framing, file, offset, file_size, buffer)
        found[count, 0], found[count, 1] = offset, end - offset if end != 0 else BROKEN
        offset, count = end if end != 0 else _next_record(framing, file, offset + 1, file_size, buffer), count + 1
    return count, offset


@kernel
def _is_header(framing: int, at: int) -> bool:
    return _header(framing, at)[0] != 0


def starts_tfrecord(start: bytes) -> bool:
    return len(start) >= 12 and _is_header(TFRECORD, address_of(np.frombuffer(start, np.uint8)))


def find_records(framing: int, file: int, file_size: int, start: int = 0) -> np.ndarray:
    """A row of offset and size for each."""

    def parts() -> Iterator[np.ndarray]:
        offset, buffer, found = start, np.empty(_BUFFER + 16, np.uint8), np.empty((_RECORDS_A_CALL, 2), np.int64)
        yield found[:0]
        while offset < file_size:
            count, offset = _find_some(framing, file, offset, file_size, address_of(buffer), found)
            yield found[:count].copy()

    return np.concatenate(list(parts()))
