"""Tensors, random numbers, choices and facts about a sample."""

import math

import numpy as np

from feedline import fn, types
from tests.fn import references as ref
from tests.fn.cases.kinds import Case
from tests.videos import encoded, moving

FRAMES = moving(3, 8, 8)
LOSSLESS = encoded(FRAMES, "png", "mov", pixels="rgb24")


def normal_draw(s):
    return math.sqrt(-2 * math.log(1 - ref.unit(5, s.index))) * math.cos(2 * math.pi * ref.unit(5, s.index, 1))


def standardised(image):
    return ((image - image.mean()) / max(image.std(), image.size**-0.5)).astype(np.float32)


CASES = {
    "copy": Case(lambda s: fn.copy(s.image), lambda s: s.image),
    "arithmetic": Case(lambda s: s.image / 255 - 0.5, lambda s: (s.image / 255 - 0.5).astype(np.float32), 1e-6),
    "decoders.video": Case(
        lambda s: fn.decoders.video(
            fn.cast(np.frombuffer(LOSSLESS, np.uint8) + s.index * 0, dtype=types.UINT8), frames=[2, 0]
        ),
        lambda s: FRAMES[[2, 0]],
    ),
    "sequence_rearrange": Case(
        lambda s: fn.sequence_rearrange(fn.stack(s.image, ~s.image, axis_name="F"), new_order=[1, 1, 0]),
        lambda s: np.stack([~s.image, ~s.image, s.image]),
    ),
    "cast": Case(lambda s: fn.cast(s.image, dtype=types.INT8), lambda s: s.image.clip(0, 127).astype(np.int8)),
    "cond": Case(lambda s: fn.cond(s.index % 2, ~s.image, s.image), lambda s: ~s.image if s.index % 2 else s.image),
    "external_source": Case(
        lambda s: fn.external_source(list(range(5, 14)), batch=False), lambda s: np.int64(5 + s.index)
    ),
    "io.file.read": Case(lambda s: fn.io.file.read(fn.sample.source()), lambda s: np.fromfile(s.file, np.uint8)),
    "normalize": Case(
        lambda s: fn.normalize(s.image, axis_names="HW", epsilon=1),
        lambda s: ((s.image - s.image.mean((0, 1))) / np.sqrt(s.image.var((0, 1)) + 1)).astype(np.float32),
        1e-4,
    ),
    "one_hot": Case(lambda s: fn.one_hot(s.index, num_classes=11), lambda s: np.eye(11, dtype=np.float32)[s.index]),
    "one_of": Case(
        lambda s: fn.one_of([s.image, fn.flip(s.image)], seed=5),
        lambda s: s.image if ref.unit(5, s.index) < 0.5 else s.image[:, ::-1],
    ),
    "per_image_standardization": Case(
        lambda s: fn.per_image_standardization(s.image), lambda s: standardised(s.image), 1e-5
    ),
    "python_function": Case(
        lambda s: fn.flip(fn.python_function(s.image, function=np.flipud)), lambda s: s.image[::-1, ::-1]
    ),
    "random.beta": Case(  # so narrow that it is its mean
        lambda s: fn.random.beta(alpha=1e12 * (s.index + 1), beta=3e12, seed=5),
        lambda s: np.float32((s.index + 1) / (s.index + 4)),
        1e-5,
    ),
    "random.choice": Case(
        lambda s: fn.random.choice([3, 5, 8], seed=5), lambda s: np.int32([3, 5, 8][int(3 * ref.unit(5, s.index))])
    ),
    "random.coin_flip": Case(lambda s: fn.random.coin_flip(seed=5), lambda s: np.int32(ref.unit(5, s.index) < 0.5)),
    "random.normal": Case(lambda s: fn.random.normal(seed=5), lambda s: np.float32(normal_draw(s)), 1e-6),
    "random.permutation": Case(
        lambda s: fn.random.permutation(6, seed=5),
        lambda s: np.int32(sorted(range(6), key=lambda draw: ref.unit(5, s.index, draw))),
    ),
    "random.uniform": Case(lambda s: fn.random.uniform(seed=5), lambda s: np.float32(2 * ref.unit(5, s.index) - 1)),
    "sample.epoch": Case(lambda s: fn.sample.epoch(), lambda s: np.int64(0)),
    "sample.index": Case(lambda s: fn.sample.index(), lambda s: np.int64(s.index)),
    "sample.is_padding": Case(lambda s: fn.sample.is_padding(), lambda s: False),
    "sample.source": Case(lambda s: fn.sample.source(), lambda s: str(s.file)),
    "schedule": Case(lambda s: fn.schedule({0: [3, 4], 2: [5, 6]}), lambda s: np.int64([3, 4])),
    "stack": Case(lambda s: fn.stack(s.image, ~s.image, axis=1), lambda s: np.stack([s.image, ~s.image], axis=1)),
    "subscript": Case(lambda s: s.image[::2, -1, 1:], lambda s: s.image[::2, -1, 1:]),
    "switch": Case(
        lambda s: fn.switch(s.index % 3, [s.image, fn.flip(s.image), fn.invert(s.image)]),
        lambda s: [s.image, s.image[:, ::-1], ~s.image][s.index % 3],
    ),
    "transpose": Case(lambda s: fn.transpose(s.image, perm=[2, 0, 1]), lambda s: s.image.transpose(2, 0, 1)),
}
