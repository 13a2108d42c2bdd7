"""From each kind of stage to the kernel that runs it, and that kernel's jobs."""

from typing import Any

import numpy as np

from feedline.backends.cpu.formula_link import formula_link
from feedline.backends.cpu.links import STREAMING_BYTES, Link, picture_addresses, pixels_of, row_addresses
from feedline.backends.cpu.moving import MOVE, move
from feedline.backends.cpu.pasting import PASTE, RECTANGLE, paste
from feedline.backends.cpu.recompressing import RECOMPRESS, recompress
from feedline.backends.cpu.tables import LOOKUP, equalise, look_up
from feedline.codecs.pillow import MAX_PIXELS
from feedline.core.errors import refuse
from feedline.core.memory import address_of
from feedline.formulas.pixels import Format
from feedline.graph.stages import (
    Equalise,
    Formula,
    Lookup,
    Map,
    Paste,
    Patch,
    Picture,
    Recompress,
    Size,
    Stage,
    size_after,
)
from feedline.plan.composition import Composition


def _is_large(size: Size, form: Format) -> bool:
    return np.dot(*size) * form.pixel_bytes * form.planes > STREAMING_BYTES


def _lookup_jobs(source: Picture) -> np.ndarray:
    jobs, form = np.zeros(len(source.height), LOOKUP), source.form
    jobs["pixels"], jobs["woven"], jobs["planes"] = source.height * source.width, form.pixel_bytes, form.planes
    return jobs


def _lookup_link(stage: Lookup, source: Picture) -> Link:
    jobs, tables = _lookup_jobs(source), np.ascontiguousarray(stage.tables)
    jobs["table"], jobs["item"] = row_addresses(tables), tables.itemsize
    return Link(look_up, jobs, tables)


def _recompress_link(stage: Recompress, source: Picture) -> Link:
    jobs = np.zeros(len(source.height), RECOMPRESS)
    jobs["height"], jobs["width"], jobs["quality"] = *source.size, stage.quality
    jobs["channels"], jobs["planar"] = source.form.channels, source.form.planar
    return Link(recompress, jobs)


def clipped(start: Any, length: Any, origin: Any, room: Any, source_room: Any) -> tuple[Any, Any, Any]:
    """The part of a run that lies in both pictures: its start, its length, and its start in the source."""
    first = np.maximum(np.maximum(start, 0), start - origin)
    last = np.minimum(np.minimum(start + length, room), start - origin + source_room)
    is_shown = last > first
    return (
        np.where(is_shown, first, 0),
        np.where(is_shown, last - first, 0),
        np.where(is_shown, origin + first - start, 0),
    )


def _set_rectangles(rectangles: np.ndarray, patch: Patch, target: Picture) -> Any:
    """Returns what must be kept alive."""
    shows, pixel = patch.shows, target.form.pixel_bytes
    room = shows.size if isinstance(shows, Picture) else (np.inf, np.inf)
    top, rows, from_top = clipped(patch.top, patch.height, patch.from_top, target.height, room[0])
    left, columns, from_left = clipped(patch.left, patch.width, patch.from_left, target.width, room[1])
    rectangles["top"], rectangles["rows"] = top, rows
    rectangles["left"], rectangles["length"] = left * pixel, columns * pixel
    if isinstance(shows, Picture):
        assert shows.form[:3] == target.form[:3], "the operator checks this"
        corners = (from_top * shows.width + from_left) * pixel
        rectangles["source"] = picture_addresses(shows) + corners.astype(np.int64)
        rectangles["source_row"], rectangles["source_plane"] = shows.width * pixel, shows.height * shows.width * pixel
        return shows
    colours = pixels_of(shows, target)
    rectangles["source"], rectangles["source_plane"], rectangles["colour"] = row_addresses(colours), pixel, pixel
    return colours


def _paste_link(stage: Paste, source: Picture) -> Link:
    count, form = len(source.height), source.form
    jobs, rectangles = np.zeros(count, PASTE), np.zeros((count, len(stage.patches)), RECTANGLE)
    owners = [_set_rectangles(column, patch, source) for column, patch in zip(rectangles.T, stage.patches, strict=True)]
    jobs["row"], jobs["planes"], jobs["count"] = source.width * form.pixel_bytes, form.planes, len(stage.patches)
    jobs["height"], jobs["is_large"] = source.height, _is_large(source.size, form)
    jobs["rectangles"] = address_of(rectangles) + np.arange(count) * rectangles.strides[0]
    return Link(paste, jobs, (rectangles, owners))


def move_link(composition: Composition, source: Picture) -> Link:
    jobs = np.zeros(len(source.height), MOVE)
    fill = pixels_of(0 if composition.fill is None else composition.fill, source)
    jobs["geometry"], jobs["fill"] = row_addresses(composition.geometries), row_addresses(fill)
    jobs["height"], jobs["width"] = source.size
    jobs["pixel"], jobs["planes"] = source.form.pixel_bytes, source.form.planes
    jobs["is_large"] = _is_large(composition.size, source.form)
    return Link(move, jobs, (composition, fill))


def picture_after(stage: Formula | Map, source: Picture) -> Picture:
    """Its size, checked; not its format."""
    if stage.size is None:
        return source
    target = Picture(*size_after(stage, source.size), source.form)
    fits = (target.height >= 1) & (target.width >= 1) & (target.height * target.width <= MAX_PIXELS)
    refuse(~fits, f"a size of {{}}×{{}} is not 1 to {MAX_PIXELS:,} pixels", target.width, target.height)
    return target


def stage_link(stage: Stage, source: Picture, keys: Any, planar: bool | None = None) -> tuple[Link, Picture]:
    """And the pictures that it gives."""
    if isinstance(stage, Formula | Map):
        target = picture_after(stage, source)
        link, form = formula_link(stage.as_formula() if isinstance(stage, Map) else stage, source, target, keys, planar)
        return link, target._replace(form=form)
    if isinstance(stage, Lookup):
        return _lookup_link(stage, source), source._replace(form=source.form._replace(dtype=stage.tables.dtype))
    if isinstance(stage, Equalise):
        return Link(equalise, _lookup_jobs(source)), source
    if isinstance(stage, Recompress):
        return _recompress_link(stage, source), source
    assert isinstance(stage, Paste)
    return _paste_link(stage, source), source
