"""Short ways to see what a reader gives."""

import numpy as np

from tests.helpers import pipeline_of, samples_of


def pipeline_for(outputs, **options):
    nodes = (
        outputs.values() if isinstance(outputs, dict) else outputs if isinstance(outputs, list | tuple) else [outputs]
    )
    return pipeline_of(*nodes, **options)


def plain(sample):
    sample = np.asarray(sample)
    return sample.tobytes() if sample.dtype == np.uint8 and sample.ndim == 1 else sample.tolist()


def plain_epoch(pipeline):
    """A list of samples for each output: bytes, numbers or lists."""
    return [[plain(sample) for sample in output] for output in samples_of(pipeline)]


def read(outputs, **options):
    return plain_epoch(pipeline_for(outputs, **options))


def read_skipping(outputs, **options):
    """Also gives the errors' messages."""
    pipeline = pipeline_for(outputs, on_error="skip", **options)
    return plain_epoch(pipeline), [str(error) for error in pipeline.errors]
