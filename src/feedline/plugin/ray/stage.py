"""A pipeline as a stage of Ray Data."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline import fn
from feedline.core.errors import DataError, PipelineError
from feedline.core.ragged import Batch, Ragged
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import checked_pipeline, external_sources, has_reader
from feedline.plugin.ray.parcels import Blueprint
from feedline.sources.supplies import Fed

_PLACES = "feedline.places"


def as_stage(pipe: Pipeline, keep: Sequence[str] | None = None) -> type:
    """A class for `Dataset.map_batches`. Each `fn.external_source(name=...)` takes the column of its name.

    The pipeline returns a dict of new columns. Those in `keep` come along; by default, all that are not inputs.
    """
    outputs, options = checked_pipeline(pipe).definition()
    inputs = external_sources(pipe)
    if has_reader(pipe) or not inputs or not all(isinstance(op.make_supply(), Fed) for op in inputs):
        raise PipelineError("A stage gets all its data from Ray Data, through fn.external_source(name=a column).")
    if not isinstance(outputs, dict):
        raise PipelineError("A stage's pipeline must return a dict, whose keys name the new columns.")
    if isinstance(keep, str):
        raise PipelineError(f"`keep` is a list of columns, not {keep!r}.")
    if options.device_id is not None and any(node.op.device != "cpu" for node in outputs.values()):
        raise PipelineError("Ray Data's columns lie in the host's memory. End each output with .cpu().")
    blueprint = Blueprint.of(pipe, os.getcwd())

    class FeedlineStage(_Stage):
        def __init__(self) -> None:
            super().__init__(blueprint, keep)

    return FeedlineStage


class _Stage:
    def __init__(self, blueprint: Blueprint, keep: Sequence[str] | None) -> None:
        pipe = blueprint.pipeline()
        self._pipe = pipe.variant({**pipe.definition().outputs, _PLACES: fn.sample.index()})  # type: ignore[dict-item]
        self._inputs, self._keep = [str(op.name) for op in external_sources(pipe)], keep

    def __call__(self, columns: Mapping[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
        if not isinstance(columns, Mapping):
            raise PipelineError(f'A stage takes batch_format="numpy", not a {type(columns).__name__}.')
        keep = [name for name in columns if name not in self._inputs] if self._keep is None else self._keep
        if missing := [name for name in (*self._inputs, *keep) if name not in columns]:
            raise PipelineError(f"The stage needs a column {missing[0]!r}, but the data has {list(columns)}.")
        for start in range(0, len(columns[self._inputs[0]]), self._pipe.batch_size):
            first_place = self._pipe.cursor().position
            made = self._run(
                {name: list(columns[name][start : start + self._pipe.batch_size]) for name in self._inputs}
            )
            if made is not None:
                rows = made.pop(_PLACES) - first_place + start  # without those that were skipped
                yield {name: columns[name][rows] for name in keep} | {name: _column(made[name]) for name in made}

    def _run(self, inputs: dict[str, list[Any]]) -> dict[str, Any] | None:
        """None if every row was skipped, which in a training loop is an error."""
        known = len(self._pipe.errors)
        try:
            return self._pipe.run(**inputs)
        except DataError as error:
            is_past_limit = len(self._pipe.errors) > known
            if self._pipe.definition().options.on_error != "skip" or error.index is None or is_past_limit:
                raise
            logging.getLogger("feedline").warning("Left out a batch of bad rows. The first: %s", error)
            return None


def _column(batch: Batch) -> np.ndarray:
    return np.fromiter(batch, object, len(batch)) if isinstance(batch, Ragged) else batch
