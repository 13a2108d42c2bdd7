"""`feedline profile`."""

import contextlib
import itertools
import json
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from feedline import Pipeline, trace
from feedline.cli.target import pipeline_target
from feedline.cli.text import printable

_SECONDS = 5.0
_MOST_OVERTIME = 60.0
"""Without a stated length, a run goes on so much longer for the sake of a verdict."""
_FILES_SHOWN = 5
_LEAST_SHARE = 0.005


class _Seconds(click.FloatRange):
    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not math.isfinite(seconds := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number of seconds.", param, ctx)
        return seconds


@click.command()
@pipeline_target
@click.option(
    "--seconds",
    type=_Seconds(0, min_open=True),
    help=f"Stop this long after the first batch. Default: {_SECONDS:.0f}, or as long as a verdict needs.",
)
@click.option("--batches", type=click.IntRange(1), help="Stop after this many.")
@click.option("--step", type=_Seconds(0), default=0.0, help="Sleep so long after each batch, as a training step would.")
@click.option(
    "--trace", "trace_file", type=click.Path(dir_okay=False, path_type=Path), help="Write a timeline for Perfetto."
)
@click.option("--json", "as_json", is_flag=True, help="Print pipe.stats(), as JSON.")
def profile(
    pipeline: Pipeline, seconds: float | None, batches: int | None, step: float, trace_file: Path | None, as_json: bool
) -> None:
    """Run a pipeline, and say what limits it.

    TARGET is script.py:name or module:name. The name is that of a pipeline, a loader, or a function that returns one.
    """
    with trace(trace_file) if trace_file else contextlib.nullcontext(), contextlib.redirect_stdout(sys.stderr):
        report = _run(pipeline, seconds, batches, step)
    click.echo(json.dumps(report, indent=2) if as_json else printable(_lines(report)))


def _batches_of(pipeline: Pipeline) -> Iterator[Any]:
    """On through the epochs, until a source is used up."""
    while True:
        before = pipeline.cursor()
        with contextlib.suppress(StopIteration):
            while True:
                yield pipeline.run()
        if pipeline.cursor() == before:
            return
        pipeline.set_epoch(before.epoch + 1)


def _run(pipeline: Pipeline, seconds: float | None, most: int | None, step: float) -> dict[str, Any]:
    """Ctrl-C after the first batch only ends the run."""
    batches, asked = itertools.islice(_batches_of(pipeline), most), time.perf_counter()
    if next(batches, None) is None:
        raise click.ClickException("The pipeline gives no batches.")
    started = time.perf_counter()
    is_open_ended, length = seconds is None and most is None, seconds or (_SECONDS if most is None else math.inf)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            if step:
                time.sleep(step)
            overtime = time.perf_counter() - started - length
            if overtime >= 0 and (not is_open_ended or overtime > _MOST_OVERTIME or pipeline.stats()["limit"]):
                break
            if next(batches, None) is None:
                break
    return pipeline.stats() | {"first_batch_seconds": started - asked, "seconds": time.perf_counter() - started}


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield (
        "{batches:,} batches on {threads} thread(s): {first_batch_seconds:.1f} s for the first, "
        "and {seconds:.1f} s for the rest".format_map(report)
    )
    if report["limit"] is not None:
        yield f"{report['samples_per_second']:,.0f} samples/s after warming up"
        yield from _time_lines(report)
    yield ""
    yield "Queue: {mean:.1f} batches ready on average, at most {max}, and none for {empty:.0%} of batches".format_map(
        report["queue_depth"]
    )
    yield from _cache_lines(report)
    if report["bad_samples"]:
        yield f"Bad samples: {report['bad_samples']:,}"
    yield f"Slow decodes: {report['slow_decodes']:,}"
    yield from (f"  {name}" for name in report["slow_files"][:_FILES_SHOWN])
    if len(report["slow_files"]) > _FILES_SHOWN:
        yield "  ... --json lists more"
    yield ""
    yield f"{report['verdict']}"


def _time_lines(report: dict[str, Any]) -> Iterator[str]:
    yield ""
    yield "ms/batch  Step, over all threads"
    yield from (f"{step['batch_seconds'] * 1e3:8.2f}  {step['name']}" for step in report["steps"])
    yield ""
    yield "   Share  Of the workers' time"
    work = sum(cost["seconds"] for cost in report["costs"])
    for cost in report["costs"]:
        if (share := cost["seconds"] / work) >= _LEAST_SHARE:
            yield f"{share:8.0%}  {cost['kind']:9} {cost['name']}, {cost['where']}"


def _cache_lines(report: dict[str, Any]) -> Iterator[str]:
    """Each of Ray's workers has its own."""
    owners = [owner.get("caches", {}) for owner in report.get("workers", [report])]
    for name in dict.fromkeys(name for caches in owners for name in caches):
        hits, misses = (sum(caches[name][key] for caches in owners if name in caches) for key in ("hits", "misses"))
        if hits + misses:
            yield f"Cache {name!r}: {hits:,} hits and {misses:,} misses ({hits / (hits + misses):.0%})"
