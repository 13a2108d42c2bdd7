"""tf.data, with the crop fused into the JPEG decoder. Its output stays channels-last, which is its fastest."""

from collections.abc import Iterator

import tensorflow as tf

from benchmarks.job import CROP_AREA, CROP_ASPECT, CROP_ATTEMPTS, MEAN, SEED, STD, Job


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


def batches(job: Job) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
    tf.random.set_seed(SEED)
    # Broadcasting along an axis of 3 is slow, so these are as large as the image.
    mean = tf.broadcast_to(MEAN, (job.size, job.size, 3))
    scale = 1 / tf.broadcast_to(STD, (job.size, job.size, 3))

    def load(file: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image = tf.image.resize(decode_crop(tf.io.read_file(file), job), (job.size, job.size), antialias=True)
        if job.recipe == "train":
            image = tf.image.random_flip_left_right(image)
        return (image - mean) * scale, label

    options = tf.data.Options()
    options.threading.private_threadpool_size = job.threads
    options.threading.max_intra_op_parallelism = 1
    yield from (
        tf.data.Dataset.from_tensor_slices((job.files, job.labels))
        .shuffle(len(job.files))
        .repeat()
        .map(load, num_parallel_calls=job.threads, deterministic=False)
        .batch(job.batch_size, drop_remainder=True)
        .prefetch(2)
        .with_options(options)
    )
