"""COCO annotations, file lists, states and serialised pipelines."""

import contextlib
import json

import numpy as np

from feedline import FeedlineError, Pipeline, StateError, fn, samplers, types
from tests.fuzz.mutators import TEXT, mutate, mutate_json
from tests.fuzz.oracle import attempt
from tests.helpers import encode, picture, pipeline_of, write_files
from tests.sources import writers

_OBJECT = {"category_id": 3, "bbox": [1, 1, 2.5, 2], "iscrowd": 0, "keypoints": [1, 1, 2, 3, 2, 1]}
ANNOTATIONS = {
    "images": [{"id": number, "file_name": f"000{number}.jpg", "width": 5, "height": 4} for number in range(2)],
    "categories": [{"id": 3, "name": "cat", "keypoints": ["left_ear", "right_ear"]}, {"id": 7, "name": "dog"}],
    "annotations": [
        _OBJECT | {"image_id": 0, "segmentation": [[1, 1, 3.5, 1, 3.5, 3]]},
        _OBJECT | {"image_id": 1, "segmentation": {"size": [4, 5], "counts": [5, 2, 2, 2, 9]}},
        _OBJECT | {"image_id": 1, "segmentation": {"size": [4, 5], "counts": "52207"}},
    ],
}


def mutated_text(value, chance):
    if chance.random() < 0.8:
        return json.dumps(mutate_json(value, chance)).encode()
    return mutate(json.dumps(value).encode(), chance, landmarks=rb"\d", words=TEXT)


def coco(folder, chance):
    write_files(folder, [b"0", b"1"])
    text = mutated_text(ANNOTATIONS, chance)
    path = writers.write(folder / "instances.json", text)
    masks = chance.choice(["masks", "masks", "pixelwise_masks", "polygon_masks"])
    options = {name: chance.random() < 0.5 for name in ("keypoints", "per_instance", "avoid_class_remapping")}
    found, outcome = attempt(
        lambda: fn.readers.coco(file_root=folder, annotations_file=path, **options, **{masks: True}), folder
    )
    if found:
        stated = [each["bbox"] for each in json.loads(text.decode(errors="replace")).get("annotations", [])]
        boxes = np.array([box for sample in found[1] for box in sample])
        assert np.isfinite(boxes).all() and all(box in np.float32(stated).tolist() for box in boxes.tolist())
    return outcome


def file_list(folder, chance):
    names = {"a.jpg": 0, "b c.jpg": 1, "é/d.jpg": 20}
    for name in names:
        writers.write(folder / name, name.encode())
    text = mutate("".join(f"{name} {label}\n" for name, label in names.items()).encode(), chance, words=TEXT)
    path = writers.write(folder / "list.txt", text.replace(b"\n/", b"\n").lstrip(b"/"))  # it stays in its folder
    found, outcome = attempt(lambda: fn.readers.file(file_list=path), folder)
    if outcome == "whole":
        lines = [line.rsplit(maxsplit=1) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
        assert found == [[(folder / name.strip()).read_bytes() for name, _ in lines], [int(n) for _, n in lines]]
    return outcome


def state(_, chance):
    order = chance.choice([{}, {"random_shuffle": True}, {"sampler": samplers.Weighted(np.ones(10))}])
    pipeline = pipeline_of(fn.readers.arrays(np.arange(10), **order), fn.random.uniform(), num_threads=1)
    with contextlib.closing(pipeline):
        pipeline.run()
        before = pipeline.state_dict()
        try:
            pipeline.load_state_dict(saved := mutate_json(before, chance))
        except StateError:
            assert pipeline.state_dict() == before
            return "refused"
        assert pipeline.state_dict() == saved
        assert sum(len(values) for values, _ in pipeline) == 10 - saved["position"]
    return "whole"


def serialised(_, chance):
    files, labels = fn.readers.arrays([encode(picture(9, 12))] * 3, np.arange(3), random_shuffle=True)
    images = fn.random_resized_crop(fn.decoders.image(files), size=(8, 6), interp_type=types.INTERP_CUBIC)
    images = fn.crop_mirror_normalize(images, mean=np.float32([1, 2, 3]), mirror=fn.random.coin_flip())
    text = mutated_text(json.loads(pipeline_of(images[1:, ..., 0], 1 - labels).serialize()), chance)
    try:
        pipeline = Pipeline.deserialize(text, num_threads=1, cache_dir=None, device_id=None, last_batch="partial")
    except StateError:
        return "refused"
    try:
        with contextlib.closing(pipeline):
            pipeline.run()
    except FeedlineError:
        return "refused when run"
    return "whole"


TARGETS = [coco, file_list, state, serialised]
