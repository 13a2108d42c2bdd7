"""Sample files and short ways to run a graph, shared by all the tests."""

import io
import subprocess
import sys
import textwrap

import numpy as np
from PIL import Image, ImageOps

from feedline import Pipeline, fn


def picture(height, width, seed=0, channels=3):
    """Smooth colour with hard edges and some grain, like a photograph's."""
    random = np.random.default_rng(seed)
    coarse = random.integers(0, 256, (height // 9 + 2, width // 9 + 2, 3), np.uint8)
    smooth = np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)).astype(int)
    smooth[height // 3 : height // 2, width // 4 : width // 2] = random.choice([0, 255], 3)
    pixels = (smooth + random.integers(-9, 10, smooth.shape)).clip(0, 255).astype(np.uint8)
    return pixels if channels == 3 else pixels[..., 0]


def encode(pixels, format="JPEG", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format, **options)
    return buffer.getvalue()


def write_files(folder, contents, suffix=".jpg"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:04}{suffix}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def pillow_rgb(source):
    """Of a path or of bytes, upright."""
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def pipeline_of(*outputs, **options):
    pipeline = Pipeline(**{"batch_size": 4, "seed": 0} | options)
    pipeline.set_outputs(*outputs)
    return pipeline


def samples_of(pipeline):
    """One epoch, as a list of samples for each output."""
    return [[sample for batch in output for sample in batch] for output in zip(*pipeline, strict=True)]


def run_on_files(paths, graph, **options):
    """The samples of `graph(encoded)`, which returns one node."""
    return samples_of(pipeline_of(graph(fn.readers.file(files=list(paths))[0]), **options))[0]


def run_script(source, *arguments, timeout=120, **options):
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)
