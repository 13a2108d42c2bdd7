"""Make a scan ready for the readers: its bits, and for each of their states a table.

Bounds: it writes the fields of one `SCAN`, whose sizes allow for `MOST_BLOCKS` blocks an MCU.
"""

from feedline.codecs.jpeg.coefficients import QUANTISER_BYTES, spread_quantiser
from feedline.codecs.jpeg.header import blocks_per_mcu, count_mcus
from feedline.codecs.jpeg.huffman import LONGEST_FIRST_ADVANCE, Selectors, tables_for
from feedline.codecs.jpeg.readers import (
    BURST,
    GROUP,
    NEVER,
    QUANTISERS,
    SKIM_SELECTORS,
    prepare_idling,
    scan_at,
    set_selectors,
)
from feedline.codecs.jpeg.skim_tables import LONGEST_LEAD, skim_tables_for
from feedline.codecs.jpeg.stream import BAD_MARKER, END_OF_IMAGE, unstuff
from feedline.core.jit import routine
from feedline.core.memory import Record, load_u8, load_u32

SMALL_SCAN_BYTES = 5000
"""Below this, large tables take longer to build than they save."""


@routine
def open_bits(
    scan: Record, data: int, size: int, header: Record, stream: int, segment_ends: int, most_segments: int
) -> bool:
    """False if the markers are bad."""
    scan.segments, marker = unstuff(data + header.scan, data + size, stream, segment_ends, most_segments)
    if scan.segments == BAD_MARKER or load_u8(marker + 1) != END_OF_IMAGE:
        return False
    scan.start, scan.segment_ends = 8 * stream, segment_ends
    scan.end = scan.start + load_u32(segment_ends + 4 * (scan.segments - 1))
    scan.restart_interval = header.restart_interval if header.restart_interval > 0 else NEVER
    scan.mcus_down, scan.mcus_across = count_mcus(header)
    return True


@routine
def open_tables(address: int, data: int, size: int, header: Record, for_skimming: bool, kept: int) -> bool:
    """False if the code lists are bad."""
    scan, luma_blocks = scan_at(address, 0), header.components[0].across * header.components[0].down
    scan.blocks_per_mcu = blocks = blocks_per_mcu(header)
    scan.mcus_per_group = GROUP // blocks & -2
    prepare_idling(address)

    tables = skim_tables = Selectors(0, 0, 0)
    for index in range(header.channels):
        component, previous = header.components[index], header.components[max(index - 1, 0)]
        if index == 0 or component.dc_codes != previous.dc_codes or component.ac_codes != previous.ac_codes:
            dc_codes, ac_codes = data + component.dc_codes, data + component.ac_codes
            tables = tables_for(dc_codes, ac_codes, size - header.scan < SMALL_SCAN_BYTES, kept, index)
            if tables.dc == 0:
                return False
            if for_skimming:
                skim_tables = skim_tables_for(dc_codes, ac_codes, kept, index)
        spread_quantiser(data + component.quantiser, address + QUANTISERS + QUANTISER_BYTES * index)
        first = 0 if index == 0 else luma_blocks + index - 1
        for number in range(component.across * component.down):
            for block in range(first + number, GROUP, blocks):
                set_selectors(address, block, tables, LONGEST_FIRST_ADVANCE)
            for block in range(first + number, blocks + BURST + 2 if for_skimming else 0, blocks):
                set_selectors(address + SKIM_SELECTORS, block, skim_tables, LONGEST_LEAD)
    return True
