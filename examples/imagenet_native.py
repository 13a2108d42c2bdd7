"""The fallback of imagenet_keras.py: Habana's ResNet preprocessing in tf.data alone, with Feedline's labels."""

import math
import os

import tensorflow as tf

MEAN = [123.68, 116.78, 103.94]
FEATURES = {
    "image/encoded": tf.io.FixedLenFeature((), tf.string),
    "image/class/label": tf.io.FixedLenFeature((), tf.int64),
}


def from_records(paths, train):
    def parse(record):
        example = tf.io.parse_single_example(record, FEATURES)
        return example["image/encoded"], example["image/class/label"] - 1

    files = tf.data.Dataset.from_tensor_slices(sorted(paths))
    if not train:
        return tf.data.TFRecordDataset(files).map(parse)
    return files.shuffle(len(paths)).interleave(tf.data.TFRecordDataset, 16).shuffle(10_000).map(parse)


def from_folders(data_dir, train):
    """The training folders number the classes of both splits."""
    classes = sorted(filter(tf.io.gfile.isdir, tf.io.gfile.glob(os.path.join(data_dir, "train", "[!.]*"))))
    folders = [os.path.join(data_dir, "train" if train else "val", os.path.basename(each)) for each in classes]
    files = [sorted(tf.io.gfile.glob(os.path.join(folder, "[!.]*"))) for folder in folders]
    paths, labels = [path for own in files for path in own], [label for label, own in enumerate(files) for _ in own]
    if not paths:
        raise FileNotFoundError(f"{data_dir} needs train/ and val/ with class folders, or train-* and validation-*.")
    samples = tf.data.Dataset.from_tensor_slices((paths, tf.constant(labels, tf.int64)))
    samples = samples.shuffle(len(paths)) if train else samples
    return samples.map(lambda path, label: (tf.io.read_file(path), label), tf.data.AUTOTUNE)


def preprocessed(content, train, size):
    image = tf.io.decode_image(content, 3, expand_animations=False)
    if train:
        whole = tf.constant([[[0.0, 0.0, 1.0, 1.0]]])
        start, extent, _ = tf.image.sample_distorted_bounding_box(tf.shape(image), whole, area_range=(0.08, 1))
        image = tf.image.resize(tf.slice(image, start, extent), (size, size), antialias=True)
        image = tf.image.random_flip_left_right(image)
    else:
        side, resized = tf.reduce_min(tf.shape(image)[:2]), math.ceil(size * 256 / 224)
        image = tf.image.resize(tf.image.resize_with_crop_or_pad(image, side, side), (resized, resized), antialias=True)
        image = tf.image.resize_with_crop_or_pad(image, size, size)
    return tf.ensure_shape(image, (size, size, 3)) - MEAN


def native_dataset(train, data_dir, batch_size, size):
    records = tf.io.gfile.glob(os.path.join(data_dir, f"{'train' if train else 'validation'}-*-of-*[0-9]"))
    samples = from_records(records, train) if records else from_folders(data_dir, train)
    samples = samples.map(lambda content, label: (preprocessed(content, train, size), label), tf.data.AUTOTUNE)
    return samples.batch(batch_size).prefetch(tf.data.AUTOTUNE)
