"""The scan as a plain run of bits, without byte stuffing or restart markers.

Bounds: the output is never longer than the input, and is followed by `PADDING` zeros. Readers check their position
at least every twelve blocks.
"""

from feedline.core.jit import inline, routine
from feedline.core.lanes import equal_bits, load_u8x32, store
from feedline.core.memory import clear_bytes, load_i64, load_u8, store_8, store_32, swap_bytes, trailing_zeros

PADDING = 12 * 64 * 4 + 64  # twelve blocks of 31-bit symbols, and a reader's look ahead
BAD_MARKER = -1

_FIRST_RESTART, END_OF_IMAGE = 0xD0, 0xD9


@inline
def peek(position: int) -> int:
    """At least 57 bits from the bit whose address is `position`, at the top of the word."""
    return swap_bytes(load_i64(position >> 3)) << (position & 7)


@routine
def unstuff(source: int, end: int, stream: int, segment_ends: int, segments: int) -> tuple[int, int]:
    """Copy a scan and note the bit at which each restart segment ends.

    Returns how many segments there were, and the address of the marker that follows them.
    """
    target, found = stream, 0
    while source < end:
        if source + 32 <= end:
            chunk = load_u8x32(source)
            store(target, chunk)
            marks = equal_bits(chunk, 0xFF)
            if marks == 0:
                source, target = source + 32, target + 32
                continue
            source, target = source + trailing_zeros(marks), target + trailing_zeros(marks)
        elif load_u8(source) != 0xFF:
            store_8(target, load_u8(source))
            source, target = source + 1, target + 1
            continue
        if source + 1 < end and load_u8(source + 1) == 0:
            store_8(target, 0xFF)
            source, target = source + 2, target + 1
            continue
        while source < end and load_u8(source) == 0xFF:
            source += 1
        if source == end or found == segments:
            break
        store_32(segment_ends + 4 * found, 8 * (target - stream))
        if load_u8(source) != _FIRST_RESTART + (found & 7):
            clear_bytes(target, PADDING)
            return found + 1, source - 1
        source, found = source + 1, found + 1
    return BAD_MARKER, end


@routine
def has_end_marker(source: int, end: int) -> bool:
    """Search from the back, where it nearly always is."""
    at = end - 2
    while at >= source:
        if at - 31 >= source and equal_bits(load_u8x32(at - 31), 0xFF) == 0:
            at -= 32
        elif load_u8(at) == 0xFF and load_u8(at + 1) == END_OF_IMAGE:
            return True
        else:
            at -= 1
    return False
