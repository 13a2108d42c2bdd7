"""The COCO and segmentation readers."""

import codecs
import json

import numpy as np
import pytest
from PIL import Image

from feedline import DataError, PipelineError, StateError, fn, samplers
from tests.helpers import encode, picture, pipeline_of, samples_of
from tests.sources.writers import write

HEIGHT, WIDTH = 8, 10
CATEGORIES = [{"id": 7, "name": "person", "keypoints": ["nose", "left_eye", "right_eye"]}, {"id": 3, "name": "cat"}]


def instance(image_id=1, category_id=7, bbox=(2, 1, 4, 3), **rest):
    return {"image_id": image_id, "category_id": category_id, "bbox": bbox, **rest}


def rectangle(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def filled(left, top, right, bottom):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[top:bottom, left:right] = 1
    return mask


def listed(samples):
    return [sample.tolist() for sample in samples]


def oriented(pixels, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(pixels, exif=exif)


def as_stored(path):
    with Image.open(path) as image:
        return np.asarray(image)


@pytest.fixture
def coco(tmp_path):
    """Writes a data set whose `sizes` are by image id, and gives its reader."""

    def make(annotations, sizes=None, edit=lambda text: text):
        images = []
        for number, (height, width) in (sizes or {1: (HEIGHT, WIDTH)}).items():
            write(tmp_path / f"{number}.jpg", encode(picture(height, width)))
            images.append({"id": number, "file_name": f"{number}.jpg", "height": height, "width": width})
        text = json.dumps({"images": images, "annotations": annotations, "categories": CATEGORIES}, indent=1)
        path = write(tmp_path / "coco.json", edit(text.encode()))
        return lambda **options: fn.readers.coco(file_root=tmp_path, annotations_file=path, **options)

    return make


def annotations_of(outputs, **options):
    return samples_of(pipeline_of(*outputs[1:], **options))


class TestBoxes:
    @pytest.fixture
    def read(self, coco):
        found = [instance(9, 3), instance(2, 7, (0, 0, 5, 8)), instance(9, 7, iscrowd=1), instance(5, 3, (1, 1, 0, 4))]
        return coco(found, dict.fromkeys([9, 5, 2], (HEIGHT, WIDTH)))

    @pytest.mark.parametrize(
        ("ltrb", "ratio", "expected"),
        [
            (False, False, [2, 1, 4, 3]),
            (True, False, [2, 1, 6, 4]),
            (False, True, [0.2, 0.125, 0.4, 0.375]),
            (True, True, [0.2, 0.125, 0.6, 0.5]),
        ],
    )
    def test_formats(self, coco, ltrb, ratio, expected):
        (boxes,), (labels,) = annotations_of(coco([instance()])(ltrb=ltrb, ratio=ratio))
        assert (boxes.dtype, labels.dtype) == (np.float32, np.int64)
        np.testing.assert_allclose(boxes, [expected], rtol=1e-6)

    def test_images_come_by_id_with_their_own_instances(self, read):
        boxes, labels, crowds, ids = annotations_of(read(crowd=True, image_ids=True))
        assert ids == [2, 5, 9] and [each.shape for each in boxes] == [(1, 4), (0, 4), (2, 4)]
        assert listed(labels) == [[1], [], [2, 1]] and listed(crowds) == [[False], [], [False, True]]

    @pytest.mark.parametrize(
        ("options", "ids", "labels"),
        [
            ({"skip_empty": True}, [2, 9], [[1], [2, 1]]),
            ({"size_threshold": 0}, [2, 5, 9], [[1], [2], [2, 1]]),
            ({"size_threshold": 3.5, "skip_empty": True}, [2], [[1]]),
            ({"include_iscrowd": False}, [2, 5, 9], [[1], [], [2]]),
            ({"avoid_class_remapping": True}, [2, 5, 9], [[7], [], [3, 7]]),
            ({"images": ["9.jpg", "2.jpg"]}, [9, 2], [[2, 1], [1]]),
            ({"per_instance": True}, [2, 9, 9], [[1], [2], [1]]),
        ],
    )
    def test_choices(self, read, options, ids, labels):
        _, found_labels, found_ids = annotations_of(read(image_ids=True, **options))
        assert (found_ids, listed(found_labels)) == (ids, labels)

    def test_class_names_go_by_label(self, read):
        assert pipeline_of(*read()).class_names == ["background", "person", "cat"]
        names = pipeline_of(*read(avoid_class_remapping=True)).class_names
        assert (names[3], names[7], len(names)) == ("cat", "person", 8)
        assert pipeline_of(*read()).categories == dict(enumerate(CATEGORIES, 1))

    def test_a_state_is_refused_once_a_box_has_changed(self, coco):
        state = pipeline_of(*coco([instance()])()).state_dict()
        with pytest.raises(StateError, match="different data set"):
            pipeline_of(*coco([instance(bbox=(2, 1, 4, 4))])()).load_state_dict(state)


class TestMasks:
    def masks(self, coco, *segmentations):
        return annotations_of(coco([instance(segmentation=each) for each in segmentations])(masks=True))[2][0]

    def test_polygons(self, coco):
        parts = [rectangle(0, 0, 3, 3), rectangle(2, 2, 5, 4)]
        masks = self.masks(coco, [rectangle(2, 1, 6, 4)], parts, [rectangle(7, -5, 30, 30)], [], [[1, 1, 5, 5]])
        both, nothing = filled(0, 0, 3, 3) | filled(2, 2, 5, 4), filled(0, 0, 0, 0)
        assert masks.dtype == np.uint8
        np.testing.assert_array_equal(masks, [filled(2, 1, 6, 4), both, filled(7, 0, 10, 8), nothing, nothing])

    @pytest.mark.parametrize("counts", [[17, 3, 5, 3, 5, 3, 5, 3, 36], "a03500000o0"])
    def test_run_lengths_go_down_the_columns(self, coco, counts):
        np.testing.assert_array_equal(self.masks(coco, {"size": [8, 10], "counts": counts}), [filled(2, 1, 6, 4)])

    def test_an_image_without_instances(self, coco):
        assert self.masks(coco).shape == (0, HEIGHT, WIDTH)

    def test_the_higher_label_shows(self, coco):
        cat, person = [rectangle(0, 0, 3, 3)], [rectangle(2, 2, 5, 4)]
        read = coco([instance(1, 3, segmentation=cat), instance(1, 7, segmentation=person)])
        (mask,) = annotations_of(read(pixelwise_masks=True))[2]
        np.testing.assert_array_equal(mask[..., 0], np.maximum(2 * filled(0, 0, 3, 3), filled(2, 2, 5, 4)))

    def test_polygons_as_vertices(self, coco):
        parts, runs = [rectangle(0, 0, 5, 4), [0, 0, 10, 0, 10, 8]], {"size": [8, 10], "counts": [80]}
        read = coco([instance(segmentation=runs), instance(segmentation=parts)])
        (table,), (vertices,) = annotations_of(read(polygon_masks=True, ratio=True))[2:]
        assert table.tolist() == [[1, 0, 4], [1, 4, 7]]
        assert vertices.tolist() == [[0, 0], [0.5, 0], [0.5, 0.5], [0, 0.5], [0, 0], [1, 0], [1, 1]]

    @pytest.mark.parametrize(
        ("segmentation", "reason"),
        [
            (None, "is missing"),
            ([[1, 2, 3]], "not a list of x, y pairs"),
            ([rectangle(0, 0, 1e9, 4)], "far outside"),
            ({"size": [10, 8], "counts": [80]}, "its size is"),
            ({"size": [8, 10], "counts": [79]}, "do not add up"),
            ({"size": [8, 10], "counts": [90, -10]}, "do not add up"),
        ],
    )
    def test_a_bad_one_names_its_image_and_can_be_skipped(self, coco, segmentation, reason):
        found = [instance(1, segmentation=[]), instance(2, segmentation=segmentation)]
        read = coco(found, dict.fromkeys([1, 2], (HEIGHT, WIDTH)))
        with pytest.raises(DataError, match=rf"2\.jpg.*{reason}"):
            annotations_of(read(masks=True))
        assert annotations_of(read(masks=True, image_ids=True), on_error="skip")[3] == [1]


class TestKeypoints:
    @pytest.fixture
    def read(self, coco):
        return coco([instance(keypoints=[5, 4, 2, 2, 1, 1, 0, 0, 0]), instance(1, 3), instance(keypoints=[0] * 9)])

    def test_values(self, read):
        (points,) = annotations_of(read(keypoints=True))[2]
        assert points.shape == (3, 3, 3) and not points[1:].any()
        assert points[0].tolist() == [[5, 4, 2], [2, 1, 1], [0, 0, 0]]
        assert annotations_of(read(keypoints=True, ratio=True))[2][0][0, 0].tolist() == [0.5, 0.5, 2]

    def test_only_labelled_instances_are_samples(self, read):
        assert [each.shape for each in annotations_of(read(keypoints=True, per_instance=True))[2]] == [(1, 3, 3)]

    def test_a_mirror_swaps_them_by_name(self, read):
        files, _, _, points = read(keypoints=True)
        mirrored = fn.flip({"image": fn.decoders.image(files), "keypoints": points})["keypoints"]
        assert samples_of(pipeline_of(mirrored))[0][0][0].tolist() == [[5, 4, 2], [0, 0, 0], [8, 1, 1]]

    @pytest.mark.parametrize("per_instance", [False, True])
    @pytest.mark.parametrize("points", [[1, 2, 2, 4], [1] * 12, 5, {"nose": 1}])
    def test_bad_ones(self, coco, points, per_instance):
        with pytest.raises(DataError, match=r"1\.jpg.*triples"):
            annotations_of(coco([instance(keypoints=points)])(keypoints=True, per_instance=per_instance))


class TestAnnotationFiles:
    def test_a_byte_order_mark_and_crlf(self, coco):
        found = [instance(segmentation=[rectangle(2, 1, 6, 4)])]
        read = coco(found, edit=lambda text: codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"))
        boxes, _, masks = annotations_of(read(masks=True))
        assert listed(boxes) == [[[2, 1, 4, 3]]] and listed(masks) == [[filled(2, 1, 6, 4).tolist()]]

    @pytest.mark.parametrize(
        ("edit", "reason"),
        [
            (lambda text: b"", "not COCO annotations"),
            (lambda text: text[:-20], "not COCO annotations"),
            (lambda text: b"[]", "not COCO annotations"),
            (lambda text: text.decode().encode("utf-16"), "UTF-8"),
            (lambda text: text.replace(b'"bbox"', b'"box"'), "bbox"),
            (lambda text: text.replace(b'"image_id": 1', b'"image_id": 4'), "image 4, which it does not list"),
            (lambda text: text.replace(b'"category_id": 7', b'"category_id": 4'), "category 4, which it does not list"),
            (lambda text: text.replace(b'"id": 3', b'"id": 7'), "id 7 to more than one category"),
        ],
    )
    def test_a_bad_file_is_named(self, coco, edit, reason):
        with pytest.raises(DataError, match=rf"coco\.json.*{reason}"):
            annotations_of(coco([instance()], edit=edit)())

    def test_ids_that_are_text(self, coco):
        read = coco([instance("b")], dict.fromkeys("ba", (HEIGHT, WIDTH)))
        assert listed(annotations_of(read())[1]) == [[1], []]
        with pytest.raises(DataError, match="not whole numbers"):
            annotations_of(read(image_ids=True))

    def test_category_ids_that_are_numbers_in_quotes(self, coco):
        read = coco([instance()], edit=lambda text: text.replace(b": 7", b': "7"'))
        assert listed(annotations_of(read(avoid_class_remapping=True))[1]) == [[7]]

    def test_choices_that_leave_nothing(self, coco):
        with pytest.raises(DataError, match="no samples"):
            annotations_of(coco([])(skip_empty=True))
        with pytest.raises(DataError, match=r"no image named 4\.jpg"):
            annotations_of(coco([])(images=["4.jpg"]))


@pytest.mark.parametrize("stated_by", ["annotations", "mask"])
class TestOrientation:
    @pytest.fixture
    def decode(self, coco, tmp_path, stated_by):
        """Gives the pipeline of a 16×24 JPEG, and its pixels as stored."""

        def make(orientation, stated):
            if stated_by == "mask":
                write(tmp_path / "masks/1.png", encode(np.zeros(stated, np.uint8), "PNG"))
                path = write(tmp_path / "images/1.jpg", oriented(picture(16, 24), orientation))
                files = fn.readers.segmentation(tmp_path / "images", tmp_path / "masks")[0]
            else:
                files = coco([instance()], {1: stated})()[0]
                path = write(tmp_path / "1.jpg", oriented(picture(16, 24), orientation))
            return pipeline_of(fn.decoders.image(files)), as_stored(path)

        return make

    @pytest.mark.parametrize(("stated", "turns"), [((24, 16), -1), ((16, 24), 0)])
    def test_the_one_that_agrees_is_used(self, decode, stated, turns, caplog):
        pipeline, stored = decode(6, stated)
        np.testing.assert_array_equal(samples_of(pipeline)[0][0], np.rot90(stored, turns))
        assert not caplog.records

    def test_if_both_agree_it_is_upright_with_one_warning(self, decode, caplog):
        pipeline, stored = decode(3, (16, 24))
        for _ in range(3):
            np.testing.assert_array_equal(samples_of(pipeline)[0][0], np.rot90(stored, 2))
        assert [record.args for record in caplog.records] == [(1,)] and "EXIF" in caplog.text

    def test_if_neither_agrees_it_is_an_error(self, decode):
        with pytest.raises(DataError, match=r"1\.jpg.*24×16.*20×16"):
            samples_of(decode(6, (16, 20))[0])


class TestSegmentation:
    @pytest.fixture
    def roots(self, tmp_path):
        for number, stem in enumerate(["a/one", "b/one", "two.b"]):
            write(tmp_path / f"images/{stem}_rgb.png", encode(np.full((4, 6, 3), number, np.uint8), "PNG"))
            mask = Image.new("P", (6, 4), number)
            mask.putpalette(list(range(255, -1, -1)) * 3)
            mask.save(write(tmp_path / f"masks/{stem}_ids.png"))
        return tmp_path / "images", tmp_path / "masks"

    def read(self, roots, **options):
        files, masks = fn.readers.segmentation(*roots, **{"image_suffix": "_rgb", "mask_suffix": "_ids"} | options)
        images, masks = samples_of(pipeline_of(fn.decoders.image(files), fn.decoders.mask(masks)))
        assert all(mask.shape == (4, 6, 1) and (image == mask).all() for image, mask in zip(images, masks, strict=True))
        return [mask[0, 0, 0] for mask in masks]

    def test_files_pair_by_path_and_masks_give_indices(self, roots):
        write(roots[1] / "a/one_colour.png", b"without the suffix, so not a mask")
        assert sorted(self.read(roots)) == [0, 1, 2]

    def test_every_file_needs_its_partner_unless_they_are_listed(self, roots, tmp_path):
        (roots[1] / "b/one_ids.png").unlink()
        with pytest.raises(DataError, match="masks has no file for 1 of the 3 samples, such as b/one"):
            self.read(roots)
        assert self.read(roots, file_list=write(tmp_path / "list", codecs.BOM_UTF8, b"two.b\r\na/one\r\n")) == [2, 0]

    def test_two_files_of_one_stem(self, roots):
        write(roots[0] / "a/one_rgb.jpg", encode(picture(4, 6)))
        with pytest.raises(DataError, match="has both"):
            self.read(roots)


class TestGrouping:
    GROUPS = np.array([0, 1, 1, 2] * 6 + [0, 2, 2])  # of 7, 12 and 8

    def pipeline(self, batch_size=4, sampler=None, **order):
        sampler = sampler or samplers.Grouped(self.GROUPS, 4)
        numbers, _ = fn.readers.arrays(np.arange(27), self.GROUPS, sampler=sampler, **order)
        return pipeline_of(numbers, batch_size=batch_size)

    def epoch(self, pipeline):
        return [numbers.tolist() for (numbers,) in pipeline]

    @pytest.mark.parametrize("shuffle", [False, True])
    def test_whole_batches_are_of_one_group(self, shuffle):
        pipeline = self.pipeline(random_shuffle=shuffle)
        first, second = self.epoch(pipeline), self.epoch(pipeline)
        assert (first != second) == shuffle
        for batches in (first, second):
            assert sorted(np.concatenate(batches)) == list(range(27))
            assert all(len(set(self.GROUPS[batch])) == 1 for batch in batches[:6])

    def test_shards_split_each_batch(self):
        whole = self.epoch(self.pipeline(random_shuffle=True))
        shards = [self.epoch(self.pipeline(2, random_shuffle=True, shard_id=shard, num_shards=2)) for shard in (0, 1)]
        assert [sorted(one + other) for one, other in zip(*shards, strict=True)] == [*map(sorted, whole)]

    def test_resuming(self):
        pipeline, restored = self.pipeline(random_shuffle=True), self.pipeline(random_shuffle=True)
        pipeline.run()
        restored.load_state_dict(pipeline.state_dict())
        assert self.epoch(restored) == self.epoch(self.pipeline(random_shuffle=True))[1:]

    @pytest.mark.parametrize(("groups", "batch_size"), [([0, 1], 4), (GROUPS, 0), (GROUPS, True)])
    def test_wrong_arguments(self, groups, batch_size):
        with pytest.raises(PipelineError, match="a group for each of the 27 samples"):
            self.epoch(self.pipeline(sampler=samplers.Grouped(groups, batch_size)))

    def test_by_aspect_ratio(self, coco):
        read = coco([], {number: (8, 10) if number % 2 else (10, 8) for number in range(16)})
        batches = self.epoch(pipeline_of(read(image_ids=True, aspect_ratio_grouping=4, random_shuffle=True)[3]))
        assert sorted(np.concatenate(batches)) == list(range(16))
        assert all(len({number % 2 for number in batch}) == 1 for batch in batches)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"nose"', b"[]", "not a list of names"),
        (b'"id": 3', b'"id": 99999999999999999999', "not COCO annotations"),
        (b'"1.jpg"', b'""', "cannot be a file's name"),
    ],
)
def test_odd_values_are_errors_that_name_the_file(coco, old, new, message):
    with pytest.raises(DataError, match=rf"coco\.json.*{message}"):
        coco([instance()], edit=lambda text: text.replace(old, new))(keypoints=True)


def test_a_box_that_is_not_finite_is_a_bad_sample(coco):
    with pytest.raises(DataError, match=r"1\.jpg: one of its boxes"):
        pipeline_of(*coco([instance(bbox=["nan", 1, 2, 2])])()).run()
