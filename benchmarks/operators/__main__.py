"""Time each image operator beside OpenCV, torchvision and DALI, and print a Markdown table."""

import argparse
import collections
import statistics
import sys
from pathlib import Path

from benchmarks import datasets, launch, peers_env, report
from benchmarks.operators.settings import SHAPES
from benchmarks.operators.timing import microseconds
from benchmarks.operators.with_feedline import OPERATORS

PEERS = {"opencv": "OpenCV", "torchvision": "torchvision", "dali": "DALI"}
_LIMIT_SECONDS = 3600


def race(args: argparse.Namespace, shape: tuple[int, ...]) -> dict[str, dict[str, float]]:
    """The median of each library's rounds, for each operator. The order reverses each round."""
    files, order = list(map(str, datasets.list_pictures(args.folder))), ["feedline", *args.peers]
    times: dict[str, dict[str, list[float]]] = {name: collections.defaultdict(list) for name in args.operators}
    for _ in range(args.rounds):
        for library in order:
            python = peers_env.peers_python(args.peers_env) if library in PEERS else Path(sys.executable)
            job = library, args.operators, files, shape, args.seconds
            for name, time in launch.call(microseconds, *job, python=python, cores=1, timeout=_LIMIT_SECONDS).items():
                times[name][library].append(time)
        order.reverse()
    return {name: {library: statistics.median(each) for library, each in row.items()} for name, row in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operators", description=__doc__)
    parser.add_argument("folder", type=Path, help="pictures, in a folder per class")
    parser.add_argument("--operators", nargs="+", choices=OPERATORS, default=sorted(OPERATORS), metavar="NAME")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.15, help="least length of a measurement")
    peers_env.add_option(parser)
    args = parser.parse_args()
    rows, summaries = {name: {"Operator": f"`{name}`"} for name in args.operators}, []
    for size, shape in SHAPES.items():
        ratios = {}
        for name, times in race(args, shape).items():
            ours, ratio = times.pop("feedline"), ""
            if fastest := min(times, key=times.__getitem__, default=None):
                ratios[name] = times[fastest] / ours
                ratio = f"{ratios[name]:.1f}× {PEERS[fastest]}"
            rows[name] |= {f"{size}, µs": f"{ours:,.0f}", f"{size}, speed": ratio}
        if ratios:
            mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
            summaries.append(
                f"{size}: geometric mean {mean:.2f}× over {len(ratios)}; least {ratios[worst]:.2f}×, {worst}"
            )
    print(report.table(list(rows.values())), *summaries, sep="\n\n")


if __name__ == "__main__":
    main()
