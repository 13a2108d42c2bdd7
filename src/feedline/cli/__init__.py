"""The `feedline` command."""

from typing import Any

import click

from feedline import FeedlineError, __version__
from feedline.cli.bench import bench
from feedline.cli.check import check
from feedline.cli.demo import demo
from feedline.cli.index import index
from feedline.cli.preview import preview
from feedline.cli.profile import profile
from feedline.cli.text import printable
from feedline.cli.warmup import warmup


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (FeedlineError, OSError) as error:
            raise click.ClickException(printable(str(error).split("\n"))) from None


@click.group(
    cls=_Commands,
    commands=[demo, preview, check, profile, bench, index, warmup],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="feedline")
def main() -> None:
    """Fast, repeatable loading and augmentation of vision data."""
