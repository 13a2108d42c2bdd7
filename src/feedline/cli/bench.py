"""`feedline bench`."""

from pathlib import Path

import click

from feedline.cli.workload import imagenet, images_per_second

_MOST_WARMED = 50_000


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--threads", type=click.IntRange(1), help="Default: the cores that this process may use.")
@click.option("--batch-size", type=click.IntRange(1), default=64, show_default=True)
@click.option("--size", type=click.IntRange(1), default=224, show_default=True, help="The side of each output image.")
@click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), default=3.0, show_default=True, help="For each rate."
)
@click.option("--draft", is_flag=True, help="Let large JPEGs be decoded small.")
def bench(folder: Path, threads: int | None, batch_size: int, size: int, seconds: float, draft: bool) -> None:
    """Time the ImageNet training and validation pipelines on the images in FOLDER."""
    for train in (True, False):
        for cache, visit in (("none", "first visit"), ("index", "later epochs")):
            pipeline = imagenet(
                folder, size, train, draft, batch_size=batch_size, num_threads=threads, seed=0, cache=cache
            )
            name = f"{'train' if train else 'val'}, {visit}:"
            if cache == "index" and pipeline.epoch_size() > _MOST_WARMED:
                click.echo(f"{name:21} not timed, since it would first take a whole epoch")
                continue
            for _ in pipeline if cache == "index" else ():
                pass
            rate = images_per_second(pipeline, seconds)
            click.echo(f"{name:21} {rate:9,.0f} images/s on {pipeline.stats()['threads']} thread(s)")
            pipeline.close()
