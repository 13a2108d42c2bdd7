"""Walk a scan MCU by MCU: decode or skip, cross restarts, and record or jump to seek points.

Bounds: the position is checked against the scan's end after every MCU, which `stream.PADDING` allows for.
A coefficient's index is at most 62 + `END_OF_BLOCK`, and tables of slots are longer than that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from feedline.codecs.jpeg.huffman import (
    ADVANCE,
    BIAS,
    DC_BITS,
    FIRST_ADVANCE,
    FIRST_USED,
    FIRST_VALUE,
    USED,
    advance_of,
    read_long_code,
)
from feedline.codecs.jpeg.stream import peek
from feedline.core.jit import inline, routine
from feedline.core.memory import (
    Record,
    load_i16,
    load_u8,
    load_u32,
    record_reader,
    record_type,
    shift_right,
    store_16,
    store_32,
)

POINT_BYTES = 10
"""A seek point: the bit position as a uint32, then three int16 DC predictors."""
NEVER = 1 << 40

_BLOCK = record_type(
    dc_table=np.int64, ac_table=np.int64, shift=np.int64, slots=np.int64, component=np.int64, target=np.int64
)
SCAN = record_type(
    stream=np.int64,
    end=np.int64,  # in bits, as is `position`
    position=np.int64,
    mcu=np.int64,
    predictors=(np.int64, 3),
    segment_ends=np.int64,
    segments=np.int64,
    restart_interval=np.int64,
    next_restart=np.int64,
    points=np.int64,
    point_interval=np.int64,
    next_point=np.int64,  # the MCU at which to record one
    blocks_per_mcu=np.int64,
    blocks=(_BLOCK, 12),  # of two MCUs, since the inverse DCT takes pairs
)
scan_at = record_reader(SCAN)

_LAST = 63


class SeekPoints(NamedTuple):
    address: int
    interval: int  # in MCUs; `NEVER` if there are none
    known: bool  # otherwise they are to be recorded


@inline
def start_scan(scan: Record, stream: int, segment_ends: int, restart_interval: int, points: SeekPoints) -> None:
    scan.stream, scan.segment_ends = stream, segment_ends
    scan.end, scan.position, scan.mcu = load_u32(segment_ends + 4 * (scan.segments - 1)), 0, 0
    scan.restart_interval = scan.next_restart = restart_interval
    scan.points, scan.point_interval = points.address, points.interval
    scan.next_point = NEVER if points.known else points.interval
    for component in range(3):
        scan.predictors[component] = 0


@inline
def _restart(scan: Record) -> bool:
    segment = scan.mcu // scan.restart_interval
    segment_end = load_u32(scan.segment_ends + 4 * (segment - 1))
    if scan.position > segment_end:
        return False
    scan.position, scan.next_restart = segment_end, scan.mcu + scan.restart_interval
    if segment == scan.segments:
        scan.position += 1  # past the end: the file stops here
        return False
    for component in range(3):
        scan.predictors[component] = 0
    return True


@inline
def _point(scan: Record, mcu: int) -> int:
    return scan.points + POINT_BYTES * (mcu // scan.point_interval - 1)


@routine
def _cross_boundary(scan: Record) -> bool:
    if scan.mcu == scan.next_restart and not _restart(scan):
        return False
    if scan.mcu == scan.next_point:
        point = _point(scan, scan.mcu)
        store_32(point, scan.position)
        for component in range(3):
            store_16(point + 4 + 2 * component, scan.predictors[component])
        scan.next_point += scan.point_interval
    return True


@inline
def jump_towards(scan: Record, mcu: int) -> None:
    """Move to the last seek point at or before `mcu`, if that is ahead."""
    mcu -= mcu % scan.point_interval
    if mcu > scan.mcu and mcu // scan.restart_interval < scan.segments:
        point = _point(scan, mcu)
        scan.mcu, scan.position = mcu, min(load_u32(point), scan.end)
        scan.next_restart = (mcu // scan.restart_interval + 1) * scan.restart_interval
        for component in range(3):
            scan.predictors[component] = load_i16(point + 4 + 2 * component)


def _walker(keep: bool) -> Callable[[Record, int], bool]:
    def walk(scan: Record, count: int) -> bool:
        """Pass `count` MCUs (at most two, if their coefficients are kept). False if the scan is damaged."""
        stream, per_mcu = scan.stream, scan.blocks_per_mcu
        for nth in range(count):
            if (scan.mcu == scan.next_restart or scan.mcu == scan.next_point) and not _cross_boundary(scan):
                return False
            position, overshoot = scan.position, 0
            bits = peek(stream, position)
            for number in range(per_mcu):
                block = scan.blocks[number + nth * per_mcu if keep else number]
                ac_table, shift, slots, target = block.ac_table, block.shift, block.slots, block.target

                entry = block.dc_table + 8 * shift_right(bits, 64 - DC_BITS)
                ahead, used = peek(stream, position), load_u8(entry + USED)
                difference = shift_right(bits, -used) + load_i16(entry + BIAS)
                if used == 0:
                    used, _, difference = read_long_code(block.dc_table, ahead)
                    if used == 0:
                        return False
                    ahead, position, used = peek(stream, position + used), position + used, 0
                    bits = ahead
                scan.predictors[block.component] += difference
                if keep:
                    store_16(target, scan.predictors[block.component])

                k = 0
                while True:
                    # The index comes from the old bits, so that reloading them is off the chain of look-ups.
                    entry = ac_table + 8 * shift_right(bits << used, shift)
                    bits, position = ahead << used, position + used
                    ahead, used, before = peek(stream, position), load_u8(entry + USED), k
                    k += load_u8(entry + ADVANCE)
                    if keep:
                        first_slot = load_u8(slots + before + load_u8(entry + FIRST_ADVANCE))
                        store_16(target + 2 * first_slot, load_i16(entry + FIRST_VALUE))
                        store_16(target + 2 * load_u8(slots + k), shift_right(bits, -used) + load_i16(entry + BIAS))
                    if k < _LAST:
                        continue
                    if used != 0:
                        # If the first of two symbols filled the block, the second belongs to the next.
                        first = before + load_u8(entry + FIRST_ADVANCE)
                        used = load_u8(entry + (FIRST_USED if first >= _LAST else USED))
                        k = first if first >= _LAST else k
                        break
                    used, symbol, value = read_long_code(ac_table, ahead)
                    if used == 0:
                        return False
                    k = before + advance_of(symbol)
                    if keep:
                        store_16(target + 2 * load_u8(slots + k), value)
                    ahead, position, used = peek(stream, position + used), position + used, 0
                    bits = ahead
                    if k >= _LAST:
                        break
                bits, position, overshoot = ahead << used, position + used, overshoot | k
            scan.position = position
            if position > scan.end or overshoot & 64:  # a run of zeros left its block
                return False
            scan.mcu += 1
        return True

    walk.__qualname__ = "read_mcus" if keep else "skip_mcus"
    return routine(walk)


read_mcus, skip_mcus = _walker(keep=True), _walker(keep=False)
