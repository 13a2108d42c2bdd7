"""Time `feedline check` against a Pillow loop that decodes every file. Start-up is left out of both."""

import argparse
import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from feedline.checking.datasets import Hints
from feedline.checking.scan import check
from feedline.order.launcher import Ranks
from feedline.runtime.machine import default_threads

ROUNDS = 5


def _load(path: Path) -> None:
    with contextlib.suppress(Exception), Image.open(path) as image:
        image.load()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checking", description=__doc__)
    parser.add_argument("folder", type=Path, help="pictures, in a folder per class")
    folder, threads = parser.parse_args().folder, default_threads(Ranks())
    with ThreadPoolExecutor(threads) as pool:
        contenders = {
            "feedline check": lambda: check([str(folder)], Hints(), 5, threads, lambda *_: None).samples,
            "Pillow": lambda: len([*map(_load, folder.glob("*/*"))]),
            f"Pillow on {threads} threads": lambda: len([*pool.map(_load, folder.glob("*/*"))]),
        }
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(1 + ROUNDS):
            for name, scan in contenders.items():
                started = time.perf_counter()
                rates[name].append(scan() / (time.perf_counter() - started))
    for name, (_, *timed) in rates.items():
        print(f"{name:22} {statistics.median(timed):8,.0f} files/s")


if __name__ == "__main__":
    main()
