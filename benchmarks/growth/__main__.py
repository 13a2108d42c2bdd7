"""Print CPU time a unit and peak memory at a small, a usual and a ten-times size, and mark what outgrows its input."""

import argparse
import sys

from benchmarks import launch, report
from benchmarks.growth.measuring import rows_of

GROUPS = ("readers", "clips", "orders", "pictures", "instances", "graphs", "adapters", "commands")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the subjects whose names this is found in")
    arguments = parser.parse_args()
    rows, failures = [], []
    for group in arguments.groups:
        print(f"Measuring {group}", file=sys.stderr)
        try:
            rows += launch.call(rows_of, group, arguments.only)
        except launch.ProcessError as error:
            failures.append(report.failure(f"{group} failed", str(error)))
    print(*([report.table(rows)] if rows else []), *failures, sep="\n\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
