"""Time random 16-frame clips to 224², normalised, against torchcodec and PyAV, and print a Markdown table."""

import argparse
import itertools
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av

from benchmarks import launch, peers_env
from benchmarks.job import Job
from benchmarks.video import FRAMES
from benchmarks.video.timing import measure

CONTENDERS = {
    "torchcodec": ("with_peers", {"library": "torchcodec", "scales": False}),
    "torchcodec, its scaler": ("with_peers", {"library": "torchcodec", "scales": True}),
    "PyAV": ("with_peers", {"library": "pyav", "scales": False}),
    "PyAV, its scaler": ("with_peers", {"library": "pyav", "scales": True}),
    "Feedline": ("with_feedline", {}),
}
DERIVED = {
    "kinetics": ("libx264", "mp4", (340, 256), 300, {}),
    "ucf": ("mpeg4", "avi", (320, 240), 180, {"g": "12", "b": "400k"}),
}
"""Codec, suffix, size, frames and encoder options, after the usual copies of Kinetics-400 and UCF101."""
RECIPES = {"train": "random resized crop", "val": "resize"}
NAMES = 4096
"""Links to the videos, so that each visit is a first one."""


def videos_in(folder: Path) -> Iterator[Path]:
    for path in sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".mp4", ".mkv", ".mov", ".avi")):
        with av.open(path) as file:
            if sum(packet.size > 0 for packet in file.demux(video=0)) > FRAMES:
                yield path


def derive(kind: str, source: Path, stem: Path) -> Path:
    """Played forwards and backwards until it is long enough."""
    codec, suffix, size, count, options = DERIVED[kind]
    with av.open(source) as file:
        frames = [
            frame.reformat(*size, "yuv420p").to_ndarray() for frame in itertools.islice(file.decode(video=0), count)
        ]
    with av.open(path := stem.with_suffix("." + suffix), "w") as file:
        stream = file.add_stream(codec, 30, options)
        stream.codec_context.width, stream.codec_context.height = size
        for planes in itertools.islice(itertools.cycle(frames + frames[::-1]), count):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        file.mux(stream.encode(None))
    return path


def names_for(kind: str, sources: list[Path], folder: Path) -> list[str]:
    if kind in DERIVED:
        sources = [derive(kind, source, folder / f"{kind}-source-{number}") for number, source in enumerate(sources)]
    links = [folder / f"{kind}-{number}" for number in range(NAMES)]
    for link, source in zip(links, itertools.cycle(sources)):
        link.symlink_to(source.resolve())
    return list(map(str, links))


def race(job: Job, args: argparse.Namespace) -> dict[str, float]:
    order = [name for name in CONTENDERS if (name, job.recipe) != ("torchcodec, its scaler", "train")]
    rates: dict[str, list[float]] = {name: [] for name in order}
    for _ in range(args.rounds):
        for name in order:
            python = Path(sys.executable) if name == "Feedline" else peers_env.peers_python(args.peers_env)
            libraries = {"LD_LIBRARY_PATH": str(args.ffmpeg)} if args.ffmpeg and "torchcodec" in name else {}
            rates[name].append(
                launch.call(measure, *CONTENDERS[name], job, args.seconds, python=python, environment=libraries)
            )
        order.reverse()
    return {name: statistics.median(values) for name, values in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.video", description=__doc__)
    parser.add_argument("folder", type=Path, help="of videos")
    parser.add_argument("--sets", nargs="+", choices=["given", *DERIVED], default=["given", *DERIVED])
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument(
        "--ffmpeg", type=Path, help="the folder of FFmpeg's libraries, if torchcodec does not find them"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    peers_env.add_option(parser)
    args = parser.parse_args()
    launch.pin_to_cores(args.threads)
    if not (sources := list(videos_in(args.folder))):
        parser.error(f"{args.folder} has no video of more than {FRAMES} frames")
    print("| Clips/s |", " | ".join(CONTENDERS), "| Against the fastest |\n|---|" + "---:|" * (len(CONTENDERS) + 1))
    with tempfile.TemporaryDirectory() as folder:
        for kind in args.sets:
            files = names_for(kind, sources, Path(folder))
            for recipe in args.recipes:
                rates = race(Job(files, [0] * len(files), recipe, 224, 8, args.threads), args)
                cells = [f"{rates[name]:.1f}" if name in rates else "" for name in CONTENDERS]
                ratio = rates.pop("Feedline") / max(rates.values())
                print(f"| {kind}, {RECIPES[recipe]} |", " | ".join(cells), f"| {ratio:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
