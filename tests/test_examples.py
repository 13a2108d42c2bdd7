"""Each example, run as a user would run it, on a little data that is easy to learn."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import encode, picture
from tests.recipes.support import write_cifar, write_class_folders, write_records
from tests.sources.writers import write

EXAMPLES = Path(__file__).parent.parent / "examples"
CIFAR_FRAMEWORKS = {"cifar10_pytorch": "torch", "cifar10_keras": "tensorflow", "cifar10_jax": "jax"}
LABELS = [0, 0, 1, 1, 2, 2]


def run(name, *arguments, **variables):
    command = [sys.executable, str(EXAMPLES / f"{name}.py"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, env=os.environ | variables)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def figures(name, output):
    return [float(figure) for figure in re.findall(rf"\b{name}:? ([-+.\w]+)", output)]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.delenv("FEEDLINE_FORCE_FALLBACK", raising=False)
    return importlib.import_module


def test_every_example_is_run_here_and_listed_in_the_manual():
    manual = (EXAMPLES.parent / "docs/recipes.md").read_text()
    names = {path.stem for path in EXAMPLES.glob("*.py")}
    assert names - {"serve_resnet"} == {  # which has a test file of its own
        *CIFAR_FRAMEWORKS,
        *("imagenet_keras", "imagenet_native", "ssd_pytorch", "facenet_keras"),
    }
    assert all(f"{name}.py" in manual for name in names)


@pytest.mark.parametrize("name", CIFAR_FRAMEWORKS)
def test_a_resnet_learns_cifar_pictures_by_their_tint(tmp_path, name):
    pytest.importorskip(CIFAR_FRAMEWORKS[name])
    labels = np.arange(190) % 3
    tints = 120 * np.eye(3, dtype=np.uint8)[labels]
    images = [picture(32, 32, seed) // 2 + tint for seed, tint in enumerate(tints)]
    write_cifar(tmp_path / "data_batch_1.bin", images[:163], labels[:163])
    write_cifar(tmp_path / "test_batch.bin", images[163:], labels[163:])
    output = run(name, tmp_path, "--epochs=4", "--batch-size=8", "--blocks=1", JAX_NUM_CPU_DEVICES="2")
    assert figures("test accuracy", output)[-1] > 0.9


# ImageNet


@pytest.fixture(scope="module")
def imagenet(tmp_path_factory):
    pytest.importorskip("tensorflow")
    root, sizes = tmp_path_factory.mktemp("imagenet"), [(60, 80), (90, 50), (47, 47), (34, 122), (76, 64), (20, 24)]
    samples = [(encode(picture(*size, seed), "PNG"), LABELS[seed]) for seed, size in enumerate(sizes)]
    for folder, name in ("train", "train"), ("val", "validation"):
        write_class_folders(root / "folders" / folder, samples)
        write_records(root / f"records/{name}-00000-of-00001", samples)
    return root


def small_datasets(load, data_dir):
    both = load("imagenet_keras").datasets(str(data_dir), 6, 28, 3)
    return [type(dataset).__name__ == "FeedlineDataset" for dataset in both], [batch for (batch,) in both]


def test_resnet50_trains_through_feedline(imagenet):
    options = "--epochs=1", "--batch-size=6", "--size=64", "--num-classes=3"
    output = run("imagenet_keras", imagenet / "folders", *options, FEEDLINE_FORCE_FALLBACK="0")
    assert "Using Feedline" in output and "1/1" in output
    assert np.isfinite(figures("val_loss", output)).tolist() == [True]


@pytest.mark.parametrize("source", ["folders", "records"])
def test_the_forced_fallback_gives_the_same_data(load, imagenet, monkeypatch, caplog, source):
    is_ours, ours = small_datasets(load, imagenet / source)
    monkeypatch.setenv("FEEDLINE_FORCE_FALLBACK", "1")
    is_ours_when_forced, native = small_datasets(load, imagenet / source)
    assert all(is_ours) and not any(is_ours_when_forced)
    assert caplog.text.count("native tf.data") == 1 and "because FEEDLINE_FORCE_FALLBACK is 1" in caplog.text
    for (images, labels), (native_images, native_labels) in zip(ours, native, strict=True):
        assert (images.shape, images.dtype, labels.dtype) == (native_images.shape, "float32", native_labels.dtype)
        assert sorted(labels.numpy()) == sorted(native_labels.numpy()) == LABELS
    np.testing.assert_allclose(ours[1][0], native[1][0], atol=2)
    np.testing.assert_array_equal(ours[1][1], native[1][1])


def test_the_fallback_serves_without_feedline(load, imagenet, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "feedline", None)
    assert small_datasets(load, imagenet / "folders")[0] == [False, False]
    assert "because Feedline is not installed" in caplog.text


def test_the_fallback_serves_a_url(load, imagenet, caplog):
    is_ours, (_, (_, labels)) = small_datasets(load, (imagenet / "records").as_uri())
    assert not any(is_ours) and labels.numpy().tolist() == LABELS and "is not a local folder" in caplog.text


def test_the_fallback_serves_what_feedline_refuses_with_the_right_labels(load, imagenet, tmp_path, caplog):
    (tmp_path / "val").mkdir()
    for name in "train", "val/n10":
        (tmp_path / name).symlink_to(imagenet / "folders" / name)
    is_ours, (_, (_, labels)) = small_datasets(load, tmp_path)
    assert not any(is_ours) and labels.numpy().tolist() == [2, 2] and "has the class 'n01'" in caplog.text


def test_one_split_alone_is_an_error(load, imagenet):
    with pytest.raises(FileNotFoundError, match="needs train/ and val/"):
        small_datasets(load, imagenet / "folders/train")


# SSD


def test_ssd_lowers_its_loss(tmp_path):
    pytest.importorskip("torchvision")
    pixels = picture(60, 80) // 4
    pixels[15:45, 20:60] = 255
    write(tmp_path / "box.jpg", encode(pixels))
    coco = {
        "images": [{"id": number, "file_name": "box.jpg", "height": 60, "width": 80} for number in range(5)],
        "annotations": [{"image_id": number, "category_id": 7, "bbox": [20, 15, 40, 30]} for number in range(5)],
        "categories": [{"id": number, "name": str(number)} for number in range(80)],
    }
    annotations = write(tmp_path / "coco.json", json.dumps(coco).encode())
    losses = figures("loss", run("ssd_pytorch", tmp_path, annotations, "--steps=8", "--batch-size=2"))
    assert len(losses) == 8 and np.mean(losses[-3:]) < 0.9 * np.mean(losses[:3])


# FaceNet


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """Ten people, each with two grainy copies of one picture; and a model that only pools."""
    keras, root = pytest.importorskip("keras"), tmp_path_factory.mktemp("faces")
    random, lines = np.random.default_rng(0), ["10\t1"]
    for person in range(10):
        for number in 1, 2:
            pixels = (picture(36, 40, person) + random.integers(-9, 10, (36, 40, 3))).clip(0, 255).astype(np.uint8)
            write(root / f"P{person}/P{person}_{number:04}.png", encode(pixels, "PNG"))
        lines += f"P{person}\t1\t2", f"P{person}\t1\tP{(person + 1) % 10}\t2"
    write(root / "pairs.txt", "\n".join(lines).encode() + b"\n")
    layers = keras.Input((32, 32, 3)), keras.layers.AveragePooling2D(4), keras.layers.Flatten()
    keras.Sequential(list(layers)).save(root / "model.keras")
    return root


def test_facenet_tells_people_apart(faces):
    output = run("facenet_keras", faces, faces / "pairs.txt", faces / "model.keras", "--batch-size=7")
    assert figures("accuracy", output) == [1] and "on 20 pairs" in output


def test_an_embedding_joins_those_of_a_face_and_its_mirror_image(load, faces):
    example = load("facenet_keras")
    model = example.keras.saving.load_model(faces / "model.keras")
    paths, same = example.read_pairs(faces / "pairs.txt", faces, ".png")
    assert [Path(path).stem for path in paths[:4]] == ["P0_0001", "P0_0002", "P0_0001", "P1_0002"]
    assert same.tolist() == [True, False] * 10
    plain, mirrored = example.embed(model, paths, 7, True).reshape(40, 2, 8, 8, 3).swapaxes(0, 1)
    np.testing.assert_allclose(mirrored, plain[:, :, ::-1], atol=1e-6)
    assert np.abs(mirrored - plain).mean() > 0.01
