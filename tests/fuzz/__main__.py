"""Feed each parser mutated input. It must give the right result, or an error of Feedline's that names the file.

A crash or a hang ends the run, after the name and seed of its case. The JPEG decoders have `tests.fuzz.jpeg`.
"""

import argparse
import collections
import faulthandler
import logging
import random
import resource
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from tests.fuzz import kept, messages, pictures, records, texts

TARGETS = {target.__name__: target for part in (records, messages, pictures, texts, kept) for target in part.TARGETS}
_CASE_SECONDS = 300  # which allows for compiling
_MOST_RESERVED, _MOST_RESIDENT = 8 << 30, 1 << 30


def peak_bytes():
    """Since the last call. getrusage's would include the parent process's."""
    status = Path("/proc/self/status").read_text()
    Path("/proc/self/clear_refs").write_text("5")
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def try_case(name, seed):
    faulthandler.dump_traceback_later(_CASE_SECONDS, exit=True)
    print(f"{name} {seed}".ljust(40), end="\r", file=sys.stderr, flush=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            outcome = TARGETS[name](Path(folder).resolve(), random.Random(f"{name} {seed}"))
        assert (peak := peak_bytes()) < _MOST_RESIDENT, f"it took {peak:,} bytes"
    except Exception:
        print(f"python -m tests.fuzz {name} --seed {seed} --cases 1\n{traceback.format_exc()}", file=sys.stderr)
        return "FAULT"
    return outcome


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--cases", type=int, default=20_000, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(unknown)}")
    faulthandler.enable()
    logging.disable()
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_RESERVED, _MOST_RESERVED))
    faults = 0
    for name in args.targets or TARGETS:
        outcomes = collections.Counter(try_case(name, seed) for seed in range(args.seed, args.seed + args.cases))
        print(f"{name}: {dict(outcomes.most_common())}".ljust(40), flush=True)
        faults += outcomes["FAULT"]
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
