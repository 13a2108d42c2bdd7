"""`feedline preview`."""

from pathlib import Path

import click

from feedline import Pipeline
from feedline.cli.target import pipeline_target


@click.command()
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="feedline-preview.png", show_default=True
)
@click.option("--samples", type=click.IntRange(1), help="The columns. Default: 6, or 2 of sequences.")
@pipeline_target
def preview(pipeline: Pipeline, output: Path, samples: int | None) -> None:
    """Save a sheet of the first samples of TARGET, such as train.py:pipeline, at each stage."""
    pipeline.preview(output, samples)
    click.echo(f"Saved {output}")
