"""Take a batch's baseline JPEGs through the host's staging and the device's kernels."""

from typing import NamedTuple

import numpy as np

from feedline.backends.cpu.links import row_addresses
from feedline.backends.cuda.device import Buffer, Device
from feedline.backends.cuda.jpeg.colour import finish_pixels
from feedline.backends.cuda.jpeg.huffman import LOOKUP_ENTRIES, clear, fill_lookups, read_segment
from feedline.backends.cuda.jpeg.idct import transform_blocks
from feedline.backends.cuda.jpeg.records import CODE_LIST_BYTES, CODE_LISTS, PICTURE, SEGMENT
from feedline.backends.cuda.jpeg.staging import REQUEST, STAGE, most_segments, most_words, stage_files
from feedline.backends.cuda.windows import Started, Windows
from feedline.codecs.jpeg.huffman import BLOCK
from feedline.core.memory import address_of
from feedline.core.planes import DONE
from feedline.core.ragged import starts_of
from feedline.core.scratch import Scratch
from feedline.core.tasks import Claims, Steps, Task
from feedline.types import BGR

_FILES_PER_THREAD = 4
_PIXELS_PER_THREAD = 4  # so that loading a picture's record is a small part of the work


class _Staged(NamedTuple):
    rows: np.ndarray
    pictures: np.ndarray
    code_lists: np.ndarray
    multipliers: np.ndarray
    segments: np.ndarray
    words: np.ndarray


def start_jpegs(wanted: Windows, rows: np.ndarray) -> Steps[Started]:
    """Damaged files are left to the host, which knows what to do with them, and so are the decoded cache's."""
    staged = yield from _stage(wanted, rows)
    if len(staged.rows) == 0:
        return Started(staged.rows)
    is_bgr = wanted.source.op is not None and wanted.source.op.colour is BGR
    return Started(staged.rows, _launch(wanted.device, staged, is_bgr, wanted.images.values))


def _stage(wanted: Windows, rows: np.ndarray) -> Steps[_Staged]:
    link, count, images = wanted.link(), len(rows), wanted.images.only(rows)
    jobs, requests, pictures = link.jobs[rows], np.empty(count, REQUEST), np.empty(count, PICTURE)
    requests["job"], requests["top"], requests["left"] = row_addresses(jobs), *wanted.corners[rows, ::2].T
    pictures["height"], pictures["width"] = images.size
    pictures["channels"], pictures["target"] = images.channels, images.starts
    code_lists = np.zeros((count, CODE_LISTS * CODE_LIST_BYTES), np.uint8)
    multipliers = np.zeros((count, 3 * BLOCK), np.uint16)
    words = wanted.pool.take((most_words(jobs["encoded_size"]),), np.uint32)
    segments = wanted.pool.take((most_segments(pictures),), SEGMENT)
    tables = map(address_of, (requests, pictures, code_lists, multipliers))
    stage, claims = np.array([(count, *tables, address_of(words), 0, address_of(segments), 0)], STAGE), Claims(count)

    def work(scratch: Scratch) -> None:
        scratch.work_through(stage_files, address_of(stage), claims=claims.address)

    yield Task(work, claims, _FILES_PER_THREAD)
    taken = requests["status"] == DONE
    used = segments[: stage["segments_used"][0]], words[: stage["words_used"][0]]
    return _Staged(rows[taken], pictures[taken], code_lists[taken].ravel(), multipliers[taken].ravel(), *used)


def _threads_for(items: np.ndarray) -> int:
    """Each loops over its picture's items. As many as the largest has would leave most idle beside one huge picture."""
    return -(-int(items.sum()) // len(items))


def _launch(device: Device, staged: _Staged, is_bgr: bool, pixels: Buffer) -> Buffer:
    """Returns a flag for each picture, which is set if the host must decode it after all."""
    table, count = staged.pictures, len(staged.pictures)
    table["first_block"] = starts_of(table["blocks"])
    pictures, code_lists, multipliers, segments, words = map(device.upload, staged[1:])
    failures, values = device.upload(np.zeros(count, np.uint8)), BLOCK * int(table["blocks"].sum())
    lookups = device.empty(count * LOOKUP_ENTRIES, np.uint16)
    coefficients, samples = device.empty(values, np.int16), device.empty(values, np.uint8)
    wide_coefficients, wide_samples = device.view(coefficients, np.int64), device.view(samples, np.int64)

    device.launch(clear, 1, values // 4, wide_coefficients)
    device.launch(fill_lookups, count, LOOKUP_ENTRIES, code_lists, lookups)
    tables, threads = (code_lists, lookups, multipliers), int(table["segments"].max())
    device.launch(read_segment, count, threads, pictures, segments, words, tables, coefficients, failures)
    threads = _threads_for(table["blocks"])
    device.launch(transform_blocks, count, threads, threads, pictures, wide_coefficients, wide_samples, failures)
    threads = -(-_threads_for(table["height"] * table["width"]) // _PIXELS_PER_THREAD)
    device.launch(finish_pixels, count, threads, threads, pictures, samples, int(is_bgr), pixels)
    return failures
