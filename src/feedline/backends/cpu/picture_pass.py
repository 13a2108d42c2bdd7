"""Fill in the picture kernel's tables for a batch, and have the workers run it."""

import functools
import zlib

import numpy as np

from feedline.backends.cpu import jobs as tables
from feedline.backends.cpu.paint import FINISHED, paint
from feedline.backends.cpu.picture_source import PictureSource
from feedline.caches.budget import Caches
from feedline.codecs.images import explain
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples
from feedline.core.memory import address_of
from feedline.core.planes import CUT_SHORT, TRUNCATED
from feedline.core.ragged import Batch, Ragged
from feedline.core.scratch import Scratch
from feedline.core.tasks import Claims, Steps, Task
from feedline.graph.inputs import DecodeOp
from feedline.graph.spec import Spec, in_layout
from feedline.plan.composition import Composition
from feedline.types import ImageType

_COLOURS = {ImageType.RGB: tables.RGB, ImageType.BGR: tables.BGR, ImageType.GRAY: tables.GREY}
_FLOAT_FORMATS = {"float16": tables.HALVES, "bfloat16": tables.BRAIN_FLOATS, "float32": tables.FLOATS}
_STREAMING_BYTES = 8 << 20
_PIXELS_PER_THREAD = 100_000


def run_pass(
    source: PictureSource, composition: Composition, spec: Spec, caches: Caches, pool: BufferPool
) -> Steps[tuple[Batch, int]]:
    """Returns the batch, and how many of its samples our JPEG decoder did not take."""
    jobs = source.jobs
    tones = _set_tones(jobs, composition, spec)
    mixers = _set_mixers(jobs, composition)
    output = _allocate(jobs, composition, spec, pool)
    style = _style(source, composition, spec, output, caches)
    style_address, claims = address_of(style), Claims(len(jobs))

    def paint_all(scratch: Scratch) -> None:
        _paint(style_address, scratch, -1, claims.address)

    yield Task(paint_all, claims, _PIXELS_PER_THREAD // int(jobs["height"][0] * jobs["width"][0]) + 1)
    slow_decodes = 0
    if np.count_nonzero(jobs["status"]):
        slow_decodes = yield from _finish_with_libraries(source, style_address)
    del tones, mixers, style  # the kernel held only their addresses
    if spec.picture_layout == "CHW" and not spec.is_pixels:
        samples = [np.moveaxis(sample.reshape(*sample.shape[1:], -1), -1, 0) for sample in output]
        output = np.stack(samples) if spec.is_fixed else Ragged.from_arrays(samples)
    return output, slow_decodes


def _paint(style: int, scratch: Scratch, index: int, claims: int) -> None:
    while (index := paint(style, scratch.address, index, claims)) != FINISHED:
        scratch.grow()


def _finish_with_libraries(source: PictureSource, style: int) -> Steps[int]:
    """One picture at a time for each thread, since a batch of them, decoded whole, might not fit in memory."""
    jobs, images = source.jobs, source.images
    assert images is not None
    reasons = dict.fromkeys(np.flatnonzero(jobs["status"] == CUT_SHORT).tolist(), TRUNCATED)
    rows = [row for row in np.flatnonzero(jobs["status"]).tolist() if row not in reasons]
    claims = Claims(len(rows))

    def decode_and_paint(scratch: Scratch) -> None:
        for number in claims:
            row = rows[number]
            job = jobs[row]
            try:
                pixels = images.decode(row)
                if pixels.shape != (job["height"], job["width"], job["channels"]):
                    raise ValueError("its headers disagree about its size")
            except Exception as error:
                reasons[row] = explain(error)
                continue
            job["source"], job["pixels"] = tables.PIXELS, address_of(pixels)
            job["row_stride"], job["column_stride"], job["channel_stride"] = pixels.strides
            _paint(style, scratch, row, 0)

    yield Task(decode_and_paint, claims)
    if reasons:
        raise BadSamples(reasons)
    return len(rows)


def _set_tones(jobs: np.ndarray, composition: Composition, spec: Spec) -> np.ndarray:
    channels, (_, gain, bias, _), fill = composition.channels, composition.tone, composition.fill
    most = int(channels.max()) if isinstance(channels, np.ndarray) else channels
    if not spec.is_pixels:  # its bytes pass for channels
        fill = None if fill is None else np.broadcast_to(fill, (len(fill), most)).copy().view(np.uint8)
        channels, most = channels * spec.dtype.itemsize, most * spec.dtype.itemsize
    parts = [np.atleast_2d(values) for values in (gain, bias, 0.0 if fill is None else fill)]
    tones = np.zeros((max(map(len, parts)), most, 3), np.float32)
    for number, values in enumerate(parts):
        tones[:, : values.shape[1] if values.shape[1] > 1 else most, number] = (
            values  # appended channels have only a fill
        )
    jobs["out_channels"] = channels
    jobs["tones"] = address_of(tones) + (np.arange(len(tones)) * tones.strides[0] if len(tones) > 1 else 0)
    return tones


def _set_mixers(jobs: np.ndarray, composition: Composition) -> np.ndarray | None:
    if composition.mixer is None:
        return None
    mixers = np.ascontiguousarray(np.broadcast_to(np.asarray(composition.mixer.matrix), (len(jobs), 3, 4)), np.float32)
    jobs["mixer"] = address_of(mixers) + np.arange(len(jobs)) * mixers.strides[0]
    return mixers


def _allocate(jobs: np.ndarray, composition: Composition, spec: Spec, pool: BufferPool) -> Batch:
    count = len(jobs)
    if spec.is_fixed:
        for made, fixed in zip((*composition.size, composition.channels), spec.picture_shape(), strict=True):
            assert not np.count_nonzero(made != fixed), "the kernel would write outside the batch"
        dense = pool.take((count, *spec.shape), spec.dtype)  # type: ignore[arg-type]
        start = address_of(dense)
        jobs["target"] = np.arange(start, start + dense.nbytes, dense.nbytes // count)
        return dense
    shapes = np.empty((count, len(spec.shape)), np.int64)
    for axis, extents in enumerate(in_layout(spec.picture_layout, *composition.size, composition.channels)):
        shapes[:, axis] = extents
    ragged = Ragged(pool.take((int(shapes.prod(axis=1).sum()),), spec.dtype), shapes)
    jobs["target"] = ragged.offsets[:-1] * spec.dtype.itemsize + address_of(ragged.values)
    return ragged


@functools.cache
def _limits(dtype: np.dtype) -> tuple[int, int]:
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 0)


@functools.cache
def _format(dtype: np.dtype) -> int:
    return _FLOAT_FORMATS.get(dtype.name, tables.BYTES if dtype.itemsize == 1 else tables.SHORTS)


def _style(source: PictureSource, composition: Composition, spec: Spec, output: Batch, caches: Caches) -> np.ndarray:
    table = np.zeros(1, tables.PASS)
    style, dtype = table[0], spec.dtype if spec.is_pixels else np.dtype(np.uint8)
    style["count"], style["jobs"], style["item"] = len(source.jobs), address_of(source.jobs), source.item
    style["geometries"] = composition.table
    if source.item == 1 or source.dtype.kind in "iu":
        style["rounded"], style["levels"] = True, _limits(source.dtype if spec.is_pixels else dtype)
    if composition.mixer is not None:
        style["mixed_levels"] = _limits(composition.mixer.dtype)
    style["format"] = _format(dtype)
    style["limits"], style["interleaved"] = _limits(dtype), spec.picture_layout != "CHW" or not spec.is_pixels
    style["streaming"] = (output.values if isinstance(output, Ragged) else output).nbytes > _STREAMING_BYTES
    if isinstance(op := source.op, DecodeOp):
        style["colour"], style["draft"] = _COLOURS.get(op.colour, tables.AS_STORED), op.draft
        style["variant"] = zlib.crc32(f"{op.form} {source.item}".encode())
        if "index" in caches.stores:
            style["seek_points"] = caches.stores["index"].address
            style["seek_share"] = caches.seek_share(source.jobs["encoded_size"])
        if "decoded" in caches.stores:
            style["decoded"] = caches.stores["decoded"].address
    return table
