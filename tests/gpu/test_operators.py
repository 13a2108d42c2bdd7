"""Each operator on the device, against the same on the CPU."""

import numpy as np
import pytest

from feedline import fn, types
from feedline.backends.cuda.arrays import DeviceArray, DeviceRagged
from tests.fn.cases import CASES, CHANGES
from tests.fn.cases.kinds import SIZES, Sample
from tests.fn.checkers import assert_same, first_batches, given, noise
from tests.fn.test_every_change import pictures
from tests.helpers import encode, picture, write_files

pytestmark = pytest.mark.usefixtures("device")
ONE_OF_EACH_KERNEL = ["autocontrast", "channel_permute", "color_twist", "cutmix", "erase", "gaussian_blur", "rotate"]


def on_both(graph, count, **options):
    """`graph(place)` passes its inputs through `place`. Gives the device's first output and the CPU's."""
    made = first_batches(graph(lambda node: node.gpu()), count=count, device_id=0, **options)[0]
    assert isinstance(made, DeviceArray | DeviceRagged)
    expected = first_batches(graph(lambda node: node), count=count)[0]
    assert isinstance(made, DeviceArray) == isinstance(expected, np.ndarray)
    return made.as_cpu(), expected


def check(name, images, layout="HWC", tolerance=1, **arguments):
    change, white = CHANGES[name], 255 if images[0].dtype == np.uint8 else 1
    arguments = change.arguments(white) | arguments
    assert_same(
        *on_both(lambda place: change.apply(name, place(given(images, layout)), **arguments), len(images)), tolerance
    )


@pytest.mark.parametrize("name", CHANGES)
def test_every_change(name):
    check(name, pictures(name, [(1, 1), (19, 40), (33, 17), (64, 65), (2, 9), (40, 1)] * 5))


@pytest.mark.parametrize("name", CHANGES)
def test_every_change_of_some_samples(name):
    check(name, pictures(name) * 2, p=0.5)


@pytest.mark.parametrize("name", [*ONE_OF_EACH_KERNEL, "resize"])
def test_planes_of_floats(name):
    images = [image.transpose(2, 0, 1).copy() for image in pictures(name, dtype=np.float32)]
    check(name, images, "CHW", 1e-4)


@pytest.mark.parametrize("name", ["equalize", "gamma_correction", "jpeg_compression_distortion"])
def test_bytes_in_planes_and_in_one_channel(name):
    check(name, [image.transpose(2, 0, 1).copy() for image in pictures(name)], "CHW", 0)
    check(name, pictures(name, channels=1), tolerance=0)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    files = [encode(picture(*size, seed), quality=95) for seed, size in enumerate(SIZES)]
    return write_files(tmp_path_factory.mktemp("files"), files)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"decoders.mask", "io.file.read", "sample.source"}))
def test_every_other_operator(name, paths):
    def graph(place):
        encoded, labels = fn.readers.file(files=paths)
        device = "mixed" if place(labels) is not labels else "cpu"
        return place(CASES[name].graph(Sample(place(encoded), fn.decoders.image(encoded, device=device), labels)))

    assert_same(*on_both(graph, len(paths)), CASES[name].tolerance)


@pytest.mark.parametrize("interp_type", types.InterpType)
def test_random_resizes_with_crops_flips_and_fill(interp_type):
    images = [picture(*size, seed) for seed, size in enumerate([(300, 211), (9, 400), (64, 64), (1, 1), (500, 40)] * 4)]

    def graph(place):
        sizes = fn.random.uniform(range=(1, 90), shape=2, seed=1)
        resized = fn.resize(fn.flip(place(given(images, "HWC")), p=0.5), size=sizes, interp_type=interp_type)
        return fn.center_crop(fn.flip(resized, vertical=1, p=0.5), crop=(40, 31), fill_values=(1, 2, 3))

    assert_same(*on_both(graph, len(images)), 0 if interp_type is types.INTERP_NN else 1)


@pytest.mark.parametrize("dtype", [types.FLOAT16, types.BFLOAT16])
def test_every_16_bit_float_and_the_numbers_between(dtype):
    bits = np.arange(1 << 16, dtype=np.uint16).reshape(256, 256, 1)
    halves = bits.view(types.numpy_dtype(dtype))
    finite = np.nan_to_num(halves.astype(np.float32), posinf=1, neginf=-1)
    assert_same(*on_both(lambda place: fn.cast(place(given([halves], "HWC")), dtype=types.FLOAT), 1))
    between = [finite, finite * np.float32(1 + 2**-11), finite * np.float32(1 - 2**-9)]
    assert_same(*on_both(lambda place: fn.cast(place(given(between, "HWC")), dtype=dtype), 3))


@pytest.mark.parametrize("dtype", ["bool", "int32", "int64"])
def test_masks_of_any_type_follow_their_image(dtype):
    images, masks = pictures("rotate"), [noise(image.shape[:2], dtype) for image in pictures("rotate")]

    def graph(place):
        sample = {"image": place(given(images, "HWC")), "mask": place(fn.as_mask(given(masks, "HW"), fill=1))}
        return fn.rotate(fn.center_crop(fn.resize(sample, size=21), crop=24), angle=33)["mask"]

    assert_same(*on_both(graph, len(images)))


def test_a_long_chain_with_choices():
    def graph(place):
        images = fn.resize(place(given(pictures("blur") * 4, "HWC")), size=(20, 33), interp_type=types.INTERP_NN)
        images = fn.one_of([fn.invert(images), fn.flip(fn.dilate(images)), fn.pad_to_multiple(images, multiple=8)])
        return fn.crop_mirror_normalize(fn.posterize(images, p=0.5), mean=100, std=50, pad_output=True)

    assert_same(*on_both(graph, 24), 1e-5)
    assert_same(*on_both(graph, 24, fuse=False), 1e-5)
