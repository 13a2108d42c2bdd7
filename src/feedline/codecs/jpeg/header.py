"""Read a JPEG's markers up to its scan, and decide whether it is one that we fully understand.

Bounds: every read lies in a segment whose end was first checked against the end of the file.
"""

import numpy as np

from feedline.core.jit import inline, routine
from feedline.core.memory import Record, c_memcmp, load_u8, record_reader, record_type, table

MAX_FILE_BYTES = 1 << 28
"""Bit positions in the scan must fit 32 bits. Pillow takes larger files."""
ORIENTATION_UNKNOWN = -1
"""The metadata is of a kind that only Pillow can read."""

COMPONENT = record_type(
    id=np.int32,
    across=np.int32,  # blocks in an MCU
    down=np.int32,
    quantiser=np.int32,  # this and the next two are offsets of tables in the file
    dc_codes=np.int32,
    ac_codes=np.int32,
)
HEADER = record_type(
    height=np.int32,
    width=np.int32,
    orientation=np.int32,
    channels=np.int32,
    restart_interval=np.int32,
    progressive=np.int32,
    scan=np.int32,  # the offset of the entropy-coded data, or of a progressive file's first scan marker
    components=(COMPONENT, 3),
    tables=(np.int32, 12),  # offsets by id: four quantisers, four DC codes, four AC codes
)
header_at = record_reader(HEADER)

_BASELINE, _EXTENDED, _PROGRESSIVE, _QUANTISERS, _RESTARTS = 0xC0, 0xC1, 0xC2, 0xDB, 0xDD
HUFFMAN, START_OF_SCAN, COMMENT = 0xC4, 0xDA, 0xFE
_APP0, _APP1, _APP14, _APP15 = 0xE0, 0xE1, 0xEE, 0xEF
_ORIENTATION_TAG, _SHORT = 0x0112, 3
_JFIF, _EXIF, _XMP, _XMP_ORIENTATION, _ADOBE = (
    table(np.frombuffer(bytes([len(text)]) + text, np.uint8))
    for text in (b"JFIF\0", b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"tiff:Orientation", b"Adobe")
)


@inline
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@inline
def count_mcus(header: Record) -> tuple[int, int]:
    luma = header.components[0]
    return ceil_div(header.height, 8 * luma.down), ceil_div(header.width, 8 * luma.across)


@inline
def blocks_per_mcu(header: Record) -> int:
    return header.components[0].across * header.components[0].down + header.channels - 1


@inline
def big_endian_16(at: int) -> int:
    return load_u8(at) << 8 | load_u8(at + 1)


@inline
def _starts_with(at: int, end: int, text: int) -> bool:
    return end - at >= load_u8(text) and c_memcmp(at, text + 1, load_u8(text)) == 0


@routine
def _contains(start: int, end: int, text: int) -> bool:
    while start < end and not (load_u8(start) == load_u8(text + 1) and _starts_with(start, end, text)):
        start += 1
    return start < end


@routine
def _tiff_number(at: int, size: int, little_endian: bool) -> int:
    value = 0
    for index in range(size):
        value = value << 8 | load_u8(at + (size - 1 - index if little_endian else index))
    return value


@routine
def _exif_orientation(start: int, end: int) -> int:
    """The orientation tag of the first directory, or 0 if there is none."""
    if end - start < 8:
        return ORIENTATION_UNKNOWN
    little = big_endian_16(start) == 0x4949
    directory = start + _tiff_number(start + 4, 4, little)
    if (
        not (little or big_endian_16(start) == 0x4D4D)
        or _tiff_number(start + 2, 2, little) != 42
        or directory + 2 > end
    ):
        return ORIENTATION_UNKNOWN
    last = directory + 2 + 12 * _tiff_number(directory, 2, little)
    if last > end:
        return ORIENTATION_UNKNOWN
    orientation = 0
    for entry in range(directory + 2, last, 12):
        if _tiff_number(entry, 2, little) == _ORIENTATION_TAG:
            if _tiff_number(entry + 2, 2, little) != _SHORT or _tiff_number(entry + 4, 4, little) != 1:
                return ORIENTATION_UNKNOWN
            value = _tiff_number(entry + 8, 2, little)
            orientation = value if 1 <= value <= 8 else 1
    return orientation


@inline
def _read_frame(at: int, end: int, header: Record) -> bool:
    if header.channels != 0 or end - at < 6 or load_u8(at) != 8:
        return False
    header.height, header.width, header.channels = big_endian_16(at + 1), big_endian_16(at + 3), load_u8(at + 5)
    if not (header.channels == 1 or header.channels == 3) or end - at != 6 + 3 * header.channels:
        return False
    for index in range(header.channels):
        component, entry = header.components[index], at + 6 + 3 * index
        component.id, component.quantiser = load_u8(entry), load_u8(entry + 2)
        component.across, component.down = load_u8(entry + 1) >> 4, load_u8(entry + 1) & 15
        most = 4 if header.channels == 1 else 2 if index == 0 else 1
        if not (1 <= component.across <= most and 1 <= component.down <= most) or component.quantiser > 3:
            return False
        if header.channels == 1:  # a scan of one component is never interleaved, whatever it declares
            component.across = component.down = 1
    # libjpeg upsamples the narrowest pictures by another method, and refuses sides past 65,500.
    narrowest = 5 if header.components[0].across == 2 else 1
    return 0 < header.height <= 65500 and narrowest <= header.width <= 65500


@inline
def _read_quantisers(data: int, at: int, end: int, header: Record) -> bool:
    while at < end:
        if load_u8(at) > 3:  # 16-bit tables included
            return False
        header.tables[load_u8(at)] = at + 1 - data
        at += 65
    return at == end


@inline
def read_codes(data: int, at: int, end: int, header: Record) -> bool:
    while at + 17 <= end:
        if load_u8(at) & ~0x13:
            return False
        header.tables[4 + 4 * (load_u8(at) >> 4) + (load_u8(at) & 3)] = at + 1 - data
        symbols = count_symbols(at + 1)
        if symbols > 256:
            return False
        at += 17 + symbols
    return at == end


@inline
def count_symbols(codes: int) -> int:
    total = 0
    for length in range(16):
        total += load_u8(codes + length)
    return total


@inline
def _read_scan(at: int, end: int, header: Record) -> bool:
    if header.channels == 0 or end - at != 4 + 2 * header.channels or load_u8(at) != header.channels:
        return False
    for index in range(header.channels):
        component, selectors = header.components[index], load_u8(at + 2 + 2 * index)
        if load_u8(at + 1 + 2 * index) != component.id or selectors & ~0x33:
            return False
        component.dc_codes, component.ac_codes = header.tables[4 + (selectors >> 4)], header.tables[8 + (selectors & 3)]
        if component.dc_codes == 0 or component.ac_codes == 0:
            return False
    return load_u8(end - 3) == 0 and load_u8(end - 2) == 63 and load_u8(end - 1) == 0


@inline
def _find_quantisers(header: Record) -> bool:
    found = True
    for index in range(header.channels):
        component = header.components[index]
        component.quantiser = header.tables[component.quantiser]
        found &= component.quantiser != 0
    return found


@inline
def _is_grey_or_ycbcr(header: Record, jfif: bool, adobe_transform: int) -> bool:
    if header.channels == 1:
        return True
    first, second, third = header.components[0].id, header.components[1].id, header.components[2].id
    if first in (second, third) or second == third:
        return False
    return jfif or adobe_transform == 1 or (adobe_transform < 0 and first << 16 | second << 8 | third != 0x524742)


@routine
def read_header(data: int, size: int, header: Record) -> bool:
    """Fill a zeroed `header`. False means that the file is Pillow's to read."""
    if size < 4 or size > MAX_FILE_BYTES or big_endian_16(data) != 0xFFD8:
        return False
    at, jfif, adobe_transform, exif_seen, xmp_orients = data + 2, False, -1, False, False
    while at + 4 <= data + size and load_u8(at) == 0xFF:
        marker, body, end = load_u8(at + 1), at + 4, at + 2 + big_endian_16(at + 2)
        if end < body or end > data + size:
            return False
        understood = True
        if marker in (_BASELINE, _EXTENDED, _PROGRESSIVE):
            understood, header.progressive = _read_frame(body, end, header), marker == _PROGRESSIVE
        elif marker == _QUANTISERS:
            understood = _read_quantisers(data, body, end, header)
        elif marker == HUFFMAN:
            understood = read_codes(data, body, end, header)
        elif marker == _RESTARTS and end - body == 2:
            header.restart_interval = big_endian_16(body)
        elif marker == START_OF_SCAN:
            header.scan = (at if header.progressive else end) - data
            if header.orientation == 0:
                header.orientation = ORIENTATION_UNKNOWN if xmp_orients else 1
            understood = header.restart_interval == 0 if header.progressive else _read_scan(body, end, header)
            return understood and _find_quantisers(header) and _is_grey_or_ycbcr(header, jfif, adobe_transform)
        elif marker == _APP0 and end - body >= 14 and _starts_with(body, end, _JFIF()):
            jfif = True
        elif marker == _APP1 and _starts_with(body, end, _EXIF()):
            header.orientation = ORIENTATION_UNKNOWN if exif_seen else _exif_orientation(body + 6, end)
            exif_seen = True
        elif marker == _APP1 and _starts_with(body, end, _XMP()):
            xmp_orients = header.orientation == 0 and _contains(body, end, _XMP_ORIENTATION())
        elif marker == _APP14 and end - body >= 12 and _starts_with(body, end, _ADOBE()):
            adobe_transform = load_u8(body + 11)
        else:
            understood = _APP0 <= marker <= _APP15 or marker == COMMENT
        if not understood:
            return False
        at = end
    return False
