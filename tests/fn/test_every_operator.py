"""The checks that every operator goes through, behind a reader and a decoder. Each needs a line in `cases`."""

import pickle

import pytest

from feedline import Pipeline, fn
from feedline.graph.node import CUSTOM, OPERATORS, calls_behind
from tests.fn.cases import CASES, CHANGES
from tests.fn.cases.kinds import SIZES, Sample
from tests.fn.checkers import assert_close, assert_same
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, samples_of, write_files

each_operator = pytest.mark.parametrize("name", CASES | CHANGES)


def mixes_samples(name):
    return name in CHANGES and "one size" in CHANGES[name].needs


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """JPEGs in colour, of one size for mixing, and in grey for the mask decoder."""
    kinds = {"colour": (SIZES, 3), "one size": ([(17, 33)] * len(SIZES), 3), "grey": (SIZES, 1)}
    return {
        kind: write_files(
            tmp_path_factory.mktemp("files"),
            [encode(picture(*size, seed, channels), quality=95) for seed, size in enumerate(sizes)],
        )
        for kind, (sizes, channels) in kinds.items()
    }


@pytest.fixture
def paths(files, name):
    return files["grey" if name == "decoders.mask" else "one size" if mixes_samples(name) else "colour"]


def outputs_of(name, paths, **arguments):
    encoded, labels = fn.readers.file(files=paths)
    images = fn.decoders.image(encoded)
    if name in CHANGES:
        return CHANGES[name].apply(name, images, **CHANGES[name].arguments() | arguments), labels
    return CASES[name].graph(Sample(encoded, images, labels)), labels


def run(name, paths, arguments=(), **options):
    options = {"num_threads": 1} | options | ({"batch_size": len(paths)} if mixes_samples(name) else {})
    return samples_of(pipeline_of(*outputs_of(name, paths, **dict(arguments)), **options))[0]


def test_every_operator_has_a_case():
    assert {*CASES, *CHANGES} == {name for name in OPERATORS if not name.startswith(("readers.", CUSTOM))}


@each_operator
def test_its_case_calls_it(name, paths):
    assert name in [call.name for call in calls_behind(outputs_of(name, paths))]


@each_operator
def test_against_the_reference(name, paths):
    images = [pillow_rgb(path) for path in paths]
    if change := CHANGES.get(name):
        expected = change.expected(images, **change.arguments() | change.exact)
        assert_close(run(name, paths, change.exact), expected, change.tolerance, change.strays)
    else:
        expected = [CASES[name].reference(Sample(path, images[index], index)) for index, path in enumerate(paths)]
        assert_same(run(name, paths), expected, CASES[name].tolerance)


@each_operator
def test_fused_against_unfused(name, paths):
    assert_same(run(name, paths), run(name, paths, fuse=False), (CASES | CHANGES)[name].tolerance)


@each_operator
def test_threads_and_batch_size_change_nothing(name, paths):
    assert_same(run(name, paths, batch_size=2), run(name, paths, num_threads=3, batch_size=9))


@each_operator
def test_it_can_be_stored(name, paths):
    pipeline, expected = pipeline_of(*outputs_of(name, paths), batch_size=len(paths)), run(name, paths)
    assert_same(samples_of(pickle.loads(pickle.dumps(pipeline)))[0], expected)
    if name != "python_function":  # JSON cannot hold a callable
        assert_same(samples_of(Pipeline.deserialize(pipeline.serialize()))[0], expected)
