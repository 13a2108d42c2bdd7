"""Train ResNet-50 on ImageNet in Keras: through Feedline where it can be used, or else through native tf.data.

DATA_DIR has train/ and val/ with a folder for each class, or the TFRecord files train-* and validation-*.
FEEDLINE_FORCE_FALLBACK=1 chooses tf.data.
"""

import argparse
import glob
import importlib.util
import logging
import os

import keras
from imagenet_native import native_dataset

log = logging.getLogger("loader")


def why_not_feedline(data_dir):
    if os.environ.get("FEEDLINE_FORCE_FALLBACK") == "1":
        return "FEEDLINE_FORCE_FALLBACK is 1"
    if importlib.util.find_spec("feedline") is None:
        return "Feedline is not installed"
    if not os.path.isdir(data_dir):
        return f"{data_dir} is not a local folder"
    if not glob.glob("train*", root_dir=data_dir):  # Feedline would take it for one split, and validate on it too
        return f"{data_dir} has no training split"
    return None


def datasets(data_dir, batch_size, size, num_classes):
    """For training and for validation, both from one loader."""
    if (reason := why_not_feedline(data_dir)) is None:
        try:
            from feedline.recipes.tf import input_fn

            options = {"variant": "habana", "one_hot": False, "size": size, "num_classes": num_classes}
            both = [input_fn(train, data_dir, batch_size, **options) for train in (True, False)]
        except Exception as error:
            reason = f"Feedline could not be set up: {error}"
        else:
            log.info("Using Feedline.")
            return both
    log.warning("Using native tf.data, because %s", reason)
    return [native_dataset(train, data_dir, batch_size, size) for train in (True, False)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--num-classes", type=int, default=1000)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, force=True)

    training, validation = datasets(arguments.data_dir, arguments.batch_size, arguments.size, arguments.num_classes)

    shape, rate = (arguments.size, arguments.size, 3), 0.1 * arguments.batch_size / 256
    model = keras.applications.ResNet50(weights=None, input_shape=shape, classes=arguments.num_classes)
    optimiser = keras.optimizers.SGD(rate, momentum=0.9, weight_decay=1e-3)
    model.compile(optimiser, "sparse_categorical_crossentropy", metrics=["accuracy"])
    schedule = keras.callbacks.LearningRateScheduler(lambda epoch: rate / 10 ** (epoch // 30))
    options = {"epochs": arguments.epochs, "callbacks": [schedule], "shuffle": False, "verbose": 2}
    model.fit(training, validation_data=validation, **options)


if __name__ == "__main__":
    main()
