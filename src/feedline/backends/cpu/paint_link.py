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
from feedline.graph.pictures import Tone
from feedline.graph.spec import Spec
from feedline.plan.composition import Composition
from feedline.types import ImageType

_COLOURS = {ImageType.RGB: tables.RGB, ImageType.BGR: tables.BGR, ImageType.GRAY: tables.GREY}
_FLOAT_FORMATS = {"float16": tables.HALVES, "bfloat16": tables.BRAIN_FLOATS, "float32": tables.FLOATS}


def paint_link(source: PictureSource, composition: Composition, spec: Spec, stored: float, caches: Caches) -> Link:
    """`stored` is the bytes of the batch that it writes, or 0 if another link follows."""
    jobs, style = source.jobs, _style(source, composition, spec, stored, caches)
    jobs["style"], jobs["geometry"] = address_of(style), row_addresses(composition.geometries)
    tones, mixers = tones_of(composition, spec), composition.mixer and mixers_of(composition.mixer)
    jobs["out_channels"] = composition.channels * (1 if spec.is_pixels else spec.dtype.itemsize)
    jobs["tones"], jobs["mixer"] = row_addresses(tones), 0 if mixers is None else row_addresses(mixers)
    return Link(paint, jobs, (source, composition, style, tones, mixers))


def tones_of(composition: Composition, spec: Spec) -> np.ndarray:
    """Gain, bias and fill for each channel, with a row for each sample or one for all."""
    channels, fill, gain, bias = composition.channels, composition.fill, composition.tone.gain, composition.tone.bias
    most = int(channels.max()) if isinstance(channels, np.ndarray) else channels
    if not spec.is_pixels:  # its bytes pass for channels
        fill = None if fill is None else np.broadcast_to(fill, (len(fill), most)).copy().view(np.uint8)
        most *= spec.dtype.itemsize
    parts = [np.atleast_2d(values) for values in (gain, bias, 0.0 if fill is None else fill)]
    tones = np.zeros((max(map(len, parts)), most, 3), np.float32)
    for number, values in enumerate(parts):
        given = values.shape[1] if values.shape[1] > 1 else most  # appended channels have only a fill
        tones[:, :given, number] = values
    return tones


def mixers_of(mixer: Tone) -> np.ndarray:
    return np.ascontiguousarray(mixer.matrix, np.float32).reshape(-1, 3, 4)


@functools.cache
def limits_of(dtype: np.dtype) -> tuple[int, int]:
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 0)


@functools.cache
def _format(dtype: np.dtype) -> int:
    return _FLOAT_FORMATS.get(dtype.name, tables.BYTES if dtype.itemsize == 1 else tables.SHORTS)


def _style(source: PictureSource, composition: Composition, spec: Spec, stored: float, caches: Caches) -> np.ndarray:
    table = np.zeros(1, tables.PASS)
    style, dtype = table[0], spec.dtype if spec.is_pixels else np.dtype(np.uint8)
    style["item"] = source.item
    if source.item == 1 or source.dtype.kind in "iu":
        style["rounded"], style["levels"] = True, limits_of(source.dtype if spec.is_pixels else dtype)
    if composition.mixer is not None:
        style["mixed_levels"] = limits_of(composition.mixer.dtype)
    style["copies"] = composition.only_moves and source.dtype == spec.dtype == np.uint8
    style["format"] = _format(dtype)
    style["limits"], style["interleaved"] = limits_of(dtype), spec.picture_layout != "CHW" or not spec.is_pixels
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
