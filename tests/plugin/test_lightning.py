import numpy as np
import pytest

lightning = pytest.importorskip("lightning")

import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from feedline import DataError, fn
from feedline.plugin.pytorch import FeedlineLoader, GenericIterator
from tests.helpers import pipeline_of
from tests.plugin.support import counting, order, with_a_bad_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Recorder(lightning.LightningModule):
    """What it has been trained on is part of its checkpoints."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen, self.validated = torch.nn.Parameter(torch.zeros(())), [], []

    def training_step(self, batch):
        self.seen += batch[1].tolist()
        return self.weight**2

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.validated += batch[1].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def on_save_checkpoint(self, checkpoint):
        checkpoint["seen"] = list(self.seen)

    def on_load_checkpoint(self, checkpoint):
        self.seen = checkpoint["seen"]


def trainer(saver=None, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    return lightning.Trainer(callbacks=saver, enable_checkpointing=saver is not None, **quiet | options)


def fit(loader, validation=None, saver=None, resume=None, **options):
    model = Recorder()
    trainer(saver, **{"max_epochs": 3} | options).fit(model, loader, validation, ckpt_path=resume)
    return model


def without_length(seed=0):
    def sample(place):
        if place.idx_in_epoch >= 10:
            raise StopIteration
        return np.float32(0), np.int64(100 * place.epoch_idx + place.idx_in_epoch)

    return pipeline_of(*fn.external_source(sample, 2, batch=False), seed=seed)


def with_length(seed=0):
    return counting(10, seed=seed)


def test_peeks_and_sanity_checks_lose_nothing():
    loader, validation = FeedlineLoader(counting(18)), FeedlineLoader(counting(10, {"random_shuffle": False}))
    next(iter(loader))
    model = fit(loader, validation, val_check_interval=2)
    assert (model.seen, model.validated) == (order(3, 18), list(range(10)) * 6)


@pytest.mark.parametrize("adapter", [FeedlineLoader, GenericIterator])
@pytest.mark.parametrize(
    ("make", "when"),
    [
        (with_length, "each step"),
        (with_length, "each validation"),
        (with_length, "each epoch"),
        (without_length, "each step"),
        (without_length, "each validation"),
    ],
)
def test_every_checkpoint_resumes_as_the_unbroken_run(tmp_path, adapter, make, when):
    def run(seed, **options):
        validation = FeedlineLoader(counting(4)) if when == "each validation" else None
        return fit(adapter(make(seed)), validation, val_check_interval=1 if validation else None, **options).seen

    bare = make()
    expected = [label for _ in range(3) for _, batch in bare for label in batch.tolist()]
    timing = {"each step": {"every_n_train_steps": 1}, "each validation": {"save_on_train_epoch_end": False}}
    saver = ModelCheckpoint(tmp_path, save_top_k=-1, **timing.get(when, {}))
    assert run(0, saver=saver) == expected
    checkpoints = sorted(tmp_path.glob("epoch=[01]*.ckpt"))
    assert len(checkpoints) == (2 if when == "each epoch" else 6)
    for path in checkpoints:  # between epochs Lightning restores no loader, so the seed must be the same
        assert run(0 if when == "each epoch" else 7, resume=path) == expected, path.name


def test_shortened_epochs_follow_the_trainer(tmp_path):
    expected = [label for epoch in range(3) for label in order(3)[20 * epoch :][:8]]
    assert (
        fit(FeedlineLoader(counting()), saver=ModelCheckpoint(tmp_path, save_top_k=-1), limit_train_batches=2).seen
        == expected
    )
    assert (
        fit(FeedlineLoader(counting()), resume=tmp_path / "epoch=0-step=2.ckpt", limit_train_batches=2).seen == expected
    )


def test_a_run_that_ended_at_max_steps_goes_on(tmp_path):
    fit(FeedlineLoader(counting()), saver=ModelCheckpoint(tmp_path, "last"), max_steps=7, max_epochs=None)
    seen = fit(FeedlineLoader(counting()), resume=tmp_path / "last.ckpt", max_steps=15, max_epochs=None).seen
    assert seen == order(2) + order(4)[60:]  # Lightning counts the two parts as two epochs


def test_an_early_stop_ends_the_epoch(tmp_path):
    class Stopper(ModelCheckpoint):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop = trainer.global_step == 2

    fit(FeedlineLoader(counting()), saver=Stopper(tmp_path, "last"))
    assert fit(FeedlineLoader(counting()), resume=tmp_path / "last.ckpt").seen == order(1)[:8] + order(3)[20:]


def test_an_error_arrives_whole(tmp_path):
    make, message = with_a_bad_file(tmp_path)
    with pytest.raises(DataError) as raised:
        fit(FeedlineLoader(make()))
    assert str(raised.value) == message
