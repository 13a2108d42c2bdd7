"""The real launch wrapper, linker and pools under Numba's simulator.

It has no events and no outside streams, so the lazy driver supplies those.
"""

import os
import textwrap
from pathlib import Path

import pytest

from tests.helpers import encode, picture, run_script, write_files

pytest.importorskip("numba_cuda")

SETUP = """
import functools
import numpy as np
from numba import cuda
from feedline.backends.cuda import driver, opening
from feedline.backends.cuda.gpu import Gpu
from tests.gpu.lazy_driver import LazyDriver

class Simulated(LazyDriver):
    def array(self, *described):
        return super().array(*described).view(np.recarray if described[2].names else np.ndarray)

driver._FEWEST_BLOCKS = 1  # each simulated thread is a real one
lazy = Simulated(launch=functools.partial(driver.launch, cuda.stream()))
opening.open_device = lambda _: Gpu(lazy)
"""


def simulate(source, *arguments):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "FEEDLINE_FORCE_CPU": "0"}
    result = run_script(
        SETUP + textwrap.dedent(source), *arguments, env=environment, cwd=Path(__file__).parents[2], timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_each_thread_of_a_ragged_grid_runs_once():
    printed = simulate(
        """
        from feedline.backends.cuda.device import atomic_add

        def count(sample, item, rows, targets):
            visits, totals = targets
            if item < rows[sample].length:
                visits[rows[sample].start + item] += 1
                atomic_add(totals, sample, 2)

        driver._MOST_ROWS = 2
        gpu, lengths = opening.open_device(0), np.array([1, 0, 129, 32, 33])
        rows = np.rec.fromarrays([lengths.cumsum() - lengths, lengths], names="start,length")
        visits, totals = gpu.upload(np.zeros(lengths.sum(), np.int32)), gpu.upload(np.zeros(5, np.int32))
        gpu.launch(count, 5, 129, gpu.upload(rows), (visits, totals))
        gpu.launch(count, 0, 129, gpu.upload(rows), (visits, totals))
        gpu.launch(count, 5, 0, gpu.upload(rows), (visits, totals))
        print(set(gpu.download(visits).tolist()), gpu.download(totals).tolist())
        """
    )
    assert printed == "{1} [2, 0, 258, 64, 66]\n"


def test_a_whole_pipeline(tmp_path):
    write_files(tmp_path / "class", [encode(picture(12 + seed, 17 - seed, seed)) for seed in range(4)])
    printed = simulate(
        """
        import sys
        from feedline import fn, pipeline_def

        @pipeline_def
        def train(device):
            images = fn.decoders.image(fn.readers.file(file_root=sys.argv[1])[0], device=device)
            images = fn.random_resized_crop(images, size=6)
            return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=128, std=64)

        options = {"batch_size": 2, "device_id": 0, "seed": 0, "num_threads": 2, "prefetch_queue_depth": 0}
        for (found,), (expected,) in zip(train("mixed", **options), train("cpu", **options), strict=True):
            print(found.shape, np.abs(found.as_cpu() - expected).max() * 64 < 1.01)
        """,
        tmp_path,
    )
    assert printed == "(2, 3, 6, 6) True\n" * 2
