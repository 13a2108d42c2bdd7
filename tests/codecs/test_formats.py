import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from feedline import DataError, fn, types
from feedline.codecs.png import PlainPng
from feedline.codecs.webp import PlainWebp
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, run_on_files, samples_of, write_files


def decoded(tmp_path, content, decoder=fn.decoders.image, **arguments):
    return run_on_files(write_files(tmp_path, [content]), lambda files: decoder(files, **arguments))[0]


def as_pillow_reads(path, mode):
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):  # Pillow would clip these
                image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
            return np.atleast_3d(image.convert(mode))
    except Exception:
        return None


@pytest.mark.parametrize(("output_type", "mode"), [(types.RGB, "RGB"), (types.GRAY, "L")])
def test_every_real_file_has_pillows_pixels_or_a_named_error(data, output_type, mode):
    paths = sorted(path for path in (data / "images").rglob("*") if path.is_file())
    expected = [as_pillow_reads(path, mode) for path in paths]
    files, labels = fn.readers.file(files=paths)
    outputs = fn.decoders.image(files, output_type=output_type), fn.peek_image_shape(files, image_type=output_type)
    pipeline = pipeline_of(*outputs, labels, on_error="skip", max_errors=len(paths))
    for image, shape, label in zip(*samples_of(pipeline), strict=True):
        np.testing.assert_array_equal(image, expected[label], err_msg=str(paths[label]))
        assert tuple(shape) == image.shape
    refused = {error.source for error in pipeline.errors}
    assert refused == {str(path) for path, pixels in zip(paths, expected, strict=True) if pixels is None}


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_of(filtered, width, colour_type, depth=8, after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, len(filtered), depth, colour_type, 0, 0, 0))
    stream = zlib.compress(filtered.tobytes())
    pixels = chunk(b"IDAT", stream[:7]) + chunk(b"IDAT", stream[7:])
    return b"\x89PNG\r\n\x1a\n" + header + pixels + after + chunk(b"IEND", b"")


@pytest.mark.parametrize(("colour_type", "step"), [(0, 1), (2, 3), (4, 2), (6, 4)])
@pytest.mark.parametrize("width", [1, 5, 16, 131])
def test_every_png_filter(tmp_path, colour_type, step, width):
    random = np.random.default_rng(width)
    filtered = random.integers(0, 256, (60, 1 + width * step), np.uint8)
    filtered[:, 0] = random.integers(0, 5, 60)
    content = png_of(filtered, width, colour_type)
    assert PlainPng.open(content).pixels() is not None
    np.testing.assert_array_equal(decoded(tmp_path, content), pillow_rgb(content))


def test_png_orientation_after_the_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = png_of(np.tile(np.arange(10, dtype=np.uint8), (2, 1)), 3, 2, after=chunk(b"eXIf", exif.tobytes()[6:]))
    assert pillow_rgb(content).shape == (3, 2, 3)
    np.testing.assert_array_equal(decoded(tmp_path, content), pillow_rgb(content))


@pytest.mark.parametrize("options", [{"quality": 70}, {"lossless": True}])
@pytest.mark.parametrize("alpha", [False, True])
def test_webp(tmp_path, options, alpha):
    pixels = np.dstack([picture(33, 47), picture(33, 47, 1, channels=1)])[..., : 3 + alpha]
    content = encode(pixels, "WEBP", **options)
    assert PlainWebp.open(content).pixels() is not None
    np.testing.assert_array_equal(decoded(tmp_path, content), pillow_rgb(content))


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_mutated_files_give_pillows_pixels_or_an_error(tmp_path, format):
    content, random = encode(picture(24, 30), format), np.random.default_rng(0)
    places = [*range(40), *random.integers(0, len(content), 100).tolist()]
    contents = [content[:at] + bytes([content[at] ^ 1 << at % 3]) + content[at + 1 :] for at in places]
    paths = write_files(tmp_path, [content, *contents])
    files, labels = fn.readers.file(files=paths)
    pipeline = pipeline_of(
        fn.decoders.image(files), labels, batch_size=len(paths), on_error="skip", max_errors=len(paths)
    )
    for image, label in zip(*samples_of(pipeline), strict=True):
        np.testing.assert_array_equal(image, pillow_rgb(paths[label]))
    assert pipeline.errors


@pytest.mark.parametrize("tolerant_pillow", [False, True])
@pytest.mark.parametrize("format", ["PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM"])
def test_a_file_cut_short_is_an_error(tmp_path, monkeypatch, format, tolerant_pillow):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", tolerant_pillow)
    content = encode(picture(80, 80), format)
    with pytest.raises(DataError, match=r"0000\.jpg"):
        decoded(tmp_path, content[: len(content) * 3 // 4])


def test_cmyk(tmp_path):
    buffer = io.BytesIO()
    Image.fromarray(picture(30, 40)).convert("CMYK").save(buffer, "JPEG")
    np.testing.assert_array_equal(decoded(tmp_path, buffer.getvalue()), pillow_rgb(buffer.getvalue()))


def test_sixteen_bits_are_kept_or_scaled(tmp_path):
    depth = np.random.default_rng(0).integers(0, 1 << 16, (9, 20), np.uint16)
    content = encode(depth, "PNG")
    for arguments in ({"output_type": types.ANY_DATA}, {"output_type": types.GRAY}, {"decoder": fn.decoders.mask}):
        np.testing.assert_array_equal(
            decoded(tmp_path, content, dtype=types.UINT16, **arguments)[..., 0], depth, strict=True
        )
    np.testing.assert_array_equal(decoded(tmp_path, content)[..., 1], np.rint(depth / 257))
    photograph = encode(picture(9, 20))
    np.testing.assert_array_equal(
        decoded(tmp_path, photograph, dtype=types.UINT16), pillow_rgb(photograph) * np.uint16(257)
    )


def test_sixteen_bit_colour_is_not_passed_off_as_whole(tmp_path):
    with pytest.raises(DataError, match="only 8 of the 16 bits"):
        decoded(tmp_path, png_of(np.zeros((2, 13), np.uint8), 2, 2, depth=16), dtype=types.UINT16)


def test_a_mask_is_its_palette_indices(tmp_path):
    indices, buffer = np.random.default_rng(0).integers(0, 21, (9, 20), np.uint8), io.BytesIO()
    image = Image.fromarray(indices)
    image.putpalette(list(range(255, 0, -1)))
    image.save(buffer, "PNG")
    np.testing.assert_array_equal(decoded(tmp_path, buffer.getvalue(), fn.decoders.mask)[..., 0], indices)
    with pytest.raises(DataError, match="not class indices"):
        decoded(tmp_path, encode(picture(5, 5), "PNG"), fn.decoders.mask)


def test_any_data_keeps_each_files_channels(tmp_path):
    arrays = [np.random.default_rng(0).integers(0, 256, (7, 19, channels), np.uint8) for channels in (1, 2, 3, 4)]
    paths = write_files(tmp_path, [encode(array.squeeze(), "PNG") for array in arrays])
    images = run_on_files(paths, lambda files: fn.decoders.image(files, output_type=types.ANY_DATA))
    for image, array in zip(images, arrays, strict=True):
        np.testing.assert_array_equal(image, array, strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation(tmp_path, orientation):
    pixels = picture(10, 17)
    content = encode(pixels, "TIFF", tiffinfo={0x0112: orientation})
    np.testing.assert_array_equal(decoded(tmp_path, content), pillow_rgb(content))
    np.testing.assert_array_equal(decoded(tmp_path, content, adjust_orientation=False), pixels)


def test_the_pixel_limit_holds_when_pillows_is_lifted(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    for depth in (1, 8):
        with pytest.raises(DataError, match="past the limit"):
            decoded(tmp_path, png_of(np.zeros((1, 1), np.uint8), 1 << 30, 0, depth))


@pytest.mark.parametrize(
    ("content", "reason"), [(b"", "empty"), (b"<html>", "not an image"), (b"%!PS-Adobe-3.0 EPSF-3.0\n", "not an image")]
)
def test_what_is_not_a_picture(tmp_path, content, reason):
    with pytest.raises(DataError, match=reason):
        decoded(tmp_path, content)
