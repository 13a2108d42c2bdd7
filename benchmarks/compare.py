"""Time Feedline and its peers on the same pictures and cores, and print Markdown tables."""

import argparse
import sys
from pathlib import Path

from benchmarks import coco, launch, peers_env, report
from benchmarks.contenders import CONTENDERS
from benchmarks.job import Job
from benchmarks.measure import measure
from benchmarks.workloads import COCO_WORKLOADS, WORKLOADS


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.compare", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="pictures, in a folder per class")
    parser.add_argument("--coco", type=Path, metavar="FOLDER", help=f"{coco.LAYOUT}, for {', '.join(COCO_WORKLOADS)}")
    for option, known in (("--workloads", [*WORKLOADS, *COCO_WORKLOADS]), ("--contenders", list(CONTENDERS))):
        parser.add_argument(
            option, nargs="+", choices=known, metavar="NAME", help=f"of {', '.join(known)} (all, if left out)"
        )
    parser.add_argument("--threads", type=int, default=2, help="threads, and cores, for each contender")
    parser.add_argument("--rounds", type=int, default=3, help="measurements of each contender on each workload")
    parser.add_argument("--seconds", type=float, default=3, help="least length of a measurement, after warm-up")
    peers_env.add_option(parser)
    return parser


def make_jobs(args: argparse.Namespace) -> dict[str, Job]:
    known = {name: (workload, args.folder) for name, workload in WORKLOADS.items()}
    if args.coco:
        known |= {name: (workload, args.coco) for name, workload in COCO_WORKLOADS.items()}
    jobs = {}
    for name in args.workloads or known:
        if name not in known:
            raise ValueError(f"the {name} workload needs --coco")
        workload, folder = known[name]
        jobs[name] = workload.job(folder, args.threads)
    return jobs


def race(workload: str, job: Job, interpreters: dict[str, Path], rounds: int, seconds: float) -> report.Row:
    """Contenders take turns, in an order that reverses each round, so that a drifting machine favours none."""
    row = {name: report.Outcome() for name in interpreters}
    order = [name for name in row if workload in CONTENDERS[name].workloads]
    for _ in range(rounds):
        for name in order:
            outcome = row[name]
            if outcome.error:
                continue
            try:
                python, limit = interpreters[name], launch.LIMIT_SECONDS + seconds
                outcome.rates.append(launch.call(measure, CONTENDERS[name], job, seconds, python=python, timeout=limit))
                progress = f"{outcome.rates[-1]:,.0f} images/s"
            except launch.ProcessError as error:
                outcome.error, progress = str(error), "failed"
            print(f"{workload}, {name}: {progress}", file=sys.stderr)
        order.reverse()
    return row


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if min(args.threads, args.rounds, args.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")
    try:
        launch.pin_to_cores(args.threads)
        jobs = make_jobs(args)
    except (ImportError, OSError, ValueError) as error:
        parser.error(str(error))
    interpreters = {
        name: peers_env.peers_python(args.peers_env) if CONTENDERS[name].is_peer else Path(sys.executable)
        for name in args.contenders or CONTENDERS
        if jobs.keys() & set(CONTENDERS[name].workloads)
    }
    rows = {name: race(name, job, interpreters, args.rounds, args.seconds) for name, job in jobs.items()}
    print(f"Threads: {args.threads}. Rounds: {args.rounds}, of at least {args.seconds:g} s.\n")
    print(report.markdown(rows))
    return int(any(outcome.error for row in rows.values() for outcome in row.values()))


if __name__ == "__main__":
    sys.exit(main())
