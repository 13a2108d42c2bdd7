import base64
import html.parser
import io
import itertools
import json
import queue

import numpy as np
import pytest
from PIL import Image

from feedline import DataError, Pipeline, PipelineError, fn, recipes, types
from feedline.previewing import preview as previewing
from feedline.previewing.tiles import SIDE, colour_of
from tests.helpers import encode, picture, pipeline_of, write_files
from tests.runtime.support import frozen, our_threads, write_photos

MEAN, STD = [120, 110, 100], [50, 60, 70]


@pytest.fixture
def rows_of(monkeypatch):
    """Gives the rows that go onto a pipeline's sheet, and leaves the columns' headings in `rows_of.headings`."""
    draw = previewing.sheet

    def rows_of(pipeline, **options):
        def record(headings, rows):
            rows_of.headings, rows_of.rows = headings, rows
            return draw(headings, rows)

        monkeypatch.setattr(previewing, "sheet", record)
        pipeline.preview(**options)
        return rows_of.rows

    return rows_of


def pixels(row):
    return np.array([np.asarray(cell.frames[0]) for cell in row.cells], np.int64)


def titles(rows):
    return [row.title.replace("\n", " ") for row in rows]


@pytest.fixture
def root(tmp_path):
    for name in ("cats", "dogs"):
        write_files(tmp_path / name, [encode(picture(90, 120, ord(name[0]) + seed)) for seed in range(8)])
    return tmp_path


def augmented(root, **reader):
    files, labels = fn.readers.file(file_root=root, random_shuffle=True, **reader)
    early = fn.random.coin_flip()  # drawn first but used last, so a part of the graph would number its draws otherwise
    cropped = fn.random_resized_crop(fn.decoders.image(files), size=SIDE)
    chosen = fn.one_of([fn.invert(cropped), fn.flip(cropped, horizontal=False, vertical=True)])
    return cropped, chosen, fn.crop_mirror_normalize(chosen, mirror=early, mean=MEAN, std=STD), early, labels


def levels_of(batch):
    return np.rint(batch.transpose(0, 2, 3, 1) * STD + MEAN)


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_each_row_is_what_the_next_batch_has_at_that_stage(root, rows_of, steps):
    cropped, chosen, final, *rest = augmented(root, shard_id=1, num_shards=2)
    pipeline, tapped = pipeline_of(final, rest[1], seed=5), pipeline_of(cropped, chosen, final, seed=5)
    for _ in range(steps):
        pipeline.run(), tapped.run()
    rows = rows_of(pipeline)
    (images, labels), stages = pipeline.run(), tapped.run()
    assert titles(rows) == ["decoders.image", "random_resized_crop", "invert", "flip", "crop_mirror_normalize output 0"]
    assert np.array_equal(pixels(rows[-1]), levels_of(images))
    assert np.array_equal(pixels(rows[1]), stages[0]) and np.array_equal(pixels(rows[3]), stages[1])
    names = [["cats", "dogs"][label] for label in labels]
    assert [cell.captions[1] for cell in rows[-1].cells] == [lines[1] for lines in rows_of.headings] == names


def test_it_changes_no_batch_and_starts_no_thread(root):
    looked_at, other = (pipeline_of(*augmented(root)[2:]) for _ in range(2))
    threads = our_threads()
    looked_at.preview(), looked_at._repr_html_()
    assert our_threads() == threads and looked_at.state_dict() == other.state_dict()
    batches = [(batch, looked_at.preview(samples=1))[0] for _ in range(2) for batch in looked_at]
    assert frozen(batches) == frozen([*other, *other])


def test_mixed_samples_have_their_partners_from_the_whole_batch(root, rows_of):
    cropped, *_, labels = augmented(root)
    mixed, soft = fn.mixup(cropped, labels, num_classes=2)
    pipeline = pipeline_of(fn.invert(mixed), soft, batch_size=8)
    rows = rows_of(pipeline, samples=2)
    images, shares = pipeline.run()
    assert np.array_equal(pixels(rows[-1]), images[:2]) and np.array_equal(pixels(rows[-2]), 255 - images[:2])
    assert rows[-1].cells[0].captions[1].startswith(f"{['cats', 'dogs'][shares[0].argmax()]} {shares[0].max():.0%}")


@pytest.mark.parametrize("on_error", ["skip", "replace", "raise"])
def test_bad_samples_go_as_in_the_batch(root, rows_of, on_error):
    for name in ("0000", "0001"):
        (root / "cats" / f"{name}.jpg").write_bytes(b"junk")
    images = fn.resize(fn.decoders.image(fn.readers.file(file_root=root)[0]), size=SIDE)
    pipeline = pipeline_of(fn.invert(images), on_error=on_error)
    if on_error == "raise":
        with pytest.raises(DataError, match=r"0000\.jpg"):
            pipeline.preview()
        return
    rows = rows_of(pipeline, samples=2)
    assert pipeline.errors == []
    assert np.array_equal(pixels(rows[-1]), pipeline.run()[0][:2])
    assert np.array_equal(pixels(rows[-2]), 255 - pixels(rows[-1]))


def flat(level):
    return np.full((2, 2, 3), level, np.uint8)


def sources():
    numbers = itertools.count()

    def generate():
        yield from map(flat, range(7))

    return {
        "iterator": map(flat, range(200)),
        "generator function": generate,
        "callable": lambda: flat(next(numbers)),
        "list": [*map(flat, range(7))],
    }


@pytest.mark.parametrize("kind", sources())
@pytest.mark.parametrize("seed", range(4))
def test_an_external_source_loses_nothing_whenever_it_is_previewed(rows_of, kind, seed):
    def history(previews):
        pipeline = pipeline_of(fn.flip(fn.external_source(sources()[kind], batch=False)), batch_size=2)
        seen = []
        for action in np.random.default_rng(seed).integers(0, 8, 16):
            shown = None
            if previews:
                try:
                    shown = pixels(rows_of(pipeline)[-1])[:, 0, 0, 0].tolist()
                except PipelineError:
                    shown = "end"
            if action < 2:
                pipeline.set_epoch(int(action))
                continue
            try:
                seen.append([int(image[0, 0, 0]) for image in pipeline.run()[0]])
            except StopIteration:
                seen.append("end")
            assert shown in (None, seen[-1])
        return seen

    assert history(previews=True) == history(previews=False)


def test_fed_inputs_stay_in_their_queue(rows_of):
    pipeline = pipeline_of(fn.flip(fn.external_source(name="x")))
    with pytest.raises(PipelineError, match="has no data"):
        pipeline.preview()
    for level in (3, 4):
        pipeline.feed_input("x", [flat(level)])
    assert pixels(rows_of(pipeline)[-1]).max() == 3
    assert [pipeline.run()[0][0].max() for _ in range(2)] == [3, 4]


@pytest.mark.parametrize(
    "change",
    [
        lambda images: fn.crop_mirror_normalize(images, mean=MEAN, std=STD, dtype=types.FLOAT16),
        lambda images: fn.crop_mirror_normalize(images, mean=128, std=1, dtype=types.INT8, pad_output=True),
        lambda images: fn.normalize(images / 255, mean=[0.4, 0.5, 0.6], stddev=[0.1, 0.2, 0.3]),
        lambda images: fn.transpose(images / 127.5 - 1, perm=[2, 0, 1]),
        lambda images: fn.python_function(images, function=lambda image: np.float32(image / 255)),
        lambda images: fn.python_function(images, function=lambda image: np.uint16(image) * 257),
        lambda images: fn.cast(images, dtype=types.FLOAT),
        fn.per_image_standardization,
    ],
)
def test_any_range_and_layout_is_shown_in_its_own_colours(rows_of, change):
    source = picture(SIDE, SIDE)
    source[0, :2] = [[0], [255]]
    rows = rows_of(pipeline_of(change(fn.readers.arrays(source[np.newaxis]))))
    assert max(np.abs(pixels(row) - source).max() for row in rows) <= 1


def test_what_is_not_a_number_stands_out(rows_of):
    source = np.full((1, SIDE, SIDE, 1), 0.5, np.float32)
    source[0, 3, 4] = np.nan
    (shown,) = pixels(rows_of(pipeline_of(fn.readers.arrays(source)))[0])
    assert shown[3, 4].tolist() == [255, 0, 255] and shown[0, 0].tolist() == [128] * 3


@pytest.mark.parametrize("layout", ["FHWC", "FCHW", "CFHW"])
def test_a_sequence_shows_its_first_middle_and_last_frames(rows_of, layout):
    frames = np.stack([picture(40, SIDE, seed) for seed in range(5)])
    clip = frames.transpose([*map("FHWC".index, layout)])
    (row,) = rows_of(pipeline_of(fn.external_source([clip] * 4, batch=False, layout=layout)))
    assert len(row.cells) == 2 and row.cells[0].captions == [f"{SIDE}×40, 5 frames"]
    assert np.array_equal(row.cells[0].frames, frames[::2])


def test_every_row_has_each_clips_own_frames(rows_of):
    clips = [np.stack([picture(40, SIDE, 9 * count + seed) for seed in range(count)]) for count in (5, 3)]
    source = fn.external_source(clips * 2, batch=False, layout="FHWC")
    final = fn.crop_mirror_normalize(fn.invert(fn.flip(source)), mean=MEAN, std=STD, output_layout="CFHW")
    rows = rows_of(pipeline_of(final))
    assert titles(rows) == ["external_source", "flip", "invert", "crop_mirror_normalize output 0"]
    shown = np.array([clips[0][::2], clips[1]])
    mirrored = shown[:, :, :, ::-1]
    for row, expected in zip(rows, [shown, mirrored, 255 - mirrored, 255 - mirrored], strict=True):
        assert np.array_equal([cell.frames for cell in row.cells], expected)
        assert [cell.captions for cell in row.cells] == [[f"{SIDE}×40, {count} frames"] for count in (5, 3)]


def test_a_mask_moves_with_its_frames(rows_of):
    masks = np.zeros((3, 40, SIDE, 1), np.uint8)
    for number, mask in enumerate(masks):
        mask[:, number] = 1
    sample = {
        key: fn.external_source([value] * 4, batch=False, layout="FHWC")
        for key, value in (("image", np.zeros((3, 40, SIDE, 3), np.uint8)), ("mask", masks))
    }
    frames = rows_of(pipeline_of(fn.flip(sample | {"mask": fn.as_mask(sample["mask"])})))[-1].cells[0].frames
    assert np.array_equal(np.any(frames, axis=3), masks[:, :, ::-1, 0])


@pytest.fixture
def coco(tmp_path):
    """Black pictures, each with one grey block that a box, a mask and a keypoint mark."""
    pytest.importorskip("msgspec")
    source = np.zeros((100, 160, 3), np.uint8)
    source[30:70, 40:100] = 120
    paths = write_files(tmp_path / "images", [encode(source, "PNG")] * 6, ".png")
    images = [{"id": number, "file_name": path.name, "width": 160, "height": 100} for number, path in enumerate(paths)]
    marks = {"bbox": [40, 30, 60, 40], "segmentation": [[40, 30, 100, 30, 100, 70, 40, 70]], "keypoints": [70, 50, 2]}
    found = [{"image_id": number, "category_id": 7} | marks for number in range(6)]
    categories = [{"id": 7, "name": "i", "keypoints": ["middle"]}]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": found, "categories": categories}))
    return {"file_root": tmp_path / "images", "annotations_file": tmp_path / "a.json"}


def bounds(where):
    rows, columns = np.nonzero(where)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


def assert_boxes_are_on_their_blocks(rows):
    for frame in (np.asarray(cell.frames[0]) for row in rows for cell in row.cells):
        outline = (frame == colour_of(1)).all(axis=2)
        assert np.abs(bounds(outline) - bounds(frame.max(axis=2) > 60)).max() <= 2


def test_annotations_lie_on_their_object_at_every_stage(coco, rows_of):
    files, boxes, labels, masks, keypoints = fn.readers.coco(**coco, masks=True, keypoints=True)
    sample = {"image": fn.decoders.image(files), "boxes": boxes, "labels": labels, "masks": masks, "points": keypoints}
    sample = fn.flip(fn.crop(sample, crop=(80, 120), crop_pos_x=fn.random.uniform(range=(0, 1))), p=0.5)
    sample = fn.crop_mirror_normalize(fn.letterbox(sample, size=64), mean=MEAN, std=STD)
    rows = rows_of(pipeline_of(sample))
    assert len(rows) == 5
    assert_boxes_are_on_their_blocks(rows)
    for frame in (np.asarray(cell.frames[0]) for row in rows for cell in row.cells):
        left, top, right, bottom = bounds((frame == colour_of(1)).all(axis=2))
        dot = bounds((frame == (255, 255, 0)).all(axis=2)).reshape(2, 2).mean(axis=0)
        assert np.abs(dot - [(left + right) / 2, (top + bottom) / 2]).max() <= 2
        assert np.ptp(frame[bottom - 6, right - 6]) > 40  # the grey is tinted


def test_boxes_that_are_moved_apart_from_their_image_follow_it(coco, rows_of):
    files, boxes, labels = fn.readers.coco(**coco, ltrb=True, ratio=True)
    anchor, shape, boxes, labels = fn.random_bbox_crop(boxes, labels, scaling=[0.6, 0.9], allow_no_crop=False)
    images, mirror = fn.resize(fn.slice(fn.decoders.image(files), anchor, shape), size=99), fn.random.coin_flip()
    flipped = fn.bb_flip(boxes, horizontal=mirror)
    rows = rows_of(pipeline_of(fn.flip(images, horizontal=mirror), *fn.box_encoder(flipped, labels), batch_size=6))
    assert len(rows) == 4
    assert_boxes_are_on_their_blocks(rows)


def test_boxes_that_were_left_behind_are_shown_where_they_are(coco, rows_of):
    files, boxes, labels = fn.readers.coco(**coco)
    rows = rows_of(pipeline_of(fn.flip(fn.decoders.image(files)), boxes, labels))
    before, after = (bounds((pixels(row)[0] == colour_of(1)).all(axis=2)) for row in rows)
    assert np.array_equal(before, after)


def test_a_mask_of_classes_tints_its_image(tmp_path, rows_of):
    mask = np.zeros((60, 60), np.uint8)
    mask[:, :30] = 2
    write_files(tmp_path / "images", [encode(mask * 50, "PNG")], ".png")
    write_files(tmp_path / "masks", [encode(mask, "PNG")], ".png")
    pipeline = recipes.semantic_segmentation(tmp_path / "images", tmp_path / "masks", train=False, batch_size=1)
    for (shown,) in map(pixels, rows_of(pipeline)):
        assert np.allclose(shown[9, 9], 0.55 * 100 + 0.45 * np.array(colour_of(2)), atol=1) and not shown[9, -9].any()


def test_the_saved_sheet_has_every_tile(root, rows_of, tmp_path):
    pipeline = pipeline_of(*augmented(root)[2:])
    rows = rows_of(pipeline, path=tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        saved = sheet.tobytes()
    assert all(np.asarray(cell.frames[0])[50].tobytes() in saved for row in rows for cell in row.cells)


def test_mistakes_get_a_message(root, tmp_path):
    pipeline = pipeline_of(*augmented(root))
    for arguments, message in [
        ({"samples": 0}, "samples"),
        ({"samples": 99}, "room"),
        ({"path": tmp_path / "a"}, "png"),
    ]:
        with pytest.raises(PipelineError, match=message):
            pipeline.preview(**arguments)
    with pytest.raises(PipelineError, match="no pictures"):
        pipeline_of(*fn.readers.file(file_root=root)).preview()


class Page(html.parser.HTMLParser):
    def __init__(self, pipeline):
        super().__init__()
        self.tags, self.text = {}, ""
        self.feed(pipeline._repr_html_().encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, text):
        self.text += text


def test_a_notebook_shows_the_steps_and_the_sheet_and_builds_nothing(root):
    nodes = augmented(root)
    pipeline = pipeline_of(nodes[2])
    page = Page(pipeline)
    pipeline.set_outputs(nodes[2])  # which a built one refuses
    with Image.open(io.BytesIO(base64.b64decode(page.tags["img"]["src"].partition(",")[2]))) as shown:
        assert np.abs(np.int16(shown) - np.asarray(pipeline.preview())).mean() < 4
    assert pipeline.explain() in page.text


def test_a_notebook_shows_a_failure_as_text(tmp_path):
    (bad,) = write_files(tmp_path / "<script>\udcff", [b"junk"])
    page = Page(pipeline_of(fn.decoders.image(fn.readers.file(files=[bad])[0])))
    assert "<script>" in page.text and "script" not in page.tags and "cannot be decoded" in page.text
    assert "has no outputs" in Page(Pipeline(1)).text


def test_odd_names_can_be_drawn(tmp_path, rows_of):
    write_photos(tmp_path / ("é猫\n\x1b\udcff" * 12), 1, 20, 20)
    (row,) = rows_of(pipeline_of(fn.decoders.image(fn.readers.file(file_root=tmp_path)[0])))
    assert rows_of.headings[0][1].startswith("é猫") and pixels(row).shape == (1, SIDE, SIDE, 3)


def test_a_notebook_never_asks_an_external_source():
    inputs = queue.Queue()
    inputs.put([flat(1)])
    for source in ({"name": "x"}, {"source": inputs.get_nowait}):
        page = Page(pipeline_of(fn.flip(fn.external_source(**source))))
        assert "fn.flip" in page.text and "preview()" in page.text and "img" not in page.tags
    assert inputs.qsize() == 1


def test_every_detection_recipe_on_real_files(data, rows_of):
    images, folder = data / "coco/train2017", data / "coco/annotations"
    for recipe, name in [
        (recipes.ssd, "instances"),
        (recipes.instance_segmentation, "instances"),
        (recipes.pose, "person_keypoints"),
    ]:
        rows = rows_of(recipe(images, folder / f"{name}_train2017.json", batch_size=2, seed=0))
        assert len(rows) == 4 and rows[-1].remarks[-1] == "normalisation undone"
