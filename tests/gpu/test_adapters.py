"""Without a GPU the frameworks take the stand-in's memory, through the same capsules."""

import logging
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

from feedline import DataError, PipelineError, fn
from feedline.backends.cuda import dlpack
from feedline.backends.cuda.arrays import DeviceArray
from tests.gpu.host_device import HostDevice
from tests.gpu.test_arrays import exported
from tests.helpers import pipeline_of

IMAGES = np.random.default_rng(0).integers(0, 256, (24, 5, 7, 3), np.uint8)
BOXES = [np.full((number % 3, 4), number, np.float32) for number in range(24)]


def framework(name, device, has_gpu):
    module = pytest.importorskip(name)
    if not isinstance(device, HostDevice) and not has_gpu(module):
        pytest.skip(f"this {name} is not built for the GPU")
    return module


@pytest.fixture
def torch(device):
    return framework("torch", device, lambda torch: torch.cuda.is_available())


@pytest.fixture
def jax(device):
    return framework("jax", device, lambda jax: jax.default_backend() == "gpu")


@pytest.fixture
def tf(device):
    return framework("tensorflow", device, lambda tf: tf.config.list_physical_devices("GPU"))


@pytest.fixture
def no_download(monkeypatch):
    monkeypatch.setattr(DeviceArray, "as_cpu", lambda _: pytest.fail("it went through the host"))


def on_gpu(*columns):
    nodes = [fn.readers.arrays(column, layout="HWC" if column is IMAGES else None) for column in columns]
    return pipeline_of(*(node.gpu() for node in nodes), batch_size=3, device_id=0)


def check_epoch(loader, to_numpy):
    batches = list(loader)
    np.testing.assert_array_equal(np.concatenate([to_numpy(images) for images, _ in batches]), IMAGES, strict=True)
    for found, expected in zip((sample for _, boxes in batches for sample in boxes), BOXES, strict=True):
        np.testing.assert_array_equal(to_numpy(found), expected, strict=True)


def test_pytorch(torch, no_download):
    from feedline.plugin.pytorch import FeedlineLoader, GenericIterator

    check_epoch(FeedlineLoader(on_gpu(IMAGES, BOXES)), lambda tensor: tensor.cpu().numpy())
    (images,) = next(iter(FeedlineLoader(on_gpu(IMAGES), channels_last=True)))
    assert images.shape == (3, 3, 5, 7) and images.is_contiguous(memory_format=torch.channels_last)
    (named,) = next(GenericIterator(on_gpu(IMAGES, np.arange(24)), ["data", "label"]))
    assert named["data"].shape == (3, 5, 7, 3) and named["label"].tolist() == [[0], [1], [2]]
    (padded,) = next(GenericIterator(on_gpu(BOXES)))
    assert padded[..., 0].tolist() == [[0, 0], [1, 0], [2, 2]]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.bool_, np.int64])
def test_pytorch_shares_and_holds_the_memory(device, torch, dtype):
    batch = exported(device, np.array([[0, 1], [1, 0]]).astype(dtype))
    tensor, memory = torch.from_dlpack(batch)[1], weakref.ref(batch._memory)
    assert (tensor.data_ptr(), tensor.dtype) == (batch[1]._address, getattr(torch, np.dtype(dtype).name))
    assert torch.from_dlpack(batch, copy=True).data_ptr() != batch._address
    del batch
    assert memory() and tensor.tolist() == [1, 0]
    del tensor
    assert not memory()


def test_jax(jax, no_download):
    from feedline.plugin.jax import FeedlineLoader

    check_epoch(FeedlineLoader(on_gpu(IMAGES, BOXES), jax.devices()[0]), np.asarray)


def test_jax_gets_memory_of_its_own_which_it_may_donate(device, jax):
    from feedline.plugin.jax import _Copier

    batch, copier = exported(device, IMAGES), _Copier()
    copy, memory = copier.array(batch), weakref.ref(batch._memory)
    assert copy.unsafe_buffer_pointer() != batch._address
    del batch
    np.testing.assert_array_equal(jax.jit(lambda images: images // 2, donate_argnums=0)(copy), IMAGES // 2)
    assert memory() and pickle.loads(pickle.dumps(copier))
    copier.release(wait=True)
    assert not copier._being_read


def test_jax_does_not_narrow_in_silence(jax):
    from feedline.plugin.jax import FeedlineLoader

    assert next(iter(FeedlineLoader(on_gpu(np.arange(24)))))[0].tolist() == [0, 1, 2]
    with pytest.raises(DataError, match="JAX_ENABLE_X64"):
        next(iter(FeedlineLoader(on_gpu(np.arange(24) << 40))))


def test_tensorflow(tf, monkeypatch):
    from feedline.plugin.tf import FeedlineLoader

    download = DeviceArray.as_cpu
    monkeypatch.setattr(DeviceArray, "as_cpu", lambda array: pytest.fail("copied") if array.size else download(array))
    check_epoch(FeedlineLoader(on_gpu(IMAGES, BOXES)), lambda tensor: tf.identity(tensor).numpy())


def test_a_dropped_tensor_is_held_until_tensorflow_has_caught_up(device, tf, monkeypatch):
    from feedline.plugin.tf import loader

    loader._release_dropped()
    batch, held_while_waiting = exported(device, IMAGES), []
    tensor, memory = loader._tensor(batch), weakref.ref(batch._memory)
    del batch
    monkeypatch.setattr(tf.raw_ops, "SyncDevice", lambda: held_while_waiting.append(bool(memory())))
    loader._release_dropped()
    assert memory() and not held_while_waiting
    del tensor
    loader._release_dropped()
    assert held_while_waiting == [True] and not memory()


def test_tensorflow_numbers_only_its_visible_gpus(tf, monkeypatch):
    from feedline.plugin.tf.loader import _as_numbered

    visible = [tf.config.PhysicalDevice("/physical_device:GPU:3", "GPU")]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: visible)
    assert _as_numbered(dlpack.CUDA, 3) == (dlpack.CUDA, 0)
    with pytest.raises(PipelineError, match=r"GPU 0, but TensorFlow sees only the GPUs \[3\]"):
        _as_numbered(dlpack.CUDA, 0)


def test_a_data_set_copies_to_the_host_and_says_so_once(tf, caplog):
    from feedline.plugin.tf import FeedlineDataset

    with caplog.at_level(logging.WARNING, "feedline"):
        check_epoch(FeedlineDataset(on_gpu(IMAGES, BOXES)), np.asarray)
    assert caplog.text.count("FeedlineLoader leaves them there") == 1
