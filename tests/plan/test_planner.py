import pytest

from feedline import fn, types
from feedline.plan.planner import Pass, Plan
from tests.helpers import pipeline_of


def decoded():
    return fn.decoders.image(fn.readers.file(files=["a.jpg"])[0])


def passes(*outputs, **options):
    return pipeline_of(*outputs, **options).explain().count(" pass ")


def segments(*outputs):
    return [len(step.segments) for step in Plan(outputs, fuse=True).steps if isinstance(step, Pass)]


def training():
    images = fn.random_resized_crop(decoded(), size=224)
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=128, std=64)


def test_the_training_recipe_is_one_pass():
    assert pipeline_of(training()).explain().splitlines() == [
        " 1. read   readers.file: encoded bytes, int64[]",
        " 2. params random.coin_flip: int32[]",
        " 3. pass   decoders.image → random_resized_crop → crop_mirror_normalize: float32[3, 224, 224] CHW",
    ]


def test_without_fusion_every_operation_is_a_pass():
    assert passes(fn.flip(fn.resize(decoded(), size=8)), fuse=False) == 3


@pytest.mark.parametrize(
    ("graph", "counts"),
    [
        (lambda x: fn.crop_mirror_normalize(fn.center_crop(fn.resize(x, resize_shorter=256), crop=224)), [1]),
        (lambda x: fn.crop_mirror_normalize(x, crop=8, dtype=types.FLOAT16, pad_output=True), [1]),
        (lambda x: fn.transpose(fn.flip(fn.resize(fn.flip(fn.crop(x, crop=9)), size=8)), perm=[2, 0, 1]), [1]),
        (lambda x: fn.cast((x / 255 - 0.5) * 2, dtype=types.FLOAT16), [1]),
        (lambda x: fn.resize(fn.resize(x, size=8), size=16), [2]),
        (lambda x: fn.resize(fn.pad(x), size=16), [2]),
        (lambda x: fn.resize(x / 255, size=16), [2]),
        (lambda x: fn.cast(x * 2.0, dtype=types.UINT8) * 0.5, [2]),
        (lambda x: fn.pad(fn.center_crop(x, crop=8), shape=9, axes=[0]), [2]),
        (lambda x: fn.normalize(x), [1, 1]),
        (lambda x: fn.cast(fn.resize(fn.cast(x, dtype=types.FLOAT16), size=8), dtype=types.UINT8), [1, 1]),
        (lambda x: fn.crop_mirror_normalize(fn.hue(fn.resize(x, size=8), hue=9, p=0.5)), [1]),
        (lambda x: fn.crop_mirror_normalize(fn.blur(fn.rand_augment(fn.resize(x, size=8)))), [4]),
        (lambda x: fn.one_of([fn.blur(x), fn.invert(fn.flip(x)), x]), [4]),
        (lambda x: fn.random_order(x, [fn.blur, fn.invert]), [5]),
        (lambda x: fn.mixup(fn.blur(fn.resize(x, size=8))), [2, 1]),
    ],
)
def test_what_fuses(graph, counts):
    assert segments(graph(decoded())) == counts


def test_a_value_with_two_uses_is_stored():
    images = decoded()
    assert passes(images, fn.flip(images)) == 2
    assert passes(fn.crop(images, crop=4), fn.flip(images)) == 3


def test_what_no_output_needs_is_not_run():
    images = decoded()
    fn.resize(images, size=4)
    assert "resize" not in pipeline_of(fn.flip(images)).explain()
