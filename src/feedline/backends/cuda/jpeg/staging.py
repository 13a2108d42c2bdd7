"""The host's part: find each file's seek points, and gather the bits, segments and tables that its window needs.

Bounds: a file claims at most `most_words` of the shared words, and at most one segment for each MCU of its window.
Positions from seek points are clamped to the scan.
"""

import numpy as np

from feedline.backends.cpu.gather import plane_bytes
from feedline.backends.cpu.jobs import job_at, pass_at
from feedline.backends.cpu.sample_planes import reversals, upright_size
from feedline.backends.cuda.jpeg.records import CODE_LIST_BYTES, CODE_LISTS, PICTURE, SEGMENT
from feedline.caches.store import NO_STORE, has_room, locate
from feedline.codecs.jpeg.canvas import mcus_under
from feedline.codecs.jpeg.coefficients import ZIGZAG
from feedline.codecs.jpeg.decoder import SeekPoints, open_scan, position_of, predictor_of, restart_position
from feedline.codecs.jpeg.header import blocks_per_mcu, ceil_div, count_symbols, header_at
from feedline.codecs.jpeg.huffman import BLOCK
from feedline.codecs.jpeg.readers import scan_at
from feedline.codecs.jpeg.seek import keep_points, look_up_points
from feedline.codecs.jpeg.survey import POINT_BYTES
from feedline.core.digest import digest
from feedline.core.jit import inline, kernel
from feedline.core.lanes import load_u8x32, shuffler, store
from feedline.core.memory import (
    Record,
    copy_bytes,
    fence,
    fetch_add,
    load_u8,
    offset_of,
    record_reader,
    record_type,
    store_16,
    table,
)
from feedline.core.planes import DONE, NEEDS_ROOM, PENDING, Window
from feedline.core.scratch import FINISHED, arena_at, overflowed, reserve

REQUEST = record_type(job=np.int64, top=np.int64, left=np.int64, status=np.int64)
"""`top` and `left` are the upright window's, whose size is in the `PICTURE`."""
STAGE = record_type(
    count=np.int64,
    # Tables with a row for each file.
    requests=np.int64,
    pictures=np.int64,
    code_lists=np.int64,
    multipliers=np.int64,  # uint16 for each component and zigzag place: 64 * quantiser + place by columns
    # Buffers that files claim parts of.
    words=np.int64,
    words_used=np.int64,
    segments=np.int64,
    segments_used=np.int64,
)
_request_at, _stage_at, _picture_at, _segment_at = map(record_reader, (REQUEST, STAGE, PICTURE, SEGMENT))
_WORDS_USED, _SEGMENTS_USED = offset_of(STAGE, "words_used"), offset_of(STAGE, "segments_used")
_SEGMENT_BYTES = SEGMENT.itemsize

_FEWEST_BLOCKS = 12  # in a segment: for less, its record would be about as large as its bits
_VECTOR_WORDS = 8
_by_columns = table(np.array([8 * column + row for row, column in ZIGZAG], np.uint8))
_swap_words = shuffler(byte ^ 3 for byte in range(4 * _VECTOR_WORDS))


def most_words(file_sizes: np.ndarray) -> int:
    return int((file_sizes // 4 + _VECTOR_WORDS).sum())


def most_segments(pictures: np.ndarray) -> int:
    return int(((pictures["height"] // 8 + 3) * (pictures["width"] // 8 + 3)).sum())


@inline
def _is_for_decoded_cache(style: Record, job: Record) -> bool:
    """Whether that cache has the picture or would take it. Only the host's pass reads and fills it."""
    if style.decoded == NO_STORE:
        return False
    size = plane_bytes(Window(0, job.height, 0, job.width), 1)[1] * job.channels
    key = digest(job.encoded, job.encoded_size, style.variant)
    return has_room(style.decoded, size) or locate(style.decoded, key).size == size


@inline
def _place_window(picture: Record, request: Record, job: Record, header: Record) -> Window:
    """Describe the picture's shape, and return the MCUs that its window needs."""
    (height, width), (rows_reversed, columns_reversed) = upright_size(job), reversals(job.orientation)
    picture.row_step, picture.column_step = -1 if rows_reversed else 1, -1 if columns_reversed else 1
    y = height - 1 - request.top if rows_reversed else request.top
    x = width - 1 - request.left if columns_reversed else request.left
    last_y, last_x = y + picture.row_step * (picture.height - 1), x + picture.column_step * (picture.width - 1)
    picture.is_turned = job.orientation >= 5
    if picture.is_turned:
        y, x, last_y, last_x = x, y, last_x, last_y
    stored = Window(min(y, last_y), max(y, last_y) + 1, min(x, last_x), max(x, last_x) + 1)

    picture.down, picture.across = down, across = header.components[0].down, header.components[0].across
    mcus = mcus_under(header, stored, 8, down, across)
    picture.y, picture.x = y - 8 * down * mcus.top, x - 8 * across * mcus.left
    picture.last_chroma_y = ceil_div(header.height, down) - 1 - 8 * mcus.top
    picture.last_chroma_x = ceil_div(header.width, across) - 1 - 8 * mcus.left
    picture.mcus_across, picture.blocks_per_mcu = mcus.right - mcus.left, blocks_per_mcu(header)
    picture.mcus = picture.mcus_across * (mcus.bottom - mcus.top)
    picture.blocks = picture.mcus * picture.blocks_per_mcu
    return mcus


@inline
def _list_segments(picture: Record, scan: Record, points: SeekPoints, mcus: Window, segments: int) -> tuple[int, int]:
    """Cut each row at seek points and restarts. Returns the first and last bits that the segments may need."""
    spacing = ceil_div(_FEWEST_BLOCKS, picture.blocks_per_mcu * points.interval)
    interval, point_bytes = spacing * points.interval, spacing * POINT_BYTES
    count, lowest, mcu = 0, scan.end, 0
    for row in range(mcus.top, mcus.bottom):
        mcu = first = row * scan.mcus_across + mcus.left
        while mcu < first + picture.mcus_across:
            segment, point = _segment_at(segments, count), points.address + point_bytes * (mcu // interval)
            start, restart = mcu - mcu % interval, mcu - mcu % scan.restart_interval
            end = min(start + interval, restart + scan.restart_interval, first + picture.mcus_across)
            if restart > start:
                position, segment.luma, segment.cb, segment.cr = restart_position(scan, restart), 0, 0, 0
            else:
                position, segment.luma = position_of(scan, point), predictor_of(point, 0)
                segment.cb, segment.cr = predictor_of(point, 1), predictor_of(point, 2)
            segment.position, segment.skipped = position - scan.start, mcu - max(start, restart)
            segment.mcu, segment.kept = (row - mcus.top) * picture.mcus_across + mcu - first, end - mcu
            count, lowest, mcu = count + 1, min(lowest, position), end
    picture.segments, following = count, ceil_div(mcu, interval)
    is_last = following * interval >= scan.mcus_down * scan.mcus_across
    return lowest, scan.end if is_last else max(position_of(scan, points.address + point_bytes * following), lowest)


@inline
def _copy_bits(address: int, picture: Record, scan: Record, first_bit: int, last_bit: int) -> None:
    """As big-endian words, which a thread can then shift into its buffer as they are."""
    first, last = first_bit - scan.start >> 5, last_bit - scan.start >> 5
    count = _VECTOR_WORDS * ceil_div(last - first + 1, _VECTOR_WORDS)
    claimed = fetch_add(address + _WORDS_USED, count)
    picture.scan_word, picture.last_word = claimed - first, claimed + last - first
    source, target = scan.start // 8 + 4 * first, _stage_at(address, 0).words + 4 * claimed
    for at in range(0, 4 * count, 4 * _VECTOR_WORDS):
        words = load_u8x32(source + at)
        store(target + at, _swap_words(words, words))


@inline
def _copy_tables(stage: Record, index: int, data: int, header: Record) -> None:
    for number in range(header.channels):
        component, lists = header.components[number], stage.code_lists + CODE_LIST_BYTES * (CODE_LISTS * index)
        for kind, codes in enumerate((data + component.dc_codes, data + component.ac_codes)):
            copy_bytes(lists + CODE_LIST_BYTES * (2 * number + kind), codes, 16 + count_symbols(codes))
        for place in range(BLOCK):
            multiplier = BLOCK * load_u8(data + component.quantiser + place) + load_u8(_by_columns() + place)
            store_16(stage.multipliers + 2 * (BLOCK * (3 * index + number) + place), multiplier)


@inline
def _stage_file(address: int, index: int, arena: Record) -> int:
    stage = _stage_at(address, 0)
    request, picture = _request_at(stage.requests, index), _picture_at(stage.pictures, index)
    job = job_at(request.job, 0)
    style, header, data, size = pass_at(job.style, 0), header_at(job.header, 0), job.encoded, job.encoded_size
    if _is_for_decoded_cache(style, job):
        return PENDING
    mcus, arena.used = _place_window(picture, request, job, header), 0
    segments = reserve(arena, _SEGMENT_BYTES * picture.mcus)
    lookup = look_up_points(data, size, header, style.seek_points, arena)
    if overflowed(arena):
        return NEEDS_ROOM
    status, scan = open_scan(data, size, header, lookup.points, False, arena)
    if status != DONE:
        return status
    interval = max(lookup.points.interval, 1)
    if lookup.is_wanted:
        interval = keep_points(lookup, size, header, style.seek_points, style.seek_share)
    points = SeekPoints(lookup.points.address, interval)
    first_bit, last_bit = _list_segments(picture, scan_at(scan, 0), points, mcus, segments)
    picture.first_segment = fetch_add(address + _SEGMENTS_USED, picture.segments)
    copy_bytes(stage.segments + _SEGMENT_BYTES * picture.first_segment, segments, _SEGMENT_BYTES * picture.segments)
    _copy_bits(address, picture, scan_at(scan, 0), first_bit, last_bit)
    _copy_tables(stage, index, data, header)
    return DONE


@kernel
def stage_files(address: int, arena_address: int, index: int, claims: int) -> int:
    """For `Scratch.work_through`. Any number of threads may run this on one `STAGE`."""
    stage = _stage_at(address, 0)
    index = index if index >= 0 else fetch_add(claims, 1)
    while index < stage.count:
        request = _request_at(stage.requests, index)
        request.status = _stage_file(address, index, arena_at(arena_address, 0))
        fence()
        if request.status == NEEDS_ROOM:
            return index
        index = fetch_add(claims, 1)
    return FINISHED
