"""The body that transforms a block, all in registers.

A picture's samples take the place of its blocks: the luma plane of its decoded MCUs, then the two chroma planes.
"""

from typing import Any

import numpy as np

from feedline.backends.cuda.device import Buffer
from feedline.backends.cuda.scalars import split
from feedline.codecs.jpeg.idct import (
    COLUMN_ROUNDING,
    COLUMN_SHIFT,
    DIFFERENCE,
    HIGH,
    INNER,
    LOW,
    OUTER,
    PLAUSIBLE,
    ROW_ROUNDING,
    ROW_SHIFT,
    SUM,
    butterflies,
)

Eight = tuple[Any, ...]


def _weigh(weights: tuple[int, int], first: Any, second: Any) -> Any:
    return weights[0] * first + weights[1] * second


def transform(c: Eight, rounding: int) -> Eight:
    terms = (
        _weigh(SUM, c[0], c[4]),
        _weigh(OUTER, c[2], c[6]),
        _weigh(DIFFERENCE, c[0], c[4]),
        _weigh(INNER, c[2], c[6]),
        _weigh(LOW[0], c[1], c[3]) + _weigh(HIGH[0], c[5], c[7]),
        _weigh(LOW[1], c[1], c[3]) + _weigh(HIGH[1], c[5], c[7]),
        _weigh(LOW[2], c[1], c[3]) + _weigh(HIGH[2], c[5], c[7]),
        _weigh(LOW[3], c[1], c[3]) + _weigh(HIGH[3], c[5], c[7]),
    )
    return butterflies(terms, rounding)


def _shifted(total: Any, shift: int) -> Any:
    """Every sum fits 32 bits. Saying so lets the compiler do all the arithmetic in them."""
    return np.int64(np.int32(total)) >> shift


def _unpack(word: Any) -> tuple[Any, ...]:
    return word << 48 >> 48, word << 32 >> 48, word << 16 >> 48, word >> 48


def _column(words: Buffer, at: Any) -> Eight:
    a, b, c, d, e, f, g, h = transform(_unpack(words[at]) + _unpack(words[at + 1]), COLUMN_ROUNDING)
    top = _shifted(a, COLUMN_SHIFT), _shifted(b, COLUMN_SHIFT), _shifted(c, COLUMN_SHIFT), _shifted(d, COLUMN_SHIFT)
    low = _shifted(e, COLUMN_SHIFT), _shifted(f, COLUMN_SHIFT), _shifted(g, COLUMN_SHIFT), _shifted(h, COLUMN_SHIFT)
    return top + low


def _pack_four(a: Any, b: Any, c: Any, d: Any) -> Any:
    return _sample(a) | _sample(b) << 8 | _sample(c) << 16 | _sample(d) << 24


def _sample(total: Any) -> Any:
    return min(max(_shifted(total, ROW_SHIFT), 0), 255)


def _store_row(samples: Buffer, at: Any, row: Eight) -> bool:
    """False if the values are too large to come from a picture."""
    a, b, c, d, e, f, g, h = transform(row, ROW_ROUNDING)
    samples[at] = _pack_four(a, b, c, d) | _pack_four(e, f, g, h) << 32
    a, b, c, d, e, f, g, h = row
    left = (a + PLAUSIBLE) | (b + PLAUSIBLE) | (c + PLAUSIBLE) | (d + PLAUSIBLE)
    return np.int32(left | (e + PLAUSIBLE) | (f + PLAUSIBLE) | (g + PLAUSIBLE) | (h + PLAUSIBLE)) & -2 * PLAUSIBLE == 0


def _destination(picture: Any, block: Any) -> tuple[Any, Any]:
    """Where a block's first row goes, and the step to its next, in words of eight samples."""
    across, down, mcus_across = picture["across"], picture["down"], np.int64(picture["mcus_across"])
    mcu, within_mcu = split(block, picture["blocks_per_mcu"])
    row, column = split(mcu, picture["mcus_across"])
    if within_mcu >= across * down:
        return 8 * (within_mcu * picture["mcus"] + row * mcus_across) + column, mcus_across
    row, column = row * down + (within_mcu >> across - 1), column * across + (within_mcu & across - 1)
    return 8 * row * across * mcus_across + column, across * mcus_across


def transform_blocks(
    sample: int, item: int, threads: int, pictures: Buffer, coefficients: Buffer, samples: Buffer, failures: Buffer
) -> None:
    """Both buffers are seen as int64, for wide loads and stores."""
    picture = pictures[sample]
    for block in range(item, picture["blocks"] if item < threads else 0, threads):
        at = 16 * (picture["first_block"] + block)
        a, b = _column(coefficients, at), _column(coefficients, at + 2)
        c, d = _column(coefficients, at + 4), _column(coefficients, at + 6)
        e, f = _column(coefficients, at + 8), _column(coefficients, at + 10)
        g, h = _column(coefficients, at + 12), _column(coefficients, at + 14)
        to, step = _destination(picture, block)
        to += 8 * picture["first_block"]
        # Written out, since a loop over the rows would put the block in local memory.
        plausible = _store_row(samples, to, (a[0], b[0], c[0], d[0], e[0], f[0], g[0], h[0]))
        plausible &= _store_row(samples, to + step, (a[1], b[1], c[1], d[1], e[1], f[1], g[1], h[1]))
        plausible &= _store_row(samples, to + 2 * step, (a[2], b[2], c[2], d[2], e[2], f[2], g[2], h[2]))
        plausible &= _store_row(samples, to + 3 * step, (a[3], b[3], c[3], d[3], e[3], f[3], g[3], h[3]))
        plausible &= _store_row(samples, to + 4 * step, (a[4], b[4], c[4], d[4], e[4], f[4], g[4], h[4]))
        plausible &= _store_row(samples, to + 5 * step, (a[5], b[5], c[5], d[5], e[5], f[5], g[5], h[5]))
        plausible &= _store_row(samples, to + 6 * step, (a[6], b[6], c[6], d[6], e[6], f[6], g[6], h[6]))
        plausible &= _store_row(samples, to + 7 * step, (a[7], b[7], c[7], d[7], e[7], f[7], g[7], h[7]))
        if not plausible:
            failures[sample] = 1
