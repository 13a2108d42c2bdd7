"""Which operators run on the GPU, and what happens without one."""

import functools
import pickle

import numpy as np
import pytest

from feedline import DataError, Pipeline, PipelineError, fn
from feedline.backends.cuda import opening
from feedline.backends.cuda.arrays import DeviceArray, DeviceRagged
from tests.fn.checkers import assert_same, first_batch, given
from tests.helpers import encode, picture, pipeline_of, write_files


@pytest.fixture
def paths(tmp_path):
    return write_files(tmp_path, [encode(picture(30 + seed, 40, seed)) for seed in range(4)])


@pytest.fixture
def no_gpu(monkeypatch):
    def refuse(_):
        raise PipelineError("There is no working NVIDIA driver.")

    monkeypatch.delenv("FEEDLINE_FORCE_CPU", raising=False)
    monkeypatch.setattr(opening, "open_device", refuse)


def training(paths, device):
    files, labels = fn.readers.file(files=paths)
    images = fn.random_resized_crop(fn.decoders.image(files, device=device), size=16)
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=128, std=64), labels


def on_the_cpu(paths):
    return pipeline_of(*training(paths, "cpu")).run()[0]


@pytest.mark.parametrize("name", ["mixed", "auto"])
def test_what_follows_a_decoder_stays_on_its_device(device, paths, name):
    pipeline = pipeline_of(*training(paths, name), device_id=0)
    assert pipeline.explain().count(" pass ") == 1
    for copy in (pipeline, Pipeline.deserialize(pipeline.serialize()), pickle.loads(pickle.dumps(pipeline))):
        images, labels = copy.run()
        assert isinstance(images, DeviceArray)
        assert isinstance(labels, np.ndarray)
        assert_same(images.as_cpu(), on_the_cpu(paths), 1.01 / 64)


def test_values_move_both_ways(device, paths):
    files, labels = fn.readers.file(files=paths)
    images = fn.decoders.image(files)
    flipped = fn.flip(images, device="gpu")
    outputs = images.gpu(), flipped, flipped.cpu(), fn.flip(flipped, device="cpu"), labels.gpu() + 1, images
    same, there, back, twice, numbers, expected = pipeline_of(*outputs, device_id=0).run()
    assert [type(each) for each in (same, there, numbers)] == [DeviceRagged, DeviceRagged, DeviceArray]
    assert_same(same.as_cpu(), expected)
    assert_same(twice, expected)
    assert_same(back, [image[:, ::-1] for image in expected])
    assert numbers.as_cpu().tolist() == [1, 2, 3, 4]


def test_boxes_follow_an_image_on_the_device_and_stay_on_the_host(device, paths):
    def boxes(device):
        rows = fn.external_source([np.float32([[2, 3, 20, 25]])] * 4, batch=False, shape=(None, 4))
        sample = {"image": fn.decoders.image(fn.readers.file(files=paths)[0]), "boxes": fn.as_boxes(rows)}
        sample = fn.rotate(fn.resize(sample, size=20, device=device), angle=10)
        return pipeline_of(sample["boxes"], sample["image"], device_id=0).run()[0]

    assert_same(boxes("gpu"), boxes("cpu"))


@pytest.mark.parametrize("mix", [fn.ricap, functools.partial(fn.mosaic, size=60)])
def test_four_patches_upload_their_batch_once(device, monkeypatch, mix):
    pictures, sizes, upload = [picture(40, 50, seed) for seed in range(4)], [], type(device).upload
    monkeypatch.setattr(type(device), "upload", lambda self, array: sizes.append(array.nbytes) or upload(self, array))
    images = given(pictures, "HWC")
    made, expected = (
        first_batch(mix(images, seed=1, device=name), 4, device_id=0, prefetch_queue_depth=0) for name in ("gpu", "cpu")
    )
    assert_same(made.as_cpu(), expected)
    assert sizes.count(4 * pictures[0].nbytes) == 2  # as the picture that is pasted over, and for the patches


def test_a_bad_file_is_named_or_skipped(device, paths):
    paths[2].write_bytes(paths[2].read_bytes()[:-300])
    with pytest.raises(DataError, match=r"0002\.jpg"):
        pipeline_of(*training(paths, "mixed"), device_id=0).run()
    images, labels = pipeline_of(*training(paths, "mixed"), device_id=0, on_error="skip").run()
    assert (len(images), labels.tolist()) == (3, [0, 1, 3])


def test_draft_decoding_is_not_silently_dropped(device, paths):
    images = fn.decoders.image(fn.readers.file(files=paths)[0], device="mixed", draft=True)
    with pytest.raises(PipelineError, match="draft"):
        pipeline_of(images, device_id=0).run()


@pytest.mark.parametrize(("device_id", "missing"), [(None, "no `device_id`"), (0, "no working NVIDIA driver")])
def test_without_a_gpu(no_gpu, paths, device_id, missing):
    with pytest.raises(PipelineError, match=rf"(?s){missing}.*fn\.decoders\.image, at .*FEEDLINE_FORCE_CPU"):
        pipeline_of(*training(paths, "mixed"), device_id=device_id).run()
    assert_same(pipeline_of(*training(paths, "auto"), device_id=device_id).run()[0], on_the_cpu(paths))


def test_any_pipeline_can_be_forced_onto_the_cpu(no_gpu, paths, monkeypatch):
    monkeypatch.setenv("FEEDLINE_FORCE_CPU", "1")
    images, labels = training(paths, "mixed")
    made, numbers = pipeline_of(images, labels.gpu(), device_id=0).run()
    assert_same(made, on_the_cpu(paths))
    assert numbers.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["mixed", "cuda"])
def test_only_decoders_are_mixed(paths, name):
    with pytest.raises(PipelineError, match="`device` must be one of"):
        fn.flip(fn.decoders.image(fn.readers.file(files=paths)[0]), device=name)


def test_explain_gives_a_host_step_no_device(paths):
    images, _ = training(paths, "mixed")
    lines = pipeline_of(images[0, 0, 0] + 1, device_id=0).explain().splitlines()
    assert all(("device='gpu'" in line) == (" pass " in line) for line in lines)
    assert [line for line in lines if "handed out on 'gpu'" in line] == lines[-1:]
