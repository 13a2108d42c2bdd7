"""Run pairs of pipelines under a memory cap. Fail if a sample is wrong or lost, or if anything keeps growing."""

import argparse
import collections
import logging
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from benchmarks import datasets, report, store
from benchmarks.soak import pictures, videos, vitals
from benchmarks.soak.epochs import Resuming, Steady
from benchmarks.soak.scenario import Scenario
from benchmarks.soak.vitals import Vitals

MAKERS: list[Callable[[Path, Path], Iterable[Scenario]]] = [pictures.scenarios, videos.scenarios]
"""Each is given the user's folder of pictures, and an empty folder for its files."""


def run_rounds(pairs: list[tuple[Steady, Resuming]], seconds: float) -> list[Vitals]:
    """A round is an epoch of each pair. Its two pipelines run at once, and share their `cache_dir`."""
    readings, start = [], time.monotonic()
    with ThreadPoolExecutor(2) as pool, tqdm(total=round(seconds), unit="s", disable=None, leave=False) as progress:
        while time.monotonic() - start < seconds or len(readings) < vitals.FEWEST_READINGS:
            for pair in pairs:
                list(pool.map(lambda way: way.epoch(), pair))
            readings.append(Vitals.now())
            progress.update(round(time.monotonic() - start) - progress.n)
    return readings


def soak(scenarios: list[Scenario], seconds: float) -> list[str]:
    """Prints a summary, and returns the faults. A sample that is not accounted for raises at once."""
    before, start = Vitals.now(), time.monotonic()
    pairs = [(Steady(scenario), Resuming(scenario)) for scenario in scenarios]
    readings = run_rounds(pairs, seconds)
    counts = sum((way.counts for pair in pairs for way in pair), collections.Counter[str]())
    del pairs
    after, quarters = Vitals.now(), vitals.by_quarter(readings)

    print(f"{len(readings)} rounds of {len(scenarios)} scenarios in {(time.monotonic() - start) / 60:.1f} minutes.")
    print(f"All accounted for: {', '.join(f'{count:,} {name}' for name, count in counts.items())}.\n")
    moments = {"before": before} | {f"quarter {n}": each for n, each in enumerate(quarters, 1)} | {"after": after}
    rows = [
        {"when": when} | {name.replace("_", " "): f"{value:,.0f}" for name, value in each._asdict().items()}
        for when, each in moments.items()
    ]
    print(report.table(rows))
    faults = [f"Not flat: {name.replace('_', ' ')}." for name in vitals.growing(quarters)]
    if after.threads + vitals.readers() > before.threads or after.open_files > before.open_files:
        faults.append("Threads or open files outlive their pipelines.")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("folder", type=Path, help="pictures, in a folder per class")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--cap", type=int, default=3000, metavar="MB", help="on private memory, touched or not")
    args = parser.parse_args()
    try:
        datasets.list_pictures(args.folder)
    except OSError as error:
        parser.error(str(error))
    resource.setrlimit(resource.RLIMIT_DATA, (args.cap * 10**6,) * 2)
    logging.getLogger("feedline").setLevel(logging.ERROR)  # each new pipeline would report the bad files again
    tqdm.monitor_interval = 0  # or it starts a thread
    with store.temporary() as folder:
        scenarios = [each for make in MAKERS for each in make(args.folder, Path(tempfile.mkdtemp(dir=folder)))]
        faults = soak(scenarios, 60 * args.minutes)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"\nAt most {peak:,.0f} MB were resident, under a cap of {args.cap:,} MB.", *faults or ["Flat."], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
