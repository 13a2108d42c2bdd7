"""A COCO folder, and what is derived from it: label masks, and an annotation file of train2017's size."""

import itertools
import json
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from benchmarks import store
from benchmarks.datasets import MOST_PICTURES
from benchmarks.job import IGNORED_LABEL

LAYOUT = "holds train2017/ and annotations/instances_train2017.json"
TRAIN2017_IMAGES, TRAIN2017_INSTANCES = 118_000, 860_000

Entry = dict[str, Any]


def images_in(folder: Path) -> Path:
    return folder.resolve() / "train2017"


def annotations_in(folder: Path) -> Path:
    return folder.resolve() / "annotations" / "instances_train2017.json"


def annotated_subset(folder: Path) -> Path:
    """An annotation file of at most `MOST_PICTURES` images, each with an instance, so all contenders see the same."""

    def fill(out: Path) -> None:
        document, annotated = _read(annotations_in(folder))
        images, instances = zip(*annotated[:MOST_PICTURES], strict=True)
        subset = {"images": images, "annotations": list(itertools.chain(*instances))}
        (out / "instances.json").write_text(json.dumps(document | subset))

    return store.kept("coco", [annotations_in(folder)], fill) / "instances.json"


def image_files(folder: Path) -> list[Path]:
    return [images_in(folder) / image["file_name"] for image, _ in _read(annotated_subset(folder))[1]]


def semantic_set(folder: Path) -> Path:
    """A folder of `images/` and `masks/`. A mask is a palette PNG of categories numbered from 1, on 0."""

    def fill(out: Path) -> None:
        document, annotated = _read(annotated_subset(folder))
        labels = {category["id"]: label for label, category in enumerate(document["categories"], 1)}
        (out / "images").mkdir()
        (out / "masks").mkdir()
        for image, instances in annotated:
            name = Path(image["file_name"])
            shutil.copyfile(images_in(folder) / name, out / "images" / name)
            _label_mask(image, instances, labels).save(out / "masks" / name.with_suffix(".png"))

    return store.kept("semantic", [annotations_in(folder)], fill)


def write_train2017_size(folder: Path, out: Path) -> None:
    """Repeat the real images, each with its own instances, under fresh ids. Extra instances are left out evenly."""
    document, annotated = _read(annotations_in(folder))
    # Encoding each real entry once, less its ids, saves most of a minute.
    encoded = [
        (_json_fields(image, without={"id"}), [_json_fields(each, without={"id", "image_id"}) for each in instances])
        for image, instances in annotated
    ]
    images = list(enumerate(itertools.islice(itertools.cycle(encoded), TRAIN2017_IMAGES), 1))
    offered = [(image_id, fields) for image_id, (_, instances) in images for fields in instances]
    instances = (offered[number * len(offered) // TRAIN2017_INSTANCES] for number in range(TRAIN2017_INSTANCES))
    lists = {
        "images": (f'{fields},"id":{image_id}' for image_id, (fields, _) in images),
        "annotations": (
            f'{fields},"image_id":{image_id},"id":{number}' for number, (image_id, fields) in enumerate(instances, 1)
        ),
    }
    with out.open("w") as file:
        file.write("{" + _json_fields(document, without=set(lists)))
        for name, entries in lists.items():
            file.write(f',"{name}":[{{{next(entries)}}}')
            file.writelines(f",{{{entry}}}" for entry in entries)
            file.write("]")
        file.write("}")


def _json_fields(entry: Entry, without: set[str]) -> str:
    return json.dumps({key: value for key, value in entry.items() if key not in without}, separators=(",", ":"))[1:-1]


def _read(annotations: Path) -> tuple[Entry, list[tuple[Entry, list[Entry]]]]:
    """The whole document, and each image that has instances, with them."""
    document, instances = json.loads(annotations.read_bytes()), defaultdict(list)
    for instance in document["annotations"]:
        instances[instance["image_id"]].append(instance)
    return document, [(image, instances[image["id"]]) for image in document["images"] if image["id"] in instances]


def _label_mask(image: Entry, instances: list[Entry], labels: dict[int, int]) -> Image.Image:
    mask = Image.new("P", (image["width"], image["height"]))
    mask.putpalette(bytes(label * step % 256 for label in range(256) for step in (37, 101, 173)))
    draw = ImageDraw.Draw(mask)
    for instance in instances:
        if instance["iscrowd"]:
            runs = instance["segmentation"]["counts"]
            columns = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(mask.size)
            draw.bitmap((0, 0), Image.fromarray(columns.T), fill=IGNORED_LABEL)
        else:
            for polygon in instance["segmentation"]:
                draw.polygon(polygon, fill=labels[instance["category_id"]])
    return mask
