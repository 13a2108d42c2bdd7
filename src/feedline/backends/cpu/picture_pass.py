"""Gather a pass's links for one batch, and have the workers run them."""

from typing import Any

import numpy as np

from feedline.backends.cpu import jobs as tables
from feedline.backends.cpu.chain import CHAIN, LINK, ROUTE, run_chain
from feedline.backends.cpu.formula_runner import run_formula
from feedline.backends.cpu.links import STREAMING_BYTES, Link, picture_of, row_addresses, sample_addresses
from feedline.backends.cpu.moving import move
from feedline.backends.cpu.paint import paint
from feedline.backends.cpu.paint_link import paint_link
from feedline.backends.cpu.pasting import paste
from feedline.backends.cpu.picture_source import PictureSource, open_arrays, open_between
from feedline.backends.cpu.stage_links import move_link, stage_link
from feedline.backends.meter import Clocks, Meter
from feedline.caches.budget import Caches
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples
from feedline.core.jit import entry_of, prepare
from feedline.core.memory import address_of
from feedline.core.planes import CUT_SHORT, TRUNCATED
from feedline.core.ragged import Batch, Ragged
from feedline.core.scratch import Scratch
from feedline.core.tasks import Claims, Steps, Task
from feedline.graph.arguments import Numbers
from feedline.graph.node import Op
from feedline.graph.spec import Spec, in_layout
from feedline.graph.stages import Picture, Shuffled, Size, Stage, format_of, only
from feedline.plan.composition import Composition
from feedline.plan.planner import Pass, Plan, Segment

_PIXELS_PER_THREAD = 100_000
_CLOCKED_EVERY = 16
"""Of samples so small that reading the clock would slow them. A power of two."""


def prepare_kernels(plan: Plan) -> None:
    """Those that take long to compile, on a thread that Ctrl-C can stop."""
    for segment in (segment for step in plan.steps if isinstance(step, Pass) for segment in step.segments):
        prepare(run_chain)
        prepare(paint if segment.is_painted else move if segment.only_moves else run_formula)


class PicturePass:
    size: Size
    """This and the next two are of the pictures that the links so far give."""
    channels: Numbers
    _dtype: np.dtype

    def __init__(self, count: int, caches: Caches, pool: BufferPool, meter: Meter | None = None) -> None:
        self._meter, self._ops = meter, list[Op]()  # the operation of each link
        self._routes, self._caches, self._pool = np.zeros(count, ROUTE), caches, pool
        self.slow_decodes = 0
        self._unread: PictureSource | None = None
        self._links: list[np.ndarray] = []
        self._owners: list[Any] = []  # the kernels hold only addresses
        self._last_frames: np.ndarray | None = None
        self._ends_painted = False
        self._blank: Link | None = None  # the last link, if it only fills every sample with a colour
        self._files: PictureSource | None = None
        self._work = 0.0  # the pixels that the links read of the first sample

    def read(self, first: Segment, batch: Batch) -> None:
        spec = first.source.spec
        if first.is_painted:  # that kernel reads arrays in its own way
            self._unread = open_arrays(spec, batch)
            self.size, self.channels = Size(*self._unread.sizes), self._unread.channels
            return
        picture = picture_of(spec, batch)
        self.size, self.channels, self._dtype = picture.size, picture.form.channels, spec.dtype
        self._routes["source"] = sample_addresses(picture.batch)
        self._owners.append(picture)

    def _bytes(self) -> np.ndarray:
        return self.size.height * self.size.width * (self.channels * self._dtype.itemsize)

    def _add(self, link: Link, where: np.ndarray | None) -> None:
        row = np.zeros(len(self._routes), LINK)
        row["kernel"] = entry_of(link.kernel) if where is None else where * entry_of(link.kernel)
        row["job"], row["size"] = row_addresses(link.jobs), self._bytes()
        self._links.append(row)
        self._ops += [self._meter.op] if self._meter else []
        self._owners.append(link)
        self._ends_painted, self._blank = link.kernel is paint, None
        self._last_frames = link.jobs if link.kernel is run_formula else None

    def decode(self, source: PictureSource, composition: Composition, spec: Spec, is_last: bool) -> Steps[None]:
        self._files = source
        self._paint(source, composition, spec, is_last, None)
        yield from ()

    def warp(self, segment: Segment, composition: Composition, where: np.ndarray | None, is_last: bool) -> None:
        if segment.only_moves:
            self._move(composition, segment.source.spec, where)
            return
        source, self._unread = self._unread or open_between(segment.source.spec, *self.size, self.channels), None
        self._paint(source, composition, segment.output.spec, is_last, where)

    def _paint(
        self, source: PictureSource, composition: Composition, spec: Spec, is_last: bool, where: np.ndarray | None
    ) -> None:
        self.size, self.channels, self._dtype = composition.size, composition.channels, spec.dtype
        self._work += source.jobs["height"][0] * source.jobs["width"][0]
        self._add(paint_link(source, composition, spec, self._bytes().sum() if is_last else 0, self._caches), where)

    def _move(self, composition: Composition, spec: Spec, where: np.ndarray | None) -> None:
        link = move_link(composition, Picture(*self.size, format_of(spec)))
        self._work += self.size.height[0] * self.size.width[0]
        self.size = composition.size
        self._add(link, where)
        if where is None and not composition.geometries["rows"]["count"].any():
            self._blank = link

    def stage(self, stage: Stage, spec: Spec, keys: Any = 0, planar: bool | None = None) -> None:
        """`spec` is that of its operation's input."""
        if stage.where is not None and not stage.where.any():
            return
        if isinstance(stage, Shuffled):
            self._shuffle(stage, spec, keys)
            return
        form = format_of(spec)
        is_as_said = form.dtype == self._dtype and not np.count_nonzero(self.channels != form.channels)
        assert is_as_said, "only a last stage may change these"
        link, target = stage_link(stage, Picture(*self.size, form), keys, planar)
        assert stage.where is None or target.form[:3] == form[:3], "samples that pass it by would be misread"
        self.size, self.channels, self._dtype = target.size, target.form.channels, target.form.dtype
        self._work += self.size.height[0] * self.size.width[0]
        if link.kernel is paste and stage.where is None and self._blank is not None:
            # The paste fills only the rows that its patches do not hide.
            link.jobs["fill"], link.jobs["pixel"] = self._blank.jobs["fill"], self._blank.jobs["pixel"]
            del self._links[-1], self._ops[-1:]
        self._add(link, stage.where)

    def _shuffle(self, shuffled: Shuffled, spec: Spec, keys: Any) -> None:
        first = len(self._links)
        for stage in shuffled.stages:
            self.stage(only(stage, shuffled.where), spec, keys)
        self._links[first:] = np.take_along_axis(np.array(self._links[first:]), shuffled.order.T, axis=0)
        self._last_frames = None

    def _allocate(self, spec: Spec) -> Batch:
        count, extents = len(self._routes), (*self.size, self.channels)
        self._routes["size"] = self._bytes()
        assert self._dtype == spec.dtype
        if spec.is_fixed:
            for made, fixed in zip(extents, spec.picture_shape(), strict=True):
                assert not np.count_nonzero(made != fixed), "the kernel would write outside the batch"
            dense = self._pool.take((count, *spec.shape), spec.dtype)  # type: ignore[arg-type]
            self._routes["target"] = row_addresses(dense)
            return dense
        shapes = np.empty((count, len(spec.shape)), np.int64)
        for axis, lengths in enumerate(in_layout(spec.picture_layout, *extents)):
            shapes[:, axis] = lengths
        ragged = Ragged(self._pool.take((int(shapes.prod(axis=1).sum()),), spec.dtype), shapes)
        self._routes["target"] = sample_addresses(ragged)
        return ragged

    def finish(self, spec: Spec) -> Steps[Batch]:
        output, count = self._allocate(spec), len(self._routes)
        if self._last_frames is not None and self._routes["size"].sum() > STREAMING_BYTES:
            self._last_frames["streams"] = self._last_frames["target"]["planes"] == 1
        links = self._links[0] if len(self._links) == 1 else np.array(self._links, LINK)
        grain = int(_PIXELS_PER_THREAD // max(self._work, 1)) + 1
        every = _CLOCKED_EVERY if grain > _CLOCKED_EVERY else 1
        chain = np.array([(count, len(self._links), address_of(self._routes), address_of(links), every - 1)], CHAIN)
        address, claims = address_of(chain), Claims(count)
        yield Task(lambda scratch: scratch.work_through(run_chain, address, claims=claims.address), claims, grain)
        if np.count_nonzero(self._routes["status"]):
            self.slow_decodes = yield from self._finish_with_libraries(address)
        if self._meter is not None:
            decoder = None if self._files is None else self._files.jobs["decoding"]
            clocks = Clocks(self._ops, links["nanoseconds"].reshape(len(self._ops), count), decoder, every)
            self._meter.passes.append((self._meter.op, clocks))
        if spec.picture_layout == "CHW" and not spec.is_pixels and self._ends_painted:
            samples = [np.moveaxis(sample.reshape(*sample.shape[1:], -1), -1, 0) for sample in output]
            return np.stack(samples) if spec.is_fixed else Ragged.from_arrays(samples)
        return output

    def _finish_with_libraries(self, chain: int) -> Steps[int]:
        """One picture at a time for each thread, since a batch of them, decoded whole, might not fit in memory."""
        assert self._files is not None
        jobs, images, statuses = self._files.jobs, self._files.images, self._routes["status"]
        assert images is not None
        reasons = dict.fromkeys(np.flatnonzero(statuses == CUT_SHORT).tolist(), TRUNCATED)
        rows = [row for row in np.flatnonzero(statuses).tolist() if row not in reasons]
        groups = images.groups(rows)
        claims = Claims(len(groups))

        def decode_and_run(scratch: Scratch) -> None:
            for row, pixels, top, left in (
                part for number in claims for part in images.decode_group(groups[number], jobs["window"], reasons)
            ):
                job = jobs[row]
                corner = address_of(pixels) - top * pixels.strides[0] - left * pixels.strides[1]
                job["source"], job["pixels"] = tables.PIXELS, corner
                job["row_stride"], job["column_stride"], job["channel_stride"] = pixels.strides
                scratch.work_through(run_chain, chain, claims=0, index=row)

        yield Task(decode_and_run, claims)
        if reasons:
            raise BadSamples(reasons)
        return len(rows) * images.is_slow
