import numpy as np
import pytest

from feedline import DataError, fn
from tests.helpers import write_files
from tests.sources.support import pipeline_for, read, read_skipping
from tests.sources.writers import npy

GRID = np.arange(12, dtype=np.int16).reshape(3, 4)


def test_any_order_of_axes_and_bytes(tmp_path):
    arrays = [GRID.astype(">i2"), np.asfortranarray(GRID), GRID[:1], GRID[:0]]
    write_files(tmp_path, [*map(npy, arrays)], ".npy")
    (batch,) = pipeline_for(fn.readers.numpy(file_root=tmp_path)).run()
    assert batch.dtype == np.int16 and [each.tolist() for each in batch] == [each.tolist() for each in arrays]


def test_a_stated_shape_and_a_region(tmp_path):
    files = write_files(tmp_path, [npy(GRID)], ".npy")
    assert pipeline_for(fn.readers.numpy(files=files, shape=(3, 4))).run()[0].shape == (1, 3, 4)
    assert read(fn.readers.numpy(files=files, roi_start=[1], roi_end=[3], roi_axes=[1])) == [[GRID[:, 1:3].tolist()]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([{}]), allow_pickle=True), "holds object"),
        (npy(GRID)[:-1], "cut short at offset 151"),
        (npy(GRID).replace(b"4), }" + b" " * 12, b"4000000000000), }"), "cut short"),
        (b"", "not a .npy file"),
        (npy(GRID[0]), "its shape is (4,)"),
        (npy(GRID / 8), "int16 cannot hold"),
    ],
    ids=["objects", "cut", "huge", "empty", "rank", "type"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    write_files(tmp_path, [npy(GRID), content], ".npy")
    (arrays,), (error,) = read_skipping(fn.readers.numpy(file_root=tmp_path))
    assert arrays == [GRID.tolist()] and "0001.npy" in error and message in error


def test_objects_alone_are_refused_at_once(tmp_path):
    with pytest.raises(DataError, match="holds object"):
        fn.readers.numpy(files=write_files(tmp_path, [npy(np.array([{}]), allow_pickle=True)], ".npy"))
