"""A pass of several segments gives what its operators give one at a time, whatever its source."""

import io

import numpy as np
import pytest
from PIL import Image

from feedline import DataError, fn, types
from tests.fn.checkers import assert_same, first_batch, given
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, run_on_files, samples_of, write_files


def cmyk(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert("CMYK").save(buffer, "JPEG")
    return buffer.getvalue()


FILES = [
    encode(picture(40, 57, 0)),
    encode(picture(33, 21, 1), "PNG"),
    cmyk(picture(50, 38, 2)),
    encode(picture(47, 64, 3), progressive=True),
    encode(picture(1, 1, 4), "PNG"),
    encode(picture(29, 30, 5, channels=1)),
    encode(picture(25, 70, 6), "WEBP"),
]
STEPS = [
    lambda x: fn.random_resized_crop(x, size=(24, 35), p=0.7),
    lambda x: fn.resize(x, resize_shorter=19),
    lambda x: fn.flip(x, p=0.5),
    lambda x: fn.pad_to_multiple(x, multiple=8, fill_values=30, p=0.5),
    lambda x: fn.rotate(x, p=0.5),
    lambda x: fn.saturation(x, saturation=1.5, p=0.5),
    lambda x: fn.brightness(x, brightness=0.75, p=0.5),
    lambda x: fn.color_jitter(x, p=0.6),
    lambda x: fn.median_blur(x, p=0.5),
    lambda x: fn.equalize(x, p=0.5),
    lambda x: fn.gamma_correction(x),
    lambda x: fn.jpeg_compression_distortion(x, p=0.5),
    lambda x: fn.random_erasing(x),
    lambda x: fn.noise.gaussian(x, stddev=9),
    lambda x: fn.pixelate(x, p=0.5),
    lambda x: fn.transpose(x, perm=[2, 0, 1] if x.spec.layout == "HWC" else [1, 2, 0]),
]
ENDS = [
    lambda x: x,
    lambda x: fn.crop_mirror_normalize(x, mean=128, std=64),
    lambda x: fn.blur(fn.cast(x, dtype=types.FLOAT16)),
    lambda x: fn.random_erasing(fn.crop_mirror_normalize(x, std=2), value="random"),
]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("mixed"), FILES)


def chain(images):
    return fn.invert(fn.rotate(fn.flip(fn.median_blur(images)), angle=90))


def by_hand(pixels):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(pixels, [(1, 1), (1, 1), (0, 0)], "edge"), (3, 3), (0, 1))
    return ~np.rot90(np.sort(windows.reshape(*pixels.shape, 9))[:, ::-1, :, 4])


@pytest.mark.parametrize("seed", range(40))
def test_fused_equals_unfused(paths, seed):
    def graph(files):
        images = fn.decoders.image(files)
        for step in np.random.default_rng(seed).integers(len(STEPS), size=5):
            images = STEPS[step](images)
        return ENDS[seed % len(ENDS)](images)

    made = run_on_files(paths, graph, seed=seed, num_threads=2)
    assert_same(made, run_on_files(paths, graph, seed=seed, fuse=False, batch_size=7), 1e-5)


@pytest.mark.parametrize("cache", ["none", "index", "encoded", "decoded"])
def test_every_format_and_cache(paths, cache):
    pipeline = pipeline_of(chain(fn.decoders.image(fn.readers.file(files=paths)[0])), cache=cache)
    assert pipeline.explain().count(" pass ") == 1
    for _ in range(3):
        assert_same(samples_of(pipeline)[0], [by_hand(pillow_rgb(file)) for file in FILES])


@pytest.mark.parametrize("damaged", [FILES[0][:-300], FILES[1][:-300], FILES[2][:-300], b"not a picture"], ids=len)
def test_a_bad_file_fails_alone(tmp_path, damaged):
    paths = write_files(tmp_path, [FILES[1], damaged, FILES[0]])
    with pytest.raises(DataError, match=r"0001\.jpg"):
        run_on_files(paths, lambda files: chain(fn.decoders.image(files)))
    made = run_on_files(paths, lambda files: chain(fn.decoders.image(files)), on_error="skip")
    assert_same(made, [by_hand(pillow_rgb(file)) for file in FILES[1::-1]])


@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_a_picture_that_outgrows_the_scratch(tmp_path, format):
    files = [FILES[0], encode(np.tile(picture(130, 150), (10, 10, 1)), format), FILES[1]]

    def graph(files):
        return fn.invert(fn.rotate(fn.cast(fn.invert(fn.decoders.image(files)), dtype=types.FLOAT), angle=90))

    made = run_on_files(write_files(tmp_path, files), graph, num_threads=1)
    assert_same(made, [np.float32(np.rot90(pillow_rgb(file))) for file in files])


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize(
    "step", [fn.invert, fn.median_blur, fn.rotate, fn.flip, lambda x: fn.erase(x, anchor=(9, 9), shape=(50, 99))]
)
def test_a_batch_too_large_for_the_cache_equals_its_samples_alone(step, layout):
    image = np.tile(picture(67, 101), (9, 9, 1))
    node = step(given([image if layout == "HWC" else image.transpose(2, 0, 1)], layout))
    made = first_batch(node, 8)
    assert_same([made[0]], first_batch(node))
    assert step is fn.rotate or np.array_equal(made[7], made[0])


def test_a_sample_that_passes_every_link_by_is_copied():
    images, flags = [picture(9, 12, seed) for seed in range(2)], given([0, 1])
    node = fn.flip(fn.invert(given(images, "HWC"), p=flags), p=flags)
    assert_same(first_batch(node, 2), [images[0], ~images[1][:, ::-1]])


def view(images, size):
    return fn.gaussian_blur(fn.color_jitter(fn.random_resized_crop(images, size=size), p=0.8), p=0.5)


@pytest.mark.parametrize("cache", ["index", "decoded"])
def test_views_of_one_decode_equal_views_of_several(paths, cache):
    def views(shares):
        files = fn.readers.file(files=paths)[0]
        images = fn.decoders.image(files)
        nodes = [view(images if shares else fn.decoders.image(files), size) for size in (24, 24, 12)]
        return samples_of(pipeline_of(*nodes, cache=cache))

    made = views(True)
    for own, expected in zip(made, views(False), strict=True):
        assert_same(own, expected)
    assert not np.array_equal(made[0], made[1])
