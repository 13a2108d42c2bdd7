"""PNG, WebP and EXIF, against Pillow. `jpeg.py` has the JPEG decoders."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from feedline import fn
from feedline.codecs.images import EncodedImages
from feedline.codecs.png import _PADDING, _unfilter
from feedline.core.blobs import Blobs
from feedline.core.errors import BadSamples
from tests.fuzz import guards
from tests.fuzz.mutators import EXTREMES, mutate
from tests.fuzz.oracle import attempt, unless_refused
from tests.helpers import encode, picture, pillow_rgb
from tests.sources import writers

_ORIENTATION = 0x0112
_MOST_PIXELS = 200_000


def compare(folder, contents, reference=pillow_rgb):
    size = unless_refused(lambda: Image.open(io.BytesIO(contents)).size)  # which refuses any past the limit
    if size and size[0] * size[1] > _MOST_PIXELS:
        return "too large to compare"
    path = writers.write(folder / "picture", contents)
    found, outcome = attempt(lambda: fn.decoders.image(fn.readers.file(files=[path])[0]), path)
    expected = unless_refused(reference, contents)
    if found and expected is None:
        return "read, though Pillow refuses it"
    assert not found or np.array_equal(found[0][0], expected), f"wrong pixels from {contents.hex()}"
    return outcome


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(folder, chance):
    """Most changes are made under the checksums, which would otherwise stop them all."""
    height, width, (colour_type, step) = (
        *chance.sample(range(1, 20), 2),
        chance.choice([(0, 1), (2, 3), (4, 2), (6, 4)]),
    )
    changed = chance.choice(["header", "rows", "stream", "extra", "file"])

    def maybe(part, contents, **options):
        return mutate(contents, chance, **options) if part == changed else contents

    header = maybe("header", struct.pack(">IIB4B", width, height, 8, colour_type, 0, 0, 0), may_resize=False)
    rows = b"".join(bytes([chance.randrange(5)]) + chance.randbytes(width * step) for _ in range(height))
    stream = maybe("stream", zlib.compress(maybe("rows", rows)))
    kind, body = chance.choice([(b"tEXt", b"Title\0x"), (b"tRNS", bytes(6)), (b"eXIf", exif_block(chance)[6:])])
    parts = [chunk(b"IDAT", stream[:9]), chunk(b"IDAT", stream[9:])]
    parts.insert(chance.choice([0, 2]), chunk(kind, maybe("extra", body)))
    contents = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + b"".join(parts) + chunk(b"IEND", b"")
    return compare(folder, maybe("file", contents, landmarks=rb"[A-Za-z]{4}"), shallow_rgb)


def shallow_rgb(contents):
    """Pillow clips 16-bit grey, which Feedline scales."""
    assert not Image.open(io.BytesIO(contents)).mode.startswith("I")
    return pillow_rgb(contents)


def png_filters(_, chance):
    height, step = chance.randint(1, 5), chance.randint(1, 4)
    row_bytes = step * chance.randint(1, 40)
    methods = [chance.choice([0, 1, 2, 3, 4] * 9 + [5, 255]) for _ in range(height)]
    source = guards.beside_a_guard(b"".join(bytes([each]) + chance.randbytes(row_bytes) for each in methods), chance)
    stride = row_bytes + _PADDING
    rows = guards.beside_a_guard(bytes((height + 2) * stride), chance, "output")
    is_whole = _unfilter(source, height, row_bytes, step, rows + 2 * stride, stride)
    assert is_whole == (max(methods) < 5)
    return "whole" if is_whole else "refused"


def webp(folder, chance):
    pixels = picture(*chance.sample(range(1, 20), 2))
    pixels = chance.choice([pixels, np.dstack([pixels, pixels[..., 0]])])
    options = chance.choice([{}, {"lossless": True}, {"exif": exif_block(chance)}, {"icc_profile": b"none"}])
    contents = encode(pixels, "WEBP", method=0, **options)
    return compare(folder, mutate(contents, chance, landmarks=rb"RIFF|VP8|ALPH|EXIF"))


def exif_block(chance):
    exif = Image.Exif()
    exif.endian = chance.choice("<>")
    exif.update({0x010F: "Maker", _ORIENTATION: chance.randint(1, 8), 0x011A: 72.0})
    return exif.tobytes()


def upright_rgb(contents):
    """`exif_transpose` also writes the tags again, which fails for many that can be read."""
    image = Image.open(io.BytesIO(contents))
    turn = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}.get(image.getexif().get(_ORIENTATION))
    return np.asarray(image if turn is None else image.transpose(Image.Transpose(turn)))


def exif(folder, chance):
    block = b"Exif\0\0" + mutate(exif_block(chance)[6:], chance, words=[*EXTREMES, b"\1\x12", b"\x12\1"])
    plain = encode(picture(9, 17))
    contents = plain[:2] + b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block + plain[2:]
    start = contents[: 6 + len(block)]
    try:
        guarded = Blobs(np.array([guards.beside_a_guard(start, chance)]), np.array([len(start)]))
        EncodedImages(guarded, "colour", deep=False, upright=True)
    except BadSamples:
        return compare(folder, contents, upright_rgb)
    raise AssertionError("a file that ends with its EXIF was taken for a picture")


TARGETS = [png, png_filters, webp, exif]
