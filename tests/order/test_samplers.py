import pickle

import numpy as np
import pytest

from feedline import Pipeline, PipelineError, StateError, fn
from feedline.samplers import ClassBalanced, Identities, Repeated, Subset, Weighted
from tests.helpers import pipeline_of, samples_of
from tests.runtime.support import frozen, indices
from tests.sources import kinds

LABELS = np.repeat([7, 3, 5, 9, 4], [20, 8, 4, 3, 1])
SAMPLERS = {
    "subset": Subset(np.arange(5, 29)),
    "list": [3, 1, 4, 1, 5, 9, 2, 6] * 3,
    "weighted": Weighted(np.arange(36.0)),
    "without replacement": Weighted(list(range(36)), 24, replacement=False),
    "balanced": ClassBalanced(),
    "identities": Identities(2, 2),
    "repeated": Repeated(),
}


def sampled(sampler, order=None, **options):
    """Gives each sample's index, label and a draw."""
    labels = fn.readers.arrays(LABELS, sampler=sampler, **order or {})
    return pipeline_of(fn.sample.index(), labels, fn.random.uniform(), **options)


def draws_of(batches):
    return [row for batch in batches for row in zip(batch[0].tolist(), batch[2].tolist(), strict=True)]


@pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)
class TestEverySampler:
    def test_shards_cut_one_order(self, sampler):
        whole = sampled(sampler, {"random_shuffle": True})
        shards = [sampled(sampler, {"random_shuffle": True, "shard_id": n, "num_shards": 3}) for n in range(3)]
        epochs = [draws_of(whole), draws_of(whole)]
        for epoch in epochs:
            assert sorted(row for shard in shards for row in draws_of(shard)) == sorted(epoch)
        assert [row[0] for row in epochs[0]] != [row[0] for row in epochs[1]] and len(epoch) == 4 * len(whole)

    def test_resuming_at_every_step(self, sampler):
        pipeline = sampled(sampler)
        states, batches = zip(*((pipeline.state_dict(), pipeline.run()) for _ in range(12)), strict=True)
        for step, state in enumerate(states):
            (restored := sampled(sampler, seed=5)).load_state_dict(state)
            assert frozen(restored.run() for _ in batches[step:]) == frozen(batches[step:])

    def test_copies(self, sampler):
        pipeline = sampled(sampler)
        copies = Pipeline.deserialize(pipeline.serialize()), pickle.loads(pickle.dumps(pipeline))
        assert frozen(copies[0]) == frozen(copies[1]) == frozen(pipeline)

    def test_another_samplers_state_is_refused(self, sampler):
        other = sampled(Repeated(2, num_samples=sampled(sampler).epoch_size()))
        with pytest.raises(StateError, match="different"):
            sampled(sampler).load_state_dict(other.state_dict())


def test_weights_give_the_distribution():
    weights = np.arange(36) % 4
    counts = np.bincount(indices(sampled(Weighted(weights, 54_000), batch_size=9000)), minlength=36)
    assert (np.abs(counts - 1000 * weights) <= 4 * np.sqrt(1000 * weights)).all()


def test_without_replacement_heavy_samples_come_first_and_none_twice():
    pipeline = sampled(Weighted([6, 3, 1] + [0] * 33, replacement=False))
    epochs = np.array([indices(pipeline) for _ in range(400)])
    assert (np.sort(epochs) == [0, 1, 2]).all()
    assert np.bincount(epochs[:, 0]) / 400 == pytest.approx([0.6, 0.3, 0.1], abs=0.08)


def test_balance_between_classes_and_within_them():
    counts = np.bincount(indices(sampled(ClassBalanced(num_samples=100))), minlength=36)
    assert all(counts[label == LABELS].sum() == 20 and np.ptp(counts[label == LABELS]) <= 1 for label in set(LABELS))


@pytest.mark.parametrize("order", [{}, {"shard_id": 1, "num_shards": 2}])
def test_each_batch_has_p_identities_with_k_samples(order):
    batches = list(sampled(Identities(2, 3, num_batches=21), order, batch_size=6))
    assert len(batches) == (11 if order else 21)
    for chosen, labels, _ in batches:
        assert np.unique(labels, return_counts=True)[1].tolist() == [3, 3]
        assert len(set(chosen)) == (4 if 4 in labels else 6)


def test_repeats_have_draws_of_their_own():
    chosen, _, draws = samples_of(sampled(Repeated(3)))
    assert chosen[::3] == chosen[1::3] == chosen[2::3] and len(set(chosen)) == 12 and len(set(draws)) == 36


def test_the_users_own_order_for_each_epoch():
    pipeline = sampled(lambda epoch: [epoch, 9, 8][: 3 - epoch // 2])
    assert [indices(pipeline), indices(pipeline)] == [[0, 9, 8], [1, 9, 8]]
    with pytest.raises(PipelineError, match="2 for epoch 2"):
        indices(pipeline)


def test_a_replacement_stays_inside_the_subset():
    files = [b"bad" if number % 4 == 0 else kinds.image(number) for number in range(40)]
    images = fn.decoders.image(fn.readers.arrays(files, sampler=range(0, 40, 2)))
    chosen = [image[0, 0, 0] for image in samples_of(pipeline_of(images, on_error="replace"))[0]]
    assert len(chosen) == 20 and set(chosen) == set(range(2, 40, 4))


@pytest.mark.parametrize("kind", [kinds.file, kinds.cifar100, kinds.dataset])
def test_labels_come_from_readers_that_know_them(tmp_path, kind):
    _, labels = kind(tmp_path, [1, 1, 1, 1, 1, 2])(sampler=ClassBalanced())
    assert sorted(indices(pipeline_of(labels))) == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        ([], "from 0 to 35"),
        (np.zeros(0, int), "from 0 to 35"),
        ([36], "from 0 to 35"),
        ([-1], "from 0 to 35"),
        (LABELS > 4, "whole numbers"),
        (iter([1]), "could not be resumed"),
        (Weighted([1]), "36 finite weights"),
        (Weighted([np.nan] * 36), "36 finite weights"),
        (Weighted([1] * 36, 37, replacement=False), "cannot draw 37"),
        (ClassBalanced([1]), "needs `labels`"),
        (Identities(6, 1), "6 identities"),
        (Identities(2, 3), "batches of 6"),
        (Repeated(0), "`times`"),
    ],
)
def test_errors(sampler, message):
    with pytest.raises(PipelineError, match=message):
        sampled(sampler).build()
