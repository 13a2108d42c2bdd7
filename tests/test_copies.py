"""Pickling and serialising."""

import copy
import json
import pickle

import numpy as np
import pytest

from feedline import Pipeline, PipelineError, StateError, fn, types
from tests.helpers import pipeline_of
from tests.runtime.support import epochs, frozen, indices, numbered, output_of, write_photos


class Scaled(Pipeline):
    def __init__(self, scale):
        super().__init__(batch_size=3)
        self.scale = scale

    def define_graph(self):
        self.draw = fn.random.uniform()
        return self.draw * self.scale


@pytest.fixture
def varied(tmp_path):
    files, labels = fn.readers.file(
        files=write_photos(tmp_path / "é", 6, 24, 32), labels=np.arange(6), random_shuffle=True
    )
    images = fn.decoders.image(files, output_type=types.BGR)
    small = fn.random_resized_crop(images, size=(8, 6), interp_type=types.INTERP_CUBIC)
    small = fn.crop_mirror_normalize(small, mean=np.float32([1, 2, 3]), std=[50.0] * 3, dtype=np.float16)
    return pipeline_of(small, images[2:9, ..., 0], 1 - labels, fn.random.normal() < float("inf"), last_batch="pad")


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p)), lambda p: Pipeline.deserialize(p.serialize())]
)
def test_a_copy_gives_the_same_batches(varied, clone):
    assert epochs(clone(varied)) == epochs(varied)


@pytest.mark.parametrize("steps", range(5))
def test_a_pickle_carries_on_from_where_it_was(steps):
    pipeline = numbered(10, seed=None)
    for _ in range(steps):
        pipeline.run()
    clone = pickle.loads(pickle.dumps(pipeline))
    assert frozen(clone.run() for _ in range(4)) == frozen(pipeline.run() for _ in range(4))


def test_a_subclass_pickles_with_its_attributes():
    pipeline = Scaled(5)
    clone = pickle.loads(pickle.dumps(pipeline))
    assert (type(clone), clone.scale, frozen([clone.run()])) == (Scaled, 5, frozen([pipeline.run()]))


def test_a_pipeline_goes_to_a_spawned_process():
    source = """
        import multiprocessing
        from tests.runtime.support import indices, numbered
        pipeline = numbered(10)
        pipeline.run(), pipeline.run()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(indices, [pipeline]))
    """
    assert output_of(source) == str(indices(numbered(10))[8:])


def test_a_file_holds_dict_outputs_and_options_can_be_replaced(tmp_path):
    pipeline_of({"index": fn.sample.index()}).serialize(filename=tmp_path / "pipeline.json")
    assert Pipeline.deserialize(filename=tmp_path / "pipeline.json", batch_size=2).run()["index"].tolist() == [0, 1]
    with pytest.raises(PipelineError, match="batch_size"):
        Pipeline.deserialize(filename=tmp_path / "pipeline.json", batch_size=0)


def test_what_json_cannot_hold_is_refused():
    with pytest.raises(PipelineError, match=r"(?s)cannot be serialised.*readers\.file"):
        pipeline_of(*fn.readers.file(files={"a.jpg"})).serialize()


def test_text_cut_short_is_refused(varied):
    text = varied.serialize()
    for damaged in [*(text[:end] for end in range(0, len(text), 37)), "[]", "null", b"\xff\xfe\x00", "[" * 100_000]:
        with pytest.raises(StateError):
            Pipeline.deserialize(damaged)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"format": "other"}, "not a whole"),
        ({"options": {"batch_sise": 4}}, "batch_sise"),
        ({"outputs": [3]}, "not a whole"),
        ({"calls": []}, "not a whole"),
        ({"calls": [{"operator": "teleport"}]}, r"fn\.teleport"),
        ({"calls": [{"operator": "sample.index", "arguments": {}, "file": "", "line": 1e999}]}, "not a whole"),
    ],
)
def test_damaged_parts_are_refused(varied, change, message):
    with pytest.raises(StateError, match=message):
        Pipeline.deserialize(json.dumps(json.loads(varied.serialize()) | change))
