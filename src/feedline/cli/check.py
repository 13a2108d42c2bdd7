"""`feedline check`."""

import json
import statistics
import typing
from collections.abc import Iterator
from typing import Any

import click
from tqdm import tqdm

from feedline.checking import scan
from feedline.checking.datasets import Hints
from feedline.checking.report import Fault, Note, Report
from feedline.checking.sniffing import Format
from feedline.cli.text import printable

_EXAMPLES, _JSON_EXAMPLES = 5, 100_000
_CLASSES_SHOWN = 12
_IF_ALL_FAIL = [
    (Fault.UNREADABLE, ("fn.readers.file", "fn.readers.coco"), "If the images lie elsewhere, give --file-root."),
    (Fault.UNDECODABLE, ("fn.readers.webdataset",), "If the images have another extension, give --image-key."),
]


def _class_lines(report: Report) -> Iterator[str]:
    classes = sorted(report.classes(), key=lambda each: -each[2])
    counts, half = [count for _, _, count in classes], _CLASSES_SHOWN // 2
    median = statistics.median_low(counts)
    yield f"Classes: {len(classes):,}, with {counts[-1]:,} to {counts[0]:,} each (median {median:,})"
    lines = [f"  {count:9,}  {label}" + (f" {name}" if name else "") for label, name, count in classes]
    yield from lines if len(lines) <= _CLASSES_SHOWN else [*lines[:half], f"  {'...':>9}", *lines[-half:]]


def _lines(report: Report) -> Iterator[str]:
    if report.reader:
        yield f"{report.samples:,} samples, read with {report.reader}"
    if report.smallest and report.largest:
        formats = ", ".join(f"{count:,} {name}" for name, count in report.formats.most_common())
        yield "Images: {}; from {}×{} to {}×{}".format(formats, *report.smallest, *report.largest)
    if report.classes():
        yield from _class_lines(report)
    for title, kinds in (("Note", Note), ("Fault", Fault)):
        for kind, found in report.of(kinds).items():
            yield f"{title}: {kind.value} ({found.count:,})"
            yield from ("  " + ": ".join(filter(None, example)) for example in found.examples)
            if found.count > len(found.examples) > 0:
                yield f"  and {found.count - len(found.examples):,} more"
    for fault, readers, advice in _IF_ALL_FAIL:
        if fault in report.findings and report.findings[fault].count == report.samples and report.reader in readers:
            yield f"No sample could be read. {advice}"
    yield f"{report.fault_count:,} fault(s)." if report.fault_count else "No faults."


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--format", type=click.Choice(typing.get_args(Format)), help="Default: what the first bytes say.")
@click.option("--file-root", help="The images' folder, for a file list or COCO. Default: beside the file.")
@click.option("--image-key", help="The TFRecord feature or the tar extension that has the image.")
@click.option("--label-key", help="The one that has the label.")
@click.option("--masks", is_flag=True, help="Also draw COCO's masks.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--examples",
    type=click.IntRange(0),
    help=f"The most that are named of each finding. Default: {_EXAMPLES}, or {_JSON_EXAMPLES:,} in JSON.",
)
@click.option("--threads", type=click.IntRange(1, 4096), help="Default: the cores that this process may use.")
def check(paths: tuple[str, ...], as_json: bool, examples: int | None, threads: int | None, **hints: Any) -> None:
    """Read and decode every sample of a data set, and report what is wrong or odd. The status is 1 on any fault.

    PATH is a folder of classes or videos, a file list, COCO annotations, LMDB, or TFRecord, tar or RecordIO files.
    """
    most = (_JSON_EXAMPLES if as_json else _EXAMPLES) if examples is None else examples
    with tqdm(unit=" samples", disable=None, leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        report = scan.check(list(paths), Hints(**hints), most, threads, show)
    click.echo(json.dumps(report.to_dict(), indent=1) if as_json else printable(_lines(report)))
    raise SystemExit(1 if report.fault_count else 0)
