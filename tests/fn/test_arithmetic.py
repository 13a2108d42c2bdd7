import operator

import numpy as np
import pytest

from feedline import DataError, PipelineError, fn
from tests.fn.checkers import check, first_batch, given, noise

BINARY = ["add", "sub", "mul", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("name", BINARY + COMPARISONS)
def test_binary_operators(name):
    apply, values = getattr(operator, name), np.int32([[1, 3, 7], [2, 5, 3]])
    node, others = given(values, fixed=True), np.int32([2, 3])
    check(apply(node, 3), apply(values, 3))
    check(apply(3, node), apply(3, values))
    check(apply(values[0], node), apply(values[0], values))
    check(apply(given(values), given(others)), apply(values, others[:, np.newaxis]))


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4), (0, 4), (1, 4)],
        [(0, 4), (0, 4)],
        [(2, 1), (3, 1)],
        [(2, 1), (2, 4)],
        [(9000, 4), (1, 4)],
        [(15_000, 4)] * 7,
    ],
)
@pytest.mark.parametrize("other", [(), (1,), (4,), (1, 4)])
def test_each_sample_meets_its_own_operand_however_a_batch_is_divided(shapes, other):
    samples = [noise(shape, "float32", seed) for seed, shape in enumerate(shapes)]
    factors = noise((len(shapes), *other), "float32")
    node = given(samples, fixed=len(shapes) > 3)
    check(node * given(factors, fixed=True) - node, [a * b - a for a, b in zip(samples, factors, strict=True)])


@pytest.mark.parametrize("apply", [operator.neg, operator.pos, operator.abs, operator.invert])
def test_unary_operators(apply):
    values = np.int16([-3, 0, 8])
    check(apply(given(values)), apply(values))


@pytest.mark.parametrize(
    ("left", "apply", "right", "expected"),
    [
        (np.uint8(200), operator.add, 100, np.int32(300)),
        (np.uint8(200), operator.add, np.uint8(100), np.uint8(44)),
        (np.uint8(7), operator.add, np.int8(7), np.int16(14)),
        (np.uint32(7), operator.add, np.int32(7), np.int64(14)),
        (np.uint64(7), operator.add, np.int8(7), np.int64(14)),
        (np.int32(1), operator.add, 2**40, np.int64(2**40 + 1)),
        (np.int64(7), operator.mul, 0.5, np.float32(3.5)),
        (np.int64(7), operator.truediv, 2, np.float32(3.5)),
        (np.float64(1), operator.mul, 0.1, np.float64(0.1)),
        (np.float16(1), operator.mul, 2, np.float16(2)),
        (np.True_, operator.mul, True, np.True_),
        (np.True_, operator.add, True, np.int32(2)),
        (np.int32(-7), operator.floordiv, 2, np.int32(-3)),
        (np.int32(-7), operator.mod, 2, np.int32(-1)),
        (np.float32(-7), operator.floordiv, 2, np.float32(-3.5)),
        (np.float32(1), operator.truediv, 0, np.float32(np.inf)),
    ],
)
def test_dalis_rules(left, apply, right, expected):
    check(apply(given([left]), right), [expected])


@pytest.mark.parametrize("apply", [operator.add, operator.sub, operator.mul, operator.truediv])
@pytest.mark.parametrize("shape", [(), (3,), (1, 1, 3), (5, 1), (4, 5, 3)], ids=str)
def test_images_broadcast_like_any_array(apply, shape):
    image, others = noise((4, 5, 3)) | 1, np.random.default_rng(0).uniform(1, 2, (2, *shape)).astype(np.float32)
    images = given([image], "HWC")
    check(apply(images, others[0]), [apply(image, others[0])], 1e-4)
    check(apply(given(others, fixed=True), images), [apply(other, image) for other in others], 1e-4)


@pytest.mark.parametrize(("apply", "wrong"), [(operator.floordiv, 0), (operator.mod, 0), (operator.pow, -1)])
def test_what_integers_cannot_do_names_the_sample(apply, wrong):
    with pytest.raises(DataError, match="sample 1: a whole number"):
        first_batch(apply(5, given([1, wrong])), 2)


def test_shapes_must_go_together():
    with pytest.raises(PipelineError, match="do not go together"):
        given([[1, 2]], fixed=True) + np.ones(3)
    with pytest.raises(DataError, match="sample 1"):
        first_batch(given([[1, 2, 3], [1, 2]]) + np.ones(3), 2)


def test_bit_operators_refuse_floats():
    with pytest.raises(TypeError, match=r"fn\.arithmetic"):
        given([1.0]) & 1


@pytest.mark.parametrize(
    "key", [0, -1, np.s_[1:], np.s_[..., 0], np.s_[1, ..., ::-1], np.s_[1, 2, 0], np.s_[9:]], ids=str
)
@pytest.mark.parametrize("fixed", [False, True])
def test_subscripts(key, fixed):
    image = noise((4, 5, 3))
    check(given([image], "HWC", fixed=fixed)[key], [image[key]] * 2)


@pytest.mark.parametrize(
    "key", [np.s_[0, 0, 0, 0], np.s_[..., 3], np.s_[::0], np.s_[..., 0, ...], 1.5, True, given([0]), slice(given([0]))]
)
def test_wrong_subscripts(key):
    with pytest.raises(PipelineError, match=r"fn\.subscript"):
        given([noise((4, 5, 3))], "HWC")[key]


def test_an_index_outside_one_sample_names_it():
    with pytest.raises(DataError, match="sample 1"):
        first_batch(given([[1, 2], [1]])[1], 2)


def test_a_node_has_no_truth_and_no_items():
    node = fn.random.coin_flip()
    with pytest.raises(PipelineError, match=r"fn\.cond"):
        bool(node > 0)
    with pytest.raises(PipelineError, match="one output"):
        _, _ = node
