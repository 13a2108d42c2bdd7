"""Boxes on JPEGs that carry an EXIF orientation."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from feedline import fn, pipeline_def


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_covers_its_object_after_a_crop(tmp_path, orientation):
    stored = np.zeros((64, 96, 3), np.uint8)
    stored[16:24, 24:40] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "1.jpg", quality=95, exif=exif)
    with Image.open(tmp_path / "1.jpg") as image:
        upright = ImageOps.exif_transpose(image)
    left, top, right, bottom = bright_box(np.asarray(upright))
    content = {
        "images": [{"id": 1, "file_name": "1.jpg", "width": upright.width, "height": upright.height}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [left, top, right - left, bottom - top]}],
        "categories": [{"id": 1, "name": "marker"}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(content))

    @pipeline_def(batch_size=1)
    def cropped():
        files, boxes, _ = fn.readers.coco(file_root=tmp_path, annotations_file=tmp_path / "coco.json", ltrb=True)
        sample = {"image": fn.decoders.image(files), "boxes": boxes}
        return fn.crop(sample, crop=(56, 52), crop_pos_x=0.75, crop_pos_y=0.5)

    batch = cropped().run()
    np.testing.assert_allclose(batch["boxes"][0], [bright_box(batch["image"][0])], atol=1e-4)


def bright_box(pixels):
    return Image.fromarray(pixels[..., 0] > 127).getbbox()
