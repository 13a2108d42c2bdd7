"""A pipeline's options, checked."""

import dataclasses
import os
import typing
from collections.abc import Iterable
from typing import Any

from feedline.caches.budget import CacheMode
from feedline.core.errors import PipelineError
from feedline.graph.arguments import one_of_these, own_seed, whole_number
from feedline.order.schedule import LastBatch
from feedline.runtime.batches import OnError

EXECUTOR_HINTS = frozenset(
    {"exec_pipelined", "exec_async", "exec_dynamic", "bytes_per_sample", "enable_memory_stats", "enable_checkpointing"}
    | {"py_num_workers", "py_start_method", "max_streams", "default_cuda_stream_priority"}
)
"""These only tune DALI's executor, and have no effect."""


@dataclasses.dataclass(frozen=True)
class Options:
    batch_size: int
    num_threads: int | None = None
    device_id: int | None = None
    seed: int | None = None
    shuffle_seed: int | None = None
    prefetch_queue_depth: int = 2
    cpu_affinity: bool | list[int] = False
    last_batch: LastBatch = "partial"
    on_error: OnError = "raise"
    max_errors: int | None = None
    cache: CacheMode = "index"
    cache_dir: str | None = None
    cache_bytes: int | None = None
    fuse: bool = True
    remote_cache_bytes: int | None = None


NAMES = frozenset(field.name for field in dataclasses.fields(Options)) | EXECUTOR_HINTS | {"set_affinity"}
_LEAST = {"batch_size": 1, "num_threads": 1, "prefetch_queue_depth": 0} | dict.fromkeys(
    ("device_id", "shuffle_seed", "max_errors", "cache_bytes", "remote_cache_bytes"), 0
)
_MOST = {"batch_size": 1 << 24, "num_threads": 4096, "prefetch_queue_depth": 1024}


def checked(given: dict[str, Any]) -> Options:
    """None stands for the default."""
    if unknown := sorted(set(given) - NAMES):
        raise TypeError(f"Pipeline has no option {unknown[0]!r}.")
    values = {name: value for name, value in given.items() if name not in EXECUTOR_HINTS and value is not None}
    if "batch_size" not in values:
        raise PipelineError("A pipeline needs a `batch_size`.")
    for name in values.keys() & _LEAST.keys():
        values[name] = whole_number(name, values[name], _LEAST[name])
        if values[name] > _MOST.get(name, values[name]):
            raise PipelineError(f"`{name}` is {values[name]:,}, past the limit of {_MOST[name]:,}.")
    for name, kind in (("last_batch", LastBatch), ("on_error", OnError), ("cache", CacheMode)):
        if name in values:
            one_of_these(name, values[name], *typing.get_args(kind))
    values["seed"] = own_seed(values.get("seed"))
    affinity = values.pop("set_affinity", False) or values.get("cpu_affinity", False)
    values["cpu_affinity"] = (
        [whole_number("cpu_affinity", core, 0) for core in affinity] if isinstance(affinity, Iterable) else affinity
    )
    if not isinstance(values["cpu_affinity"], bool | list) or values["cpu_affinity"] == []:
        raise PipelineError(f"`cpu_affinity` must be True, False or a list of core numbers, not {affinity!r}.")
    if "cache_dir" in values:
        values["cache_dir"] = os.path.abspath(os.path.expanduser(values["cache_dir"]))
    return Options(**values)
