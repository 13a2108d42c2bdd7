"""Look-up tables that decode up to two symbols, values included, from the next few bits.

An entry's last symbol needs only its code and the first bit of its value inside the index: that bit gives the sign,
so the value is all the bits consumed plus a constant. The symbol before it, if there is one, lies wholly inside.

Bounds: codes are checked to fit their lengths before any entry is written, so indices stay below `1 << bits`.
"""

from feedline.codecs.jpeg.header import count_symbols
from feedline.core.jit import inline, routine
from feedline.core.memory import c_memcmp, copy_bytes, load_i64, load_u8, shift_right, store_64

# The bytes of an 8-byte entry. In an entry of one symbol, FIRST_* repeat that symbol.
USED, ADVANCE, FIRST_ADVANCE, FIRST_USED, FIRST_VALUE, BIAS = 0, 1, 2, 3, 4, 6
END_OF_BLOCK = 128
"""An advance that passes every coefficient."""
_LONG_CODE = END_OF_BLOCK << 8 * ADVANCE | END_OF_BLOCK << 8 * FIRST_ADVANCE  # it uses no bits

DC_BITS, AC_BITS, SMALL_AC_BITS = 8, 11, 8
_LARGEST_SIZE = 10  # larger values take the slow way, which bounds the bits that an entry uses

# Before a table's entries lie its index width and the code list that it was built from.
_PREFACE = 320
_WIDTH, _CODES = -_PREFACE, -_PREFACE + 8
_DC_BYTES, _AC_BYTES = _PREFACE + (8 << DC_BITS), _PREFACE + (8 << AC_BITS)


@inline
def dc_table(kept: int, slot: int) -> int:
    return kept + slot * (_DC_BYTES + _AC_BYTES) + _PREFACE


@inline
def ac_table(kept: int, slot: int) -> int:
    return dc_table(kept, slot) + _DC_BYTES


@inline
def index_shift(entries: int) -> int:
    return 64 - load_i64(entries + _WIDTH)


@inline
def extend(raw: int, size: int) -> int:
    """JPEG writes a negative value with a leading 0 bit."""
    return raw if 2 * raw >> size or size == 0 else raw - (1 << size) + 1


@inline
def advance_of(symbol: int) -> int:
    return END_OF_BLOCK if symbol & 15 == 0 and symbol != 0xF0 else (symbol >> 4) + 1


@routine
def read_long_code(entries: int, bits: int) -> tuple[int, int, int]:
    """Decode one symbol without the table: (bits used, symbol, value). No bits are used if no code matches."""
    codes, first_code, first_symbol = entries + _CODES, 0, 16
    for length in range(1, 17):
        count, rank = load_u8(codes + length - 1), shift_right(bits, 64 - length) - first_code
        if rank < count:
            symbol = load_u8(codes + first_symbol + rank)
            size = symbol & 15
            return length + size, symbol, extend(shift_right(bits, 64 - length - size) & (1 << size) - 1, size)
        first_code, first_symbol = 2 * (first_code + count), first_symbol + count
    return 0, 0, 0


@inline
def _is_valid(codes: int, is_dc: bool) -> bool:
    code = 0
    for length in range(1, 17):
        code = 2 * code + load_u8(codes + length - 1)
        if code >= 1 << length:
            return False
    largest = 0
    for index in range(count_symbols(codes)):
        largest |= load_u8(codes + 16 + index)
    return largest < 16 or not is_dc


@inline
def _fill(entries: int, first: int, count: int, entry: int) -> None:
    for index in range(first, first + count):
        store_64(entries + 8 * index, entry)


@routine
def _fill_singles(codes: int, entries: int, bits: int) -> None:
    _fill(entries, 0, 1 << bits, _LONG_CODE)
    code, symbols = 0, codes + 16
    for length in range(1, bits + 1):
        for _ in range(load_u8(codes + length - 1)):
            size, advance = load_u8(symbols) & 15, advance_of(load_u8(symbols))
            signed = min(size, 1)
            spare = bits - length - signed
            if spare >= 0 and size <= _LARGEST_SIZE:
                used = length + size
                entry = used | advance << 8 * ADVANCE | advance << 8 * FIRST_ADVANCE | used << 8 * FIRST_USED
                for sign in range(signed + 1):
                    bias = -(code << size) - (0 if sign else (1 << size) - 1)
                    _fill(entries, (code << signed | sign) << spare, 1 << spare, entry | bias << 8 * BIAS)
            code, symbols = code + 1, symbols + 1
        code *= 2


@routine
def _fill_pairs(singles: int, entries: int, bits: int) -> None:
    index = 0
    while index < 1 << bits:
        first = load_i64(singles + 8 * index)
        used, advance = first & 255, first >> 8 * ADVANCE & 255
        if advance == END_OF_BLOCK or used >= bits:
            store_64(entries + 8 * index, first)
            index += 1
            continue
        spare = bits - used
        prefix = index >> spare
        value = prefix + (first >> 8 * BIAS) & 0xFFFF
        opening = first & 0xFFFFFFFF | value << 8 * FIRST_VALUE
        for rest in range(1 << spare):
            # The second symbol is known if it is the same whichever bits come after the index.
            second = load_i64(singles + 8 * (rest << used))
            known = (second == load_i64(singles + 8 * ((rest + 1 << used) - 1))) & (second != _LONG_CODE)
            bias = (second >> 8 * BIAS) - (prefix << (second & 63))
            pair = opening + (second & 0xFFFF) | bias << 8 * BIAS
            store_64(entries + 8 * (index + rest), pair if known else first)
        index += 1 << spare


@routine
def build_table(codes: int, entries: int, is_dc: bool, small_scan: bool, kept: int) -> bool:
    """Make `entries` decode the code list at `codes`, unless it does already. False if the list is invalid."""
    size, width = 16 + count_symbols(codes), load_i64(entries + _WIDTH)
    repeated = width > 0 and c_memcmp(codes, entries + _CODES, size) == 0
    # A full table takes longer to build than a small scan takes to decode, unless the files share it.
    bits = DC_BITS if is_dc else SMALL_AC_BITS if small_scan and not repeated else AC_BITS
    if repeated and width == bits:
        return True
    if not _is_valid(codes, is_dc):
        return False
    singles = entries if is_dc else ac_table(kept, 3)
    _fill_singles(codes, singles, bits)
    if not is_dc:
        _fill_pairs(singles, entries, bits)
    store_64(entries + _WIDTH, bits)
    copy_bytes(entries + _CODES, codes, size)
    return True
