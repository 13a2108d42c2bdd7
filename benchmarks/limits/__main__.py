"""Measure Feedline's scaling, start-up, memory and caches, and print a Markdown table."""

import argparse
import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import coco, datasets, launch, peers_env, report
from benchmarks.limits import Figures, annotations, decoding, gil, memory, opening, speed, start_up

CHECKS: dict[str, Callable[[Path], Figures]] = {
    "scaling": speed.scaling,
    "gil": gil.share_held,
    "busy-thread": speed.busy_thread,
    "start-up": start_up.first_batch,
    "epochs": memory.over_epochs,
    "draft": decoding.draft_error,
    "seek-points": decoding.seek_point_share,
    # These write a lot, so they come last: the disk's work goes on after them.
    "page-cache": speed.page_cache,
    "records": opening.records,
    "listing": opening.listing,
}
COCO_CHECK = "annotations"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits", description=__doc__)
    parser.add_argument("folder", type=Path, help="pictures, in a folder per class")
    parser.add_argument("--checks", nargs="+", choices=[*CHECKS, COCO_CHECK], help="which to run (default: all)")
    parser.add_argument("--coco", type=Path, metavar="FOLDER", help=f"{coco.LAYOUT}, for the {COCO_CHECK} check")
    peers_env.add_option(parser)
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    checks = {name: functools.partial(check, args.folder) for name, check in CHECKS.items()}
    if args.coco:
        checks[COCO_CHECK] = lambda: annotations.loading(args.coco, peers_env.peers_python(args.peers_env))
    elif COCO_CHECK in (args.checks or ()):
        parser.error(f"the {COCO_CHECK} check needs --coco")
    try:
        launch.pin_to_cores(2)
        datasets.list_pictures(args.folder)
        if args.coco:
            coco.annotated_subset(args.coco)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    rows, errors = [], []
    for check in args.checks or checks:
        start = time.perf_counter()
        try:
            figures = checks[check]()
        except launch.ProcessError as error:
            figures = {"-": "failed"}
            errors.append(report.failure(f"{check} failed", str(error)))
        rows += [{"check": check, "measure": name, "result": figure} for name, figure in figures.items()]
        print(f"{check} took {time.perf_counter() - start:.0f} s: {figures}", file=sys.stderr)
    print("\n\n".join([report.table(rows), *errors]))
    return int(bool(errors))


if __name__ == "__main__":
    sys.exit(main())
