"""Huffman decoding as a state machine without branches, run by four readers at once.

One reader spends most of its time waiting for its own table look-ups, and for a mispredicted branch at each block's
end. Four readers at different places in the scan fill each other's waits, and a state that also counts blocks picks
the next table, so a block's end is just another step.

Bounds: a step uses at most 31 bits and passes at most one block. Callers check positions often enough for
`stream.PADDING`, and keep states within the `selectors` that they have filled.
"""

import numpy as np

from feedline.codecs.jpeg.coefficients import BLOCK_BYTES, QUANTISER_BYTES
from feedline.codecs.jpeg.huffman import (
    ADVANCE,
    BIAS,
    BLOCK,
    FIRST_VALUE,
    LONGEST_FIRST_ADVANCE,
    MASK,
    PLACES,
    REACH,
    STAND_STILL,
    USED,
    Selectors,
    entry_for,
    read_long_code,
)
from feedline.codecs.jpeg.skim_tables import ENTRY_BYTES
from feedline.codecs.jpeg.stream import peek
from feedline.core.jit import inline, routine
from feedline.core.lanes import as_u8, load_u8x32, pick_bytes, splat_i32, splat_u64, store
from feedline.core.memory import (
    Record,
    load_i8,
    load_i16,
    load_i32,
    load_i64,
    load_u8,
    offset_of,
    record_reader,
    record_type,
    shift_right,
    store_32,
    store_64,
    table,
)

READERS = 4
NEVER = 1 << 60
IDLE, START = BLOCK // 2, BLOCK
"""States. `START` is before the DC coefficient of an MCU's first block."""
BURST = 48
"""The steps that `skim` takes."""
MOST_BLOCKS, GROUP = 6, 12
"""The blocks in an MCU, and in a reader's buffer."""
COEFFICIENT_BYTES = (GROUP + 2) * BLOCK_BYTES
"""A reader's buffer: a block to idle in, an even number of MCUs, and a block for the last vector to run into."""

_READER = record_type(
    position=np.int64,  # the address of a bit: eight times its byte's
    state=np.int64,
    limit=np.int64,  # the state at which `read` stops, or the position at which a skim is over
    selectors=np.int64,  # offset like the state, in a skim
    row=np.int64,
    column=np.int64,  # of the first MCU in the buffer
    mcus=np.int64,  # that will be in it
    restart=np.int64,  # the column before which there is one
    predictors=(np.int64, 3),
)
SCAN = record_type(
    selectors=(np.int64, BLOCK * (GROUP + 2)),  # for each state
    skim_selectors=(np.int64, BLOCK * (MOST_BLOCKS + BURST + 3)),
    coefficients=(np.uint8, READERS * COEFFICIENT_BYTES),
    quantisers=(np.uint8, 3 * QUANTISER_BYTES),
    idle_table=(np.int64, 16),
    readers=(_READER, READERS),
    blocks_per_mcu=np.int64,
    mcus_per_group=np.int64,
    mcus_down=np.int64,
    mcus_across=np.int64,
    start=np.int64,  # this and `end` are positions
    end=np.int64,
    segment_ends=np.int64,
    segments=np.int64,
    restart_interval=np.int64,
)
scan_at = record_reader(SCAN)
SCAN_BYTES = SCAN.itemsize
SKIM_SELECTORS, _COEFFICIENTS, QUANTISERS, _IDLE_TABLE = (
    offset_of(SCAN, name) for name in ("skim_selectors", "coefficients", "quantisers", "idle_table")
)


def _placing(first: int, last: int) -> list[int]:
    return [byte + (2 if place == last else 0 if place == first else 128) for place in range(REACH) for byte in (0, 1)]


_placings = table(
    np.array([_placing(first, last) for first in range(LONGEST_FIRST_ADVANCE) for last in range(REACH)], np.uint8)
)


@inline
def coefficient_at(scan: int, reader: int, state: int) -> int:
    return scan + _COEFFICIENTS + reader * COEFFICIENT_BYTES + 2 * state


@inline
def selector_of(scan: int, state: int) -> int:
    """A `SCAN` starts with its selectors, so its address is also theirs."""
    return load_i64(scan + 8 * state)


@inline
def set_selectors(selectors: int, block: int, tables: Selectors, longest_lead: int) -> None:
    first = selectors + 8 * (START + BLOCK * block)
    for state in range(0, BLOCK, 4):
        store(first + 8 * state, splat_u64(tables.several if state < BLOCK - longest_lead else tables.singles))
    store_64(first, tables.dc)


@inline
def prepare_idling(scan: int) -> None:
    selector = scan + _IDLE_TABLE | 63  # so that the index is one bit
    store_64(scan + 8 * IDLE, selector)
    store_64(scan + SKIM_SELECTORS + 8 * IDLE, selector)
    store_64(entry_for(selector, 0, 8), STAND_STILL)


@inline
def make_idle(scan: int, reader: Record) -> None:
    reader.position, reader.state, reader.limit = scan_at(scan, 0).end, IDLE, NEVER  # where the bits are 0
    reader.row = NEVER


@inline
def look_up(scan: int, position: int, state: int) -> tuple[int, int]:
    """The next bits, and their entry."""
    bits = peek(position)
    return bits, entry_for(selector_of(scan, state), bits, 8)


@inline
def value_of(bits: int, entry: int) -> int:
    """Of the entry's last symbol, in the low 16 bits."""
    return shift_right(bits, -load_u8(entry + USED)) + load_i16(entry + BIAS)


@routine
def step_slowly(scan: int, position: int, state: int) -> tuple[int, int, int]:
    """One symbol: (position, state, value). A code that matches nothing ends its block untidily, one bit on."""
    used, advance, value = read_long_code(selector_of(scan, state), peek(position), state % BLOCK == 0)
    if used == 0:
        return position + 1, (state & -BLOCK) + BLOCK + 1, 0
    return position + used, state + advance & (-BLOCK if advance == BLOCK else -1), value


@inline
def note_progress(before: int, position: int, state: int) -> None:
    """A skimming reader's state is offset, so that its block's number is also the address of its note."""
    store_32(8 * (before >> 6), position)
    store_32(8 * (before >> 6) + 4, state)


@inline
def _skim_step(scan: int, reader: int, position: int, state: int) -> tuple[bool, int, int]:
    entry = entry_for(selector_of(scan_at(scan, 0).readers[reader].selectors, state), peek(position), ENTRY_BYTES)
    mask = load_i8(entry + MASK)
    if mask == 0:
        return True, position, state
    position, after = position + load_u8(entry + USED), state + load_u8(entry + ADVANCE) & mask
    note_progress(state, position, after)
    return False, position, after


@inline
def _read_step(scan: int, reader: int, position: int, state: int) -> tuple[bool, int, int]:
    bits, entry = look_up(scan, position, state)
    mask = load_i8(entry + MASK)
    if mask == 0:
        return True, position, state
    used, after = load_u8(entry + USED), state + load_u8(entry + ADVANCE) & mask
    values = as_u8(splat_i32(load_i32(entry + FIRST_VALUE) + (shift_right(bits, -used) << 16)))
    # A whole vector goes where the step starts: a store whose address waited for the entry would hold up the others.
    store(
        coefficient_at(scan, reader, state), pick_bytes(values, load_u8x32(_placings() + 8 * load_u8(entry + PLACES)))
    )
    return after >= scan_at(scan, 0).readers[reader].limit, position + used, after


@inline
def _run(scan: int, step: Record, rounds: int) -> int:
    """Step each reader in turn until one stops, and say which; or `READERS` after so many rounds."""
    readers = scan_at(scan, 0).readers
    a, b, c, d = readers[0], readers[1], readers[2], readers[3]
    position_a, state_a, position_b, state_b = a.position, a.state, b.position, b.state
    position_c, state_c, position_d, state_d = c.position, c.state, d.position, d.state
    while True:
        stopped, position_a, state_a = step(scan, 0, position_a, state_a)
        if stopped:
            which = 0
            break
        stopped, position_b, state_b = step(scan, 1, position_b, state_b)
        if stopped:
            which = 1
            break
        stopped, position_c, state_c = step(scan, 2, position_c, state_c)
        if stopped:
            which = 2
            break
        stopped, position_d, state_d = step(scan, 3, position_d, state_d)
        if stopped:
            which = 3
            break
        if rounds != NEVER:
            rounds -= 1
            if rounds == 0:
                which = READERS
                break
    a.position, a.state, b.position, b.state = position_a, state_a, position_b, state_b
    c.position, c.state, d.position, d.state = position_c, state_c, position_d, state_d
    return which


@routine
def skim(scan: int) -> int:
    """Note where blocks end, for `BURST` steps or until a reader meets a long code."""
    return _run(scan, _skim_step, BURST)


@routine
def read(scan: int) -> int:
    """Decode coefficients until a reader reaches its limit or a long code. One must be busy."""
    return _run(scan, _read_step, NEVER)
