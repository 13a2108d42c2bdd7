"""The operators that read data sets."""

from feedline.fn.readers.annotated import coco, segmentation
from feedline.fn.readers.databases import caffe, caffe2
from feedline.fn.readers.files import file, numpy
from feedline.fn.readers.in_memory import arrays, dataset
from feedline.fn.readers.records import cifar10, cifar100, fixed_length, mxnet, tfrecord, webdataset
from feedline.fn.readers.sequences import sequence, video

__all__ = [
    "arrays",
    "caffe",
    "caffe2",
    "cifar10",
    "cifar100",
    "coco",
    "dataset",
    "file",
    "fixed_length",
    "mxnet",
    "numpy",
    "segmentation",
    "sequence",
    "tfrecord",
    "video",
    "webdataset",
]
