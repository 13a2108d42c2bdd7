"""Small data under the paths that the manual's examples use."""

import gzip
import json

import numpy as np

from tests.helpers import encode, picture
from tests.recipes.support import write_cifar
from tests.sources import writers
from tests.sources.writers import write
from tests.videos import encoded, moving

CLASS_FOLDERS = "train", "val", "photos", "imagenet/train", "imagenet/val"
HEIGHT, WIDTH = 60, 80


def write_data(root):
    photos = [encode(picture(HEIGHT, WIDTH, seed)) for seed in range(4)]
    _write_class_folders(root)
    for person in range(16):
        write(root / f"faces/{person}/0.jpg", photos[person % len(photos)])
    for name in "run/0", "run/1", "swim/0", "swim/1":
        write(root / f"kinetics/train/{name}.mp4", encoded(moving(40)))
    _write_records(root, photos)
    _write_annotated(root, photos)


def _write_class_folders(root):
    sizes = {"cats": (300, 264), "dogs": (241, 320)}
    photos = {f"{name}/{n}.jpg": encode(picture(*size, n)) for name, size in sizes.items() for n in range(4)}
    for folder in CLASS_FOLDERS:
        for name, photo in photos.items():
            write(root / folder / name, photo)
    (root / "train.txt").write_text("".join(f"train/{name} {int('dogs' in name)}\n" for name in photos))


def _write_records(root, photos):
    features = [{"image/encoded": [photo], "image/class/label": [1]} for photo in photos]
    write(root / "train-00000-of-00001", *(writers.tf_record(writers.example(each)) for each in features))
    write(root / "train.rec", *(writers.mx_record(photo, 1) for photo in photos))
    writers.write_lmdb(root / "train_lmdb", [writers.datum(photo, 1) for photo in photos])
    writers.write_lmdb(root / "detection_lmdb", [writers.tensors(photo, [1], [9, 9, 50, 40]) for photo in photos])
    for number in range(128):
        write(root / f"shard-{number:03}.tar", writers.tar([("0.jpg", photos[0]), ("0.cls", b"1")]))
    for name in "data_batch_1.bin", "test_batch.bin":
        write_cifar(root / "cifar-10-batches-bin" / name, [picture(32, 32, seed) for seed in range(4)], range(4))
    write(root / "mnist/train-images-idx3-ubyte.gz", gzip.compress(bytes(16 + 4 * 784)))


def _write_annotated(root, photos):
    images, instances = [], []
    for number, photo in enumerate(photos):
        for folder in "train2017", "JPEGImages":
            write(root / folder / f"{number}.jpg", photo)
        write(root / f"SegmentationClass/{number}.png", encode(np.ones((HEIGHT, WIDTH), np.uint8), "PNG"))
        images.append({"id": number, "file_name": f"{number}.jpg", "height": HEIGHT, "width": WIDTH})
        shape = {"bbox": [9, 9, 50, 40], "segmentation": [[9, 9, 59, 9, 59, 49]]}
        instances.append({"image_id": number, "category_id": 1} | shape)
    (root / "trainval.txt").write_text("".join(f"{number}\n" for number in range(len(photos))))
    coco = {"images": images, "annotations": instances, "categories": [{"id": 1, "name": "cat"}]}
    (root / "instances_train2017.json").write_text(json.dumps(coco))


def write_remote_data(root):
    """What lies under `s3://bucket/` and `https://example.com/`."""
    photo = encode(picture(HEIGHT, WIDTH))
    for number in range(4):
        write(root / f"train-{number}.tar", writers.tar([("0.jpg", photo), ("0.cls", b"1")]))
        for folder in "imagenet/train/cats", "photos":
            write(root / folder / f"{number}.jpg", photo)
    (root / "photos/list.txt").write_text("".join(f"{number}.jpg 0\n" for number in range(4)))
