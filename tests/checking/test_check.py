import gzip
import io
import json
import os
import tarfile

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from feedline import fn
from feedline.checking import examining, scan
from feedline.checking.report import Fault, Note
from feedline.cli import main
from tests.helpers import encode, picture, pipeline_of, write_files
from tests.runtime.support import REPOSITORY, our_threads
from tests.sources import writers
from tests.sources.writers import write

PIXELS = picture(24, 32)
JPEG, PNG = encode(PIXELS), encode(PIXELS, "PNG")
CUT = JPEG[:-60]


def run(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], catch_exceptions=False)


def report_of(*arguments):
    result = run(*arguments, "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == bool(report["faults"]) == (not report["ok"])
    return report


def names(findings):
    return {kind: [os.path.basename(each["name"]) for each in found["examples"]] for kind, found in findings.items()}


def counts(findings):
    return {kind: found["count"] for kind, found in findings.items()}


def classes(report):
    return {each["name"] or each["label"]: each["count"] for each in report["classes"]}


def saved(mode, format, **options):
    Image.fromarray(PIXELS).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(PIXELS, exif=exif)


def test_odd_files_are_notes_and_not_faults(tmp_path):
    files = {
        "plain.jpg": JPEG,
        "alpha.png": saved("RGBA", "PNG"),
        "cmyk.jpg": saved("CMYK", "JPEG"),
        "deep.png": encode(np.uint16(PIXELS[..., 0]) * 257, "PNG"),
        "deep.ppm": b"P6 1 1 65535 " + bytes(6),
        "frames.gif": saved("P", "GIF", save_all=True, append_images=[Image.new("P", (32, 24))]),
        "grey.jpg": saved("L", "JPEG"),
        "photo.heic": b"",
        "png.jpg": PNG,
        "progressive.jpg": encode(PIXELS, progressive=True),
        "turned.jpg": turned(6),
    }
    for name, content in files.items():
        write(tmp_path / "cats" / name, content)
    (tmp_path / "dogs").mkdir()
    report = report_of(tmp_path)
    assert report["ok"] and classes(report) == {"cats": 10, "dogs": 0}
    assert report["formats"] == {"JPEG": 5, "PNG": 3, "PPM": 1, "GIF": 1}
    assert (report["smallest"], sorted(report["largest"])) == ([1, 1], [24, 32])
    assert names(report["notes"]) == {
        "alpha": ["alpha.png"],
        "cmyk": ["cmyk.jpg"],
        "deep": ["deep.png", "deep.ppm"],
        "empty_class": ["dogs"],
        "grey": ["deep.png", "grey.jpg"],
        "ignored": ["photo.heic"],
        "palette": ["frames.gif"],
        "progressive": ["progressive.jpg"],
        "rotated": ["turned.jpg"],
        "several_frames": ["frames.gif"],
        "unusual_jpeg": ["cmyk.jpg"],
        "wrong_extension": ["png.jpg"],
    }


def assert_finds_what_a_pipeline_skips(root):
    threads, report = our_threads(), report_of(root, "--threads", 3)
    assert our_threads() <= threads
    images = fn.decoders.image(fn.readers.file(file_root=root)[0])
    pipeline = pipeline_of(images, batch_size=1024, on_error="skip", max_errors=1 << 20)
    good = sum(len(batch) for (batch,) in pipeline)
    found = [each["name"] for kind in report["faults"].values() for each in kind["examples"]]
    assert sorted(found) == sorted(error.source for error in pipeline.errors)
    assert 0 < good == sum(report["formats"].values()) == report["samples"] - len(found) < report["samples"]


def test_it_finds_just_the_damaged_files_that_a_pipeline_would(tmp_path):
    random, contents = np.random.default_rng(0), []
    for whole in (JPEG, PNG, turned(3), encode(PIXELS, progressive=True), encode(PIXELS, "WEBP"), saved("P", "GIF")):
        for at in random.integers(0, len(whole), 20).tolist():
            contents += [whole[:at], whole[:at] + whole[-2:], whole[:at] + random.bytes(2) + whole[at + 2 :]]
    write_files(tmp_path, contents)
    assert_finds_what_a_pipeline_skips(tmp_path)


def test_and_among_real_files(data):
    assert_finds_what_a_pipeline_skips(data / "images")


def test_a_list_with_missing_and_repeated_files(tmp_path):
    write_files(tmp_path / "images", [JPEG, CUT])
    os.mkfifo(tmp_path / "images" / "pipe.jpg")
    listed = write(tmp_path / "list.txt", b"0000.jpg 3\n0001.jpg 4\ngone.jpg 4\npipe.jpg 4\n0000.jpg 5\n")
    report = report_of(listed, "--file-root", tmp_path / "images")
    assert names(report["faults"]) == {"unreadable": ["gone.jpg", "pipe.jpg"], "undecodable": ["0001.jpg"]}
    assert names(report["notes"]) == {"repeated": ["0000.jpg"]} and classes(report) == {3: 1, 5: 1}
    assert "--file-root" in run(listed).stdout


@pytest.mark.filterwarnings("ignore:overflow")
def test_coco(tmp_path):
    pytest.importorskip("msgspec")
    boxes = {
        "fine": [[0, 0, 32, 24], [1, 1, 31.5, 3]],
        "overhang": [[10, 10, 25, 5]],
        "twice": [[1, 1, 2, 2]] * 2,
        "none": [],
        "flat": [[1, 1, 0, 5]],
        "inverted": [[9, 9, -3, 5]],
        "outside": [[32, 0, 2, 2]],
        "far": [[0, 0, 320, 24]],
        "endless": [[0, 0, 1e39, 1]],
        "missing": [[1, 1, 2, 2]],
        "resized": [],
        "turned": [[1, 1, 2, 2]],
    }
    others = {"resized": encode(PIXELS[1:]), "turned": turned(6)}
    for name in {*boxes, "unlisted"} - {"missing"}:
        write(tmp_path / "val2017" / f"{name}.jpg", others.get(name, JPEG))
    contents = {
        "images": [{"id": name, "file_name": f"{name}.jpg", "width": 32, "height": 24} for name in boxes],
        "annotations": [
            {"image_id": name, "category_id": 9, "bbox": box, "segmentation": [[1, 1, 5, 1, 5, 5]]}
            | ({"segmentation": {"size": [3, 3], "counts": [9]}} if name == "turned" else {})
            for name, own in boxes.items()
            for box in own
        ],
        "categories": [{"id": 9, "name": "cat"}, {"id": 4, "name": "dog"}],
    }
    path = write(tmp_path / "annotations" / "instances_val2017.json", json.dumps(contents).encode())
    report = report_of(path)
    assert names(report["faults"]) == {
        "unreadable": ["missing.jpg"],
        "wrong_size": ["resized.jpg"],
        "bad_box": ["flat.jpg", "inverted.jpg", "outside.jpg", "far.jpg", "endless.jpg"],
    }
    assert names(report["notes"]) == {
        "ignored": ["unlisted.jpg"],
        "annotated_as_stored": ["turned.jpg"],
        "box_overhangs": ["overhang.jpg"],
        "box_repeated": ["twice.jpg"],
        "no_boxes": ["none.jpg"],
        "empty_class": ["dog"],
    }
    assert classes(report) == {"dog": 0, "cat": 10}
    assert names(report_of(path, "--masks")["faults"])["bad_mask"] == ["turned.jpg"]


def tf_records(*examples):
    return b"".join(writers.tf_record(writers.example(features)) for features in examples)


def tar_of(samples):
    members = [{f"{at}.jpg": image, f"{at}.cls": b"%d" % label} for at, (image, label) in enumerate(samples)]
    return writers.tar([member for sample in members for member in sample.items()])


FILES = {
    "tfrecord": lambda samples: tf_records(*({"name": [b"a"], "x": [image], "label": [y]} for image, y in samples)),
    "mxnet": lambda samples: b"".join(writers.mx_record(*sample) for sample in samples),
    "webdataset": tar_of,
}
SAMPLES = [(CUT, 1), (JPEG, 1), (PNG, 2), (JPEG, 2)]


@pytest.mark.parametrize("reader", FILES)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_of_records_are_known_by_their_contents(tmp_path, reader, pack):
    paths = [write(tmp_path / f"part-{number}.bin", pack(FILES[reader](SAMPLES))) for number in range(2)]
    write(tmp_path / "labels.txt", b"cat\n")
    for where in ([tmp_path], paths, [tmp_path / "part-*"], [tmp_path / "part-{0..1}.bin"]):
        report = report_of(*where)
        assert report["reader"] == f"fn.readers.{reader}" and counts(report["faults"]) == {"undecodable": 2}
        assert classes(report) == {1: 2, 2: 4} and report["formats"] == {"JPEG": 4, "PNG": 2} and not report["notes"]


@pytest.mark.parametrize("reader", FILES)
def test_a_file_of_records_that_is_cut_short(tmp_path, reader):
    whole = FILES[reader](SAMPLES[1:])
    report = report_of(write(tmp_path / "cut", whole[: whole.index(PNG[:40]) + 99]))
    assert counts(report["faults"]) == {"unreadable": 1} and classes(report) == {1: 1}


def test_a_tfrecords_boxes_and_sizes(tmp_path):
    def sample(height, **sides):
        sides = {"xmin": [0.1], "ymin": [0.1], "xmax": [0.5], "ymax": [0.5]} | sides
        features = {"image/encoded": [JPEG], "image/height": [height], "image/width": [32], "mine": [6]}
        return features | {f"image/object/bbox/{name}": values for name, values in sides.items()}

    path = write(tmp_path / "a", tf_records(sample(24), sample(9), sample(24, xmax=[30.0]), sample(24, ymin=[])))
    report = report_of(path, "--label-key", "mine")
    assert counts(report["faults"]) == {"bad_box": 2} and counts(report["notes"]) == {"size_misstated": 1}
    assert classes(report) == {6: 3}
    assert "They have image/encoded" in run(path, "--image-key", "absent").stdout


@pytest.mark.parametrize(
    ("reader", "record", "faults"),
    [
        ("caffe", writers.datum, {"undecodable": 1}),
        ("caffe", lambda _, label: writers.datum(bytes(12), label, (3, 2, 2)), {}),
        ("caffe", lambda _, y: writers.annotated_datum(JPEG, {y: [[0.5, 0.1, 0.4 * y, 0.9]]}), {"bad_box": 2}),
        ("caffe2", lambda image, label: writers.tensors(image, [label]), {"undecodable": 1}),
        ("caffe2", lambda _, label: writers.tensors(PIXELS, [label], [20 * label, 0, 4, 4]), {"bad_box": 2}),
    ],
)
def test_databases(tmp_path, reader, record, faults):
    report = report_of(writers.write_lmdb(tmp_path, [record(*sample) for sample in SAMPLES]))
    assert (report["reader"], counts(report["faults"]), classes(report)[2]) == (f"fn.readers.{reader}", faults, 2)


@pytest.mark.parametrize(
    ("path", "samples"),
    [
        ("imagenet", 300),
        ("coco/annotations/instances_train2017.json", 50),
        *(
            (f"records/{kind}_lmdb/{task}", 10)
            for kind in ("caffe", "caffe2")
            for task in ("classification", "detection")
        ),
        ("records/mxnet", 10),
        ("records/tfrecord/rocal/detection", 10),
        ("records/tfrecord/imagenet_style", 256),
        ("records/webdataset/clip_retrieval", 11),
    ],
)
def test_real_data_sets_have_no_faults(data, path, samples):
    report = report_of(data / path)
    assert report["ok"] and report["samples"] == sum(report["formats"].values()) == samples


def test_names_are_printed_as_text(tmp_path):
    write(tmp_path / "\x1b[2Jclass" / "a\n\x9b\u202e\udcffé.jpg", b"")
    text = run(tmp_path).stdout
    assert r"\x1b[2Jclass/a\n\x9b\u202e\udcffé.jpg" in text and text.replace("\n", "").isprintable()
    (found,) = report_of(tmp_path)["faults"]["undecodable"]["examples"]
    assert os.path.exists(found["name"])


def test_only_so_many_examples_are_kept(tmp_path):
    write_files(tmp_path, [b""] * 9)
    assert "and 4 more" in run(tmp_path).stdout
    (found,) = report_of(tmp_path, "--examples", 2)["faults"].values()
    assert (found["count"], len(found["examples"])) == (9, 2)


def test_large_files_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    write_files(tmp_path, [JPEG] * 99)
    examine, lengths = examining.Examiner.examine, []
    monkeypatch.setattr(scan, "_RUN_BYTES", 5 * len(JPEG))
    monkeypatch.setattr(
        examining.Examiner, "examine", lambda *given: (lengths.append(len(given[1])), examine(*given))[1]
    )
    assert report_of(tmp_path, "--threads", 2)["ok"] and (max(lengths), sum(lengths)) == (5, 99)


def test_what_cannot_be_opened_is_a_fault(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        (["absent"], "No file matches"),
        (["empty"], "has no files"),
        (["pipe"], "neither a file nor a folder"),
        ([write(tmp_path / "binary", bytes(9))], "--format"),
        ([write(tmp_path / "text", b"no label\n")], "line 1"),
        ([write(tmp_path / "json", b'{"images": 1}')], "not COCO"),
        (["text", "--format", "lmdb"], "cannot be opened as an LMDB"),
        (["text", tmp_path / "text"], "apart"),
    ]:
        (found,) = report_of(tmp_path / arguments[0], *arguments[1:])["faults"]["unopened"]["examples"]
        assert message in found["detail"] and "fn.check" not in found["detail"]


@pytest.mark.parametrize("members", [["a.npy"], ["a.npy", "a.cls"]])
def test_tar_files_without_images_name_the_option(tmp_path, members):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name in members:
            tar.add(write(tmp_path / name, b"1"), name)
    result = run(tmp_path / "a.tar")
    assert result.exit_code == 1 and "--image-key" in result.stdout and "no records" not in result.stdout


def test_the_manual_lists_every_finding():
    page = (REPOSITORY / "docs/inspecting.md").read_text()
    assert all(f"`{kind.name.lower()}`" in page for kind in [*Fault, *Note])
