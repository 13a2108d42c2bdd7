"""Two ways through an epoch, each of which accounts for every sample."""

import collections
import contextlib
import json
import random
from typing import Any

from benchmarks.soak.scenario import Scenario
from feedline import Pipeline, fn

BATCH_SIZES = (1, 7, 16, 32, 61)


class Unaccounted(Exception):
    pass


class Ledger:
    """Of one epoch."""

    def __init__(self, scenario: Scenario, counts: collections.Counter[str]) -> None:
        self._scenario, self._counts = scenario, counts
        self._delivered: set[int] = set()
        self.listed: set[int | None] = set()

    def take(self, batch: Any) -> None:
        for sample, index, is_padding in zip(batch[0], batch[1].tolist(), batch[2], strict=True):
            self._require(index not in self._scenario.bad, f"bad sample {index} was delivered")
            self._require(self._scenario.is_right(index, sample), f"sample {index} has the wrong pixels")
            if not is_padding:  # which stands in where a whole batch is bad
                self._require(index not in self._delivered, f"sample {index} came twice")
                self._delivered.add(index)
                self._counts["samples"] += 1

    def close(self) -> None:
        absent = set(range(self._scenario.size)) - self._delivered
        self._require(absent == self.listed == self._scenario.bad, f"{absent} never came; {self.listed} are listed")
        self._counts["whole epochs"] += 1
        self._counts["bad samples"] += len(absent)

    def _require(self, holds: bool, fault: str) -> None:
        if not holds:
            raise Unaccounted(f"{self._scenario.name}: {fault}")


def _pipeline(scenario: Scenario, batch_size: int, threads: int) -> Pipeline:
    pipeline = Pipeline(batch_size, threads, seed=0, on_error="skip", **scenario.options)
    pipeline.set_outputs(scenario.graph(), fn.sample.index(), fn.sample.is_padding())
    return pipeline


class Steady:
    """One pipeline for the whole run, whose loops are often left early."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._chance, self.counts = scenario, random.Random(scenario.name), collections.Counter[str]()
        self.pipeline = _pipeline(scenario, 32, 2)

    def epoch(self) -> None:
        ledger, stop = Ledger(self._scenario, self.counts), self._chance.randrange(3 * len(self.pipeline))
        for step, batch in enumerate(self.pipeline):
            ledger.take(batch)
            if step == stop:
                self.counts["breaks"] += 1
                return
        ledger.listed.update(error.index for error in self.pipeline.errors)
        ledger.close()


class Resuming:
    """A few new pipelines an epoch, each restored from the last one's JSON, with another batch size."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._chance, self.counts = scenario, random.Random(scenario.name), collections.Counter[str]()
        self._saved = json.dumps(_pipeline(scenario, 1, 1).state_dict())

    def epoch(self) -> None:
        ledger, epoch = Ledger(self._scenario, self.counts), json.loads(self._saved)["epoch"]
        while json.loads(self._saved)["epoch"] == epoch:
            pipeline = _pipeline(self._scenario, self._chance.choice(BATCH_SIZES), self._chance.randint(1, 3))
            with self._chance.choice([contextlib.closing, contextlib.nullcontext])(pipeline):  # or it is just dropped
                self._go_on(pipeline, ledger)
        ledger.close()

    def _go_on(self, pipeline: Pipeline, ledger: Ledger) -> None:
        pipeline.load_state_dict(json.loads(self._saved))
        self.counts["resumes"] += 1
        stop = self._chance.randrange(len(pipeline))
        for step, batch in enumerate(pipeline):
            ledger.take(batch)
            self._saved = json.dumps(pipeline.state_dict())
            if step == stop:
                break
        ledger.listed.update(error.index for error in pipeline.errors)
