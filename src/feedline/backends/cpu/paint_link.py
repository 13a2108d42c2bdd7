"""Fill in the paint kernel's tables for a batch."""

import functools
import zlib

import numpy as np

from feedline.backends.cpu import jobs as tables
from feedline.backends.cpu.links import STREAMING_BYTES, Link, row_addresses
from feedline.backends.cpu.paint import paint
from feedline.backends.cpu.picture_source import PictureSource
from feedline.caches.budget import Caches
from feedline.core.memory import address_of
from feedline.graph.inputs import DecodeOp
from feedline.graph.spec import Spec
from feedline.plan.composition import Composition
from feedline.types import ImageType

_COLOURS = {ImageType.RGB: tables.RGB, ImageType.BGR: tables.BGR, ImageType.GRAY: tables.GREY}
_FLOAT_FORMATS = {"float16": tables.HALVES, "bfloat16": tables.BRAIN_FLOATS, "float32": tables.FLOATS}


def paint_link(source: PictureSource, composition: Composition, spec: Spec, stored: float, caches: Caches) -> Link:
    """`stored` is the bytes of the batch that it writes, or 0 if another link follows."""
    jobs, style = source.jobs, _style(source, composition, spec, stored, caches)
    jobs["style"], jobs["geometry"] = address_of(style), row_addresses(composition.geometries)
    owner = source, composition, style, _set_tones(jobs, composition, spec), _set_mixers(jobs, composition)
    return Link(paint, jobs, owner)


def _set_tones(jobs: np.ndarray, composition: Composition, spec: Spec) -> np.ndarray:
    channels, fill, gain, bias = composition.channels, composition.fill, composition.tone.gain, composition.tone.bias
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
    jobs["tones"] = row_addresses(tones)
    return tones


def _set_mixers(jobs: np.ndarray, composition: Composition) -> np.ndarray | None:
    if composition.mixer is None:
        return None
    mixers = np.ascontiguousarray(np.broadcast_to(np.asarray(composition.mixer.matrix), (len(jobs), 3, 4)), np.float32)
    jobs["mixer"] = row_addresses(mixers)
    return mixers


@functools.cache
def _limits(dtype: np.dtype) -> tuple[int, int]:
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 0)


@functools.cache
def _format(dtype: np.dtype) -> int:
    return _FLOAT_FORMATS.get(dtype.name, tables.BYTES if dtype.itemsize == 1 else tables.SHORTS)


def _style(source: PictureSource, composition: Composition, spec: Spec, stored: float, caches: Caches) -> np.ndarray:
    table = np.zeros(1, tables.PASS)
    style, dtype = table[0], spec.dtype if spec.is_pixels else np.dtype(np.uint8)
    style["item"] = source.item
    if source.item == 1 or source.dtype.kind in "iu":
        style["rounded"], style["levels"] = True, _limits(source.dtype if spec.is_pixels else dtype)
    if composition.mixer is not None:
        style["mixed_levels"] = _limits(composition.mixer.dtype)
    style["copies"] = composition.only_moves and source.dtype == spec.dtype == np.uint8
    style["format"] = _format(dtype)
    style["limits"], style["interleaved"] = _limits(dtype), spec.picture_layout != "CHW" or not spec.is_pixels
    style["streaming"] = stored > STREAMING_BYTES
    if isinstance(op := source.op, DecodeOp):
        style["colour"], style["draft"] = _COLOURS.get(op.colour, tables.AS_STORED), op.draft
        style["variant"] = zlib.crc32(f"{op.form} {source.item}".encode())
        if "index" in caches.stores:
            style["seek_points"] = caches.stores["index"].address
            style["seek_share"] = caches.seek_share(source.jobs["encoded_size"])
        if "decoded" in caches.stores:
            style["decoded"] = caches.stores["decoded"].address
    return table
