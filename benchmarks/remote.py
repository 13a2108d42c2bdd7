"""Ray's workers against local threads on the same cores: `python -m benchmarks.remote FOLDER`."""

import statistics
import time
from contextlib import closing
from pathlib import Path

import click
import ray

from benchmarks.contenders.feedline_pipeline import flipped_crop, read
from benchmarks.job import MEAN, SEED, STD, Job
from benchmarks.measure import WARM_UP_SECONDS, consume
from benchmarks.workloads import WORKLOADS
from feedline import Pipeline, fn, pipeline_def
from feedline.plugin.ray import RemotePipeline, connect
from feedline.runtime.machine import allowed_cores

import psutil  # isort: skip (Ray brings it)


@pipeline_def
def train(job: Job, dtype: str):
    encoded, labels = read(job)
    images = flipped_crop(fn.decoders.image(encoded), job)
    return images if dtype == "uint8" else fn.crop_mirror_normalize(images, mean=MEAN, std=STD), labels


def cpu_seconds() -> float:
    """Of this process and all of Ray's."""
    processes = psutil.Process(), *psutil.Process().children(recursive=True)
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measured(pipe: Pipeline, job: Job, seconds: float) -> tuple[float, float]:
    """Images/s, and CPU microseconds an image."""
    batches = iter(pipe.run, None)
    consume(batches, job, WARM_UP_SECONDS, fewest_images=4 * job.epoch_size)  # fills the index
    used, start = cpu_seconds(), time.perf_counter()
    rate = consume(batches, job, seconds)
    return rate, 1e6 * (cpu_seconds() - used) / (rate * (time.perf_counter() - start))


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--dtype", type=click.Choice(["uint8", "float32"]), default="uint8", show_default=True)
@click.option("--cache", type=click.Choice(["index", "none"]), default="index", show_default=True)
@click.option("--threads", default=1, show_default=True, help="Of each worker.")
@click.option("--rounds", default=3, show_default=True)
@click.option("--seconds", default=4.0, show_default=True)
def main(folder: Path, dtype: str, cache: str, threads: int, rounds: int, seconds: float) -> None:
    """ImageNet's training crop and flip. Ray runs only in its own rounds, so it costs the local ones nothing."""
    workers = len(allowed_cores()) // threads
    job = WORKLOADS["train"].job(folder, workers * threads)
    options = {"batch_size": job.batch_size, "seed": SEED, "cache": cache}
    results: dict[str, list[tuple[float, float]]] = {"local": [], "ray": []}
    for _ in range(rounds):
        with closing(train(job, dtype, num_threads=job.threads, **options)) as local:
            results["local"].append(measured(local, job, seconds))
        connect(address="local", num_cpus=job.threads, logging_level="warning")
        with closing(RemotePipeline(train(job, dtype, num_threads=threads, **options), workers)) as remote:
            while len(remote.stats().get("workers", ())) < workers:
                remote.run()
            results["ray"].append(measured(remote, job, seconds))
        ray.shutdown()
    rates, costs = ({name: statistics.median(each[at] for each in results[name]) for name in results} for at in (0, 1))
    for name, measures in results.items():
        each = ", ".join(f"{rate:,.0f}" for rate, _ in measures)
        click.echo(f"{name:6}{rates[name]:8,.0f} images/s ({each}); {costs[name]:,.0f} µs of CPU an image")
    click.echo(
        f"{workers} worker(s) of {threads} thread(s), {dtype}: {rates['ray'] / rates['local']:.0%} of the local rate, "
        f"and {costs['local'] / costs['ray']:.0%} by CPU time"
    )


if __name__ == "__main__":
    main()
