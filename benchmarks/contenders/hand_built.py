"""simplejpeg and OpenCV on a thread pool. OpenCV's bilinear resize skips antialiasing, so this does less work."""

import itertools
import math
import random
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from benchmarks.job import CROP_AREA, CROP_ASPECT, CROP_ATTEMPTS, MEAN, SEED, STD, Job

LOG_ASPECT = tuple(map(math.log, CROP_ASPECT))
BATCHES_AHEAD_PER_THREAD = 2


def decode(file: str) -> np.ndarray:
    encoded = Path(file).read_bytes()
    if encoded.startswith(b"\xff\xd8"):
        return simplejpeg.decode_jpeg(encoded, strict=False)
    return cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB)


def centre_crop(image: np.ndarray, fraction: float) -> np.ndarray:
    height, width, _ = image.shape
    side = round(min(height, width) * fraction)
    top, left = (height - side) // 2, (width - side) // 2
    return image[top : top + side, left : left + side]


def random_crop(image: np.ndarray) -> np.ndarray:
    height, width, _ = image.shape
    for _ in range(CROP_ATTEMPTS):
        area, aspect = height * width * random.uniform(*CROP_AREA), math.exp(random.uniform(*LOG_ASPECT))
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return image[top : top + rows, left : left + columns]
    return centre_crop(image, 1)


def normalise_into(out: np.ndarray, image: np.ndarray) -> None:
    for out_plane, plane, mean, std in zip(out, cv2.split(image), MEAN, STD, strict=True):
        # Converts, scales and shifts in one pass, where NumPy takes three.
        cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, out_plane, cv2.CV_32F)


def load_batch(job: Job, indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
    images = np.empty((len(indices), 3, job.size, job.size), np.float32)
    for index, out in zip(indices, images, strict=True):
        image = decode(job.files[index])
        image = random_crop(image) if job.recipe == "train" else centre_crop(image, job.centre_fraction)
        image = cv2.resize(image, (job.size, job.size), interpolation=cv2.INTER_LINEAR)
        if job.recipe == "train" and random.random() < 0.5:
            image = cv2.flip(image, 1)
        normalise_into(out, image)
    return images, np.array([job.labels[index] for index in indices])


def shuffled_for_ever(count: int) -> Iterator[int]:
    while True:
        yield from random.sample(range(count), count)


def batches(job: Job) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    cv2.setNumThreads(0)
    random.seed(SEED)
    order = shuffled_for_ever(len(job.files))
    threads = 1 if job.is_tiny else job.threads  # On tiny pictures, passing the GIL around costs more than it gains.
    pending: deque[Future[tuple[np.ndarray, np.ndarray]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while True:
            pending.append(pool.submit(load_batch, job, list(itertools.islice(order, job.batch_size))))
            if len(pending) > BATCHES_AHEAD_PER_THREAD * threads:
                yield pending.popleft().result()
