"""ImageNet from shards on a server, with and without 30 ms a request: `python -m benchmarks.storage FOLDER`."""

import argparse
import contextlib
import http.client
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import store
from benchmarks.containers import WRITERS
from benchmarks.datasets import list_pictures
from benchmarks.job import IMAGE_KEY, LABEL_KEY, MEAN, SEED, STD
from benchmarks.launch import REPOSITORY
from feedline import Pipeline, fn, pipeline_def, tfrecord

SHARDS, SHARD_SAMPLES, BATCH = 16, 256, 128
CONTAINERS = "tar", "tfrecord"


def write_shards(files: list[Path]) -> Path:
    """A folder with few pictures is repeated."""

    def fill(out: Path) -> None:
        for container in CONTAINERS:
            samples = ((file.read_bytes(), label) for label, file in itertools.cycle(enumerate(files)))
            for number in range(SHARDS):
                WRITERS[container](itertools.islice(samples, SHARD_SAMPLES), out / f"{number:02}.{container}")

    return store.kept("shards", files, fill)


@pipeline_def
def train(root: str, container: str, options: dict[str, Any] | None) -> tuple[Any, Any]:
    paths, named = f"{root}/{{00..{SHARDS - 1}}}.{container}", {"random_shuffle": True, "storage_options": options}
    if container == "tar":
        encoded, labels = fn.readers.webdataset(paths, ["jpg", "cls"], **named)
    else:
        kinds = {IMAGE_KEY: tfrecord.string, LABEL_KEY: tfrecord.int64}
        features = {key: tfrecord.FixedLenFeature((), kind) for key, kind in kinds.items()}
        encoded, labels = fn.readers.tfrecord(paths, features, **named).values()
    images = fn.random_resized_crop(fn.decoders.image(encoded), size=224)
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=MEAN, std=STD), labels


@contextlib.contextmanager
def server_of(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.object_server", str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=REPOSITORY) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"


def served(address: str) -> tuple[int, float]:
    """The server's data requests and CPU seconds."""
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", "/count")
        requests, seconds = connection.getresponse().read().split()
    return int(requests), float(seconds)


def rate(pipe: Pipeline) -> float:
    """Of one epoch. From a standing start, it includes the wait for the first batch."""
    started = time.perf_counter()
    return sum(len(labels) for _, labels in pipe) / (time.perf_counter() - started)


def compare(folder: Path, address: str, scheme: str, container: str, rounds: int) -> None:
    options = {"key": "dummy", "secret": "dummy", "endpoint_url": f"http://{address}"} if scheme == "s3" else None
    base = "s3:/" if scheme == "s3" else f"http://{address}"
    roots = {"local": str(folder), "prompt": f"{base}/prompt", "late": f"{base}/late"}
    pipes = {
        name: train(root, container, options, batch_size=BATCH, seed=SEED, cache="none") for name, root in roots.items()
    }
    rates, loads = {name: [] for name in pipes}, []
    for _, (name, pipe) in itertools.product(range(rounds), pipes.items()):
        pipe.run()  # compiles and connects
        pipe.close()
        pipe.set_epoch(pipe.cursor().epoch + 1)
        before = served(address)[1]
        rates[name].append(rate(pipe))
        pipe.close()
        loads += [(served(address)[1] - before) * rates[name][-1] / pipe.epoch_size()] * (name == "prompt")
    with contextlib.closing(train(roots["late"], container, options, batch_size=BATCH, seed=SEED)) as cached:
        rate(cached)
        before = served(address)[0]
        second, requests = rate(cached), served(address)[0] - before
    local, prompt, late = (statistics.median(each) for each in rates.values())
    print(
        f"| {scheme} | {container} | {local:,.0f} | {prompt:,.0f} | {late:,.0f} | {late / prompt:.0%} "
        f"| {late / local:.0%} | {second:,.0f} | {requests} | {statistics.median(loads):.0%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="pictures in class folders")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scheme", choices=["s3", "http"], default="s3")
    arguments = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    folder = write_shards(list_pictures(arguments.folder))
    print(
        "| Store | Shards | Local images/s | No delay | 30 ms | Of no delay | Of local | Cached second epoch "
        "| Its requests | Server's share of a core |\n" + "|---" * 10 + "|"
    )
    with server_of(folder) as address:
        for container in CONTAINERS:
            compare(folder, address, arguments.scheme, container, arguments.rounds)


if __name__ == "__main__":
    main()
