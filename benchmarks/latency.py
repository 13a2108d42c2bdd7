"""One JPEG's bytes to a normalised tensor, as in a server: `python -m benchmarks.latency FOLDER`.

Each contender resizes the short side to 256, takes the central 224×224 and normalises to float32 CHW. They take turns,
a pass over the files each, so a machine that drifts slows all alike. Nothing is cached between requests.
"""

import io
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import torch
from PIL import Image
from torchvision import io as torch_io
from torchvision.transforms import v2

from feedline import fn, pipeline_def
from feedline.recipes.common import MEAN, STD

OURS = "Feedline"
CLIENTS = (1, 2, 8)
MOST_LEVELS_APART = 3


class Contender(NamedTuple):
    convert: Callable[[bytes], Any]
    torch_threads: int = 1


@pipeline_def(batch_size=32)
def served() -> Any:
    images = fn.decoders.image(fn.external_source(name="files"), adjust_orientation=False)
    return fn.crop_mirror_normalize(fn.resize(images, resize_shorter=256), crop=224, mean=MEAN, std=STD)


def contenders() -> dict[str, Contender]:
    """The peers skip `Compose`, `ToTensor` and `Normalize`, whose checks and copies only slow them."""
    pipe, functional = served(), v2.functional
    mean, scale = torch.tensor(MEAN).view(3, 1, 1), 1 / torch.tensor(STD).view(3, 1, 1)

    def opened(data: bytes) -> Image.Image:
        image = Image.open(io.BytesIO(data))
        return image if image.mode == "RGB" else image.convert("RGB")

    def cropped(image: Any) -> Any:
        return functional.center_crop(functional.resize(image, [256]), [224])

    def normalised(image: torch.Tensor) -> torch.Tensor:
        return image.to(torch.float32, memory_format=torch.contiguous_format).sub_(mean).mul_(scale)

    def decoded(data: bytes) -> torch.Tensor:
        return torch_io.decode_image(torch.frombuffer(data, dtype=torch.uint8), torch_io.ImageReadMode.RGB)

    peers = {
        "Pillow, its resize": lambda data: normalised(functional.pil_to_tensor(cropped(opened(data)))),
        "Pillow, torchvision's resize": lambda data: normalised(cropped(functional.pil_to_tensor(opened(data)))),
        "torchvision alone": lambda data: normalised(cropped(decoded(data))),
    }
    return {OURS: Contender(lambda data: torch.from_numpy(pipe.run_each(files=[data]).outputs[0][0]))} | {
        f"{name}, {threads} thread(s)": Contender(convert, threads)
        for name, convert in peers.items()
        for threads in sorted({1, torch.get_num_threads()})
    }


def check_alike(everyone: dict[str, Contender], files: list[bytes]) -> None:
    """Refuse to time a contender that makes another tensor. This also warms them up."""
    for data in files:
        ours = everyone[OURS].convert(data)
        for name, contender in everyone.items():
            theirs = contender.convert(data)
            if theirs.shape != (3, 224, 224) or (theirs - ours).abs().max() * min(STD) > MOST_LEVELS_APART:
                raise click.ClickException(f"{name} gives other pixels.")


def latencies(everyone: dict[str, Contender], files: list[bytes], rounds: int) -> dict[str, np.ndarray]:
    """Milliseconds, with a row for each round and a column for each file."""
    times = {name: np.empty((rounds, len(files))) for name in everyone}
    for turn in range(rounds):
        for name, (convert, threads) in everyone.items():
            torch.set_num_threads(threads)
            for column, data in enumerate(files):
                started = time.perf_counter()
                convert(data)
                times[name][turn, column] = 1e3 * (time.perf_counter() - started)
    return times


def throughput(contender: Contender, files: list[bytes], clients: int) -> float:
    """Images/s, when each client thread sends one at a time."""

    def client(share: list[bytes]) -> None:
        for data in share:
            contender.convert(data)

    torch.set_num_threads(contender.torch_threads)
    with ThreadPoolExecutor(clients) as pool:
        started = time.perf_counter()
        list(pool.map(client, (files[first::clients] for first in range(clients))))
        return len(files) / (time.perf_counter() - started)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--files", "count", default=300, help="The most to use.")
@click.option("--rounds", default=3, help="For medians and throughput.")
@click.option("--tail-files", default=20)
@click.option("--tail-rounds", default=200, help="Requests for each of those files.")
def main(folder: Path, count: int, rounds: int, tail_files: int, tail_rounds: int) -> None:
    warnings.filterwarnings("ignore", "The given buffer is not writable")
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise click.ClickException(f"{folder} has no JPEG files.")
    files, everyone = [path.read_bytes() for path in paths[:: -(-len(paths) // count)]], contenders()
    few = files[:: -(-len(files) // tail_files)]
    check_alike(everyone, few)

    medians = {name: np.median(times) for name, times in latencies(everyone, files, rounds).items()}
    print(f"{f'Latency over {len(files)} files':44} median ms   ours / theirs")
    for name, median in medians.items():
        print(f"{name:44} {median:9.2f} {medians[OURS] / median:15.2f}")

    best = min((name for name in everyone if name.startswith("Pillow")), key=medians.__getitem__)
    print(f"\n{f'p99 / median of one file, {tail_rounds} requests':44}   typical   worst of {len(few)}")
    for name, times in latencies({name: everyone[name] for name in (OURS, best)}, few, tail_rounds).items():
        ratios = np.percentile(times, 99, axis=0) / np.median(times, axis=0)
        print(f"{name:44} {np.median(ratios):9.2f} {ratios.max():13.2f}")

    single = {name: each for name, each in everyone.items() if each.torch_threads == 1}
    turns = [[[throughput(each, files, n) for n in CLIENTS] for each in single.values()] for _ in range(rounds)]
    print(f"\n{'Images/s, by client threads':44}" + "".join(f"{clients:8}" for clients in CLIENTS))
    for name, row in zip(single, np.median(turns, axis=0), strict=True):
        print(f"{name:44}" + "".join(f"{rate:8.0f}" for rate in row))


if __name__ == "__main__":
    main()
