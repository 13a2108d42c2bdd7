"""Take a whole data set through an `Examiner`, on all cores, and gather a report."""

import collections
from collections.abc import Callable, Iterator

import numpy as np

from feedline.backends.cpu.picture_pass import prepare_kernels
from feedline.checking.datasets import Dataset, Hints, dataset_at
from feedline.checking.examining import Examiner, Outcome
from feedline.checking.report import Fault, Note, Report
from feedline.core.errors import DataError, PipelineError
from feedline.graph.node import Call
from feedline.graph.tracing import making
from feedline.order.launcher import Ranks
from feedline.runtime.machine import default_threads
from feedline.runtime.workers import Job, Workers
from feedline.sources.source import Source

_RUN_BYTES, _LONGEST_RUN = 16 << 20, 512
_RUNS_UNDER_WAY = 4

Progress = Callable[[int, int], None]
"""It is told how many samples are done, and how many there are."""


def _outcomes(examiner: Examiner, count: int, threads: int, progress: Progress) -> Iterator[Outcome]:
    """In order. Runs start short and grow while their files are small, which bounds the memory."""
    prepare_kernels(examiner.plan)
    workers, under_way = Workers(threads, None), collections.deque[tuple[Job, np.ndarray]]()
    start, length = 0, threads
    try:
        while start < count or under_way:
            while start < count and len(under_way) < _RUNS_UNDER_WAY:
                indices = np.arange(start, start := min(start + length, count))
                under_way.append((job := Job(examiner.examine(indices), lambda *_: None), indices))
                workers.submit(job)
            job, indices = under_way.popleft()
            yield (outcome := workers.wait(job))
            progress(int(indices[-1]) + 1, count)
            affordable = _RUN_BYTES * len(indices) // max(outcome.bytes_read, 1)
            length = max(min(affordable, 2 * length, _LONGEST_RUN), threads)
    finally:
        workers.stop()


def _repeated(source: Source) -> list[int]:
    hashes = np.fromiter((hash(source.name(index)) for index in range(len(source))), np.int64, len(source))
    return np.delete(np.arange(len(hashes)), np.unique(hashes, return_index=True)[1]).tolist()


def _note_the_whole(report: Report, dataset: Dataset, source: Source) -> None:
    if not dataset.has_images:
        report.add(Note.NO_IMAGES, source.location, "name the feature with --image-key")
    for name in dataset.other_files(source):
        report.add(Note.IGNORED, name)
    for index in _repeated(source) if dataset.is_listed else ():
        report.add(Note.REPEATED, source.name(index))
    if not report.labels:  # then it is not a labelled data set
        report.findings.pop(Note.NO_LABEL, None)
    named = {label: str(each.get("name", "")) for label, each in (source.categories or {}).items()}
    report.class_names = named if source.categories is not None else dict(enumerate(source.class_names or ()))
    for label, name in report.class_names.items():
        if not report.labels[label]:
            report.add(Note.EMPTY_CLASS, name or str(label))


def check(paths: list[str], hints: Hints, most_examples: int, threads: int | None, progress: Progress) -> Report:
    report, call = Report(most_examples), Call("check", {}, "", 0)
    try:
        with making(call):
            dataset = dataset_at(paths, hints)
            source = dataset.open()
            examiner = Examiner(dataset, source)
    except (DataError, PipelineError, ImportError) as error:
        report.add(Fault.UNOPENED, "", str(error).removeprefix(f"fn.{call.name}: ").removesuffix(f"\n  in {call}"))
        return report
    report.reader, report.samples = f"fn.readers.{dataset.reader}", len(source)
    progress(0, len(source))
    for outcome in _outcomes(examiner, len(source), threads or default_threads(Ranks()), progress):
        for index, kind, detail in outcome.found:
            report.add(kind, source.name(index), detail)
        report.formats += outcome.formats
        report.labels.update(outcome.labels)
        if outcome.sizes is not None:
            report.add_sizes(outcome.sizes)
    _note_the_whole(report, dataset, source)
    return report
