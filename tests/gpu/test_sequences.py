import pytest

from feedline import fn
from tests.fn.checkers import assert_same, first_batch, given
from tests.videos import encoded, moving, written

pytestmark = pytest.mark.usefixtures("device")


def transform(clips, layout):
    clips = fn.mixup(fn.blend(fn.random_resized_crop(clips, size=16), given(moving(2, 16, 16), "HWC")))
    return fn.crop_mirror_normalize(clips, mirror=fn.random.coin_flip(), output_layout=layout)


@pytest.mark.parametrize("layout", ["FCHW", "CFHW"])
def test_clips_of_a_video_and_of_arrays(layout, tmp_path):
    path, arrays = (
        written(tmp_path / "a.mp4", encoded(moving(12))),
        given([moving(3, seed=seed) for seed in range(4)], "FHWC", fixed=True),
    )
    read = [fn.readers.video(filenames=path, sequence_length=3, device=device) for device in ("gpu", "cpu")]
    for there, here in (read, (arrays.gpu(), arrays)):
        assert_same(
            first_batch(transform(there, layout), 4, device_id=0).as_cpu(), first_batch(transform(here, layout), 4), 1
        )
