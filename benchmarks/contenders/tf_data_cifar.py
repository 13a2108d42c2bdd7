"""tf.data on CIFAR-10's binary batches. Augmenting whole batches is several times faster than a map over samples."""

import tensorflow as tf

from benchmarks.job import CIFAR_CLASSES, CIFAR_PADDING, Job


def pad_crop_and_flip(images: tf.Tensor, job: Job) -> tf.Tensor:
    """In one operator, which also casts: a box may reach past the image, where it reads zeros, and may be reversed."""
    shifts = tf.random.uniform((2, job.batch_size), -CIFAR_PADDING, CIFAR_PADDING + 1, tf.int32)
    top, left = tf.unstack(tf.cast(shifts, tf.float32))
    last = job.size - 1
    mirror = tf.round(tf.random.uniform((job.batch_size,))) * last
    boxes = tf.stack([top, left + mirror, top + last, left + last - mirror], axis=1)
    # Drawn a little towards the centre, so that rounding can't push an edge pixel out of the image.
    boxes = 0.5 + (boxes / last - 0.5) * 0.9999
    return tf.image.crop_and_resize(images, boxes, tf.range(job.batch_size), (job.size, job.size), method="nearest")


def standardise(images: tf.Tensor, job: Job) -> tf.Tensor:
    """`tf.image.per_image_standardization`, in fewer passes."""
    values = tf.reshape(images, (job.batch_size, -1))
    centred = values - tf.reduce_mean(values, axis=1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
    return tf.reshape(centred * tf.math.rsqrt(tf.maximum(variance, 1 / values.shape[1])), images.shape)


def dataset(job: Job) -> tf.data.Dataset:
    def load(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.io.decode_raw(records, tf.uint8)
        images = tf.transpose(tf.reshape(rows[:, 1:], (job.batch_size, 3, job.size, job.size)), (0, 2, 3, 1))
        return standardise(pad_crop_and_flip(images, job), job), tf.one_hot(rows[:, 0], CIFAR_CLASSES)

    return (
        tf.data.FixedLengthRecordDataset(job.files, 1 + 3 * job.size**2)
        .cache()
        .shuffle(job.epoch_size)
        .repeat()
        .batch(job.batch_size, drop_remainder=True)
        .map(load, num_parallel_calls=job.threads, deterministic=False)
    )
