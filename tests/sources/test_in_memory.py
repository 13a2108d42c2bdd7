import numpy as np
import pytest
from PIL import Image

from feedline import DataError, PipelineError, fn
from tests.helpers import picture, write_files
from tests.sources.support import pipeline_for, read, read_skipping


class Items:
    def __init__(self, *items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        if isinstance(self.items[index], Exception):
            raise self.items[index]
        return self.items[index]


@pytest.mark.parametrize(
    "column",
    [
        np.arange(12).reshape(2, 6)[:, ::2],
        np.arange(2, dtype=">f4"),
        np.array(["a", "bcd"]),
        ["a", "bcd"],
        [b"a\0", b""],
        [[1, 2], [3]],
        [[], [[0.5, 1.0]]],
        [True, False],
        range(2),
    ],
    ids=repr,
)
def test_arrays_give_their_rows(column):
    assert read(fn.readers.arrays(column)) == [column.tolist() if isinstance(column, np.ndarray) else list(column)]


def test_arrays_keep_their_structure_and_are_never_written_to():
    numbers = np.arange(4)
    assert list(fn.readers.arrays({"x": numbers, "y": numbers})) == ["x", "y"]
    copied, floats = pipeline_for(fn.readers.arrays((numbers, [0.5] * 4))).run()
    assert floats.dtype == np.float32 and not np.shares_memory(copied, numbers)


@pytest.mark.parametrize("columns", [([1], [1, 2]), ([],), ("text",), (3,), ([None],), ()])
def test_arrays_refuse_what_has_no_rows(columns):
    with pytest.raises(PipelineError):
        fn.readers.arrays(*columns)


@pytest.mark.parametrize("spell", [lambda path: path, str, bytes])
def test_files_named_by_a_node(tmp_path, spell):
    paths = [*write_files(tmp_path / "é", [b"one", b"", bytes(300_000)]), tmp_path / "absent", tmp_path]
    (contents,), errors = read_skipping(fn.io.file.read(fn.readers.arrays([*map(spell, paths)])), batch_size=5)
    assert contents == [b"one", b"", bytes(300_000)] and len(errors) == 2 and "absent" in errors[0]


def test_a_data_set_of_tuples_dicts_or_values():
    assert read(fn.readers.dataset(Items((b"a", 1, "x"), (b"bc", 2, "yz")))) == [[b"a", b"bc"], [1, 2], ["x", "yz"]]
    assert read(fn.readers.dataset(Items(np.ones(1), np.ones(2)), parallel=False)) == [[[1], [1, 1]]]
    named = fn.readers.dataset(Items({"image": {"bytes": b"a", "path": None}, "odd": None}), keys=["image"])
    assert list(named) == ["image"] and read(named) == [[b"a"]]


def test_pillow_images_of_mixed_modes():
    colour, grey = Image.fromarray(picture(4, 5)), Image.fromarray(picture(3, 2, channels=1))
    expected = [np.asarray(image.convert("RGB"))[:, ::-1].tolist() for image in (colour, grey)]
    assert read(fn.flip(fn.readers.dataset(Items(colour, grey)))) == [expected]
    assert read(fn.flip(fn.readers.dataset(Items(grey, colour), image_mode="RGB"))) == [expected[::-1]]


def test_bad_items_obey_on_error():
    items = Items(OSError("unreadable"), 1, 2.5, [1, 2], 4)
    with pytest.raises(DataError, match=r"Items\[0\]: .*unreadable.*test_in_memory\.py"):
        read(fn.readers.dataset(items))
    (numbers,), errors = read_skipping(fn.readers.dataset(items))
    assert numbers == [1, 4] and len(errors) == 3


@pytest.mark.parametrize("source", [iter([1]), Items()])
def test_what_is_no_data_set_is_refused(source):
    with pytest.raises(PipelineError, match="external_source"):
        fn.readers.dataset(source)
