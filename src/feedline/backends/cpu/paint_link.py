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
    parts = [np.array(values, copy=None, ndmin=2) for values in (gain, bias, 0.0 if fill is None else fill)]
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


def _style(source: PictureSource, composition: Composition, spec: Spec, stored: float, caches: Caches) -> np.ndarray:
    op, mixer = source.op if isinstance(source.op, DecodeOp) else None, composition.mixer
    table = _fixed_style(
        source.item,
        source.dtype,
        None if mixer is None else limits_of(mixer.dtype),
        spec.dtype if spec.is_pixels else None,
        copies=composition.only_moves and source.dtype == spec.dtype == np.uint8,
        is_planar=spec.picture_layout == "CHW",
        streaming=bool(stored > STREAMING_BYTES),
        decoding=None if op is None else (op.colour, bool(op.draft), op.form),
    )
    if op is not None and caches.stores:
        table = table.copy()
        if "index" in caches.stores:
            table["seek_points"] = caches.stores["index"].address
            table["seek_share"] = caches.seek_share(source.jobs["encoded_size"])
        if "decoded" in caches.stores:
            table["decoded"] = caches.stores["decoded"].address
    return table


@functools.cache
def _fixed_style(
    item: int,
    source: np.dtype,
    mixed_levels: tuple[int, int] | None,
    pixel: np.dtype | None,
    *,
    copies: bool,
    is_planar: bool,
    streaming: bool,
    decoding: tuple[ImageType, bool, str] | None,
) -> np.ndarray:
    """Batches share it, so nothing may write to it. `pixel` is the target's type, unless it only has bytes moved."""
    table = np.zeros(1, tables.PASS)
    style, dtype = table[0], np.dtype(np.uint8) if pixel is None else pixel
    style["item"], style["copies"], style["streaming"] = item, copies, streaming
    if item == 1 or source.kind in "iu":
        style["rounded"], style["levels"] = True, limits_of(dtype if pixel is None else source)
    if mixed_levels is not None:
        style["mixed_levels"] = mixed_levels
    style["format"] = _FLOAT_FORMATS.get(dtype.name, tables.BYTES if dtype.itemsize == 1 else tables.SHORTS)
    style["limits"], style["interleaved"] = limits_of(dtype), not is_planar or pixel is None
    if decoding is not None:
        colour, style["draft"], form = decoding
        style["colour"], style["variant"] = (
            _COLOURS.get(colour, tables.AS_STORED),
            zlib.crc32(f"{form} {item}".encode()),
        )
    table.flags.writeable = False
    return table
