"""The recipes behind the `input_fn` of TensorFlow's official ResNet. TensorFlow is imported on use."""

import glob
from typing import Any

from feedline.graph.arguments import one_of_these, whole_number
from feedline.pipeline import Pipeline
from feedline.recipes.classification import cifar10, imagenet
from feedline.recipes.faces import FaceControl, facenet
from feedline.sources.fixed_length import CIFAR_10
from feedline.sources.paths import Path, absolute

_AUTOTUNE = _UNLIMITED = -1  # as in tf.data


def input_fn(
    is_training: bool,
    data_dir: Path,
    batch_size: int,
    num_epochs: int | None = 1,
    num_parallel_calls: int | None = None,
    *,
    recipe: str | None = None,
    initial_epoch: int = 0,
    **options: Any,
) -> Any:
    """A `tf.data.Dataset` of channels-last images and their labels, for `num_epochs` (None: for ever).

    `recipe` is "cifar10", "imagenet" or "facenet"; by default, whichever of the first two `data_dir` holds. They give
    one-hot labels, and ImageNet is the "tensorflow" variant. `options` go to the recipe, and may change all that.
    """
    from feedline.plugin.tf import FeedlineDataset

    epochs = None if num_epochs in (None, _UNLIMITED) else whole_number("num_epochs", num_epochs, 0)
    threads = (
        None if num_parallel_calls in (None, _AUTOTUNE) else whole_number("num_parallel_calls", num_parallel_calls, 1)
    )
    options = {"batch_size": batch_size, "num_threads": threads, "layout": "HWC"} | options
    pipeline = _pipeline(recipe or _recipe_for(data_dir), is_training, data_dir, options)
    pipeline.set_epoch(whole_number("initial_epoch", initial_epoch, 0))
    dataset = FeedlineDataset(pipeline)
    return dataset if epochs == 1 else dataset.repeat(epochs)


def _recipe_for(data_dir: Path) -> str:
    patterns = CIFAR_10.folder, CIFAR_10.train, CIFAR_10.test
    return "cifar10" if any(glob.glob(pattern, root_dir=absolute(data_dir)) for pattern in patterns) else "imagenet"


def _pipeline(recipe: str, train: bool, data_dir: Path, options: dict[str, Any]) -> Pipeline:
    one_of_these("recipe", recipe, "cifar10", "imagenet", "facenet")
    if recipe == "facenet":
        control = FaceControl.RANDOM_CROP | FaceControl.RANDOM_FLIP if train else 0
        return facenet(data_dir, **{"control": control, "random_shuffle": train} | options)
    if recipe == "cifar10":
        return cifar10(data_dir, train=train, **{"one_hot": True} | options)
    return imagenet(data_dir, train=train, **{"one_hot": True, "variant": "tensorflow"} | options)
