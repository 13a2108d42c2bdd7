"""`feedline index`."""

from pathlib import Path

import click
from tqdm import tqdm

from feedline import Pipeline, fn


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--cache-dir",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    required=True,
    help="As given to pipelines.",
)
@click.option("--cache-bytes", type=click.IntRange(0), help="As given to pipelines. Default: 2 GiB.")
@click.option("--file-root", type=click.Path(exists=True, file_okay=False, path_type=Path), help="For a file list.")
@click.option("--threads", type=click.IntRange(1), help="Default: the cores that this process may use.")
def index(path: Path, cache_dir: Path, cache_bytes: int | None, file_root: Path | None, threads: int | None) -> None:
    """Find the JPEG seek points of PATH, a folder or a file list, so that even a run's first epoch has them."""
    cache_dir.mkdir(parents=True, exist_ok=True)
    where = {"file_root": path} if path.is_dir() else {"file_list": path, "file_root": file_root}
    pipeline = Pipeline(
        256, threads, seed=0, on_error="skip", max_errors=1 << 62, cache_dir=cache_dir, cache_bytes=cache_bytes
    )
    files, _ = fn.readers.file(num_shards=1, **where)
    pipeline.set_outputs(fn.decoders.image_crop(files, crop=1))  # any window has the whole scan surveyed
    with tqdm(total=pipeline.epoch_size(), unit=" files") as progress:
        for _ in pipeline:
            progress.update(min(pipeline.batch_size, pipeline.epoch_size() - progress.n))
    size = pipeline.stats()["caches"]["index"]["bytes"]
    pipeline.close()
    click.echo(f"{cache_dir} holds {size:,} bytes of seek points for {progress.total:,} files.")
    if pipeline.errors:
        raise click.ClickException(
            f"{len(pipeline.errors)} file(s) cannot be read:\n"
            + "\n".join(str(error.source) for error in pipeline.errors)
        )
