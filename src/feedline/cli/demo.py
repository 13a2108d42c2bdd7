"""`feedline demo`."""

import tempfile
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from feedline.cli.workload import imagenet, images_per_second

_CLASSES = {"triangle": 3, "square": 4, "hexagon": 6}
_PICTURES_A_CLASS, _COLUMNS = 64, 8


def _draw_sample(name: str, random: np.random.Generator) -> Image.Image:
    """A named shape on a grainy wash, of about a photograph's size and bit rate."""
    width, height = random.permutation([500, int(random.integers(330, 400))]).tolist()
    picture = Image.fromarray(random.integers(40, 220, (3, 3, 3), np.uint8)).resize(
        (width, height), Image.Resampling.BICUBIC
    )
    pen, centre = ImageDraw.Draw(picture), (width / 2, height / 2)
    colour = tuple(random.integers(0, 130, 3).tolist())
    pen.regular_polygon((centre, 140), _CLASSES[name], random.uniform(0, 360), colour, "white", 5)
    pen.text(centre, name, "white", ImageFont.load_default(36), anchor="mm")
    grain = random.integers(-12, 13, (height, width, 1), np.int16)
    return Image.fromarray((np.asarray(picture) + grain).clip(0, 255).astype(np.uint8))


def make_samples(root: Path) -> None:
    random = np.random.default_rng(0)
    for name in _CLASSES:
        (root / name).mkdir()
        for number in range(_PICTURES_A_CLASS):
            _draw_sample(name, random).save(root / name / f"{number:03}.jpg", quality=90)


@click.command()
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), default="feedline-demo.png", show_default=True
)
def demo(output: Path) -> None:
    """Make a small sample set, run the training pipeline on it, and save its stages as a PNG picture."""
    with tempfile.TemporaryDirectory(prefix="feedline-demo-") as folder:
        make_samples(Path(folder))
        pipeline = imagenet(Path(folder), batch_size=64, seed=0)
        click.echo(
            f"Made {pipeline.epoch_size()} sample JPEGs of {len(_CLASSES)} classes. The plan:\n{pipeline.explain()}"
        )
        pipeline.preview(samples=_COLUMNS).save(output, "PNG")
        rate = images_per_second(pipeline, seconds=2)
        click.echo(
            f"{rate:,.0f} images/s on {pipeline.stats()['threads']} thread(s). Its stages are pictured in {output}"
        )
        pipeline.close()
