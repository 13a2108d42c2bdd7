"""Look-up tables that pass over as many symbols as fit in the next few bits, without their values.

Entries are the first four bytes of `huffman`'s, with PLACES holding the advance before the last symbol. A table is
built from narrower ones: after a first symbol of n bits, the rest is an entry of the table n bits narrower.

Bounds: the code lists have been checked by `huffman`. Tables are written in whole vectors, and padded for that.
"""

from feedline.codecs.jpeg.huffman import ADVANCE, DECODING_TABLES_BYTES, PLACES, Selectors, entry_of, holds, label
from feedline.core.jit import inline, routine
from feedline.core.lanes import load_i32x8, splat_i32, store
from feedline.core.memory import load_i64, load_u8

ENTRY_BYTES = 4
LONGEST_LEAD = 8
"""The most that an entry advances before its last symbol, so it might straddle a block's end from this near."""

_DC_BITS, _AC_BITS, _LAST_BITS = 10, 12, 9
_PADDING = 512
_DC_BYTES, _AC_BYTES, _LAST_BYTES = (_PADDING + (ENTRY_BYTES << bits) for bits in (_DC_BITS, _AC_BITS, _LAST_BITS))
_SET_BYTES = _DC_BYTES + _AC_BYTES + _LAST_BYTES


@inline
def _narrower(tables: int, bits: int) -> int:
    return tables + (ENTRY_BYTES << bits) + 32 * bits


@routine
def _fill(codes: int, is_dc: bool, entries: int, bits: int, narrower: int, longest_lead: int) -> None:
    end, symbols = entries + (ENTRY_BYTES << bits), codes + 16
    for length in range(1, bits + 1):
        for _ in range(load_u8(codes + length - 1)):
            single, size = entry_of(load_u8(symbols), length, is_dc), ENTRY_BYTES << bits - length
            used, advance = single & 255, single >> 8 * ADVANCE & 255
            if used >= bits or advance > longest_lead:
                for at in range(entries, entries + size, 32):
                    store(at, splat_i32(single))
            else:
                rests, run = _narrower(narrower, bits - used), ENTRY_BYTES << bits - used
                for start in range(entries, entries + size, run):  # once for each value of the first symbol
                    for at in range(0, run, 32):
                        rest = load_i32x8(rests + at)
                        both = rest + (used | advance << 8 * ADVANCE | advance << 8 * PLACES)
                        alone = (splat_i32(longest_lead) - (both >> 8 * PLACES & 255) | (rest & 255) - 1) >> 31
                        store(start + at, both ^ (both ^ single) & alone)
            entries, symbols = entries + size, symbols + 1
    for at in range(entries, end, 32):
        store(at, splat_i32(0))


@routine
def skim_tables_for(dc_codes: int, ac_codes: int, kept: int, slot: int) -> Selectors:
    """As `huffman.tables_for`, which must have taken these code lists."""
    narrower = kept + DECODING_TABLES_BYTES + 3 * _SET_BYTES
    dc = kept + DECODING_TABLES_BYTES + slot * _SET_BYTES
    several, last = dc + _DC_BYTES, dc + _DC_BYTES + _AC_BYTES
    if not (holds(dc, dc_codes) and holds(several, ac_codes)):
        for bits in range(1, _AC_BITS):
            _fill(ac_codes, False, _narrower(narrower, bits), bits, narrower, LONGEST_LEAD)
        _fill(dc_codes, True, label(dc, dc_codes, _DC_BITS), _DC_BITS, narrower, LONGEST_LEAD)
        _fill(ac_codes, False, label(several, ac_codes, _AC_BITS), _AC_BITS, narrower, LONGEST_LEAD)
        _fill(ac_codes, False, label(last, ac_codes, _LAST_BITS), _LAST_BITS, narrower, 0)
    return Selectors(load_i64(dc), load_i64(several), load_i64(last))
