"""Fill in the picture kernel's tables for a batch, and have the workers run it."""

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
from feedline.core.planes import CUT_SHORT
from feedline.core.ragged import Batch, Ragged
from feedline.core.scratch import Scratch
from feedline.core.tasks import Claims, Steps, Task
from feedline.graph.inputs import DecodeOp
from feedline.graph.spec import Spec, in_layout
from feedline.plan.composition import Composition
from feedline.types import ImageType, InterpType

_FILTERS = {
    InterpType.INTERP_NN: tables.NEAREST,
    InterpType.INTERP_LINEAR: tables.LINEAR,
    InterpType.INTERP_TRIANGULAR: tables.LINEAR,
    InterpType.INTERP_CUBIC: tables.CUBIC,
    InterpType.INTERP_LANCZOS3: tables.LANCZOS,
}
_COLOURS = {ImageType.RGB: tables.RGB, ImageType.BGR: tables.BGR, ImageType.GRAY: tables.GREY}
_FLOAT_FORMATS = {"float16": tables.HALVES, "bfloat16": tables.BRAIN_FLOATS, "float32": tables.FLOATS}
_MAPPED_FIELDS = ("low", "extent", "step", "scale", "shift", "before", "count", "first", "direction", "length")
_STREAMING_BYTES = 8 << 20
_PIXELS_PER_THREAD = 100_000


def run_pass(
    source: PictureSource, composition: Composition, spec: Spec, caches: Caches, pool: BufferPool
) -> Steps[tuple[Batch, int]]:
    """Returns the batch, and how many of its samples Pillow decoded."""
    jobs = source.jobs
    _set_geometry(jobs, composition)
    tones = _set_tones(jobs, composition, spec)
    output = _allocate(jobs, composition, spec, pool)
    style = _style(source, composition, spec, output, caches)
    style_address, claims = address_of(style), Claims(len(jobs))

    def paint_all(scratch: Scratch) -> None:
        _paint(style_address, scratch, -1, claims.address)

    yield Task(paint_all, claims, _PIXELS_PER_THREAD // int(jobs["height"][0] * jobs["width"][0]) + 1)
    slow_decodes = 0
    if np.count_nonzero(jobs["status"]):
        slow_decodes = yield from _finish_with_pillow(source, style_address)
    del tones, style  # the kernel held only their addresses
    if spec.picture_layout == "CHW" and not spec.is_pixels:
        samples = [np.moveaxis(sample.reshape(*sample.shape[1:], -1), -1, 0) for sample in output]
        output = np.stack(samples) if spec.is_fixed else Ragged.from_arrays(samples)
    return output, slow_decodes


def _paint(style: int, scratch: Scratch, index: int, claims: int) -> None:
    while (index := paint(style, scratch.address, index, claims)) != FINISHED:
        scratch.grow()


def _finish_with_pillow(source: PictureSource, style: int) -> Steps[int]:
    """One picture at a time for each thread, since a batch of them, decoded whole, might not fit in memory."""
    jobs, images = source.jobs, source.images
    assert images is not None
    reasons = {row: "it is truncated: its data ends before its last rows" for row in np.flatnonzero(jobs["status"] == CUT_SHORT).tolist()}
    rows = [row for row in np.flatnonzero(jobs["status"]).tolist() if row not in reasons]
    claims = Claims(len(rows))

    def decode_and_paint(scratch: Scratch) -> None:
        for number in claims:
            row = rows[number]
            job = jobs[row]
            try:
                pixels = (images.opened.pop(row, None) or images.open(row)).pixels()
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


def _set_geometry(jobs: np.ndarray, composition: Composition) -> None:
    jobs["down_first"] = composition.down_first
    for name, axis in (("rows", composition.rows), ("columns", composition.columns)):
        table = jobs[name]
        for field in _MAPPED_FIELDS:
            table[field] = getattr(axis, field)
        if (kinds := composition.filter) is not None:
            table["filter"] = np.where(axis.scale > 1, _FILTERS[kinds.shrinking], _FILTERS[kinds.growing])
            table["antialias"] = kinds.antialias


def _set_tones(jobs: np.ndarray, composition: Composition, spec: Spec) -> np.ndarray:
    gain, bias, fill = composition.tone.gain, composition.tone.bias, composition.fill
    jobs["out_channels"], most = composition.channels, int(np.max(composition.channels))
    if not spec.is_pixels:
        jobs["out_channels"], fill = jobs["channels"], np.broadcast_to(fill, (len(fill), most)).copy().view(np.uint8)
        most *= spec.dtype.itemsize
    rows = max(np.shape(values)[0] if np.ndim(values) else 1 for values in (gain, bias, fill))
    tones = np.zeros((rows, most, 3), np.float32)
    for part, values in enumerate((gain, bias, fill)):
        given = np.shape(values)[-1] if np.ndim(values) else 1
        tones[:, : given if given > 1 else most, part] = values  # appended channels have only a fill
    jobs["tones"] = address_of(tones) + (np.arange(rows) * tones.strides[0] if rows > 1 else 0)
    return tones


def _allocate(jobs: np.ndarray, composition: Composition, spec: Spec, pool: BufferPool) -> Batch:
    count = len(jobs)
    shapes = np.empty((count, len(spec.shape)), np.int64)
    for axis, extents in enumerate(in_layout(spec.picture_layout, *composition.size, composition.channels)):
        shapes[:, axis] = extents
        assert spec.shape[axis] is None or np.all(extents == spec.shape[axis]), "an operator misstated its size"
    if spec.is_fixed:
        dense = pool.take((count, *shapes[0].tolist()), spec.dtype)
        jobs["target"] = np.arange(count) * (dense.nbytes // count) + address_of(dense)
        return dense
    ragged = Ragged(pool.take((int(shapes.prod(axis=1).sum()),), spec.dtype), shapes)
    jobs["target"] = ragged.offsets[:-1] * spec.dtype.itemsize + address_of(ragged.values)
    return ragged


def _limits(dtype: np.dtype) -> tuple[int, int]:
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 0)


def _style(source: PictureSource, composition: Composition, spec: Spec, output: Batch, caches: Caches) -> np.ndarray:
    table = np.zeros(1, tables.PASS)
    style, dtype = table[0], spec.dtype if spec.is_pixels else np.dtype(np.uint8)
    style["count"], style["jobs"], style["item"] = len(source.jobs), address_of(source.jobs), source.item
    if composition.filter is not None and spec.is_pixels and source.dtype.kind in "iu":
        style["rounded"], style["levels"] = True, _limits(source.dtype)
    style["format"] = _FLOAT_FORMATS.get(dtype.name, tables.BYTES if dtype.itemsize == 1 else tables.SHORTS)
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
