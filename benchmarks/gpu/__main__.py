"""Time ImageNet training on one GPU, through Feedline and its peers, and print a Markdown table."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import launch, report
from benchmarks.gpu import probing
from benchmarks.gpu.contenders import CONTENDERS, PEERS, Settings
from benchmarks.gpu.pictures import make_job
from benchmarks.gpu.timing import measure
from benchmarks.job import Job
from feedline.order.launcher import Ranks
from feedline.runtime.machine import default_threads

_ON_GPU = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0"), "FEEDLINE_FORCE_CPU": ""}
_ON_CPU = {"FEEDLINE_FORCE_CPU": "1"}


@dataclass
class Outcome(report.Outcome):
    settings: Settings | None = None
    took: float = 0.0
    """Seconds, for its last process."""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("folder", type=Path, nargs="?", help="JPEGs, in a folder per class (drawn, if left out)")
    parser.add_argument(
        "--contenders", nargs="+", choices=list(CONTENDERS), default=list(CONTENDERS), metavar="NAME", help="to time"
    )
    parser.add_argument("--threads", type=int, default=default_threads(Ranks()), help="cores for each contender")
    parser.add_argument("--batch-size", type=int, default=256, help="for each contender")
    parser.add_argument("--rounds", type=int, default=3, help="measurements of each contender, as far as time allows")
    parser.add_argument("--seconds", type=float, default=2, help="least length of a measurement, after warm-up")
    parser.add_argument("--limit", type=float, default=210, help="seconds after which nothing more is measured")
    parser.add_argument("--rehearse", action="store_true", help="run every contender on the CPU, to try the benchmark")
    return parser


def race(job: Job, names: list[str], args: argparse.Namespace, deadline: float) -> dict[str, Outcome]:
    """Contenders take turns, in an order that reverses each round. The first round also finds their best settings."""
    outcomes, order = {name: Outcome() for name in names}, [name for name in names if not CONTENDERS[name].missing()]
    for _ in range(args.rounds):
        for name in order:
            contender, outcome, started = CONTENDERS[name], outcomes[name], time.monotonic()
            if outcome.error or started + outcome.took >= deadline:
                continue
            choices = contender.choices if outcome.settings is None else [outcome.settings]
            try:
                rate, outcome.settings = launch.call(
                    measure,
                    *(contender.module, choices, job, not args.rehearse, args.seconds),
                    environment=_ON_CPU if args.rehearse else _ON_GPU,
                    timeout=min(deadline - started, args.limit / 2),  # one that hangs must leave time for others
                )
                outcome.rates.append(rate)
                print(f"{name}: {rate:,.0f} images/s", file=sys.stderr)
            except launch.ProcessError as error:
                if outcome.rates and time.monotonic() >= deadline:  # its earlier rounds stand
                    continue
                outcome.error = str(error)
                print(f"{name}: failed", file=sys.stderr)
            outcome.took = time.monotonic() - started
        order.reverse()
    return outcomes


def _rate(name: str, outcome: Outcome) -> str:
    if missing := CONTENDERS[name].missing():
        return f"missing: {', '.join(missing)} is not installed"
    return "failed" if outcome.error else report.spread(outcome.rates) if outcome.rates else "no time was left"


def markdown(outcomes: dict[str, Outcome]) -> str:
    peers = {name: outcome.median for name, outcome in outcomes.items() if name in PEERS and outcome.median}
    rows = [
        {"contender": name, "images/s: median (min-max)": _rate(name, outcome), "rounds": str(len(outcome.rates))}
        | {f"to {peer}": f"{outcome.median / rate:.2f}x" if outcome.median else "-" for peer, rate in peers.items()}
        | {"best settings": ", ".join(f"{key}={value}" for key, value in (outcome.settings or {}).items())}
        for name, outcome in outcomes.items()
    ]
    errors = [report.failure(f"{name} failed", outcome.error) for name, outcome in outcomes.items() if outcome.error]
    return "\n\n".join([report.table(rows), *errors])


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    deadline = time.monotonic() + args.limit
    if min(args.threads, args.batch_size, args.rounds, args.seconds, args.limit) <= 0:
        parser.error("--threads, --batch-size, --rounds, --seconds and --limit must be positive")
    if not args.rehearse and (obstacle := launch.call(probing.obstacle, environment=_ON_GPU)):
        print(f"The GPU benchmark needs a device, so it was not run. {obstacle}")
        return 0
    place = "A rehearsal on the CPU, whose figures say nothing of a GPU"
    place = place if args.rehearse else launch.call(probing.gpu_name, environment=_ON_GPU)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            launch.pin_to_cores(args.threads)
            job = make_job(args.folder, Path(scratch), args.batch_size, args.threads)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        kilobytes = statistics.mean(map(os.path.getsize, job.files)) / 1000
        outcomes = race(job, args.contenders, args, deadline)
    print(f"{place}. Threads: {job.threads}. Batch: {job.batch_size}.", end=" ")
    print(
        f"Pictures: {len(set(job.files)):,}{'' if args.folder else ' drawn ones'}, of {kilobytes:.0f} kB on average.\n"
    )
    print(markdown(outcomes))
    return int(any(outcome.error for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
