"""A picture of each image operator. The code under a picture is the code that made it."""

import numpy as np
from PIL import Image

from docs.generate.catalogue import DOCS, NOTICE, anchor, by_topic
from docs.generate.scenes import HEIGHT, WIDTH, scenes
from feedline import Pipeline, fn, types

FOLDER = DOCS / "gallery"
QUALITY, _COLUMNS = 90, 3
_DULL = "fn.contrast(images, contrast=0.35)"
_INTRODUCTION = f"""\
# Gallery

Each picture is the first sample of a batch of these four, after the call below it. Arguments that a call leaves out
have their [defaults](reference.md), and a random operator shows one draw.

![The four source pictures](gallery/source.webp)

`other` is the second picture. `swirl_x` and `swirl_y` are maps that turn the middle further than the edge. `dull` is
`{_DULL}`:

![A dull picture](gallery/dull.webp)"""

ARGUMENTS = {
    "auto_augment": "images, seed=2",
    "autocontrast": "dull",
    "blend": "images, other",
    "blur": "images, window_size=7",
    "brightness": "images, brightness=1.5",
    "brightness_contrast": "images, brightness=0.7, contrast=1.8",
    "center_crop": "images, crop=120",
    "color_jitter": "images, seed=4",
    "color_space_conversion": "images, output_type=types.YCbCr",
    "color_twist": "images, hue=60, saturation=1.5, contrast=1.2",
    "contrast": "images, contrast=1.8",
    "crop": "images, crop=(110, 140), crop_pos_x=0",
    "crop_and_patch": "images, other",
    "crop_mirror_normalize": 'images, crop=140, mirror=1, mean=60, std=0.6, dtype=types.UINT8, output_layout="HWC"',
    "crop_or_pad": "images, size=(120, 260)",
    "cutmix": "images, seed=3",
    "equalize": "dull",
    "erase": "images, anchor=(60, 95), shape=(55, 55)",
    "gaussian_blur": "images, sigma=2",
    "grid_mask": "images, tile=40",
    "hsv": "images, hue=180, saturation=0.6, value=1.2",
    "hue": "images, hue=120",
    "jitter": "images, nDegree=5",
    "jpeg_compression_distortion": "images, quality=5",
    "large_scale_jitter": "images, size=168, scale=(0.5, 0.8)",
    "letterbox": "images, size=168, fill_values=114",
    "lookup_table": "images, keys=range(128, 256), values=[255] * 128, dtype=types.UINT8",
    "median_blur": "images, window_size=7",
    "mixup": "images, alpha=8",
    "mosaic": "fn.resize(images, resize_x=112), size=(168, 224), center=(0.4, 0.6)",
    "noise.gaussian": "images, stddev=25",
    "non_linear_blend": "images, other",
    "pad": "images, shape=(184, 256, 3), fill_value=128",
    "pad_to_multiple": "images, multiple=64",
    "pixelate": "images, pixelate_percent=80",
    "posterize": "images, num_bits=2",
    "rand_augment": "images, 2, 15, seed=4",
    "random_erasing": "images, p=1",
    "random_resized_crop": "images, size=168",
    "remap": "images, swirl_x, swirl_y",
    "resize": "images, size=(100, 224)",
    "rotate": "images, angle=20, keep_size=True",
    "saturation": "images, saturation=2",
    "sharpness": "images, factor=5",
    "slice": "images, start=(90, 50), shape=(130, 90)",
    "snow": "images, brightness_coefficient=2.8",
    "trivial_augment": "images, seed=7",
    "warp_affine": "images, [1.2, 0.4, -55, 0, 1.2, -17]",
    "warp_perspective": "images, [2, 0.7, -112, 0, 2, 0, 0, 0.006, 1]",
}
"""Of the operators whose defaults show little or nothing."""
_NO_PICTURES = ("Readers", "Decoders", "Video", "Choices and schedules", "Random numbers", "Annotations")
_VALUES = "Values, types and shapes"
NEEDS_BOXES = ("instance_crop",)


def calls():
    """By topic, and then by operator. One that is new appears with its defaults."""
    topics = {}
    for topic, members in by_topic().items():
        is_shown = topic not in (*_NO_PICTURES, _VALUES)
        if names := [name for name in members if (is_shown or name in ARGUMENTS) and name not in NEEDS_BOXES]:
            topics[topic] = {name: f"fn.{name}({ARGUMENTS.get(name, 'images')})" for name in names}
    return topics


def _swirl():
    y, x = np.indices((HEIGHT, WIDTH, 1))[:2] + 0.5
    offsets = x - WIDTH / 2 + 1j * (y - HEIGHT / 2)
    points = offsets * np.exp(2j * np.exp(-((np.abs(offsets) / 50) ** 2)))
    return np.float32([points.real + WIDTH / 2, points.imag + HEIGHT / 2])


def _picture(call, sources):
    maps = [np.stack([each] * len(sources)) for each in _swirl()]
    images, other, swirl_x, swirl_y = fn.readers.arrays(sources, np.roll(sources, -1, axis=0), *maps)
    names = {"images": images, "other": other, "swirl_x": swirl_x, "swirl_y": swirl_y, "fn": fn, "types": types}
    pipeline = Pipeline(batch_size=len(sources), seed=0, num_threads=1, prefetch_queue_depth=1)
    pipeline.set_outputs(eval(call, names | {"dull": eval(_DULL, names)}))
    try:
        return np.array(pipeline.run()[0][0])
    finally:
        pipeline.close()


def pictures():
    sources = scenes()
    made = {name: _picture(call, sources) for members in calls().values() for name, call in members.items()}
    return {"source": np.hstack(sources), "dull": _picture("dull", sources)} | made


def save_pictures():
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.webp"):
        old.unlink()
    for name, pixels in pictures().items():
        Image.fromarray(pixels).save(FOLDER / f"{name}.webp", quality=QUALITY)


def _cell(name, call):
    return f"[![{name}](gallery/{name}.webp)](reference.md{anchor(name)})<br>`{call}`"


def page():
    blocks = [NOTICE, _INTRODUCTION]
    for topic, members in calls().items():
        cells = [_cell(name, call) for name, call in members.items()]
        rows = [f"| {' | '.join(cells[at : at + _COLUMNS])} |" for at in range(0, len(cells), _COLUMNS)]
        blocks += [f"## {topic}", "\n".join(["| " * _COLUMNS + "|", "|---" * _COLUMNS + "|", *rows])]
    return "\n\n".join(blocks) + "\n"
