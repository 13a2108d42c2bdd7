"""Without a GPU, nvImageCodec's CPU back end takes the place of the JPEG engines."""

import gc
import io
import random as chances
import re
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from feedline import DataError, Pipeline, PipelineError, fn, types
from feedline.backends.cuda import nvimagecodec, opening
from feedline.backends.cuda.arrays import DeviceArray
from feedline.backends.cuda.gpu import Gpu
from tests.codecs.test_jpeg import SCANS, oriented
from tests.fuzz.jpeg import mutant_of, valid_files
from tests.gpu import ptx
from tests.gpu.host_device import LAUNCHED, HostDevice
from tests.gpu.lazy_driver import LazyDriver
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, run_script, write_files
from tests.runtime.support import REPOSITORY, write_photos


@pytest.fixture
def engines(device):
    pytest.importorskip("nvidia.nvimgcodec")
    try:
        return nvimagecodec.decoder_of(device)
    except PipelineError:
        if isinstance(device, HostDevice):
            raise
        pytest.skip("this GPU has no JPEG engines")


@pytest.fixture
def taken(engines, monkeypatch):
    """Every file that the engines decode from here on."""
    files, decode = set(), nvimagecodec.Decoder.decode

    def watched(self, device, offered, *arguments):
        flags = decode(self, device, offered, *arguments)
        files.update(file for file, flag in zip(offered, flags, strict=True) if flag)
        return flags

    monkeypatch.setattr(nvimagecodec.Decoder, "decode", watched)
    return files


def pipeline(paths, hardware=True, decoder=fn.decoders.image_random_crop, arguments=None, **options):
    arguments = (arguments or {}) | ({"device": "mixed", "hardware": True} if hardware else {})
    images = decoder(fn.readers.file(files=list(paths))[0], **arguments)
    return pipeline_of(images, **{"device_id": 0, "batch_size": 16} | options)


def epoch(pipe):
    return [np.asarray(sample) for (batch,) in pipe for sample in batch]


def assert_alike(pictures, expected, device):
    """For files without subsampled chroma, of which only a real engine rounds otherwise than Pillow."""
    assert len(pictures) == len(expected) > 0
    for pixels, wanted in zip(pictures, expected, strict=True):
        np.testing.assert_allclose(pixels, wanted.astype(int), atol=0 if isinstance(device, HostDevice) else 4)
        assert (pixels.shape, pixels.dtype) == (wanted.shape, np.uint8)


@pytest.mark.parametrize("upright", [True, False])
@pytest.mark.parametrize("colour", [types.RGB, types.BGR, types.GRAY, types.ANY_DATA])
def test_windows_orientations_and_colours_among_other_formats(device, taken, tmp_path, colour, upright):
    ours = [*(oriented(orientation, subsampling=0) for orientation in range(10)), encode(picture(67, 75, channels=1))]
    ours.append(encode(picture(70, 90), subsampling=0, xmp=b'<x tiff:Orientation="6"/>'))
    paths = write_files(tmp_path, [oriented(6, format="PNG"), *ours[:5], oriented(5, progressive=True), *ours[5:]])
    arguments = {"output_type": colour, "adjust_orientation": upright}
    pipe, reference = (pipeline(paths, hardware, arguments=arguments) for hardware in (True, False))
    for _ in range(4):
        assert_alike(epoch(pipe), epoch(reference), device)
    assert taken.issuperset(ours) and not taken.intersection(path.read_bytes() for path in (paths[0], paths[6]))


def test_whole_pictures_are_pillows(device, taken, tmp_path):
    contents = [oriented(number, subsampling=0, **scan) for number, scan in enumerate(SCANS.values(), 3)]
    pictures = epoch(pipeline(write_files(tmp_path, contents), decoder=fn.decoders.image))
    assert_alike(pictures, [pillow_rgb(content) for content in contents], device)
    assert taken.issuperset(contents[:-1])


@pytest.mark.parametrize("sampling", ["4:2:2", "4:2:0"])
def test_a_window_of_subsampled_chroma_is_in_its_place(taken, tmp_path, sampling):
    """Grey has no chroma to upsample in another way, and a window that was one pixel off would be far from right."""
    noise = np.random.default_rng(0).integers(0, 256, (16, 83, 101, 1), np.uint8).repeat(3, axis=3)
    contents = [encode(pixels, subsampling=sampling) for pixels in noise]
    paths = write_files(tmp_path, contents)
    for pixels, expected in zip(epoch(pipeline(paths)), epoch(pipeline(paths, False)), strict=True):
        np.testing.assert_allclose(pixels, expected.astype(int), atol=4)
    assert taken.issuperset(contents)


def test_photographs_stay_close_through_a_resize(taken, data):
    def resized(files, **arguments):
        return fn.random_resized_crop(fn.decoders.image(files, **arguments), size=64)

    paths = sorted(data.glob("imagenet/*/*"))[::4]
    pictures, expected = (np.array(epoch(pipeline(paths, hardware, resized)), int) for hardware in (True, False))
    assert 0 < abs(pictures - expected).mean(axis=(1, 2, 3)).max() < 2
    assert len(taken) > 0.8 * len(paths)


def test_pixels_depend_on_neither_cache_nor_batch_nor_threads(engines, tmp_path):
    paths = write_files(tmp_path, [encode(picture(150, 170, seed), quality=97) for seed in range(24)])
    choices = [{"cache": "none", "num_threads": 1}, {"batch_size": 1, "num_threads": 4}, {"cache": "decoded"}]
    runs = [epoch(pipe) + epoch(pipe) for pipe in (pipeline(paths, **options) for options in choices)]
    for first, *others in zip(*runs, strict=True):
        assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("scan", ["plain", "restart every row"])
def test_a_scan_that_ends_early_is_an_error_in_every_epoch(taken, tmp_path, scan):
    content = encode(picture(200, 200), quality=95, **SCANS[scan])
    paths = write_files(tmp_path, [content, cut := content[: len(content) * 4 // 5] + b"\xff\xd9", content])
    with pytest.raises(DataError, match=r"0001\.jpg: it is truncated"):
        pipeline(paths).run()
    skipping = pipeline(paths, on_error="skip")
    assert [len(epoch(skipping)) for _ in range(3)] == [2, 2, 2]
    assert content in taken and cut not in taken
    with pytest.raises(DataError, match="truncated"):
        pipeline(paths[1:2]).run()


@pytest.mark.filterwarnings("ignore")
def test_mutated_files_are_refused_as_on_the_cpu(taken, tmp_path):
    def is_small(content):
        try:
            return np.prod(Image.open(io.BytesIO(content)).size) < 100_000
        except Exception:
            return False

    chance, files = chances.Random(0), [*valid_files(), encode(picture(90, 100), quality=97)]
    mutated = filter(is_small, (mutant_of(files, chance) for _ in range(400)))
    paths = write_files(tmp_path, [content for each in mutated for content in (each, files[-1], files[-1])])
    pipe, reference = (pipeline(paths, hardware, on_error="skip", max_errors=len(paths)) for hardware in (True, False))
    assert [each.shape for each in epoch(pipe)] == [each.shape for each in epoch(reference)]
    assert [error.index for error in pipe.errors] == [error.index for error in reference.errors] != []
    assert len(taken) > 10


@pytest.mark.parametrize("count", [1, 2, 9])
def test_files_that_it_refuses_get_pillows_pixels(device, engines, tmp_path, monkeypatch, count):
    """Of every three files its parser refuses one, and its engines another, after writing something else."""
    library, contents = engines._library, [oriented(number, subsampling=0) for number in range(count)]
    parse, decode = library.CodeStream, library.Decoder.decode

    def fussy(content):
        if content in contents[::3]:
            raise RuntimeError("not a stream")
        return parse(encode(picture(61, 90, channels=1)) if content in contents[1::3] else content)

    def in_colour_only(self, parts, **rest):
        made = decode(self, parts, **rest)
        return [each if part.num_channels == 3 else None for part, each in zip(parts, made, strict=True)]

    monkeypatch.setattr(library, "CodeStream", fussy)
    monkeypatch.setattr(library.Decoder, "decode", in_colour_only)
    pictures = epoch(pipeline(write_files(tmp_path, contents), decoder=fn.decoders.image))
    assert_alike(pictures, [pillow_rgb(content) for content in contents], device)


def test_a_gpu_without_engines_is_an_error(engines, tmp_path, monkeypatch):
    monkeypatch.setattr(engines._library.Decoder, "decode", lambda self, parts, **_: [None] * len(parts))
    with pytest.raises(PipelineError, match=r"(?s)no JPEG engine.*test_hardware\.py"):
        pipeline(write_files(tmp_path, [oriented(1)])).run()


def test_a_missing_package_is_an_error_that_names_the_extra(device, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvidia.nvimgcodec", None)
    with pytest.raises(PipelineError, match=r"(?s)feedline\[hardware\].*test_hardware\.py"):
        pipeline(write_files(tmp_path, [oriented(1)])).run()


@pytest.mark.parametrize("arguments", [{}, {"device": "cpu"}, {"device": "auto"}])
def test_it_needs_the_mixed_device(arguments):
    with pytest.raises(PipelineError, match='needs device="mixed"'):
        fn.decoders.image_crop(fn.readers.file(files=[__file__])[0], crop=8, hardware=True, **arguments)


def test_it_has_no_sixteen_bits():
    with pytest.raises(PipelineError, match="only to UINT8"):
        fn.decoders.image(fn.readers.file(files=[__file__])[0], device="mixed", hardware=True, dtype=types.UINT16)


def test_without_the_option_or_on_a_forced_cpu_the_library_is_not_used(device, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvidia.nvimgcodec", None)
    paths, hinted = write_files(tmp_path, [oriented(6)]), {"device": "mixed", "hw_decoder_load": 1.0}
    np.testing.assert_array_equal(epoch(pipeline(paths, False, fn.decoders.image, hinted))[0], pillow_rgb(paths[0]))
    monkeypatch.setenv("FEEDLINE_FORCE_CPU", "1")
    np.testing.assert_array_equal(epoch(pipeline(paths, True, fn.decoders.image))[0], pillow_rgb(paths[0]))


def test_a_stored_pipeline_keeps_the_option(taken, tmp_path):
    pipe = Pipeline.deserialize(pipeline(write_files(tmp_path, [oriented(3)])).serialize())
    assert len(epoch(pipe)) == 1 and oriented(3) in taken


def test_on_a_gpu_it_writes_into_our_memory_in_our_streams_order(tmp_path, monkeypatch):
    """Its CPU back end does the decoding, as late as the stream that it was given allows."""
    library, driver = pytest.importorskip("nvidia.nvimgcodec"), LazyDriver()
    on_host = library.Decoder(library.NVIMGCODEC_DEVICE_CPU_ONLY, 1, [library.Backend(library.BackendKind.CPU_ONLY)])
    as_image, opened = library.as_image, []

    def lent(room, stream):
        assert stream == driver.computing
        return as_image(np.asarray(SimpleNamespace(__array_interface__=room.__cuda_array_interface__)))

    def decode(parts, images, params, cuda_stream):
        driver.queue(cuda_stream, lambda: on_host.decode(parts, images=images, params=params))
        return images

    def open_decoder(device_id, threads, backends, options):
        opened.append((device_id, [backend.backend_kind for backend in backends]))
        return SimpleNamespace(decode=decode)

    parse, kept = library.CodeStream, []  # the real one has read a file by the time it returns
    monkeypatch.setattr(library, "CodeStream", lambda file: kept.append(parse(file)) or kept[-1])
    monkeypatch.setattr(library, "as_image", lent)
    monkeypatch.setattr(library, "Decoder", open_decoder)
    monkeypatch.setattr(opening, "open_device", lambda _: Gpu(driver))
    monkeypatch.delenv("FEEDLINE_FORCE_CPU", raising=False)
    paths = write_files(tmp_path, [oriented(number % 9, subsampling=0) for number in range(20)])
    assert_alike(epoch(pipeline(paths, batch_size=3)), epoch(pipeline(paths, False)), HostDevice())
    assert opened == [(0, [library.BackendKind.HW_GPU_ONLY])]
    driver.finish_all()


def test_a_decoder_goes_with_its_device(engines):
    decoder = weakref.ref(nvimagecodec.decoder_of(HostDevice()))
    gc.collect()
    assert decoder() is None


def test_a_process_can_exit_in_the_middle_of_an_epoch(engines, tmp_path):
    script = """
        import sys
        from feedline.backends.cuda import opening
        from tests.gpu.conftest import has_gpu
        from tests.gpu.test_hardware import HostDevice, pipeline

        if not has_gpu():
            opening.open_device = lambda _: HostDevice()
        pipe = pipeline(sys.argv[1:] * 1000, batch_size=200, num_threads=2)
        print(len(pipe.run()[0]))
    """
    result = run_script(script, *write_files(tmp_path, [encode(picture(300, 300))]))
    assert (result.returncode, result.stdout.split()[-1:]) == (0, ["200"]), result.stderr


def test_the_body_compiles_for_a_gpu(engines, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "open_device", lambda _: HostDevice())
    pipeline(write_files(tmp_path, [oriented(6)])).run()
    (ours,) = [(body, kinds) for body, kinds in LAUNCHED if body.__module__.endswith(".hardware")]
    ptx.check(*ours)


def test_the_manuals_examples_run(device, tmp_path, monkeypatch, request):
    torch = pytest.importorskip("torch")
    for name, height in (("cats", 41), ("dogs", 300)):
        write_photos(tmp_path / "train" / name, 4, height, 67)
    monkeypatch.chdir(tmp_path)
    plain, in_hardware = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/gpu.md").read_text(), re.DOTALL)
    exec(plain, names := {})
    assert isinstance(names["labels"], torch.Tensor) and names["images"].shape == (8, 3, 224, 224)
    request.getfixturevalue("engines")
    exec(in_hardware, names)
    assert isinstance(names["images"], DeviceArray)
