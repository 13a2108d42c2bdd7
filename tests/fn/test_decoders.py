import pytest

from feedline import fn, types
from tests.fn.checkers import assert_same
from tests.helpers import encode, picture, run_on_files, write_files

GREY = {"output_type": types.GRAY}
SPELLINGS = {
    "crop": (
        lambda files: fn.decoders.image_crop(files, crop=(20, 30), crop_pos_x=fn.random.uniform(range=(0, 1)), **GREY),
        lambda files: fn.crop(
            fn.decoders.image(files, **GREY), crop=(20, 30), crop_pos_x=fn.random.uniform(range=(0, 1))
        ),
    ),
    "crop with p": (
        lambda files: fn.decoders.image_crop(files, crop=9, p=0.5, seed=3),
        lambda files: fn.crop(fn.decoders.image(files), crop=9, p=0.5, seed=3),
    ),
    "random crop": (
        lambda files: fn.resize(fn.decoders.image_random_crop(files, random_area=(0.2, 0.6)), size=24),
        lambda files: fn.random_resized_crop(fn.decoders.image(files), size=24, random_area=(0.2, 0.6)),
    ),
    "slice": (
        lambda files: fn.decoders.image_slice(files, [0.1, 0.3], [0.5, 0.6], **GREY),
        lambda files: fn.slice(fn.decoders.image(files, **GREY), rel_start=[0.1, 0.3], rel_shape=[0.5, 0.6]),
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_fused_decoder_equals_its_long_spelling(name, tmp_path):
    contents = [encode(picture(40 + 7 * n, 99 - 5 * n, n), "PNG" if n % 3 else "JPEG") for n in range(12)]
    paths, (short, long) = write_files(tmp_path, contents), SPELLINGS[name]
    assert_same(run_on_files(paths, short), run_on_files(paths, long, fuse=False))
