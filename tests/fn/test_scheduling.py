import numpy as np
import pytest

from feedline import PipelineError, fn
from tests.helpers import encode, picture, pipeline_of, samples_of, write_files


def by_epoch(node, epochs):
    pipeline = pipeline_of(node, fn.external_source([1] * 6, batch=False))
    values = np.array([samples_of(pipeline)[0] for _ in range(epochs)])
    assert (values == values[:, :1]).all()
    return values[:, 0]


def test_each_value_holds_from_its_epoch_on():
    values = by_epoch(fn.schedule({4: 30, 1: 10, 2: 20}), 6)
    assert values.dtype == np.int64 and values.tolist() == [10, 10, 20, 20, 30, 30]
    assert by_epoch(fn.schedule({0: [1, 0.5], 1: [2, 3]}), 2).tolist() == [[1, 0.5], [2, 3]]


def test_interpolation_is_linear_even_between_whole_numbers():
    values = by_epoch(fn.schedule({1: [0, 8], 5: [1, 0], 7: [0, 3]}, interpolate=True), 9)
    assert values.dtype == np.float32
    for column, points in zip(values.T, ([0, 1, 0], [8, 0, 3]), strict=True):
        np.testing.assert_allclose(column, np.interp(range(9), [1, 5, 7], points))


def test_progressive_resizing_is_right_after_set_epoch_and_a_resume(tmp_path):
    paths = write_files(tmp_path, [encode(picture(40, 50))] * 10)

    def make():
        images = fn.decoders.image(fn.readers.file(files=paths)[0])
        return pipeline_of(fn.random_resized_crop(images, size=fn.schedule({0: 8, 1: 16, 5: 24})))

    def sides(pipeline):
        return [batch.stack().shape[1] for (batch,) in pipeline]

    pipeline, resumed = make(), make()
    assert [sides(pipeline) for _ in range(2)] == [[8] * 3, [16] * 3]
    pipeline.set_epoch(4)
    pipeline.run()
    resumed.load_state_dict(pipeline.state_dict())
    assert [sides(resumed) for _ in range(2)] == [[16] * 2, [24] * 3]


@pytest.mark.parametrize(
    "values", [{}, [1, 2], {-1: 1}, {0.5: 1}, {0: 1, 1: [1, 2]}, {0: "a"}, {0: None}, {0: np.nan}, {0: [1, [2]]}]
)
def test_a_wrong_schedule_fails_where_it_is_written(values):
    with pytest.raises(PipelineError, match=r"fn\.schedule"):
        fn.schedule(values)
