import itertools
import random as chances

import numpy as np
import pytest

from feedline import fn, types
from feedline.backends.cuda.linking import Linker
from feedline.caches.store import put
from feedline.core.digest import digest
from feedline.core.errors import BadSamples
from feedline.core.jit import kernel
from feedline.core.memory import address_of
from tests.codecs.test_jpeg import SCANS, oriented, with_luma_sampling
from tests.fuzz.jpeg import mutant_of, valid_files
from tests.gpu import ptx
from tests.gpu.decoders import caches_of, check, on_cpu, on_device, readable, source_of, windows_of
from tests.gpu.host_device import LAUNCHED, HostDevice
from tests.helpers import encode, picture, pillow_rgb, run_on_files, write_files

BASELINE_SCANS = [scan for scan in SCANS if scan != "progressive"]


def check_windows(device, contents, visits=4, caches=None, **options):
    """Random windows, then whole pictures. Returns the rows that the device always finished by itself."""
    random, caches = np.random.default_rng(0), caches or caches_of()
    windows = [windows_of(contents, each, **options) for each in [random] * visits + [None]]
    return sorted(set.intersection(*(set(check(device, contents, each, caches, **options)) for each in windows)))


def all_rows(contents):
    return list(range(len(contents)))


def planes_of(contents, windows):
    crops = (pillow_rgb(each)[a:b, c:d] for each, (a, b, c, d) in zip(contents, windows, strict=True))
    return np.concatenate([crop.transpose(2, 0, 1).ravel() for crop in crops])


@pytest.mark.parametrize("scan", BASELINE_SCANS)
@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:2", "4:2:0", "grey"])
def test_every_window_is_the_cpus(device, sampling, scan):
    sizes = [
        (1, 5),
        (8, 8),
        (16, 16),
        (17, 33),
        (2, 300),
        (300, 6),
        *np.random.default_rng(1).integers(5, 260, (10, 2)),
    ]
    options = SCANS[scan] | ({} if sampling == "grey" else {"subsampling": sampling})
    contents = [
        encode(picture(*size, seed, 1 if sampling == "grey" else 3), quality=quality, **options)
        for seed, (size, quality) in enumerate(zip(sizes, itertools.cycle([5, 100, 75, 97])))
    ]
    assert check_windows(device, contents) == all_rows(contents)


def test_chroma_halved_only_downwards_and_grey_that_declares_subsampling(device):
    contents = [with_luma_sampling(encode(picture(side, side), subsampling="4:2:2"), 0x12) for side in (16, 41, 63, 96)]
    contents.append(with_luma_sampling(encode(picture(50, 70, channels=1)), 0x22))
    assert check_windows(device, contents, visits=10) == all_rows(contents)


def test_single_pixels_along_the_edges_of_mcus(device):
    content = encode(picture(34, 35), subsampling="4:2:0", quality=95)
    places = list(itertools.product((0, 1, 15, 16, 31, 32, 33), (0, 1, 15, 16, 32, 33, 34)))
    windows = np.array([(y, y + 1, x, x + 1) for y, x in places])
    assert len(check(device, [content] * len(places), windows, caches_of())) == len(places)


@pytest.mark.parametrize("upright", [True, False])
@pytest.mark.parametrize("colour", [types.RGB, types.BGR, types.GRAY, types.ANY_DATA])
def test_orientations_and_colours_among_other_formats(device, colour, upright):
    ours = [oriented(orientation, subsampling=sampling) for orientation in range(10) for sampling in (0, 1, 2)]
    ours += [encode(picture(37, 45, channels=1)), encode(picture(20, 30), xmp=b'<x tiff:Orientation="6"/>')]
    others = [oriented(6, format="PNG"), oriented(5, progressive=True), encode(picture(9, 40, channels=1), "BMP")]
    contents = [others[0], *ours[:7], others[1], *ours[7:], others[2]]
    finished = check_windows(device, contents, output_type=colour, adjust_orientation=upright)
    assert [contents[row] for row in finished] == ours


def test_pixels_are_pillows_by_either_route(device):
    contents = [oriented(orientation, progressive=kind) for orientation in range(1, 9) for kind in (False, True)]
    windows = windows_of(contents, np.random.default_rng(0))
    np.testing.assert_array_equal(on_device(device, contents, windows, caches_of())[0], planes_of(contents, windows))


@pytest.mark.parametrize("place", ["mixed", "auto"])
def test_many_threads_stage_a_pipelines_batches(device, tmp_path, place):
    contents = [oriented(number % 9, subsampling=number % 3, progressive=number % 7 == 0) for number in range(130)]
    paths, options = write_files(tmp_path, contents), {"batch_size": 48, "num_threads": 4, "device_id": 0}
    images = run_on_files(paths, lambda files: fn.decoders.image(files, device=place).cpu(), **options)
    for image, content in zip(images, contents, strict=True):
        np.testing.assert_array_equal(image, pillow_rgb(content))


def test_sixteen_bits_go_through_the_host(device):
    deep = np.random.default_rng(0).integers(0, 1 << 16, (20, 30), np.uint16)
    assert check_windows(device, [encode(deep, "PNG"), encode(picture(20, 30))], dtype=types.UINT16) == []


def test_noise_flat_pictures_and_one_that_outgrows_the_scratch(device):
    noise = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (1000, 1300, 3))
    pictures = [noise[:120, :150], np.full((700, 900, 3), 77, np.uint8)]
    contents = [encode(pixels, quality=quality, optimize=quality > 1) for pixels in pictures for quality in (1, 100)]
    contents.append(encode(noise, quality=100, subsampling=0))
    assert len(contents[-1]) > 1 << 22
    assert check_windows(device, contents, visits=1) == all_rows(contents)


def with_long_dc_codes():
    """A grey file whose DC codes are 12 bits long and start with zeros, so that no look-up table settles them."""
    content = encode(np.full((8, 24), 128, np.uint8), quality=100)
    start, scan = content.index(b"\xff\xc4"), content.index(b"\xff\xda") + 10
    table = b"\xff\xc4\x00\x1f\x00" + bytes(11) + b"\x0c" + bytes(4) + bytes(range(12))
    bits = "".join(f"{size:012b}{value}1010" for size, value in ((8, "11001100"), (9, "010101010"), (7, "1110001")))
    return content[:start] + table + content[start + 33 : scan] + int(bits, 2).to_bytes(9, "big") + b"\xff\xd9"


def test_codes_that_the_tables_do_not_hold(device):
    content = with_long_dc_codes()
    assert len(np.unique(pillow_rgb(content))) == 3
    assert check_windows(device, [content]) == [0]


def test_conformance_files(device, data):
    paths = [path for folder in ("jpegsuite", "jpeg", "libjpeg") for path in (data / "images" / folder).rglob("*.jp*g")]
    contents = readable([path.read_bytes() for path in sorted([*paths, *data.glob("images/exif_orientation/*_7.jpg")])])
    contents = without_errors(device, contents, windows_of(contents), caches_of())[0]
    is_small = source_of(contents).sizes.prod(axis=0) < 10_000  # apart, since the stand-in runs idle threads too
    small, large = (list(itertools.compress(contents, chosen)) for chosen in (is_small, ~is_small))
    assert len(check_windows(device, small)) > 30 and len(check_windows(device, large, visits=2)) > 5


def test_photographs(device, data):
    contents = [path.read_bytes() for path in sorted(data.glob("imagenet/*/*"))[::2]]
    baseline, caches = np.flatnonzero(source_of(contents).images.are_baseline()).tolist(), caches_of()
    assert check_windows(device, contents, visits=2, caches=caches) == baseline
    assert caches.stores["index"].stats()["hits"] > 1.8 * len(baseline)


@pytest.mark.parametrize("capacity", [1 << 28, 1 << 17])
def test_seek_points_are_shared_with_the_cpu(device, capacity):
    """The smaller cache affords so few that a thread passes whole rows."""
    contents = [encode(picture(200, 230, seed), quality=98, **SCANS[scan]) for seed, scan in enumerate(BASELINE_SCANS)]
    windows, ours, theirs = (
        windows_of(contents, np.random.default_rng(0)),
        *(caches_of("index", capacity) for _ in "ab"),
    )
    check(device, contents, windows, ours)
    on_cpu(contents, windows, theirs)
    assert ours.stores["index"].stats() == theirs.stores["index"].stats()
    np.testing.assert_array_equal(on_cpu(contents, windows, ours)[0], planes_of(contents, windows))
    assert check_windows(device, contents, visits=0, caches=theirs) == all_rows(contents)
    assert ours.stores["index"].stats()["hits"] == theirs.stores["index"].stats()["hits"] == len(contents)


def test_the_decoded_cache_is_filled_and_read_until_it_is_full(device):
    contents, caches = [encode(picture(128, 128, seed)) for seed in range(12)], caches_of("decoded", 300_000)
    for content in contents:
        check(device, [content], windows_of([content]), caches)
    finished = check(device, contents, windows_of(contents, np.random.default_rng(0)), caches)
    kept = caches.stores["decoded"].stats()["hits"]
    assert 0 < kept < 12 and finished == list(range(kept, 12))


def test_only_the_rows_of_the_window_are_uploaded(device, monkeypatch):
    content, uploads, upload = encode(picture(800, 300), quality=95), [], device.upload
    monkeypatch.setattr(device, "upload", lambda array: uploads.append(array.nbytes) or upload(array))
    check(device, [content], np.array([[400, 480, 0, 300]]), caches_of())
    assert sum(uploads) < len(content) / 4


def without_errors(device, contents, windows, caches):
    """Checks that both refuse the same files for the same reasons, and returns the others and their windows."""
    try:
        on_cpu(contents, windows)
    except BadSamples as expected:
        with pytest.raises(BadSamples) as raised:
            on_device(device, contents, windows, caches)
        assert (raised.value.reasons, raised.value.remedy) == (expected.reasons, expected.remedy)
        good = [row for row in range(len(contents)) if row not in expected.reasons]
        return [contents[row] for row in good], windows[good]
    return contents, windows


@pytest.mark.parametrize("scan", BASELINE_SCANS)
def test_a_file_cut_short_is_an_error_even_for_its_first_pixel(device, scan):
    content = encode(picture(200, 200), quality=95, **SCANS[scan])
    contents = [content, content[: len(content) * 4 // 5] + b"\xff\xd9", content]
    with pytest.raises(BadSamples, match="truncated") as raised:
        on_device(device, contents, np.array([[0, 1, 0, 1]] * 3), caches_of())
    assert list(raised.value.reasons) == [1]


def test_values_too_large_for_a_picture_fall_back_as_on_the_cpu(device):
    pixels = np.full((16, 96), 128, np.uint8)
    pixels[:, 48:] = picture(16, 48, channels=1)
    content = encode(pixels, quality=100)
    at = content.index(b"\xff\xdb") + 5
    contents = [content[:at] + b"\xff" * 64 + content[at + 64 :]] * 2
    windows = np.array([[0, 16, 0, 48], [0, 16, 0, 96]])
    assert on_cpu(contents, windows)[1] == 1
    assert check(device, contents, windows, caches_of()) == [0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(2))
def test_mutated_files_fare_as_on_the_cpu(device, seed):
    chance, random, caches = chances.Random(seed), np.random.default_rng(seed), caches_of()
    files = [*valid_files(), *(encode(picture(150, 170), quality=97, **SCANS[scan]) for scan in BASELINE_SCANS * 6)]
    contents = readable([mutant_of(files, chance) for _ in range(1500)])
    contents = list(itertools.compress(contents, source_of(contents).sizes.prod(axis=0) < 200_000))
    for _ in range(2):  # the second visit has the first's seek points
        good, windows = without_errors(device, contents, windows_of(contents, random), caches)
        assert 50 < len(check(device, good, windows, caches)) < len(good) - 50 < len(contents) - 100


@kernel
def store_entry(store, data, size, entry, entry_size):
    put(store, digest(data, size, 0), entry, entry_size)


@pytest.mark.parametrize("interval", [1, 7, 1 << 31])
def test_wrong_seek_points_stay_in_bounds(device, interval):
    contents = [encode(picture(160, 160, seed), quality=98, **SCANS[scan]) for seed, scan in enumerate(BASELINE_SCANS)]
    random, caches = np.random.default_rng(0), caches_of()
    for content in contents:
        points = np.zeros(-(-100 // interval), [("position", "<u4"), ("predictors", "<i2", 3)])
        points["position"] = random.integers(0, 10 * len(content), len(points))
        entry, data = (np.frombuffer(each, np.uint8) for each in (np.uint32(interval).tobytes() + points.data, content))
        store_entry(caches.stores["index"].address, address_of(data), len(data), address_of(entry), len(entry))
    for _ in range(20):
        windows = windows_of(contents, random)
        assert on_device(device, contents, windows, caches)[0].shape == on_cpu(contents, windows)[0].shape
    assert caches.stores["index"].stats()["misses"] == 0


def test_bodies_give_the_same_in_plain_python():
    """As under the CUDA simulator, where NumPy's narrow integers would overflow."""
    linker, device = Linker(lambda function: function, {}), HostDevice()

    def launch(body, samples, items, *arguments):
        for sample, item in itertools.product(range(samples), range(items)):
            linker.link(body)(sample, item, *arguments)

    device.launch = launch
    contents = [oriented(6, subsampling=2, quality=95), oriented(3, subsampling=0, restart_marker_blocks=5)]
    assert check(device, contents, np.array([[20, 50, 10, 40]] * 2), caches_of()) == [0, 1]


def test_bodies_compile_for_a_gpu():
    contents = [encode(picture(20, 30)), encode(picture(20, 30), "PNG")]
    check(HostDevice(), contents, windows_of(contents), caches_of())
    ours = [(body, kinds) for body, kinds in LAUNCHED if ".jpeg." in body.__module__]
    assert len(ours) == 5
    for body, kinds in ours:
        ptx.check(body, kinds)
