"""`feedline warmup`."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from tqdm import tqdm

from feedline.cli.kernels import signatures
from feedline.cli.target import opened
from feedline.core.jit import COMMON_CPU, THIS_CPU, Cpu

_COMPILE = "from feedline.cli.kernels import compile_all; compile_all()"


def _compile_for(cpu: Cpu, progress: tqdm) -> list[str | None]:
    """Returns each kernel's folder. Numba settles on a CPU when it is imported, so each needs a process."""
    named = {"NUMBA_CPU_NAME": cpu.name, "NUMBA_CPU_FEATURES": cpu.features, "PYTHONPATH": os.pathsep.join(sys.path)}
    folders = []
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _COMPILE], env=os.environ | named, stdout=subprocess.PIPE
    ) as child:
        for line in child.stdout or ():
            with contextlib.suppress(ValueError):  # something else printed it
                folders.append(json.loads(line))
                progress.update()
    if child.returncode:
        raise click.ClickException(f"Compiling for {cpu.name} failed, with status {child.returncode}.")
    return folders


@click.command()
@click.argument("target", required=False)
@click.option("-a", "--arg", "arguments", multiple=True, metavar="NAME=VALUE", help="For TARGET. May be repeated.")
@click.option("--this-cpu-only", is_flag=True, help="Leave out the kernels for other x86-64 CPUs.")
def warmup(target: str | None, arguments: Sequence[str], this_cpu_only: bool) -> None:
    """Compile every kernel now, so that no later process has to.

    With a TARGET, such as train.py:pipeline, also make one of its batches, which fills any caches of its own.
    """
    cpus = list(dict.fromkeys([THIS_CPU] if this_cpu_only or COMMON_CPU is None else [THIS_CPU, COMMON_CPU]))
    count = len(signatures())
    with tqdm(total=count * len(cpus), unit=" kernels", disable=None) as progress, ThreadPoolExecutor() as pool:
        found = [folder for folders in pool.map(lambda cpu: _compile_for(cpu, progress), cpus) for folder in folders]
    if None in found:
        raise click.ClickException(
            f"{found.count(None)} kernel(s) could not be saved. Set NUMBA_CACHE_DIR to a writable folder with room, "
            "both now and when the pipelines run."
        )
    folder = Path(os.path.commonpath([each for each in found if each]))
    click.echo(f"{count} kernels for {' and '.join(cpu.name for cpu in cpus)} are kept under {folder}")
    if not folder.is_relative_to(Path(__file__).parents[1]):
        click.echo("That is outside the package, so later processes need the same NUMBA_CACHE_DIR or home folder.")
    if target is not None:
        with opened(target, arguments) as pipeline:
            next(iter(pipeline))
        click.echo(f"Made a batch of {target}")
