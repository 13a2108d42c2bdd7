"""The four kinds of scan of a progressive JPEG, which each add to the coefficients of the whole picture.

A block's word in `masks` has a bit for each coefficient that is not zero. With it a refining scan jumps from one new
coefficient to the next, where libjpeg walks every one between.

Bounds: a coefficient's index is checked against the band, and the position against the end after every block or MCU.
"""

from typing import NamedTuple

from feedline.codecs.jpeg.coefficients import BLOCK_BYTES
from feedline.codecs.jpeg.huffman import find_symbol, signed_value
from feedline.codecs.jpeg.stream import peek
from feedline.core.jit import inline, routine
from feedline.core.memory import (
    Record,
    clear_bytes,
    count_ones,
    load_i16,
    load_i64,
    load_u8,
    load_u16,
    shift_right,
    store_16,
    store_64,
    trailing_zeros,
)
from feedline.core.planes import Window

_BITS = 10
TABLE_BYTES = 2 << _BITS
_SIXTEEN_ZEROS = 15


class Blocks(NamedTuple):
    """Coefficients in zigzag order, and blocks in the order of a baseline scan."""

    coefficients: int
    masks: int
    per_mcu: int
    per_row: int  # of MCUs
    wanted: Window  # in MCUs. The others' coefficients are left inexact.


class Band(NamedTuple):
    first: int
    last: int
    shift: int
    refines: bool


@routine
def fill_table(codes: int, table: int) -> None:
    """An entry is symbol << 8 | length, or 0 for a long code. The code list must be valid."""
    clear_bytes(table, TABLE_BYTES)
    symbols = codes + 16
    for length in range(1, _BITS + 1):
        for _ in range(load_u8(codes + length - 1)):
            for index in range(1 << _BITS - length):
                store_16(table + 2 * index, load_u8(symbols) << 8 | length)
            table, symbols = table + (2 << _BITS - length), symbols + 1


@inline
def _symbol(codes: int, table: int, bits: int) -> tuple[int, int]:
    """(length, symbol). The length is 0 if no code matches."""
    entry = load_u16(table + 2 * shift_right(bits, 64 - _BITS))
    return (entry & 255, entry >> 8) if entry != 0 else find_symbol(codes, bits)


@inline
def _top(bits: int, count: int) -> int:
    return shift_right(shift_right(bits, 1), 63 - count)


@inline
def read_dc(codes: int, table: int, block: int, band: Band, position: int, predictor: int) -> tuple[int, int]:
    """Returns the position, which is 0 after damage, and the predictor."""
    bits = peek(position)
    if band.refines:
        store_16(block, load_i16(block) | _top(bits, 1) << band.shift)
        return position + 1, 0
    length, size = _symbol(codes, table, bits)
    predictor += signed_value(_top(bits << length, size), size)
    store_16(block, predictor << band.shift)
    return (position + length + size if length != 0 else 0), predictor


@inline
def _read_first(codes: int, table: int, block: int, band: Band, position: int) -> tuple[int, int, int]:
    """Returns the position, the new coefficients' mask, and how many more blocks are empty."""
    k, mask = band.first, 0
    while k <= band.last:
        bits = peek(position)
        length, symbol = _symbol(codes, table, bits)
        run, size = symbol >> 4, symbol & 15
        if size == 0 and run != _SIXTEEN_ZEROS:
            return (position + length + run if length != 0 else 0), mask, (1 << run) + _top(bits << length, run) - 1
        position, k = position + length + size, k + run
        if k > band.last or size + band.shift > 14:
            return 0, 0, 0
        store_16(block + 2 * k, signed_value(_top(bits << length, size), size) << band.shift)
        mask, k = mask | min(size, 1) << k, k + 1
    return position, mask, 0


@inline
def _corrections(gathered: int, position: int, count: int) -> tuple[int, int]:
    if count > 32:
        gathered, position, count = gathered << 32 | _top(peek(position), 32), position + 32, count - 32
    return gathered << count | _top(peek(position), count), position + count


@inline
def _refine(
    codes: int, table: int, block: int, band: Band, old: int, position: int, empty: int, is_wanted: bool
) -> tuple[int, int, int]:
    """As `_read_first`. Each `old` coefficient that is passed takes a bit of correction."""
    in_band, step = (2 << band.last) - (1 << band.first), 1 << band.shift
    zeros, waiting, gathered, new = in_band & ~old, in_band & old, 0, 0
    while empty == 0 and zeros | waiting != 0:
        bits = peek(position)
        length, symbol = _symbol(codes, table, bits)
        run, size = symbol >> 4, symbol & 15
        if size == 0 and run != _SIXTEEN_ZEROS and length != 0:
            position, empty = position + length + run, (1 << run) + _top(bits << length, run)
            break
        zeros &= zeros - min(run, 1)  # the first two without a branch, since most runs are that short
        zeros &= zeros - min(run >> 1, 1)
        for _ in range(2, run):
            zeros &= zeros - 1
        if zeros == 0 or size > 1 or length == 0:
            return 0, 0, 0
        target = zeros & -zeros
        store_16(block + 2 * trailing_zeros(target), size * (step if bits << length < 0 else -step))
        gathered, position = _corrections(gathered, position + length + size, count_ones(waiting & target - 1))
        zeros, waiting, new = zeros ^ target, waiting & -target, new | target * size
    gathered, position = _corrections(gathered, position, count_ones(waiting))
    waiting = in_band & old
    gathered = gathered << 64 - max(count_ones(waiting), 1) if is_wanted else 0  # later scans need only the mask
    while gathered != 0:
        at = block + 2 * trailing_zeros(waiting)
        store_16(at, load_i16(at) + (gathered >> 63 & (step if load_i16(at) > 0 else -step)))
        gathered, waiting = gathered << 1, waiting & waiting - 1
    return position, new, max(empty - 1, 0)


@inline
def block_number(blocks: Blocks, component: Record, first: int, y: int, x: int) -> int:
    """`first` is the component's first block in an MCU, which is one or two blocks each way."""
    down, across = component.down - 1, component.across - 1
    return (
        ((y >> down) * blocks.per_row + (x >> across)) * blocks.per_mcu + first + ((y & down) << across) + (x & across)
    )


@routine
def read_ac_row(
    codes: int,
    table: int,
    blocks: Blocks,
    band: Band,
    component: Record,
    first: int,
    y: int,
    count: int,
    reader: Record,
) -> None:
    """One row of one component's blocks. `first` is as for `block_number`."""
    start, (top, bottom, left, right) = block_number(blocks, component, first, y, 0), blocks.wanted
    left, right = left * component.across, right * component.across if top <= y // component.down < bottom else 0
    position, empty, end = reader.position, reader.empty_blocks, reader.end
    for x in range(count):
        number = block_number(blocks, component, start, 0, x)
        block, old = blocks.coefficients + BLOCK_BYTES * number, load_i64(blocks.masks + 8 * number)
        if band.refines:
            position, new, empty = _refine(codes, table, block, band, old, position, empty, left <= x < right)
        elif empty == 0:
            position, new, empty = _read_first(codes, table, block, band, position)
        else:
            new, empty = 0, empty - 1
        store_64(blocks.masks + 8 * number, old | new)
        if not 0 < position <= end:
            break
    reader.position, reader.empty_blocks = position, empty
