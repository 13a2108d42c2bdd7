"""Queue a pass's kernels for one batch. Each takes all the samples that it applies to in one launch."""

from typing import Any

import numpy as np

from feedline.backends.cpu.picture_source import PictureSource
from feedline.backends.cpu.stage_links import picture_after
from feedline.backends.cuda.balance import Balance
from feedline.backends.cuda.batches import Images, OnDevice, of_rows
from feedline.backends.cuda.copying import copy, pasted
from feedline.backends.cuda.decoding import decode
from feedline.backends.cuda.device import Device
from feedline.backends.cuda.formulas import computed
from feedline.backends.cuda.hardware import start_in_hardware
from feedline.backends.cuda.jpeg.route import start_jpegs
from feedline.backends.cuda.painting import painted
from feedline.backends.cuda.recompressing import recompressed
from feedline.backends.cuda.tables import equalised, looked_up
from feedline.backends.cuda.taps import taps_of
from feedline.caches.budget import Caches
from feedline.core.buffers import BufferPool
from feedline.core.ragged import Batch, starts_of
from feedline.core.tasks import Steps
from feedline.graph.inputs import DecodeOp
from feedline.graph.spec import Spec, in_layout
from feedline.graph.stages import Equalise, Formula, Lookup, Map, Paste, Picture, Shuffled, Size, Stage, format_of, only
from feedline.plan.composition import Composition
from feedline.plan.planner import Segment


class DevicePass:
    _images: Images

    def __init__(self, device: Device, count: int, caches: Caches, pool: BufferPool, balance: Balance | None) -> None:
        self._device, self._all = device, np.arange(count)
        self._decoding = caches, pool, balance
        self._owns_images, self.slow_decodes = False, 0

    @property
    def size(self) -> Size:
        return Size(*(length.astype(np.float64) for length in self._images.size))

    @property
    def channels(self) -> np.ndarray:
        return self._images.channels

    def read(self, first: Segment, batch: Batch | OnDevice) -> None:
        self._images, self._owns_images = (
            Images.of(OnDevice.of(self._device, batch), first.source.spec),
            not isinstance(batch, OnDevice),
        )

    def _rows(self, where: Any) -> np.ndarray:
        return self._all if where is None else np.flatnonzero(np.broadcast_to(where, self._all.shape))

    def _keep(self, rows: np.ndarray, made: Images) -> None:
        """In place of those rows."""
        old, device = self._images, self._device
        if len(rows) == len(self._all):
            self._images, self._owns_images = made, True
            return
        if not (self._owns_images and np.array_equal(old.only(rows).size, made.size)):
            sizes, rest = np.array(old.size), np.delete(self._all, rows)
            sizes[:, rows] = made.size
            self._images, self._owns_images = Images.empty(device, Size(*sizes), *old[4:]), True
            copy(device, self._images.only(rest), old.only(rest))
        copy(device, self._images.only(rows), made)

    def decode(self, source: PictureSource, composition: Composition, spec: Spec, is_last: bool) -> Steps[None]:
        taps = taps_of(composition, self._all)
        route = start_in_hardware if isinstance(source.op, DecodeOp) and source.op.hardware else start_jpegs
        values, self.slow_decodes = yield from decode(self._device, source, taps.windows, *self._decoding, route)
        (top, bottom, left, right), channels = taps.windows.T, of_rows(source.channels, self._all).astype(np.int64)
        starts = starts_of((bottom - top) * (right - left) * channels)
        windows = Images(values, starts, bottom - top, right - left, channels, source.dtype, True)
        self._images = painted(self._device, windows, (top, left), taps, composition, self._all, spec)
        self._owns_images = True

    def warp(self, segment: Segment, composition: Composition, where: Any, is_last: bool) -> None:
        if len(rows := self._rows(where)):
            taps, spec = taps_of(composition, rows), segment.output.spec
            self._keep(rows, painted(self._device, self._images.only(rows), (0, 0), taps, composition, rows, spec))

    def stage(self, stage: Stage, spec: Spec, keys: Any = 0, planar: bool | None = None) -> None:
        """`spec` is that of its operation's input."""
        if isinstance(stage, Shuffled):
            for turn in stage.order.T:
                for number, part in enumerate(stage.stages):
                    self.stage(only(only(part, turn == number), stage.where), spec, keys)
        elif len(rows := self._rows(stage.where)):
            self._keep(rows, self._staged(stage, Picture(*self.size, format_of(spec)), rows, keys, planar))

    def _staged(self, stage: Any, whole: Picture, rows: np.ndarray, keys: Any, planar: bool | None) -> Images:
        device, source = self._device, self._images.only(rows)
        if isinstance(stage, Formula | Map):
            formula = stage.as_formula() if isinstance(stage, Map) else stage
            return computed(device, formula, source, (whole, picture_after(stage, whole)), rows, keys, planar)
        if isinstance(stage, Lookup):
            return looked_up(device, source, of_rows(stage.tables, rows))
        if isinstance(stage, Equalise):
            return equalised(device, source)
        if isinstance(stage, Paste):
            return pasted(device, stage, source, whole, rows)
        return recompressed(device, source, of_rows(stage.quality, rows))

    def finish(self, spec: Spec) -> Steps[OnDevice]:
        yield from ()
        images = self._images
        if not self._owns_images:  # each output is its caller's to write to
            images = copy(self._device, images.alike(self._device), images)
        shapes = np.column_stack(in_layout(spec.picture_layout, *images.size, images.channels))
        return OnDevice(images.values, shapes, spec.dtype)
