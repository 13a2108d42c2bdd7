"""Run `tests/gpu` in a process for each core, since most of its time goes to compiling kernels."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.launch import REPOSITORY
from feedline.order.launcher import Ranks
from feedline.runtime.machine import default_threads

_MOST_PROCESSES = 12
_IN_EVERY_PART = "test_every_launched_kernel_compiles"  # those of its own process
_NEEDS_ONE_PROCESS = "test_every_body_was_launched"  # `make test` runs it


class Part:
    """A pytest plug-in. The tests of one operator share kernels, as do a file's others, so they stay together."""

    def __init__(self, number: int, count: int) -> None:
        self._number, self._count = number, count

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        groups: dict[object, int] = {}

        def is_mine(item: pytest.Item) -> bool:
            group = item.callspec.params.get("name", item.path) if hasattr(item, "callspec") else item.path
            is_dealt = groups.setdefault(group, len(groups)) % self._count == self._number
            return item.name.startswith(_IN_EVERY_PART) or (is_dealt and item.name != _NEEDS_ONE_PROCESS)

        items[:] = filter(is_mine, items)


def _passes(number: int, count: int) -> bool:
    command = [sys.executable, "-m", __spec__.name, str(number), str(count)]
    part = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"Part {number + 1} of {count}:\n{part.stdout}", flush=True)
    return part.returncode == 0


def main(*part: int) -> int:
    if part:
        return pytest.main(["-q", "tests/gpu"], plugins=[Part(*part)])
    count = min(default_threads(Ranks()), _MOST_PROCESSES)
    with ThreadPoolExecutor(count) as pool:
        return int(not all(list(pool.map(_passes, range(count), [count] * count))))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
