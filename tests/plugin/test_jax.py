import itertools

import numpy as np
import pytest

jax = pytest.importorskip("jax")
jax.config.update("jax_num_cpu_devices", 4)

from jax.sharding import Mesh, NamedSharding, PartitionSpec

from feedline import DataError, PipelineError, fn, types
from feedline.plugin.jax import FeedlineLoader
from tests.helpers import pipeline_of
from tests.plugin.support import counting, labels, of_columns, order, uneven, with_a_bad_file
from tests.runtime.support import frozen


def over_devices(*axes):
    return NamedSharding(Mesh(jax.devices("cpu"), ["data"]), PartitionSpec(*axes))


@pytest.mark.parametrize("sharded", [False, True])
def test_kept_batches_are_not_overwritten(data, sharded):
    def make():
        files, _ = fn.readers.file(file_root=data / "imagenet", sampler=list(range(48)))
        return pipeline_of(fn.random_resized_crop(fn.decoders.image(files), size=96))

    batches = list(FeedlineLoader(make(), over_devices("data") if sharded else None))
    assert isinstance(batches[0][0], jax.Array) and frozen(jax.device_get(batches)) == frozen(make())


def test_each_device_has_its_rows():
    loader, bare = FeedlineLoader(counting(24, batch_size=8), over_devices("data")), counting(24, batch_size=8)
    for (features, classes), (_, expected) in zip(loader, bare, strict=True):
        assert features.sharding == classes.sharding == over_devices("data")
        assert [shard.data.tolist() for shard in classes.addressable_shards] == expected.reshape(4, 2).tolist()
        assert jax.jit(lambda rows: rows.sum())(features) == expected.sum()


def test_a_sharding_for_each_output():
    boxes, last = uneven([(2, 4), (0, 4), (1, 4), (3, 4)]), jax.devices("cpu")[-1]
    pipeline = pipeline_of(
        fn.readers.arrays({"x": np.arange(4), "all": np.arange(4), "boxes": boxes, "names": list("abcd")})
    )
    (batch,) = FeedlineLoader(pipeline, {"x": over_devices("data"), "all": over_devices(), "boxes": last})
    assert (batch["x"].sharding, batch["all"].is_fully_replicated, batch["names"]) == (
        over_devices("data"),
        True,
        list("abcd"),
    )
    assert [(each.device, each.tolist()) for each in batch["boxes"]] == [(last, each.tolist()) for each in boxes]


def test_bfloat16_and_wide_integers():
    ((batch,),) = FeedlineLoader(pipeline_of(fn.cast(fn.readers.arrays(np.arange(4)), dtype=types.BFLOAT16)))
    assert (batch.dtype, batch.tolist()) == (jax.numpy.bfloat16, [0, 1, 2, 3])
    with pytest.raises(DataError, match="JAX_ENABLE_X64"):
        list(FeedlineLoader(of_columns(np.array([1 << 40]))))
    with jax.enable_x64():
        assert [batch.tolist() for (batch,) in FeedlineLoader(of_columns(np.array([1 << 40])))] == [[1 << 40]]


def test_a_peek_and_a_resume():
    loader, resumed = FeedlineLoader(counting(), over_devices("data")), FeedlineLoader(counting(seed=3))
    next(iter(loader))
    first = labels(itertools.islice(loader, 2))
    resumed.load_state_dict(loader.state_dict())
    assert (len(loader), first + labels(resumed) + labels(resumed)) == (5, order(2))


def test_what_cannot_be_sharded_fails_before_the_first_batch():
    with pytest.raises(PipelineError, match='last_batch="drop"'):
        iter(FeedlineLoader(counting(10), over_devices("data")))
    with pytest.raises(PipelineError, match="may differ in shape"):
        iter(FeedlineLoader(of_columns(uneven([(1,), (2,), (3,), (4,)])), over_devices("data")))
    with pytest.raises(TypeError, match="Sharding or a device"):
        FeedlineLoader(counting(), "cpu")
    with pytest.raises(PipelineError, match="1 entries"):
        FeedlineLoader(counting(), [None])
    assert len(list(FeedlineLoader(counting(10, last_batch="pad"), over_devices("data")))) == 3


def test_an_error_arrives_whole(tmp_path):
    make, message = with_a_bad_file(tmp_path)
    with pytest.raises(DataError) as raised:
        list(FeedlineLoader(make()))
    assert str(raised.value) == message


def test_a_scheduled_size_is_sharded_as_one_array():
    images = np.arange(4 * 25, dtype=np.uint8).reshape(4, 5, 5, 1)
    pipeline = pipeline_of(fn.crop(fn.readers.arrays(images), crop=fn.schedule({0: 3})))
    ((batch,),) = FeedlineLoader(pipeline, over_devices("data"), ragged=False)
    assert (batch.sharding, batch.tolist()) == (over_devices("data"), images[:, 1:4, 1:4].tolist())
