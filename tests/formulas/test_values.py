"""Every function that a formula may use, against NumPy's."""

import math

import numpy as np
import pytest

from feedline import PipelineError
from feedline.formulas.values import FUNCTIONS
from tests.fn.checkers import assert_same, noise
from tests.formulas.support import on_numbers, run_formula

RANDOM = np.random.default_rng(0)
REALS = np.float32([*RANDOM.normal(0, 50, 400), *np.arange(-5, 5, 0.5), 0, 255])
MATRIX = RANDOM.normal(size=(3, 3))

OF_ONE = "negative positive square absolute floor ceil trunc rint round sign radians logical_not"
OF_TWO = "add subtract multiply divide minimum maximum hypot floor_divide remainder logical_and logical_or"
COMPARISONS = "less less_equal greater greater_equal equal not_equal"
OF_BITS = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"
OF_COLOURS = {
    "sum": lambda colour: np.sum(colour),
    "mean": lambda colour: np.mean(colour),
    "min": lambda colour: np.min(colour),
    "max": lambda colour: np.max(colour),
    "stack": lambda colour: np.stack([colour[2], 7, colour[0]]),
    "dot": lambda colour: np.dot(colour, [0.5, 2, -1]) + np.dot(MATRIX, colour),
    "matmul": lambda colour: MATRIX @ colour + colour @ MATRIX + MATRIX.tolist() @ colour + colour @ colour / 99,
    "clip": lambda colour: np.clip(colour, -3, [1, 2, 9]) + np.clip(colour, None, 5) + np.clip(colour, 2.5, None),
    "where": lambda colour: np.where(colour > 9, colour[::-1], 3) + np.where(np.floor(colour[0]), 1, 0.5),
    "invert": lambda colour: ~(colour > 0) * 1.0,
    "sqrt": lambda colour: np.sqrt(abs(colour)),
}
ACCURACY = {  # the range of each argument, and the relative and absolute error allowed
    "exp2": ([(-120, 120)], 5e-7, 0),
    "exp": ([(-80, 80)], 1e-5, 0),
    "log2": ([(1e-30, 1e30)], 3e-7, 3e-7),
    "log": ([(1e-3, 1e3)], 3e-7, 3e-7),
    "power": ([(1e-3, 1e3), (-4, 4)], 1e-5, 0),
    "sin": ([(-20, 20)], 0, 3e-6),
    "cos": ([(-20, 20)], 0, 3e-6),
    "tanh": ([(-100, 100)], 0, 5e-7),
    "arctan2": ([(-9, 9), (-9, 9)], 0, 1e-6),
}


def test_every_function_is_checked():
    names = [*f"{OF_ONE} {OF_TWO} {COMPARISONS} {OF_BITS}".split(), *OF_COLOURS, *ACCURACY]
    assert set(FUNCTIONS) == {getattr(np, name) for name in names}


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8])
@pytest.mark.parametrize("names", [OF_ONE, OF_TWO, COMPARISONS])
def test_arithmetic(names, dtype):
    first = REALS if dtype == np.float32 else noise(len(REALS), dtype)
    second = np.where(np.arange(len(first)) % 3, np.roll(first, 1), first)
    columns = [first] if names is OF_ONE else [first, np.where(second == 0, 1, second)]
    functions = [getattr(np, name) for name in names.split()]
    made = on_numbers(lambda *values: [function(*values) for function in functions], *columns)
    for function, own in zip(functions, made.T, strict=True):
        expected = function(*(column.astype(np.float64) for column in columns))
        np.testing.assert_allclose(own, expected, 1e-6, 2e-5 * (function is np.remainder), err_msg=function.__name__)


@pytest.mark.parametrize("dtype", [np.int16, np.uint8])
def test_bits(dtype):
    functions, values = [getattr(np, name) for name in OF_BITS.split()], noise(99, dtype)
    counts = (np.arange(99) % 8).astype(dtype)
    made = on_numbers(lambda a, b: [~a, *(function(a, b) for function in functions)], values, counts)
    assert_same(made.T, np.float32([~values, *(function(np.int32(values), counts) for function in functions)]))


@pytest.mark.parametrize("name", OF_COLOURS)
def test_functions_of_several_numbers(name):
    colours = REALS[:420].reshape(-1, 3)
    made = on_numbers(lambda *parts: OF_COLOURS[name](np.stack(parts)), *colours.T)
    np.testing.assert_allclose(made, [OF_COLOURS[name](colour) for colour in np.float64(colours)], 1e-5, 1e-4)


@pytest.mark.parametrize("name", ACCURACY)
def test_the_accuracy_of_elementary_functions(name):
    ranges, relative, absolute = ACCURACY[name]
    spread = [np.geomspace(*ends, 20_001) if ends[0] > 0 else np.linspace(*ends, 20_001) for ends in ranges]
    columns = np.random.default_rng(0).permuted(np.float32(spread), axis=1)
    function = getattr(np, name)
    np.testing.assert_allclose(on_numbers(function, *columns), function(*np.float64(columns)), relative, absolute)


def test_the_ends_of_elementary_functions():
    zeros = np.zeros(9, np.float32)
    made = on_numbers(lambda x: [np.exp(x - 200), x**0.5, x**x, np.arctan2(x, x), np.exp2(x + 8), np.log(x + 1)], zeros)
    assert made[0].tolist() == [0, 0, 1, 0, 256, 0]


def test_whole_powers_of_negative_numbers():
    bases, exponents = np.float32([-3, -1.5, -1, 0.5, 2]), [0, 1, 2, 2.0, 3, np.int64(4), 11, -1, -2.0]
    made = on_numbers(lambda x: [x**exponent for exponent in exponents], bases)
    np.testing.assert_allclose(made, np.float64(bases)[:, np.newaxis] ** np.float64(exponents), 1e-6)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("width", [3, 40])
def test_storing_rounds_to_even_and_saturates(dtype, width):
    values = np.resize(np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 254.6, 4e4, -4e4, 3e9, -3e9, np.inf, -np.inf]), 120)
    image, limits = values.reshape(-1, width, 1), np.iinfo(dtype)
    made = run_formula(lambda pixels: pixels.pixel, [image], dtype=np.dtype(dtype))
    assert_same(made, [np.rint(image).clip(limits.min, limits.max).astype(dtype)])


def test_astype():
    values = np.float32([-7.5, -0.4, 0, 2.5, 300.7, 1e6] * 3)
    made = on_numbers(lambda x: [x.astype(dtype) for dtype in (bool, np.uint8, np.int32, np.float32)], values)
    assert_same(made.T, np.float32([values != 0, np.rint(values).clip(0, 255), np.rint(values), values]))


def test_assigning_in_place_leaves_the_first_value_alone():
    def formula(x):
        total = x
        total += 2
        return [x, total]

    assert_same(on_numbers(formula, REALS).T, [REALS, REALS + 2])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda image: 1 if image.x > 0 else 0, "np.where"),
        (lambda image: max(image.x, 3), "np.maximum"),
        (lambda image: math.sin(image.x), "not those of `math`"),
        (lambda image: sum(range(image.width)), "must be a constant"),
        (lambda image: np.arange(256)[image.pixel], "index"),
        (lambda image: np.array([image.x, image.y]), "np.stack"),
        (lambda image: np.arcsinh(image.x), "np.arcsinh cannot be compiled.* clip"),
        (lambda image: np.sort(image.pixel), "np.sort cannot be compiled"),
        (lambda image: image.x << 1, "whole numbers"),
        (lambda image: image.x.astype(np.float64), "not float64"),
        (lambda image: np.maximum(image.x, None), "not None"),
        (lambda image: image.pixel + image.pixel[:2], "3 and 2"),
        (lambda image: image.pixel @ [1, 2], "3 and 2"),
        (lambda image: None, "must return"),
        (lambda image: [], "must return"),
        (lambda image: image.near(image.x, 0), "constant whole number"),
        (lambda image: image.near(256, 0), "up to 255"),
        (lambda image: image.at(image.pixel[:2], 0), "one for each channel"),
        (lambda image: image.mean(image.near(1, 0)), "the pixel itself"),
        (lambda image: image.mean(image.pixel - image.mean(image.pixel)), "the pixel itself"),
        (lambda image: image.beside(image.near(1, 0), 1), "above and below"),
        (lambda image: image.beside(image.pixel, 1) + image.beside(image.pixel * 0.5, 1), "one type"),
        (lambda image: sum(image.near(dx, dy) for dx in range(80) for dy in range(80)), "past the limit"),
    ],
)
def test_what_cannot_be_traced(formula, message):
    with pytest.raises(PipelineError, match=message):
        run_formula(formula, [noise((4, 4, 3))])
