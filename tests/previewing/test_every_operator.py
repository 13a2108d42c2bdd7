"""Whatever the operator, the sheet can be drawn and its last rows have the next batch's values."""

import numpy as np

from feedline import fn
from feedline.previewing import preview as previewing
from tests.fn.test_every_operator import each_operator, files, outputs_of, paths  # noqa: F401
from tests.helpers import pipeline_of


@each_operator
def test_the_outputs_are_the_next_batchs(name, paths, monkeypatch):  # noqa: F811
    outputs, sample, found = outputs_of(name, paths), previewing.sample, []
    monkeypatch.setattr(previewing, "sample", lambda *given: found.append(sample(*given)) or found[0])
    pipeline = pipeline_of(
        *outputs, fn.decoders.image(fn.readers.file(files=paths)[0]), num_threads=1, prefetch_queue_depth=0
    )
    pipeline.preview(samples=2)
    for shown, given in zip(found[0].values[outputs[0].key], pipeline.run()[0][:2], strict=True):
        np.testing.assert_array_equal(shown, given)
