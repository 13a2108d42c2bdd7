"""Look-up tables that decode up to two symbols, values included, from the next few bits.

An entry's last symbol needs only its code and the first bit of its value inside the index: that bit gives the sign,
so the value is all the bits consumed plus a constant. The symbol before it, if there is one, lies wholly inside.

A table is known by its *selector*: an address whose low six bits are also the shift that makes its index.
Bounds: codes are checked to fit their lengths before any entry is written, so indices stay below `1 << bits`.
"""

from typing import NamedTuple

from feedline.codecs.jpeg.header import count_symbols
from feedline.core.jit import inline, routine
from feedline.core.memory import c_memcmp, copy_bytes, load_i64, load_u8, shift_right, store_64

# The bytes of an 8-byte entry. A reader's state counts coefficients, 64 a block; it becomes (state + ADVANCE) & MASK.
# An entry of zeros is a code too long for the table.
USED, ADVANCE, PLACES, MASK, FIRST_VALUE, BIAS = 0, 1, 2, 3, 4, 6
BLOCK = 64
LONGEST_FIRST_ADVANCE = 4
"""So within this many coefficients of a block's end, a pair might straddle it."""
REACH = 16
"""An entry's values fall within this many coefficients. PLACES is 4 * (REACH * the first's place + the last's)."""
STAND_STILL = 0xFF << 8 * MASK

_DC_BITS, _AC_BITS, _SMALL_AC_BITS = 8, 11, 8
_LARGEST_SIZE = 10  # larger values take the slow way, which bounds the bits that an entry uses
_ENTRIES = _AC_BITS  # from a selector to its entries; this aligns those that are read most
_PREFACE = 320  # before a table lie its selector and the code list that it was built from
_DC_BYTES, _AC_BYTES = _PREFACE + 128 + (8 << _DC_BITS), _PREFACE + 128 + (8 << _AC_BITS)
DECODING_TABLES_BYTES = 3 * (_DC_BYTES + 2 * _AC_BYTES)


class Selectors(NamedTuple):
    dc: int  # 0 if a code list is invalid
    several: int
    singles: int  # for the end of a block


@inline
def entry_for(selector: int, bits: int, entry_bytes: int) -> int:
    return selector + _ENTRIES + entry_bytes * shift_right(bits, selector)


@inline
def _codes_of(selector: int) -> int:
    return (selector & -64) - _PREFACE + 8


@inline
def advance_of(symbol: int, is_dc: bool) -> int:
    return BLOCK if symbol & 15 == 0 and symbol != 0xF0 and not is_dc else (symbol >> 4) + 1


@inline
def entry_of(symbol: int, length: int, is_dc: bool) -> int:
    """USED, ADVANCE and MASK."""
    advance = advance_of(symbol, is_dc)
    return length + (symbol & 15) | advance << 8 * ADVANCE | (256 - BLOCK if advance == BLOCK else 0xFF) << 8 * MASK


@inline
def signed_value(raw: int, size: int) -> int:
    """A negative value starts with a 0 bit."""
    return raw if 2 * raw >> size else raw - (1 << size) + 1


@routine
def find_symbol(codes: int, bits: int) -> tuple[int, int]:
    """Without a table: (the code's length, its symbol), or zeros if no code matches."""
    first_code, first_symbol = 0, 16
    for length in range(1, 17):
        count, rank = load_u8(codes + length - 1), shift_right(bits, 64 - length) - first_code
        if rank < count:
            return length, load_u8(codes + first_symbol + rank)
        first_code, first_symbol = 2 * (first_code + count), first_symbol + count
    return 0, 0


@inline
def read_long_code(selector: int, bits: int, is_dc: bool) -> tuple[int, int, int]:
    """(bits used, advance, value). No bits are used if no code matches."""
    length, symbol = find_symbol(_codes_of(selector), bits)
    size = symbol & 15
    raw = shift_right(bits, 64 - length - size) & (1 << size) - 1
    return length + size, advance_of(symbol, is_dc), signed_value(raw, size)


@inline
def is_valid(codes: int, is_dc: bool) -> bool:
    code = 0
    for length in range(1, 17):
        code = 2 * code + load_u8(codes + length - 1)
        if code >= 1 << length:
            return False
    largest = 0
    for index in range(count_symbols(codes) if is_dc else 0):
        largest |= load_u8(codes + 16 + index)
    return largest < 16


@inline
def _fill(entries: int, first: int, count: int, entry: int) -> None:
    for index in range(first, first + count):
        store_64(entries + 8 * index, entry)


@routine
def _fill_singles(codes: int, entries: int, bits: int, is_dc: bool) -> None:
    code, symbols = 0, codes + 16
    for length in range(1, bits + 1):
        for _ in range(load_u8(codes + length - 1)):
            size, entry = load_u8(symbols) & 15, entry_of(load_u8(symbols), length, is_dc)
            signed = min(size, 1)
            spare = bits - length - signed
            entry |= 4 * (min(entry >> 8 * ADVANCE & 255, REACH) - 1) << 8 * PLACES
            if spare < 0 or size > _LARGEST_SIZE:
                _fill(entries, code << bits - length, 1 << bits - length, 0)
            else:
                for sign in range(signed + 1):
                    bias = -(code << size) - (0 if sign else (1 << size) - 1)
                    _fill(entries, (code << signed | sign) << spare, 1 << spare, entry | bias << 8 * BIAS)
            code, symbols = code + 1, symbols + 1
        code *= 2
    _fill(entries, code // 2, (1 << bits) - code // 2, 0)


@routine
def _fill_pairs(singles: int, entries: int, bits: int) -> None:
    index = 0
    while index < 1 << bits:
        first = load_i64(singles + 8 * index)
        used, advance = first & 255, first >> 8 * ADVANCE & 255
        if not 0 < advance <= LONGEST_FIRST_ADVANCE or used >= bits:
            store_64(entries + 8 * index, first)
            index += 1
            continue
        spare = bits - used
        prefix = index >> spare
        opening = (
            first & 0xFFFF
            | 4 * REACH * (advance - 1) << 8 * PLACES
            | (prefix + (first >> 8 * BIAS) & 0xFFFF) << 8 * FIRST_VALUE
        )
        for rest in range(1 << spare):
            # The second symbol is known if it is the same whichever bits come after the index.
            second = load_i64(singles + 8 * (rest << used))
            known = (second == load_i64(singles + 8 * ((rest + 1 << used) - 1))) & (second != 0)
            ends_block, fits = second & BLOCK << 8 * ADVANCE != 0, advance + (second >> 8 * ADVANCE & 255) <= REACH
            pair = (
                opening
                + second
                + (0 if ends_block else 4 * advance << 8 * PLACES)
                - (prefix << 8 * BIAS << (second & 63))
            )
            store_64(entries + 8 * (index + rest), pair if known & (ends_block | fits) else first)
        index += 1 << spare


@inline
def holds(table: int, codes: int) -> bool:
    return load_i64(table) != 0 and c_memcmp(codes, table + 8, 16 + count_symbols(codes)) == 0


@inline
def label(table: int, codes: int, bits: int) -> int:
    """Returns the address of the entries."""
    store_64(table, table + _PREFACE + 64 - bits)
    copy_bytes(table + 8, codes, 16 + count_symbols(codes))
    return load_i64(table) + _ENTRIES


@routine
def tables_for(dc_codes: int, ac_codes: int, small_scan: bool, kept: int, slot: int) -> Selectors:
    """Build one of three sets of tables in the kept memory, unless the last file left the same there."""
    dc = kept + slot * (_DC_BYTES + 2 * _AC_BYTES)
    pairs, singles = dc + _DC_BYTES, dc + _DC_BYTES + _AC_BYTES
    if not holds(dc, dc_codes):
        if not is_valid(dc_codes, True):
            return Selectors(0, 0, 0)
        _fill_singles(dc_codes, label(dc, dc_codes, _DC_BITS), _DC_BITS, True)
    repeated = holds(pairs, ac_codes)
    if not repeated or load_i64(pairs) & 63 != 64 - _AC_BITS:
        if not is_valid(ac_codes, False):
            return Selectors(0, 0, 0)
        # Full tables take longer to build than a small scan takes to decode, unless the files share them.
        bits = _SMALL_AC_BITS if small_scan and not repeated else _AC_BITS
        entries = label(singles, ac_codes, bits)
        _fill_singles(ac_codes, entries, bits, False)
        _fill_pairs(entries, label(pairs, ac_codes, bits), bits)
    return Selectors(load_i64(dc), load_i64(pairs), load_i64(singles))
