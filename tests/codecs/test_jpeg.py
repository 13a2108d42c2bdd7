import io
import itertools
import struct

import numpy as np
import pytest
from PIL import Image, ImageFile

from feedline import DataError, fn, types
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, run_on_files, samples_of, write_files

SCANS = {
    "plain": {},
    "own codes": {"optimize": True},
    "restart every block": {"restart_marker_blocks": 1},
    "restart at odd places": {"restart_marker_blocks": 7},
    "restart every row": {"restart_marker_rows": 1},
    "progressive": {"progressive": True},
}


def check_random_windows(paths, epochs=3, **options):
    """Returns the pipeline's stats."""
    files, labels = fn.readers.file(files=paths)
    shape = fn.peek_image_shape(files)[:2]
    start = fn.cast(fn.random.uniform(range=(0, 1), shape=2) * (shape - 1), dtype=types.INT64)
    end = start + 1 + fn.cast(fn.random.uniform(range=(0, 1), shape=2) * (shape - start - 1), dtype=types.INT64)
    windows = fn.decoders.image_slice(files, start=start, end=end, axis_names="HW")
    pipeline, expected = pipeline_of(windows, start, end, labels, batch_size=16, **options), [*map(pillow_rgb, paths)]
    for _ in range(epochs):
        for window, (top, left), (bottom, right), label in zip(*samples_of(pipeline), strict=True):
            np.testing.assert_array_equal(window, expected[label][top:bottom, left:right], err_msg=str(paths[label]))
    return pipeline.stats()


@pytest.mark.parametrize("scan", SCANS)
@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:2", "4:2:0", "grey"])
def test_every_window_has_pillows_pixels(tmp_path, sampling, scan):
    random = np.random.default_rng(1)
    sizes = [(1, 5), (8, 8), (16, 16), (17, 33), (2, 300), (300, 6), *random.integers(5, 260, (10, 2)).tolist()]
    options = SCANS[scan] | ({} if sampling == "grey" else {"subsampling": sampling})
    contents = [
        encode(picture(*size, seed, 1 if sampling == "grey" else 3), quality=quality, **options)
        for seed, (size, quality) in enumerate(zip(sizes, itertools.cycle([5, 100, 75, 97])))
    ]
    paths = write_files(tmp_path, contents)
    stats = check_random_windows(paths, epochs=6)
    if scan != "progressive":
        assert stats["slow_decodes"] == 0
    for image, content in zip(run_on_files(paths, fn.decoders.image), contents, strict=True):
        np.testing.assert_array_equal(image, pillow_rgb(content))


def test_progressive_files_do_not_need_pillow(tmp_path, monkeypatch):
    content = encode(picture(50, 70), progressive=True)
    expected = pillow_rgb(content)
    monkeypatch.delattr(Image, "open")
    np.testing.assert_array_equal(run_on_files(write_files(tmp_path, [content]), fn.decoders.image)[0], expected)


def with_luma_sampling(content, factors):
    at = content.index(b"\xff\xc0") + 11
    return content[:at] + bytes([factors]) + content[at + 1 :]


def test_chroma_halved_only_downwards(tmp_path):
    """Pillow cannot write 4:4:0, but a 4:2:2 scan of a square is one, of another picture."""
    contents = [encode(picture(side, side), subsampling="4:2:2") for side in (16, 41, 63, 96)]
    stats = check_random_windows(write_files(tmp_path, [with_luma_sampling(content, 0x12) for content in contents]), 10)
    assert stats["slow_decodes"] == 0


def test_grey_that_declares_subsampling_decodes_by_quadrant(tmp_path):
    content = with_luma_sampling(encode(picture(50, 70, channels=1)), 0x22)
    paths, whole = write_files(tmp_path, [content]), pillow_rgb(content)
    for y, x in itertools.product((0, 1), repeat=2):
        where = {"crop": (25, 35), "crop_pos_y": y, "crop_pos_x": x}
        (quadrant,) = run_on_files(paths, lambda files, where=where: fn.decoders.image_crop(files, **where))
        np.testing.assert_array_equal(quadrant, whole[25 * y : 25 * y + 25, 35 * x : 35 * x + 35])


def test_noise_and_flat_pictures_and_the_narrowest(tmp_path):
    noise = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (120, 150, 3))
    pictures = [noise, np.full((700, 900, 3), 77, np.uint8), *(picture(20, width) for width in (1, 2, 3, 4))]
    contents = [encode(pixels, quality=quality, optimize=quality > 1) for pixels in pictures for quality in (1, 100)]
    check_random_windows(write_files(tmp_path, contents))


def test_real_photographs(data):
    paths = sorted([*data.glob("imagenet/*/*"), *data.glob("coco/**/*.jpg")])
    stats = check_random_windows(paths, epochs=2)
    assert stats["slow_decodes"] <= 4
    assert stats["caches"]["index"]["hits"] > 0.9 * len(paths)


def oriented(orientation, endian="<", **options):
    exif = Image.Exif()
    exif.endian, exif[0x0112] = endian, orientation
    return encode(picture(61, 90, orientation), exif=exif, **options)


@pytest.mark.parametrize("options", [{}, {"endian": ">", "subsampling": 0}, {"progressive": True}, {"format": "PNG"}])
@pytest.mark.parametrize("cache", ["index", "decoded"])
def test_orientation(tmp_path, options, cache):
    paths = write_files(tmp_path, [oriented(orientation, **options) for orientation in range(10)])
    check_random_windows(paths, epochs=8, cache=cache)
    stored = run_on_files(paths, lambda files: fn.decoders.image(files, adjust_orientation=False))
    for image, path in zip(stored, paths, strict=True):
        np.testing.assert_array_equal(image, Image.open(path))


def test_orientation_in_xmp_yields_to_exif(tmp_path):
    xmp = b'<x tiff:Orientation="6"/>'
    contents = [
        encode(picture(20, 30), xmp=xmp),
        oriented(3, xmp=xmp),
        encode(picture(20, 30), xmp=xmp, progressive=True),
    ]
    assert check_random_windows(write_files(tmp_path, contents[:2]))["slow_decodes"] == 0
    check_random_windows(write_files(tmp_path, contents))


@pytest.mark.parametrize("tolerant_pillow", [False, True])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("scan", SCANS)
def test_a_file_cut_short_is_an_error_even_for_its_first_pixel(tmp_path, monkeypatch, scan, ending, tolerant_pillow):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", tolerant_pillow)
    content = encode(picture(200, 200), quality=95, **SCANS[scan])
    paths = write_files(tmp_path, [content[: len(content) * 4 // 5] + ending])
    with pytest.raises(DataError, match=r"0000\.jpg.*truncated"):
        run_on_files(paths, lambda files: fn.decoders.image_crop(files, crop=1, crop_pos_x=0, crop_pos_y=0))


def test_bytes_after_the_picture_are_ignored(tmp_path):
    content = encode(picture(100, 100), quality=95)
    contents = [
        content + bytes(range(256)) * 9,
        content[:-2] + b"\0" * 9000 + content[-2:],
        content[:-2] + b"\xff" + content[-2:],
    ]
    assert check_random_windows(write_files(tmp_path, contents))["slow_decodes"] == 0


@pytest.mark.parametrize("cache", ["none", "index", "decoded"])
def test_damage_gives_pillows_pixels(tmp_path, cache):
    content, random = encode(picture(160, 160), quality=95), np.random.default_rng(0)
    places = [at for at in random.integers(700, len(content) - 9, 60).tolist() if max(content[at - 1 : at + 1]) < 0xEF]
    paths = write_files(tmp_path, [content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :] for at in places])
    assert check_random_windows(paths, cache=cache)["slow_decodes"] > 0


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    content = encode(picture(16, 16))
    at = content.index(b"\xff\xc0") + 5
    paths = write_files(tmp_path, [content[:at] + struct.pack(">HH", 60000, 60000) + content[at + 4 :]])
    with pytest.raises(DataError, match="limit"):
        run_on_files(paths, fn.decoders.image)


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize("sampling", [0, 1, 2])
def test_draft_is_close_and_in_place(tmp_path, sampling, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    smooth = np.asarray(Image.fromarray(picture(60, 80)).resize((803, 597), Image.Resampling.BICUBIC))
    paths = write_files(tmp_path, [encode(smooth, quality=95, subsampling=sampling, exif=exif)] * 8)
    for size in (30, 60, 120, 900):

        def view(files, draft, size=size):
            images = fn.flip(fn.decoders.image(files, draft=draft), p=0.5)
            return fn.random_resized_crop(images, size=size, random_area=(0.3, 1))

        full, draft = (np.array(run_on_files(paths, lambda files, d=d: view(files, d)), int) for d in (False, True))
        assert 0 < np.abs(full - draft).mean() < 3 if size < 900 else np.array_equal(full, draft)


def test_grey_and_bgr(tmp_path):
    contents = [encode(picture(37, 45, channels=channels), progressive=kind) for channels in (1, 3) for kind in (0, 1)]
    paths = write_files(tmp_path, contents)
    grey, bgr = (
        run_on_files(paths, lambda f, k=k: fn.decoders.image(f, output_type=k)) for k in (types.GRAY, types.BGR)
    )
    for number, content in enumerate(contents):
        np.testing.assert_array_equal(grey[number][..., 0], Image.open(io.BytesIO(content)).convert("L"))
        np.testing.assert_array_equal(bgr[number], pillow_rgb(content)[..., ::-1])
