"""The route through a GPU's JPEG engines.

nvImageCodec may report success for a scan that ends early, and paint the rest grey. So it gets only files whose scans
have passed our own survey, which stored seek points prove. It decodes as stored; orientation and colours are ours.
"""

import numpy as np

from feedline.backends.cpu.jobs import job_at, pass_at
from feedline.backends.cpu.links import row_addresses
from feedline.backends.cpu.sample_planes import stored_window, upright_size, upright_view
from feedline.backends.cuda.device import Buffer
from feedline.backends.cuda.jpeg.colour import store_pixel
from feedline.backends.cuda.nvimagecodec import decoder_of
from feedline.backends.cuda.scalars import split
from feedline.backends.cuda.windows import Started, Windows
from feedline.codecs.jpeg.decoder import open_scan
from feedline.codecs.jpeg.header import header_at
from feedline.codecs.jpeg.seek import keep_points, look_up_points
from feedline.core.jit import inline, kernel
from feedline.core.memory import Record, address_of, fence, fetch_add, record_reader, record_type
from feedline.core.planes import DONE, NEEDS_ROOM, Planes, Window
from feedline.core.ragged import starts_of
from feedline.core.scratch import FINISHED, Scratch, arena_at, overflowed
from feedline.core.tasks import Claims, Steps, Task
from feedline.types import BGR

_PART = record_type(
    job=np.int64,
    status=np.int64,
    window=(np.int64, 4),  # upright at first, and then as stored
    # The upright window's bytes among the decoded ones, and its planes in the batch.
    **dict.fromkeys(("source", "row", "column", "target", "width", "pixels", "channels"), np.int64),
)
_part_at = record_reader(_PART)
_RGB, _FILES_PER_THREAD = 3, 16


def start_in_hardware(wanted: Windows, rows: np.ndarray) -> Steps[Started]:
    """Damaged files, and any that the engines refuse, are left to the host."""
    device, source, parts = wanted.device, wanted.source, (yield from _prepare(wanted, rows))
    assert source.images is not None and source.op is not None
    is_sound = parts["status"] == DONE
    rows, parts = rows[is_sound], parts[is_sound]
    if len(rows) == 0:
        return Started(rows)
    decoded, starts = device.empty(_RGB * int(parts["pixels"].sum()), np.uint8), starts_of(_RGB * parts["pixels"])
    files = [source.images.files[row] for row in rows.tolist()]
    taken = decoder_of(device).decode(device, files, parts["window"], decoded, starts.tolist())
    parts["source"] += starts
    if taken.any():
        table, is_bgr = device.upload(parts[taken]), int(source.op.colour is BGR)
        device.launch(
            _arrange, int(taken.sum()), int(parts["pixels"].max()), table, decoded, is_bgr, wanted.images.values
        )
    return Started(rows[taken])


def _prepare(wanted: Windows, rows: np.ndarray) -> Steps[np.ndarray]:
    link, parts, claims = wanted.link(), np.zeros(len(rows), _PART), Claims(len(rows))
    jobs, images = link.jobs[rows], wanted.images.only(rows)
    parts["job"], parts["window"], parts["target"] = row_addresses(jobs), wanted.corners[rows], images.starts
    parts["width"], parts["pixels"], parts["channels"] = images.width, images.pixels, images.channels

    def work(scratch: Scratch) -> None:
        scratch.work_through(vet_files, address_of(parts), len(parts), claims=claims.address)

    yield Task(work, claims, _FILES_PER_THREAD)
    return parts


@inline
def _survey(job: Record, arena: Record) -> int:
    style, header, arena.used = pass_at(job.style, 0), header_at(job.header, 0), 0
    lookup = look_up_points(job.encoded, job.encoded_size, header, style.seek_points, arena)
    if overflowed(arena):
        return NEEDS_ROOM
    if lookup.points.interval > 0:
        return DONE
    status, _ = open_scan(job.encoded, job.encoded_size, header, lookup.points, False, arena)
    if status == DONE and lookup.is_wanted:
        keep_points(lookup, job.encoded_size, header, style.seek_points, style.seek_share)
    return status


@inline
def _turn(part: Record, job: Record) -> None:
    corners, (height, width) = part.window, upright_size(job)
    stored = stored_window(Window(corners[0], corners[1], corners[2], corners[3]), job.orientation, height, width)
    decoded = Planes(0, _RGB * (stored.right - stored.left), 1)
    view = upright_view(decoded, _RGB, job.orientation, corners[1] - corners[0], part.width)
    part.source, part.row, part.column = view.origin, view.row, view.column
    corners[0], corners[1], corners[2], corners[3] = stored.top, stored.bottom, stored.left, stored.right


@kernel
def vet_files(parts: int, count: int, arena: int, index: int, claims: int) -> int:
    """For `Scratch.work_through`."""
    index = index if index >= 0 else fetch_add(claims, 1)
    while index < count:
        part = _part_at(parts, index)
        part.status = _survey(job_at(part.job, 0), arena_at(arena, 0))
        if part.status == NEEDS_ROOM:
            return index
        _turn(part, job_at(part.job, 0))
        fence()
        index = fetch_add(claims, 1)
    return FINISHED


def _arrange(sample: int, item: int, parts: Buffer, decoded: Buffer, is_bgr: int, target: Buffer) -> None:
    part = parts[sample]
    if item < part["pixels"]:
        y, x = split(item, part["width"])
        at = part["source"] + y * part["row"] + x * part["column"]
        rgb = np.int64(decoded[at]), np.int64(decoded[at + 1]), np.int64(decoded[at + 2])
        store_pixel(target, part["target"] + item, part["pixels"], part["channels"], is_bgr, rgb)
