import copy
import itertools
import pickle

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from feedline import DataError, PipelineError, StateError, fn, types
from feedline.plugin.pytorch import ClassificationIterator, FeedlineLoader, GenericIterator, LastBatchPolicy
from tests.helpers import pipeline_of
from tests.plugin.support import counting, labels, of_columns, order, position, restored, uneven, with_a_bad_file
from tests.runtime.support import frozen, training, write_photos


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 10, 24, 32)[0].parent


def shards(size=20, **options):
    return [counting(size, {"shard_id": shard, "num_shards": 2}, **options) for shard in range(2)]


@pytest.mark.parametrize("drop_last", [False, True])
def test_it_equals_a_data_loader(drop_last):
    features, classes = torch.rand(10, 3, 5, generator=torch.Generator().manual_seed(0)), torch.arange(10)
    theirs = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(features, classes), 4, drop_last=drop_last)
    ours = FeedlineLoader(of_columns(features.numpy(), classes.numpy(), last_batch="drop" if drop_last else "partial"))
    assert (len(ours), len(ours.dataset), ours.batch_size) == (len(theirs), len(theirs.dataset), theirs.batch_size)
    for _ in range(2):
        torch.testing.assert_close([list(batch) for batch in ours], list(theirs), rtol=0, atol=0)


def test_batches_share_the_pipelines_memory_and_stay_the_callers(root, monkeypatch):
    assert frozen(list(FeedlineLoader(training(root, batch_size=1)))) == frozen(training(root, batch_size=1))
    pipeline, made = training(root), []
    loop = pipeline.start_loop
    monkeypatch.setattr(pipeline, "start_loop", lambda: (made.append(batch) or batch for batch in loop()))
    images, _ = next(iter(FeedlineLoader(pipeline)))
    assert images.data_ptr() == made[0][0].ctypes.data


def test_writing_to_a_batch_leaves_the_data_alone():
    values = np.zeros((4, 3), np.float32)
    loader = FeedlineLoader(of_columns(values))
    for _ in range(2):
        assert [batch.add_(1).sum().item() for (batch,) in loader] == [12]


@pytest.mark.parametrize("name", ["UINT8", "UINT16", "INT64", "FLOAT16", "BFLOAT16", "FLOAT64", "BOOL"])
def test_dtypes(name):
    pipeline = pipeline_of(fn.cast(fn.readers.arrays(np.array([0, 1, 1, 0])), dtype=getattr(types, name)))
    ((batch,),) = FeedlineLoader(pipeline)
    assert (batch.dtype, batch.tolist()) == (getattr(torch, name.lower()), [0, 1, 1, 0])


def test_dicts_uneven_samples_and_text():
    boxes, names = uneven([(2, 4), (0, 4), (1, 4)]), ["a", "bé", "c"]
    (batch,) = FeedlineLoader(pipeline_of(fn.readers.arrays({"boxes": boxes, "names": names})))
    assert batch["names"] == names
    torch.testing.assert_close(batch["boxes"], [torch.from_numpy(each) for each in boxes])


def test_channels_last(root):
    def make(layout):
        images = fn.decoders.image(fn.readers.file(file_root=root)[0])
        return pipeline_of(fn.crop_mirror_normalize(images, crop=(16, 20), output_layout=layout), fn.sample.index())

    (last, _), (first, _) = next(iter(FeedlineLoader(make("HWC"), channels_last=True))), make("CHW").run()
    assert last.is_contiguous(memory_format=torch.channels_last) and np.array_equal(last, first)
    (whole,) = next(
        iter(FeedlineLoader(pipeline_of(fn.decoders.image(fn.readers.file(file_root=root)[0])), channels_last=True))
    )
    assert [image.shape for image in whole] == [(3, 24, 32)] * 4
    with pytest.raises(PipelineError, match='output_layout="HWC"'):
        next(iter(FeedlineLoader(make("CHW"), channels_last=True)))


def test_the_sampler_takes_the_epoch_as_a_distributed_samplers_does():
    loader = FeedlineLoader(restored(2, 8))
    for epoch, start in [(2, 48), (2, 40), (0, 0)]:
        loader.sampler.set_epoch(epoch)
        assert labels(loader) == order(epoch + 1)[start:]
    assert labels(loader) == order(2)[20:]
    assert [len(FeedlineLoader(pipe).sampler) for pipe in shards(21)] == [11, 11]


def test_an_epoch_announced_before_the_loop_replaces_a_restored_position():
    loader = FeedlineLoader(counting())
    loader.load_state_dict(restored(0, 8).state_dict())
    loader.sampler.set_epoch(1)
    assert labels(loader) == order(2)[20:]


def test_an_announcement_in_mid_loop_is_for_the_next_one():
    loader, seen = FeedlineLoader(counting()), []
    for batch in loader:
        seen.append(batch)
        loader.sampler.set_epoch(3)
        assert position(loader.state_dict()) == (len(seen) // 5, len(seen) % 5 * 4)
    assert labels(seen) + labels(loader) == order(1) + order(4)[60:]


def test_a_peek_a_state_and_a_copy(tmp_path):
    loader, resumed = FeedlineLoader(counting()), FeedlineLoader(counting(seed=4))
    next(iter(loader))
    first = labels(itertools.islice(loader, 3))
    torch.save(loader.state_dict(), tmp_path / "state")
    resumed.load_state_dict(torch.load(tmp_path / "state", weights_only=True))
    assert position(loader.state_dict(steps=1)) == (0, 4)
    for other in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader)), resumed):
        assert first + labels(other) + labels(other) == order(2)


def test_without_a_reader_there_is_no_length():
    loader = FeedlineLoader(pipeline_of(fn.external_source([[1, 2], [3]])))
    assert loader and [batch.tolist() for (batch,) in loader] == [[1, 2], [3]]
    for sized in (loader, loader.dataset, loader.sampler):
        with pytest.raises(TypeError, match="no length"):
            len(sized)


@pytest.mark.parametrize("adapter", [FeedlineLoader, ClassificationIterator])
def test_an_error_arrives_whole(tmp_path, adapter):
    make, message = with_a_bad_file(tmp_path)
    with pytest.raises(DataError) as raised:
        list(adapter(make()))
    assert str(raised.value) == message


def test_dalis_loop():
    iterator = ClassificationIterator(shards(), reader_name="Reader", auto_reset=True)
    assert (len(iterator), iterator.size, iterator._size, iterator.batch_size) == (3, 10, 10, 4)
    bare = shards()
    for _ in range(2):
        steps = list(iterator)
        iterator.reset()
        assert [list(each) for each in steps[0]] == [["data", "label"]] * 2 and steps[0][0]["label"].shape == (4, 1)
        for shard in range(2):
            assert [label for step in steps for label in step[shard]["label"].squeeze(-1).tolist()] == labels(
                bare[shard]
            )


def test_rocals_loop_pads_boxes_with_zeros():
    boxes = uneven([(2, 4), (0, 4), (1, 4)])
    ((images, padded),) = GenericIterator(of_columns(np.ones((3, 2)), boxes))
    assert images.shape == (3, 2) and padded.shape == (3, 2, 4) and not padded[1].any()
    assert np.array_equal(padded[2], [boxes[2][0], [0] * 4])
    assert labels(ClassificationIterator(counting(), style="rocal")) == order(1)


def test_rocals_device():
    assert [batch.device.type for batch in next(GenericIterator(counting(), device="meta"))] == ["meta"] * 2


def test_next_stops_once_an_epoch():
    iterator, seen = GenericIterator(counting()), []
    for _ in range(2):
        seen += [next(iterator) for _ in range(5)]
        with pytest.raises(StopIteration):
            iterator.next()
    assert labels(seen) == order(2)


@pytest.mark.parametrize(("policy", "sizes"), [("FILL", [4, 4, 4]), ("DROP", [4, 4]), ("PARTIAL", [4, 4, 2])])
def test_last_batch_policies(policy, sizes):
    iterator = GenericIterator(counting(10), ["x", "y"], size=10, last_batch_policy=LastBatchPolicy[policy])
    assert ([len(step[0]["x"]) for step in iterator], len(iterator), iterator.size) == (sizes, len(sizes), sum(sizes))


def test_an_iterator_resumes():
    iterator, resumed = GenericIterator(shards(), ["x", "y"]), GenericIterator(shards(seed=2), ["x", "y"])
    next(iterator), next(iterator)
    resumed.load_state_dict(iterator.state_dict())
    copied, rest = pickle.loads(pickle.dumps(iterator)), [next(iterator)]
    torch.testing.assert_close([list(resumed), list(copied)], [rest, rest])
    with pytest.raises(StateError, match="2 pipeline"):
        resumed.load_state_dict(counting().state_dict())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GenericIterator(counting(), ["x"]), "does not name one by one"),
        (lambda: GenericIterator(counting(), ["x", "x"]), "does not name one by one"),
        (lambda: GenericIterator(counting(), "xy"), "is a list"),
        (lambda: GenericIterator(shards()), "several with an `output_map`"),
        (lambda: GenericIterator([counting()] * 2, ["x", "y"]), "twice"),
        (lambda: GenericIterator(counting(), size=7), "size=7"),
        (lambda: GenericIterator(counting(), fill=True), "no argument 'fill'"),
        (lambda: GenericIterator(counting(), last_batch_policy=0), "LastBatchPolicy"),
        (lambda: GenericIterator([counting(), counting(8)], ["x", "y"]), "equally many steps"),
        (lambda: GenericIterator(of_columns(uneven([(1,), (2,)])), ["x"]), "differ in shape"),
        (lambda: FeedlineLoader(counting), "Call it first"),
    ],
)
def test_wrong_arguments(make, message):
    with pytest.raises((ValueError, DataError, TypeError), match=message):
        next(iter(make()))
