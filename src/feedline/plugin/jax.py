"""Feeding JAX."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.backends.cuda.arrays import DeviceArray, DeviceBatch, DeviceRagged
from feedline.core.errors import DataError, PipelineError
from feedline.core.ragged import Batch, Ragged
from feedline.graph.spec import Spec
from feedline.pipeline import Pipeline
from feedline.plugin.extras import require
from feedline.plugin.loader import Loader
from feedline.plugin.outputs import (
    as_lists,
    has_reader,
    is_text,
    known_batch_sizes,
    output_keys,
    output_specs,
    per_output,
    shaped_like,
    values_of,
)

require("jax")

import jax
import jax.numpy as jnp
from jax.sharding import Sharding

__all__ = ["FeedlineLoader"]

_WHOLE_BATCHES = 'Give the pipeline last_batch="drop" or "pad", a batch_size that divides, and no on_error="skip".'


class FeedlineLoader(Loader):
    """A pipeline's batches as `jax.Array`s. A `Ragged` comes as a list of them, and text as a list of strings.

    `sharding` is a `Sharding` or a device, or a tuple or dict with one for each output. Where it spans several
    processes, each one's batch is its part of a global array. `ragged` is as in PyTorch's loader.
    """

    def __init__(self, pipe: Pipeline, sharding: Any = None, *, ragged: Any = None) -> None:
        super().__init__(pipe, ragged)
        self._keys = output_keys(pipe)
        self._shardings = [_as_sharding(each) for each in per_output("sharding", sharding, self._keys)]
        self._copier = _Copier()

    def __iter__(self) -> Iterator[Any]:
        if any(self._shardings):
            for (key, spec), sharding in zip(output_specs(self.pipeline).items(), self._shardings, strict=True):
                if sharding is not None and not is_text(spec):
                    self._check(key, spec, sharding)
        return super().__iter__()

    def _epoch(self) -> Iterator[Any]:
        try:
            yield from super()._epoch()
        finally:
            self._copier.release(wait=True)

    def _check(self, key: int | str, spec: Spec, sharding: Sharding) -> None:
        """Now, rather than at the end of the first epoch."""
        if len(sharding.device_set) == 1:
            return
        if not spec.is_fixed and key not in self._dense:
            raise PipelineError(
                f"Output {key!r} is {spec}, whose samples may differ in shape, so it cannot be sharded. "
                "Resize or pad it to a fixed shape, pass ragged=False, or give it None in a tuple or dict of shardings."
            )
        if sharding.is_fully_addressable:
            for size in known_batch_sizes(self.pipeline):
                _check_divides(key, (size, *(length or len(sharding.device_set) for length in spec.shape)), sharding)
        elif has_reader(self.pipeline):
            self._check_across_processes(sharding, 1 + len(spec.shape))

    def _check_across_processes(self, sharding: Sharding, rank: int) -> None:
        """JAX takes on trust that each process gives its own rows, and that those with the same rows agree."""
        rows = _rows_by_process(sharding, rank)
        parts, options = sorted(set(rows.values())), self.pipeline.definition().options
        if self.pipeline.planned_order().num_shards != len(parts):
            raise PipelineError(
                f"This sharding cuts a batch into {len(parts)} part(s) over its processes, so this one's reader needs "
                f"shard_id={parts.index(rows[jax.process_index()])}, num_shards={len(parts)}."
            )
        if len(parts) < len(rows) and options.seed is None:
            raise PipelineError(
                "Processes that hold the same rows must make the same. Give their pipelines one `seed`."
            )
        if len(parts) > 1 and (len(known_batch_sizes(self.pipeline)) > 1 or options.on_error == "skip"):
            raise PipelineError(f"A global array needs equal batches from every process. {_WHOLE_BATCHES}")

    def _convert(self, batch: Any) -> Any:
        """JAX holds on to an array for as long as it reads or shares its memory, which keeps it out of the pool."""
        outputs, local = list(values_of(batch)), []
        self._copier.release(wait=False)
        for place, (key, output, sharding) in enumerate(zip(self._keys, outputs, self._shardings, strict=True)):
            if is_text(output):
                outputs[place] = as_lists(output)
            elif sharding is None or sharding.is_fully_addressable:
                local.append(place)
                outputs[place] = self._placeable(key, output, sharding)
            else:
                outputs[place] = jax.make_array_from_process_local_data(
                    sharding, self._placeable(key, output, sharding)
                )
        # One call for all, since it costs more than a small batch does.
        moved = jax.device_put([outputs[place] for place in local], [self._shardings[place] for place in local])
        for place, output in zip(local, moved, strict=True):
            outputs[place] = output
        return shaped_like(batch, outputs)

    def _placeable(self, key: int | str, batch: Batch | DeviceBatch, sharding: Sharding | None) -> Any:
        if isinstance(batch, DeviceBatch) and jax.dtypes.canonicalize_dtype(batch.dtype) != batch.dtype:
            batch = batch.as_cpu()  # where narrowing is checked
        if isinstance(batch, DeviceRagged):
            return self._copier.samples(batch)
        if isinstance(batch, Ragged):
            return list(Ragged(_narrowed(key, batch.values), batch.shapes))
        if sharding is not None and sharding.is_fully_addressable:
            _check_divides(key, batch.shape, sharding)
        return self._copier.array(batch) if isinstance(batch, DeviceArray) else _narrowed(key, batch)


@jax.jit
def _copy_with_witness(array: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The witness says when the copy is done, even if the trainer has donated the copy."""
    return jnp.copy(array), array.ravel()[:1].any()


class _Copier:
    """Copies batches, on the GPU, into JAX's own memory.

    XLA may let go of a buffer as soon as its last use is queued, on a stream that it does not name.
    """

    def __init__(self) -> None:
        self._being_read: collections.deque[tuple[jax.Array, DeviceArray]] = collections.deque()

    def array(self, batch: DeviceArray) -> jax.Array:
        copy, witness = _copy_with_witness(jax.dlpack.from_dlpack(source := batch.aligned()))
        self._being_read.append((witness, source))
        return copy

    def samples(self, batch: DeviceRagged) -> list[jax.Array]:
        """It waits, since a witness would be compiled anew for each shape."""
        sources = [jax.dlpack.from_dlpack(sample.aligned()) for sample in batch]
        return jax.block_until_ready(jax.device_put(sources, may_alias=False))

    def release(self, wait: bool) -> None:
        while self._being_read and (wait or self._being_read[0][0].is_ready()):
            self._being_read[0][0].block_until_ready()
            self._being_read.popleft()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Copier, ()


def _as_sharding(given: Any) -> Sharding | None:
    if isinstance(given, jax.Device):
        return jax.sharding.SingleDeviceSharding(given)
    if given is not None and not isinstance(given, Sharding):
        raise TypeError(f"`sharding` takes a jax.sharding.Sharding or a device, not {given!r}.")
    return given


def _rows_by_process(sharding: Sharding, rank: int) -> dict[int, tuple[int, ...]]:
    """Where each one's rows start, in an array that any sharding over these devices divides."""
    starts = collections.defaultdict(set)
    for device, index in sharding.devices_indices_map((len(sharding.device_set),) * rank).items():
        starts[device.process_index].add(index[0].start or 0)
    return {process: tuple(sorted(own)) for process, own in starts.items()}


def _check_divides(key: int | str, shape: tuple[Any, ...], sharding: Sharding) -> None:
    try:
        sharding.shard_shape(shape)
    except ValueError as error:
        raise PipelineError(f"Output {key!r} of shape {shape} cannot be sharded: {error}\n{_WHOLE_BATCHES}") from None


def _narrowed(key: int | str, array: np.ndarray) -> np.ndarray:
    """Unless 64-bit types are enabled JAX narrows them, and integers would wrap round in silence."""
    if array.itemsize < 8 or (dtype := jax.dtypes.canonicalize_dtype(array.dtype)) == array.dtype:
        return array
    narrow = array.astype(dtype)
    if dtype.kind in "iu" and (narrow != array).any():
        raise DataError(f"Output {key!r} has values that {dtype} cannot hold. Set JAX_ENABLE_X64=1.")
    return narrow
