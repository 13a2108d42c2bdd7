"""The arguments that every reader takes."""

from typing import Any, Literal

from feedline.core.errors import PipelineError
from feedline.graph.arguments import own_seed, whole_number
from feedline.graph.inputs import OrderOptions
from feedline.graph.tracing import operator_with_hints
from feedline.order.samplers import as_sampler

READER_HINTS = (
    "dont_use_mmap",
    "initial_fill",
    "lazy_init",
    "prefetch_queue_depth",
    "read_ahead",
    "tensor_init_bytes",
    "use_o_direct",
    "cache_header_information",
    "register_buffers",
)
reader = operator_with_hints(READER_HINTS)


def order_options(
    *,
    random_shuffle: bool | None = None,
    shuffle_after_epoch: bool = False,
    seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | Literal["auto"] | None = None,
    pad_last_batch: bool = False,
    stick_to_shard: bool = False,
    sampler: Any = None,
) -> OrderOptions:
    shuffle = True if shuffle_after_epoch else None if random_shuffle is None else bool(random_shuffle)
    if stick_to_shard and shuffle:
        raise PipelineError("`stick_to_shard` cannot be honoured: a shuffle deals the whole data set out afresh.")
    if shard_id is not None:
        shard_id = whole_number("shard_id", shard_id, 0)
    if num_shards is not None and num_shards != "auto":
        num_shards = whole_number("num_shards", num_shards, 1)
        if shard_id is None and num_shards > 1:
            raise PipelineError(f'num_shards={num_shards} needs a `shard_id`. Or pass num_shards="auto".')
    if shard_id is not None and (num_shards == "auto" or shard_id >= (num_shards or 1)):
        raise PipelineError(f"shard_id={shard_id} does not go with num_shards={num_shards!r}.")
    return OrderOptions(
        shuffle,
        own_seed(seed),
        shard_id,
        num_shards,
        pad_last_batch or None,
        None if sampler is None else as_sampler(sampler),
    )
