"""From blocks in the scan's zigzag order to the vectors that the inverse DCTs multiply.

Two blocks are taken at once, one in each half of a vector. A vector holds two rows of four columns, the rows
interleaved, which is what multiply-add-pairs wants. Bounds: reads and zeroes `BLOCK_BYTES` of each block.
"""

from collections.abc import Callable

from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    as_i16,
    collector,
    join_halves,
    load_i16x16,
    load_u8x8,
    load_u8x16,
    shuffler,
    splat_i16,
    store,
    to_i16,
)

BLOCK_BYTES = 128
QUANTISER_BYTES = 256
COLUMNS = (0, 2, 1, 3, 4, 6, 5, 7)
"""The order of the columns. Keeping the low ones together halves the shuffling."""

ZIGZAG = sorted(
    ((row, column) for row in range(8) for column in range(8)),
    key=lambda at: (sum(at), at[0] if sum(at) % 2 else at[1]),
)
_twice = shuffler(range(16))


def rows_of(rows: tuple[int, int], part: int) -> Callable[[Lanes], Lanes]:
    """Make a function that picks these rows of the low (0) or high (1) columns out of what `take` gives."""
    return collector(ZIGZAG.index((row, column)) for column in COLUMNS[4 * part : 4 * part + 4] for row in rows)


@inline
def _eighth(first: int, second: int, quantiser: int, index: int) -> Lanes:
    both = join_halves(load_u8x16(first + 16 * index), load_u8x16(second + 16 * index))
    return as_i16(both) * load_i16x16(quantiser + 32 * index)


@inline
def clear_block(block: int) -> None:
    store(block, splat_i16(0))
    store(block + 32, splat_i16(0))
    store(block + 64, splat_i16(0))
    store(block + 96, splat_i16(0))


@inline
def take(a: int, b: int, quantiser: int) -> tuple[Lanes, ...]:
    """Dequantise two blocks, and leave them zero for the next."""
    low = (
        _eighth(a, b, quantiser, 0),
        _eighth(a, b, quantiser, 1),
        _eighth(a, b, quantiser, 2),
        _eighth(a, b, quantiser, 3),
    )
    high = (
        _eighth(a, b, quantiser, 4),
        _eighth(a, b, quantiser, 5),
        _eighth(a, b, quantiser, 6),
        _eighth(a, b, quantiser, 7),
    )
    clear_block(a)
    clear_block(b)
    return low + high


@routine
def spread_quantiser(source: int, quantiser: int) -> None:
    """Widen a file's 64 bytes, once for each half of a vector."""
    for index in range(8):
        values = load_u8x8(source + 8 * index)
        store(quantiser + 32 * index, to_i16(_twice(values, values)))
