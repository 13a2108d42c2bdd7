"""tf.data, with the crop fused into the JPEG decoder. Its output stays channels-last, which is its fastest."""

from collections.abc import Iterator

import tensorflow as tf

from benchmarks.contenders import tf_data_cifar
from benchmarks.job import (
    CROP_AREA,
    CROP_ASPECT,
    CROP_ATTEMPTS,
    IMAGE_KEY,
    LABEL_KEY,
    MEAN,
    SEED,
    SHUFFLE_BUFFER,
    STD,
    Job,
)


def crop_window(shape: tf.Tensor, job: Job) -> tf.Tensor:
    """Top, left, height and width."""
    if job.recipe == "val":
        side = tf.cast(tf.cast(tf.reduce_min(shape[:2]), tf.float32) * job.centre_fraction, tf.int32)
        return tf.concat([(shape[:2] - side) // 2, [side, side]], axis=0)
    corner, extent, _ = tf.image.sample_distorted_bounding_box(
        shape,
        bounding_boxes=tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=CROP_ASPECT,
        area_range=CROP_AREA,
        max_attempts=CROP_ATTEMPTS,
        use_image_if_no_bounding_boxes=True,
    )
    return tf.concat([corner[:2], extent[:2]], axis=0)


def decode_crop(encoded: tf.Tensor, job: Job) -> tf.Tensor:
    if job.is_jpeg:
        return tf.io.decode_and_crop_jpeg(encoded, crop_window(tf.io.extract_jpeg_shape(encoded), job), channels=3)
    image = tf.io.decode_image(encoded, channels=3, expand_animations=False)
    top, left, height, width = tf.unstack(crop_window(tf.shape(image), job), num=4)
    return image[top : top + height, left : left + width]


def read_file(file: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.io.read_file(file), label


def parse_example(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    features = {IMAGE_KEY: tf.io.FixedLenFeature((), tf.string), LABEL_KEY: tf.io.FixedLenFeature((), tf.int64)}
    example = tf.io.parse_single_example(record, features)
    return example[IMAGE_KEY], example[LABEL_KEY]


def imagenet(job: Job) -> tf.data.Dataset:
    if job.container == "tfrecord":
        samples, read = tf.data.TFRecordDataset(job.records).shuffle(SHUFFLE_BUFFER), parse_example
    else:
        samples, read = tf.data.Dataset.from_tensor_slices((job.files, job.labels)).shuffle(len(job.files)), read_file
    # Broadcasting along an axis of 3 is slow, so these are as large as the image.
    mean = tf.broadcast_to(MEAN, (job.size, job.size, 3))
    scale = 1 / tf.broadcast_to(STD, (job.size, job.size, 3))

    def load(*sample: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        encoded, label = read(*sample)
        image = tf.image.resize(decode_crop(encoded, job), (job.size, job.size), antialias=True)
        if job.recipe == "train":
            image = tf.image.random_flip_left_right(image)
        return (image - mean) * scale, label

    loaded = samples.repeat().map(load, num_parallel_calls=job.threads, deterministic=False)
    return loaded.batch(job.batch_size, drop_remainder=True)


def batches(job: Job) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
    tf.random.set_seed(SEED)
    dataset = tf_data_cifar.dataset(job) if job.recipe == "cifar" else imagenet(job)
    options = tf.data.Options()
    options.threading.private_threadpool_size = job.threads
    options.threading.max_intra_op_parallelism = 1
    yield from dataset.prefetch(2).with_options(options)
