"""From a plan and options to open sources, a schedule and an engine."""

import functools
import os

from feedline.backends.cpu.executor import Resources
from feedline.caches.budget import DEFAULT_INDEX_BYTES, Caches
from feedline.core.buffers import BufferPool
from feedline.core.errors import DataError, PipelineError
from feedline.graph.inputs import ReadOp
from feedline.order.launcher import Ranks, choose_shard
from feedline.order.schedule import ENDLESS, Schedule
from feedline.plan.planner import Plan
from feedline.runtime.engine import Engine
from feedline.runtime.machine import allowed_cores, default_threads, own_cores, own_memory
from feedline.runtime.options import Options
from feedline.sources.cached import CachedRecords
from feedline.sources.source import Source, fingerprint_of

_DEFAULT_PART_OF_MEMORY = 4


class Assembly:
    def __init__(self, plan: Plan, options: Options) -> None:
        self.plan, self._options = plan, options
        self.sources = {reader: _open(reader) for reader in plan.readers}
        if len({len(source) for source in self.sources.values()}) > 1:
            sizes = "".join(f"\n  {len(source)} from {reader.call}" for reader, source in self.sources.items())
            raise PipelineError(f"A pipeline's readers share one order, so they must have equally many samples:{sizes}")
        self.size = next((len(source) for source in self.sources.values()), ENDLESS)
        if plan.order.pad_last_batch and options.last_batch == "drop":
            raise PipelineError('A reader has pad_last_batch=True, but the pipeline has last_batch="drop".')

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(source.fingerprint().encode() for source in self.sources.values())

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
        shuffle_seed = next(value for value in seeds if value is not None) if order.random_shuffle else None
        last_batch = "pad" if order.pad_last_batch else options.last_batch
        return Schedule(self.size, options.batch_size, last_batch, shard_id, num_shards, shuffle_seed)

    def start(self, ranks: Ranks, schedule: Schedule) -> Engine:
        options, cores = self._options, self._cores(ranks)
        caches = self._caches(ranks, share_index=schedule.num_shards > 1 or ranks.local_size > 1)
        fetchers = {
            reader: (
                CachedRecords(source, caches.stores["encoded"], number) if options.cache == "encoded" else source
            ).fetch
            for number, (reader, source) in enumerate(self.sources.items())
        }
        threads = options.num_threads or (
            len(options.cpu_affinity) if isinstance(options.cpu_affinity, list) else default_threads(ranks)
        )
        resources = Resources(self.plan, self.sources, fetchers, caches, BufferPool())
        return Engine(resources, threads, cores, options.prefetch_queue_depth, options.on_error)

    def _cores(self, ranks: Ranks) -> list[int] | None:
        affinity = self._options.cpu_affinity
        if affinity is False:
            return None
        if not hasattr(os, "sched_setaffinity"):
            raise PipelineError("This system cannot bind threads to cores. Leave `cpu_affinity` out.")
        if affinity is not True and not set(affinity) <= set(allowed_cores()):
            raise PipelineError(f"`cpu_affinity` is {affinity}, but this process may use only cores {allowed_cores()}.")
        return own_cores(ranks) if affinity is True else affinity

    def _caches(self, ranks: Ranks, share_index: bool) -> Caches:
        options, sources = self._options, list(self.sources.values())
        capacity = options.cache_bytes
        if capacity is None:
            capacity = DEFAULT_INDEX_BYTES if options.cache == "index" else own_memory(ranks) // _DEFAULT_PART_OF_MEMORY
        mode, location = (options.cache, sources[0].location) if sources else ("none", "")
        return Caches(mode, options.cache_dir, capacity, location, sum(map(len, sources)), share_index)


def _open(reader: ReadOp) -> Source:
    try:
        return reader.open_source()
    except OSError as error:
        raise DataError(
            f"{os.fsdecode(error.filename or '')}: {error.strerror or error}.\n  in {reader.call}"
        ) from None
    except (DataError, ValueError) as error:
        raise DataError(f"{error}\n  in {reader.call}") from None
