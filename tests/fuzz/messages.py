"""Protobuf messages, beside a guard page, against Google's parser."""

import functools

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from feedline import fn
from feedline.core.blobs import Blobs
from feedline.core.errors import BadSamples
from feedline.sources.formats.caffe import Datums, Tensors
from feedline.sources.tfrecord import features_in
from feedline.tfrecord import VarLenFeature, float32, int64, string
from tests.fuzz import guards
from tests.fuzz.mutators import mutate
from tests.fuzz.oracle import attempt, unless_refused
from tests.sources import writers

_FIELD = descriptor_pb2.FieldDescriptorProto
_SCHEMA = {  # by field number; a star means repeated
    "Example": {1: "features Features"},
    "Features": {1: "*entries Entry"},
    "Entry": {1: "key bytes", 2: "feature Feature"},
    "Feature": {1: "string Strings", 2: "float32 Floats", 3: "int64 Integers"},
    "Strings": {1: "*values bytes"},
    "Floats": {1: "*values float"},
    "Integers": {1: "*values int64"},
    "Datum": {4: "data bytes", 5: "label int64"},
    "Tensors": {1: "*tensors Tensor"},
    "Tensor": {3: "*floats float", 4: "*small int64", 10: "*large int64"},
}


@functools.cache
def _pool():
    file = descriptor_pb2.FileDescriptorProto(name="fuzz.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, (field, kind) in ((number, text.split()) for number, text in fields.items()):
            typed = {"type_name": kind} if kind in _SCHEMA else {"type": _FIELD.Type.Value(f"TYPE_{kind.upper()}")}
            label = _FIELD.LABEL_REPEATED if "*" in field else _FIELD.LABEL_OPTIONAL
            message.field.add(name=field.lstrip("*"), number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def compare(kind, original, chance, ours, theirs):
    contents = mutate(original, chance)
    try:
        found = ours(Blobs(np.array([guards.beside_a_guard(contents, chance)]), np.array([len(contents)])))
    except BadSamples:
        return "refused"
    parse = message_factory.GetMessageClass(_pool().FindMessageTypeByName(kind)).FromString
    if (message := unless_refused(parse, contents)) is None:
        return "read, though Google's parser refuses it"
    assert repr(found) == repr(theirs(message)), f"{found}, not {theirs(message)}, from {contents.hex()}"
    return "whole"


def example(_, chance):
    features = {"a": VarLenFeature(string), "b": VarLenFeature(int64), "c": VarLenFeature(float32)}
    original = writers.example({"a": [b"xy", b"z"], "b": [1, -2, 300], "c": [0.5, 1.0]}, packed=chance.random() < 0.5)

    def theirs(message):
        stored = {entry.key: entry.feature for entry in message.features.entries}
        return [
            list(getattr(stored[name.encode()], feature.dtype).values) if name.encode() in stored else []
            for name, feature in features.items()
        ]

    return compare(
        "Example", original, chance, lambda blobs: [each[0].tolist() for each in features_in(blobs, features)], theirs
    )


def datum(_, chance):
    def ours(blobs):
        return Datums(blobs).pictures().data[0], Datums(blobs).labels().item()

    return compare("Datum", writers.datum(b"abcdef", 300, (3, 2, 1)), chance, ours, lambda it: (it.data, it.label))


def tensors(_, chance):
    def theirs(message):
        tensor = message.tensors[1]
        return np.array([*tensor.floats, *tensor.small, *tensor.large], np.float32).tolist()

    original = writers.tensors(b"a", chance.choice([[1, 300], [0.5, 2.0]]))
    return compare("Tensors", original, chance, lambda it: Tensors(it).values(1, np.float32)[0].tolist(), theirs)


def database(folder, original, chance):
    values = [original, *(mutate(original, chance) for _ in range(7))]
    return writers.write_lmdb(folder, chance.sample(values, len(values)))


def caffe(folder, chance):
    has_boxes = chance.random() < 0.5
    value = writers.annotated_datum(b"a", {1: [[0.5] * 4] * 2}) if has_boxes else writers.datum(b"abcdef", 1, (3, 2, 1))
    return attempt(lambda: fn.readers.caffe(database(folder, value, chance), bbox=has_boxes), folder)[1]


def caffe2(folder, chance):
    value = writers.tensors(chance.choice([b"a", np.ones((1, 2, 3), np.uint8)]), [1], [0.5], [0.5] * 4)
    options = chance.choice([{"additional_inputs": 1}, {"label_type": 3, "num_labels": 2}])
    return attempt(lambda: fn.readers.caffe2(database(folder, value, chance), bbox=True, **options), folder)[1]


TARGETS = [example, datum, tensors, caffe, caffe2]
