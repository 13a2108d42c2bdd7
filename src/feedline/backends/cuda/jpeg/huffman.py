"""Bodies that turn a scan's bits into dequantised coefficients: each block's 64 as int16, column by column.

Every value that is loaded becomes an int64 at once, so that NumPy computes under the simulator as Numba does.
"""

from typing import Any

import numpy as np

from feedline.backends.cuda.device import Buffer
from feedline.backends.cuda.jpeg.records import CODE_LIST_BYTES, CODE_LISTS
from feedline.codecs.jpeg.huffman import BLOCK, advance_of, signed_value

_INDEX_BITS = 10
_HALF = 1 << _INDEX_BITS
_LONG_CODES = (1 << 16) - _HALF
"""Long codes come last, so they nearly always start with ones. A table's second half takes all 16 bits of these."""
LOOKUP_ENTRIES = CODE_LISTS * 2 * _HALF
"""Of a picture. An entry is 256 * the code's length + its symbol, or 0 if its index does not settle them."""


def _search(code_lists: Buffer, number: Any, bits: Any, longest: int) -> Any:
    """The entry for the code at the top of 16 bits."""
    counts = CODE_LIST_BYTES * number
    rank, symbols = np.int64(0), counts + 16
    for length in range(1, longest + 1):
        count = np.int64(code_lists[counts + length - 1])
        rank = 2 * rank + (bits >> 16 - length & 1)
        if rank < count:
            return length << 8 | np.int64(code_lists[symbols + rank])
        rank, symbols = rank - count, symbols + count
    return np.int64(0)


def fill_lookups(sample: int, item: int, code_lists: Buffer, lookups: Buffer) -> None:
    if item < LOOKUP_ENTRIES:
        number, index = CODE_LISTS * sample + (item >> _INDEX_BITS + 1), item & _HALF - 1
        bits, longest = (_LONG_CODES + index, 16) if item & _HALF else (index << 16 - _INDEX_BITS, _INDEX_BITS)
        lookups[LOOKUP_ENTRIES * sample + item] = _search(code_lists, number, bits, longest)


def clear(sample: int, item: int, words: Buffer) -> None:
    if item < len(words):
        words[item] = 0


def _entry(code_lists: Buffer, lookups: Buffer, number: Any, bits: Any) -> Any:
    index = _HALF + bits - _LONG_CODES if bits >= _LONG_CODES else bits >> 16 - _INDEX_BITS
    entry = np.int64(lookups[2 * _HALF * number + index])
    return entry if entry != 0 else _search(code_lists, number, bits, 16)


def _word(words: Buffer, index: Any, last: Any) -> Any:
    return np.int64(words[min(index, last)])


def _predictors(segment: Any) -> tuple[Any, Any, Any]:
    return np.int64(segment["luma"]), np.int64(segment["cb"]), np.int64(segment["cr"])


def read_segment(
    sample: int,
    item: int,
    pictures: Buffer,
    segments: Buffer,
    words: Buffer,
    tables: tuple[Buffer, Buffer, Buffer],
    coefficients: Buffer,
    failures: Buffer,
) -> None:
    """One loop takes a symbol a turn, whatever its kind, so that a warp's threads stay together across blocks' ends."""
    picture, (code_lists, lookups, multipliers) = pictures[sample], tables
    if item >= picture["segments"]:
        return
    segment = segments[picture["first_segment"] + item]
    blocks: Any = np.int64(picture["blocks_per_mcu"])
    luma, cb, cr = _predictors(segment)
    first = picture["first_block"] + blocks * segment["mcu"]
    block, end = first - blocks * segment["skipped"], first + blocks * segment["kept"]
    position, last_word, last_luma = np.int64(segment["position"]), picture["last_word"], max(blocks - 3, 0)
    word = picture["scan_word"] + (position >> 5) + 1
    # A word is loaded a turn or more before it is needed, which hides the wait.
    held, count, ahead = _word(words, word - 1, last_word), 32 - (position & 31), _word(words, word, last_word)
    within_mcu, place = 0, 0
    while block < end:
        if count < 32:
            held, count, word = held << 32 | ahead, count + 32, word + 1
            ahead = _word(words, word, last_word)
        component, is_dc = max(within_mcu - last_luma, 0), place == 0
        number = CODE_LISTS * sample + 2 * component + (0 if is_dc else 1)
        entry = _entry(code_lists, lookups, number, held >> count - 16 & 0xFFFF)
        size = entry & 15
        count -= (entry >> 8) + size
        value = signed_value(held >> count & (1 << size) - 1, size)
        place += advance_of(entry & 255, is_dc)
        if entry == 0 or (value != 0 and place > BLOCK):  # a survey has passed these bits, so a seek point was wrong
            failures[sample] = 1
            return
        if is_dc:
            luma += value if component == 0 else 0
            cb += value if component == 1 else 0
            cr += value if component == 2 else 0
            value = luma if component == 0 else cb if component == 1 else cr
        if value != 0 and block >= first:
            multiplier = np.int64(multipliers[BLOCK * (3 * sample + component) + place - 1])
            coefficients[BLOCK * block + (multiplier & BLOCK - 1)] = np.int16(value * (multiplier >> 6))
        if place >= BLOCK:
            block, place, within_mcu = block + 1, 0, within_mcu + 1 if within_mcu + 1 < blocks else 0
