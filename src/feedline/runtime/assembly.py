"""From a plan and options to open sources, a schedule and the threads that make batches."""

import functools
import os

from feedline.backends.resources import Resources
from feedline.caches.budget import DEFAULT_INDEX_BYTES, Caches
from feedline.caches.shared_folder import private_part
from feedline.core.buffers import BufferPool
from feedline.core.errors import DataError, PipelineError, StateError
from feedline.graph.inputs import ReadOp
from feedline.graph.tracing import making
from feedline.order.launcher import Ranks, choose_shard
from feedline.order.samplers import Order
from feedline.order.schedule import ENDLESS, Schedule
from feedline.plan.planner import Plan
from feedline.runtime.devices import choose_device
from feedline.runtime.feeding import Feeder
from feedline.runtime.machine import allowed_cores, default_threads, own_cores, own_memory
from feedline.runtime.options import Options
from feedline.runtime.serving import ServingCrew
from feedline.sources.cached import CachedRecords
from feedline.sources.source import Source, StoredSource, fingerprint_of

_DEFAULT_PART_OF_MEMORY = 4
_REMOTE_DEPTH = 2
"""So many times as far ahead, for a batch to have arrived by the time that it is to be decoded."""


class Assembly:
    def __init__(self, plan: Plan, options: Options, feeder: Feeder, opened: dict[ReadOp, Source]) -> None:
        """`opened` has the sources that were needed to learn types, and takes the rest."""
        self.plan, self._options, self.feeder = plan, options, feeder
        self.sources = {
            reader: opened[reader] if reader in opened else _open(reader, options.cache_dir) for reader in plan.readers
        }
        if len({len(source) for source in self.sources.values()}) > 1:
            sizes = "".join(f"\n  {len(source)} from {reader.call}" for reader, source in self.sources.items())
            raise PipelineError(f"A pipeline's readers share one order, so they must have equally many samples:{sizes}")
        self._is_remote = any(source.is_remote for source in self.sources.values())
        self.depth = options.prefetch_queue_depth * (_REMOTE_DEPTH if self._is_remote else 1)
        """How many jobs are kept under way."""
        self.order = self._sampled_order()
        self.size = self.order.length if self.order else next(map(len, self.sources.values()), ENDLESS)
        """Of an epoch."""
        if feeder.supplies and (options.on_error == "replace" or (options.last_batch == "pad" and not self.sources)):
            raise PipelineError(
                'An external source has no other sample to give, for on_error="replace" or last_batch="pad".'
            )
        if plan.order.pad_last_batch and options.last_batch == "drop":
            raise PipelineError('A reader has pad_last_batch=True, but the pipeline has last_batch="drop".')
        opened.update(self.sources)

    def _sampled_order(self) -> Order | None:
        orders = []
        for reader, source in self.sources.items():
            if reader.order.sampler is not None:
                with making(reader.call):
                    orders.append(order := reader.order.sampler.order(len(source), source.all_labels))
                    if (order.length, order.identity) != (orders[0].length, orders[0].identity):
                        raise PipelineError("A pipeline's readers share one order, but these differ in `sampler`.")
                    if order.batch_size not in (None, self._options.batch_size):
                        raise PipelineError(
                            f"This sampler makes batches of {order.batch_size}, so `batch_size` must be that."
                        )
        return orders[0] if orders else None

    @functools.cached_property
    def fingerprint(self) -> str:
        parts = [source.fingerprint() for source in self.sources.values()] + [self.order.identity if self.order else ""]
        for op, supply in self.feeder.supplies.items():
            if not supply.can_resume:
                raise StateError(
                    "This pipeline has no state that could be restored: an external source that is fed, iterated or "
                    f"called without an argument cannot be asked for a sample again.\n  in {op.call}\n  "
                    "Use a function of SampleInfo, a list, or fn.readers.dataset."
                )
            parts.append(f"batches of {self._options.batch_size}" if op.batch else "samples")
        return fingerprint_of(part.encode() for part in parts)

    def schedule(self, ranks: Ranks, seed: int, restored_shuffle_seed: int | None) -> Schedule:
        options, order = self._options, self.plan.order
        shard_id, num_shards = choose_shard(order.shard_id, order.num_shards, ranks) if self.sources else (0, 1)
        # Ranks often have seeds of their own, yet their shards must cut one permutation.
        seeds = (
            restored_shuffle_seed,
            options.shuffle_seed,
            order.seed if num_shards == 1 else None,
            seed if num_shards == 1 else 0,
        )
        shuffle_seed = next(value for value in seeds if value is not None) if order.is_random else None
        last_batch = "pad" if order.pad_last_batch else options.last_batch
        if self.order is not None and self.order.batch_size is not None and last_batch == "partial":
            last_batch = "pad"  # its batches are whole, so shards can be evened out in no other way
        return Schedule(self.size, options.batch_size, last_batch, shard_id, num_shards, shuffle_seed, self.order)

    def start(self, ranks: Ranks, is_sharded: bool) -> ServingCrew:
        options, device = self._options, choose_device(self.plan, self._options.device_id)
        cores = self._cores(ranks, device.bus_id if device else None)
        caches = self._caches(ranks, share_index=is_sharded or ranks.local_size > 1)
        readers = {
            reader: _behind_cache(source, caches, number)
            for number, (reader, source) in enumerate(self.sources.items())
        }
        threads = options.num_threads or (
            len(options.cpu_affinity) if isinstance(options.cpu_affinity, list) else default_threads(ranks, cores)
        )
        resources = Resources(self.plan, self.sources, readers, caches, BufferPool(), device)
        return ServingCrew(resources, threads, cores, options.on_error)

    def _cores(self, ranks: Ranks, bus_id: str | None) -> list[int] | None:
        affinity = self._options.cpu_affinity
        if affinity is False:
            return None
        if not hasattr(os, "sched_setaffinity"):
            raise PipelineError("This system cannot bind threads to cores. Leave `cpu_affinity` out.")
        if affinity is not True and not set(affinity) <= set(allowed_cores()):
            raise PipelineError(f"`cpu_affinity` is {affinity}, but this process may use only cores {allowed_cores()}.")
        return own_cores(ranks, bus_id) if affinity is True else affinity

    def _caches(self, ranks: Ranks, share_index: bool) -> Caches:
        options, sources = self._options, list(self.sources.values())
        capacity = options.cache_bytes
        if capacity is None:
            capacity = DEFAULT_INDEX_BYTES if options.cache == "index" else own_memory(ranks) // _DEFAULT_PART_OF_MEMORY
        mode, location = (options.cache, sources[0].location) if sources else ("none", "")
        folder = private_part(options.cache_dir) if self._is_remote else options.cache_dir
        caches = Caches(mode, folder, capacity, location, sum(map(len, sources)), share_index)
        if self._is_remote and mode in ("index", "decoded") and options.remote_cache_bytes != 0:
            caches.open_remote(folder, options.remote_cache_bytes)
        return caches


def _behind_cache(source: Source, caches: Caches, number: int) -> Source | CachedRecords:
    store = caches.stores.get("encoded") or (caches.stores.get("remote") if source.is_remote else None)
    return CachedRecords(source, store, number) if store and isinstance(source, StoredSource) else source


def _open(reader: ReadOp, cache_dir: str | None) -> Source:
    try:
        return reader.open_source(cache_dir)
    except (OSError, DataError, ValueError) as error:
        raise DataError.at(error, reader.call) from None
