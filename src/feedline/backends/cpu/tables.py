"""Look-up tables of bytes, and the table that equalises.

Bounds: a table has 256 entries; a run's last vector overlaps the one before.
"""

import numpy as np

from feedline.core.jit import CPU_FEATURES, inline, kernel
from feedline.core.lanes import add_saturating, join_halves, load_i32x8, load_u8x16, load_u8x32, pick_bytes, store
from feedline.core.memory import (
    clear_bytes,
    load_i16,
    load_i32,
    load_u8,
    load_u32,
    record_reader,
    record_type,
    store_8,
    store_16,
    store_32,
    store_64,
)
from feedline.core.planes import DONE, NEEDS_ROOM
from feedline.core.scratch import arena_at, overflowed, reserve

LOOKUP = record_type(pixels=np.int64, woven=np.int64, planes=np.int64, table=np.int64, item=np.int64)
"""`item` is the size of the table's entries: 1, 2 or 4."""
_lookup_at = record_reader(LOOKUP)
_SHUFFLES = "+avx2" in CPU_FEATURES
_COUNTS = 4 * 256 + 64  # bytes from one histogram to the next, which must not share its cache sets


@inline
def _look_up_by_shuffles(source: int, target: int, count: int, table: int, parts: int) -> None:
    """A shuffle gives 0 for a negative index. So each sixteen entries are stored xor the next, and the rest cancel."""
    for part in range(0, 256, 16):
        own = load_u8x16(table + part)
        own = own if part & 127 == 112 else own ^ load_u8x16(table + part + 16)
        store(parts + 2 * part, join_halves(own, own))
    for start in range(0, count, 32):
        at = min(start, count - 32)
        low = load_u8x32(source + at)
        high, found = low ^ 128, low & 0
        for part in (224, 192, 160, 128, 96, 64, 32, 0):
            found = found ^ pick_bytes(load_u8x32(parts + part), low) ^ pick_bytes(load_u8x32(parts + 256 + part), high)
            low, high = add_saturating(low, 16), add_saturating(high, 16)
        store(target + at, found)


@inline
def _look_up(source: int, target: int, count: int, woven: int, tables: int, parts: int) -> None:
    if _SHUFFLES and woven == 1 and count >= 32:
        _look_up_by_shuffles(source, target, count, tables, parts)
        return
    whole = count - count % 12 if woven in (1, 3) else 0
    second, third = (tables + 256, tables + 512) if woven == 3 else (tables, tables)
    for start in range(0, whole, 12):
        _look_up_word(source + start, target + start, tables, second, third)
        _look_up_word(source + start + 4, target + start + 4, second, third, tables)
        _look_up_word(source + start + 8, target + start + 8, third, tables, second)
    for at in range(whole, count):
        store_8(target + at, load_u8(tables + 256 * (at % woven) + load_u8(source + at)))


@inline
def _look_up_word(source: int, target: int, first: int, second: int, third: int) -> None:
    word = load_i32(source)
    front = load_u8(first + (word & 255)) | load_u8(second + (word >> 8 & 255)) << 8
    store_32(target, front | load_u8(third + (word >> 16 & 255)) << 16 | load_u8(first + (word >> 24 & 255)) << 24)


@kernel
def look_up(address: int, source: int, target: int, arena_address: int) -> int:
    job, arena = _lookup_at(address, 0), arena_at(arena_address, 0)
    parts, count, table = reserve(arena, 512), job.pixels * job.woven * job.planes, job.table
    if overflowed(arena):
        return NEEDS_ROOM
    if job.item == 1:
        _look_up(source, target, count, 1, table, parts)
    elif job.item == 2:
        for at in range(count):
            store_16(target + 2 * at, load_i16(table + 2 * load_u8(source + at)))
    else:
        for at in range(0, count & -2, 2):
            first, second = load_u32(table + 4 * load_u8(source + at)), load_u32(table + 4 * load_u8(source + at + 1))
            store_64(target + 4 * at, first | second << 32)
        store_32(target + 4 * count - 4, load_u32(table + 4 * load_u8(source + count - 1)))
    return DONE


@inline
def _count(counts: int, histogram: int, source: int) -> None:
    at = counts + histogram * _COUNTS + 4 * load_u8(source)
    store_32(at, load_i32(at) + 1)


@inline
def _count_levels(source: int, count: int, woven: int, counts: int) -> int:
    """Returns how many histograms it used. Each belongs to the channel of its number's remainder."""
    histograms = 12 if 12 % woven == 0 else woven
    clear_bytes(counts, histograms * _COUNTS)
    whole = count - count % 12 if histograms == 12 else 0
    for start in range(source, source + whole, 12):
        _count_four(counts, 0, start)
        _count_four(counts, 4, start)
        _count_four(counts, 8, start)
    for at in range(whole, count):
        _count(counts, at % histograms, source + at)
    return histograms


@inline
def _count_four(counts: int, first: int, start: int) -> None:
    _count(counts, first, start + first)
    _count(counts, first + 1, start + first + 1)
    _count(counts, first + 2, start + first + 2)
    _count(counts, first + 3, start + first + 3)


@inline
def equalised_level(level: int, below: int, not_brightest: int) -> int:
    """Pillow's, which is torchvision's too. The counts are of pixels darker than this level, and than the brightest."""
    step = not_brightest // 255
    return min(np.int64(np.uint32(below + step // 2) // np.uint32(step)), 255) if step else level  # type: ignore[return-value]


@inline
def _equalising_table(counts: int, pixels: int, table: int) -> None:
    top, below = 255, 0
    while load_i32(counts + 4 * top) == 0:
        top -= 1
    not_brightest = pixels - load_i32(counts + 4 * top)
    for level in range(256):
        store_8(table + level, equalised_level(level, below, not_brightest))
        below += load_i32(counts + 4 * level)


@kernel
def equalise(address: int, source: int, target: int, arena_address: int) -> int:
    job, arena = _lookup_at(address, 0), arena_at(arena_address, 0)
    woven, count = job.woven, job.pixels * job.woven
    counts, tables, parts = reserve(arena, max(woven, 12) * _COUNTS), reserve(arena, 256 * woven), reserve(arena, 512)
    if overflowed(arena):
        return NEEDS_ROOM
    for plane in range(job.planes):
        histograms = _count_levels(source + plane * count, count, woven, counts)
        for at in range(woven * _COUNTS, histograms * _COUNTS, _COUNTS):
            first = counts + at % (woven * _COUNTS)
            for level in range(0, 1024, 32):
                store(first + level, load_i32x8(first + level) + load_i32x8(counts + at + level))
        for channel in range(woven):
            _equalising_table(counts + channel * _COUNTS, job.pixels, tables + 256 * channel)
        _look_up(source + plane * count, target + plane * count, count, woven, tables, parts)
    return DONE
