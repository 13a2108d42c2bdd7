"""The generated pages are up to date, the operators' pages run, and links lead somewhere."""

import inspect
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from docs.generate import gallery, reference
from docs.generate.catalogue import DOCS, anchor, operators
from feedline import fn
from feedline.formulas.values import FUNCTIONS
from feedline.graph.node import nodes_in
from tests.fn.checkers import first_batches
from tests.helpers import encode, pipeline_of
from tests.runtime.support import write_photos

STALE = "Run `python -m docs.generate`, and look at what changed."


@pytest.mark.parametrize(("name", "module"), [("reference", reference), ("gallery", gallery)])
def test_a_generated_page_is_up_to_date(name, module):
    assert (DOCS / f"{name}.md").read_text() == module.page(), STALE


def test_the_reference_has_the_limits_of_an_operator_that_is_wrapped_by_hand():
    entry = reference.page().partition("### blend\n")[2].partition("###")[0]
    assert "`ratio` (from 0 to 1)" in entry


def test_every_image_operator_is_in_the_gallery():
    of_images = {name for name, each in operators().items() if "(images" in str(inspect.signature(each))}
    shown = {name for members in gallery.calls().values() for name in members}
    assert of_images - shown == {"per_image_standardization"}  # which gives nothing that a screen can show
    assert set(gallery.ARGUMENTS) <= shown


def distance(first, second):
    return np.abs(np.int16(first) - second).mean() if first.shape == second.shape else np.inf


def test_the_pictures_are_up_to_date_and_each_shows_a_change():
    made = gallery.pictures()
    assert {path.stem for path in gallery.FOLDER.iterdir()} == set(made), STALE
    for name, pixels in made.items():
        files = gallery.FOLDER / f"{name}.webp", io.BytesIO(encode(pixels, "WEBP", quality=gallery.QUALITY))
        with Image.open(files[0]) as stored, Image.open(files[1]) as fresh:
            # Other CPUs and libraries round differently, and the codec makes more of that.
            assert distance(*(np.asarray(each.reduce(4)) for each in (stored, fresh))) < 1.5, f"{name}: {STALE}"
        before = made["dull"] if "dull" in gallery.ARGUMENTS.get(name, "") else made["source"][:, : gallery.WIDTH]
        assert distance(pixels, before) > 3, name


def examples_of(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)


def new_in(names, before):
    return [value for name, value in names.items() if value is not before.get(name)]


@pytest.mark.parametrize("page", ["augmenting", "operators", "python"])
def test_the_examples_run(page, tmp_path):
    """A fragment starts from `images` and `labels`. Whatever it defines gives a batch."""
    for name, height in (("cats", 300), ("dogs", 241)):
        write_photos(tmp_path / name, 2, height)
    names, count = {"__name__": page}, 0
    for example in examples_of(page):
        files, labels = fn.readers.file(file_root=tmp_path)
        names |= {"images": fn.resize(fn.decoders.image(files), size=256), "labels": labels}
        before = dict(names)
        exec(compile(example, f"{page}.md", "exec"), names)
        made = nodes_in(new_in(names, before))
        batches = list(first_batches(*made, count=4)) if made else []
        for name in re.findall(r"@pipeline_def\ndef (\w+)", example):
            batches += next(iter(names[name](tmp_path, batch_size=4, seed=0)))
        assert all(len(batch) == 4 and np.isfinite(batch[0]).all() for batch in batches)
        count += len(batches)
    assert count >= len(examples_of(page))


def test_the_detection_examples_run(tmp_path, monkeypatch):
    pytest.importorskip("msgspec")
    monkeypatch.chdir(tmp_path)
    for folder in ("train2017", "JPEGImages"):
        write_photos(tmp_path / folder, 1, 60, 80)
    (tmp_path / "SegmentationClass").mkdir()
    Image.new("L", (80, 60), 1).save("SegmentationClass/0000.png")
    (tmp_path / "train.txt").write_text("0000\n")
    instance = {"image_id": 1, "category_id": 1, "bbox": [9, 9, 50, 40], "segmentation": [[9, 9, 59, 9, 59, 49]]}
    contents = {"images": [{"id": 1, "file_name": "0000.jpg", "height": 60, "width": 80}], "annotations": [instance]}
    (tmp_path / "instances_train2017.json").write_text(json.dumps(contents | {"categories": [{"id": 1, "name": "a"}]}))
    names = {"predicted_boxes": np.ones((1, 4)), "matrix": np.eye(3)}
    for example in examples_of("detection"):
        files, boxes, labels = fn.readers.coco(
            file_root="train2017", annotations_file="instances_train2017.json", ltrb=True, ratio=True
        )
        names |= {"files": files, "boxes": boxes, "labels": labels}
        names["sample"] = {"image": fn.decoders.image(files), "boxes": boxes, "labels": labels}
        exec(compile(example, "detection.md", "exec"), names)
        assert len(pipeline_of(names["sample"]).run()["image"]) == 1
    assert names["batch"]["masks"][0].shape == (1, 640, 640)


def test_the_manual_lists_what_a_formula_may_use():
    spelt_as_operators = re.compile(
        "add|subtract|multiply|.*divide|remainder|power|matmul|negative|positive|absolute|.*equal|less|greater"
        "|bitwise_.*|invert|.*_shift"
    )
    names = {function.__name__ for function in FUNCTIONS if not spelt_as_operators.fullmatch(function.__name__)}
    assert names <= set(re.findall(r"`(\w+)`", (DOCS / "python.md").read_text()))


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda path: path.stem)
def test_links_lead_somewhere(page):
    for path, place in re.findall(r"\]\((?!http)([\w./-]*)(#[\w-]+)?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not place or place in map(anchor, re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)), place
