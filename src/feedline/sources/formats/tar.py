"""Find a WebDataset's samples from a tar file's headers: runs of members whose names agree up to the first dot.

Bounds: a header is one block; a long name or an extended header is read only if it fits `_LONGEST_TEXT`.
"""

import numpy as np

from feedline.core.blobs import MAX_RECORD_BYTES
from feedline.core.jit import inline, kernel, routine
from feedline.core.memory import address_of, c_memcmp, c_pread, copy_bytes, load_i64, load_u8, store_8
from feedline.sources.formats.framing import BROKEN

BLOCK = 512
NAME_BYTES = 100

_SIZE, _CHECKSUM, _KIND, _MAGIC, _PREFIX = 124, 148, 156, 257, 345  # where these lie in a header
_USTAR, _PATH_KEY, _SIZE_KEY = (int.from_bytes(text, "little") for text in (b"ustar\x0000", b"path=", b"size="))
_FILE, _OLD_FILE, _CONTIGUOUS, _HARD_LINK, _SOFT_LINK, _LONG_NAME, _EXTENDED = b"0\x00712Lx"
_DOT, _SLASH, _SPACE, _ZERO, _UPPER_A, _UPPER_Z = b"./ 0AZ"
_LONGEST_TEXT, _LONGEST_SEARCH = 1 << 16, 1 << 26
_BLANK, _INVALID = -1, -2
_FIRST_ROOM = 1 << 22  # samples; a row for each block of a very large file would be refused by the system


@routine
def _number(at: int, end: int, base: int) -> tuple[int, int]:
    """Its value, and the address after it."""
    while at < end and load_u8(at) == _SPACE:
        at += 1
    value = 0
    while at < end and 0 <= load_u8(at) - _ZERO < base and value < 1 << 56:
        value, at = value * base + load_u8(at) - _ZERO, at + 1
    return value, at


@inline
def _member_size(file: int, offset: int, header: int) -> int:
    if c_pread(file, header, BLOCK, offset) != BLOCK:
        return _INVALID
    total, size = 0, 0
    for at in range(header, header + BLOCK, 8):  # eight bytes at a time, in four 16-bit sums
        total += (load_i64(at) & 0x00FF00FF00FF00FF) + (load_i64(at) >> 8 & 0x00FF00FF00FF00FF)
    total = (total & 0xFFFF) + (total >> 16 & 0xFFFF) + (total >> 32 & 0xFFFF) + (total >> 48 & 0xFFFF)
    if total == 0:
        return _BLANK
    for at in range(header + _CHECKSUM, header + _KIND):
        total += _SPACE - load_u8(at)
    if total != _number(header + _CHECKSUM, header + _KIND, 8)[0]:
        return _INVALID
    if load_u8(header + _SIZE) < 128:
        return _number(header + _SIZE, header + _SIZE + 12, 8)[0]
    for at in range(header + _SIZE + 5, header + _SIZE + 12):  # GNU's binary form
        size = size << 8 | load_u8(at)
    return size


@routine
def _append(name: int, length: int, text: int, most: int) -> int:
    for at in range(text, text + most):
        if load_u8(at) == 0:
            break
        store_8(name + length, load_u8(at))
        length += 1
    return length


@inline
def _header_name(header: int, name: int) -> int:
    length = _append(name, 0, header + _PREFIX, 155) if load_i64(header + _MAGIC) == _USTAR else 0
    store_8(name + length, _SLASH)
    return _append(name, length + min(length, 1), header, NAME_BYTES)


@inline
def _read_extended(text: int, end: int, name: int) -> tuple[int, int]:
    """Lines of "LENGTH key=value". Returns the length of the name and the size; 0 and -1 if they are not given."""
    length, size = 0, -1
    while text < end:
        count, key = _number(text, end, 10)
        if not key + 1 < text + count <= end:
            break
        word = load_i64(key + 1) & 0xFFFFFFFFFF
        length = _append(name, 0, key + 6, text + count - key - 7) if word == _PATH_KEY else length
        size = _number(key + 6, text + count, 10)[0] if word == _SIZE_KEY else size
        text += count
    return length, size


@inline
def _key_length(name: int, length: int) -> int:
    """0 for a hidden file, or one with no extension."""
    base = length
    while base > 0 and load_u8(name + base - 1) != _SLASH:
        base -= 1
    for at in range(base, length):
        if load_u8(name + at) == _DOT:
            return at if at > base else 0
    return 0


@inline
def _has_extension(at: int, end: int, extension: int, ignore_case: bool) -> bool:
    while at < end:
        letter = load_u8(at)
        if load_u8(extension) != (letter | 32 if ignore_case and _UPPER_A <= letter <= _UPPER_Z else letter):
            return False
        at, extension = at + 1, extension + 1
    return load_u8(extension) == 0


@kernel
def _find(file: int, file_size: int, extensions: np.ndarray, ignore_case: bool, memory: int, found: np.ndarray) -> int:
    """`extensions` has rows of (address of a C string, output). `found` has rows as `find_samples` gives them."""
    header, text, name, key = memory, memory + BLOCK, memory + 2 * _LONGEST_TEXT, memory + 3 * _LONGEST_TEXT
    offset, count, length, stated_size, key_length, seen, is_closed, broken_at = 0, 0, 0, -1, 0, 0, False, -1
    while offset < file_size and count < len(found) - 1:
        size, start = _member_size(file, offset, header), offset + BLOCK
        kind, is_closed = load_u8(header + _KIND), size == _BLANK or (is_closed and start > file_size)
        size = stated_size if stated_size >= 0 and size >= 0 and kind not in (_LONG_NAME, _EXTENDED) else size
        if not is_closed and not 0 <= size <= file_size - start:
            if broken_at < 0:
                found[count, 0], found[count, 1], count, broken_at, key_length = offset, BROKEN, count + 1, offset, 0
            if size >= 0 or offset - broken_at > _LONGEST_SEARCH:
                return count
        if size < 0:
            offset, length, stated_size = start, 0, -1
            continue
        offset, broken_at = start + (size + BLOCK - 1 & -BLOCK), -1
        if kind in (_LONG_NAME, _EXTENDED):
            got = max(c_pread(file, text, min(size, _LONGEST_TEXT), start), 0)
            length, stated_size = (
                (_append(name, 0, text, got), -1) if kind == _LONG_NAME else _read_extended(text, text + got, name)
            )
            continue
        length = length if length > 0 else _header_name(header, name)
        stem = _key_length(name, length) if kind in (_FILE, _OLD_FILE, _CONTIGUOUS, _HARD_LINK, _SOFT_LINK) else 0
        matches = 0
        for index in range(len(extensions) if stem > 0 else 0):
            if _has_extension(name + stem + 1, name + length, extensions[index, 0], ignore_case):
                matches |= 1 << index
        length, stated_size = 0, -1
        if matches == 0:
            continue
        if (
            stem != key_length or c_memcmp(name, key, stem) != 0 or seen & matches
        ):  # the same name again is a new sample
            copy_bytes(key, name, stem)
            found[count, 0], count, key_length, seen = start - BLOCK, count + 1, stem, 0
        row, seen = count - 1, seen | matches
        found[row, 1] = min(start + size - found[row, 0], MAX_RECORD_BYTES + 1)
        for index in range(len(extensions)):
            if matches >> index & 1 and found[row, 2 + extensions[index, 1]] == 0:
                found[row, 2 + extensions[index, 1]] = (start - found[row, 0]) << 32 | size & 0xFFFFFFFF
    if not is_closed and broken_at < 0:  # cut between two members
        found[count, 0], found[count, 1], count = offset, BROKEN, count + 1
    return count


def find_samples(file: int, file_size: int, outputs: list[list[str]], ignore_case: bool) -> np.ndarray:
    """Rows of offset, size, and for each output (its member's start in the sample) << 32 | its size, or 0."""
    texts = [
        (np.frombuffer((extension.encode().lower() if ignore_case else extension.encode()) + b"\0", np.uint8), output)
        for output, choices in enumerate(outputs)
        for extension in choices
    ]
    extensions = np.array([(address_of(text), output) for text, output in texts], np.int64)
    memory = np.zeros(4 * _LONGEST_TEXT, np.uint8)
    room = min(file_size // BLOCK + 4, _FIRST_ROOM)
    while True:
        found = np.zeros((room, 2 + len(outputs)), np.int64)  # only the rows that are used take memory
        if (count := _find(file, file_size, extensions, ignore_case, address_of(memory), found)) < room - 1:
            return found[:count].copy()
        room *= 8
