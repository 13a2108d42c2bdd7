"""Which frames the readers and the decoder choose."""

import json
import pickle

import numpy as np
import pytest

from feedline import DataError, Pipeline, PipelineError, StateError, fn, types
from feedline.codecs.video import frames as video_frames
from feedline.sources import videos
from tests.fn.checkers import assert_same, first_batch, first_batches, given
from tests.helpers import encode, picture, pipeline_of, samples_of
from tests.videos import encoded, front_to_back, moving, written

TEN, THREE = encoded(moving(10)), encoded(moving(3, seed=1))
PIXELS = front_to_back(TEN)[0]


@pytest.fixture
def ten(tmp_path):
    return written(tmp_path / "ten.mp4", TEN)


def numbers_of(**arguments):
    *_, numbers = fn.readers.video(enable_frame_num="sequence", **arguments)
    return [clip.tolist() for clip in samples_of(pipeline_of(numbers))[0]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, [[0, 1, 2], [3, 4, 5], [6, 7, 8]]),
        ({"stride": 2}, [[0, 2, 4]]),
        ({"stride": 3, "step": 2}, [[0, 3, 6], [2, 5, 8]]),
        ({"step": 4, "pad_sequences": True}, [[0, 1, 2], [4, 5, 6], [8, 9, -1]]),
        ({"step": 8, "pad_mode": "edge"}, [[0, 1, 2], [8, 9, 9]]),
        ({"clips": 1, "stride": 2}, [[2, 4, 6]]),
        ({"clips": 3, "sequence_length": 4}, [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8, 9]]),
        ({"clips": "random", "stride": 5, "pad_mode": "wrap"}, [[0, 5, 0]]),
        ({"uniform_sample": True, "sequence_length": 4}, [[0, 3, 6, 9]]),
        ({"uniform_sample": True}, [[0, 5, 9]]),
        ({"stride": 2, "pad_mode": "reflect_101"}, [[0, 2, 4], [6, 8, 8]]),
        ({"fps": 10, "sequence_length": 2}, [[0, 2], [5, 7]]),
        ({"fps": 50, "step": 17}, [[0, 0, 1], [8, 9, 9]]),
    ],
)
def test_the_readers_clips(ten, arguments, expected):
    arguments = {"filenames": ten, "sequence_length": 3} | arguments
    assert numbers_of(**arguments) == expected
    with_blank = np.concatenate([PIXELS, PIXELS[:1] * 0])
    assert_same(samples_of(pipeline_of(fn.readers.video(**arguments)))[0], with_blank[expected])


def test_a_target_rate_evens_out_a_variable_one(tmp_path):
    path = written(tmp_path / "a.mkv", encoded(moving(6), container="matroska", times=[0, 1, 4, 5, 9, 10]))
    assert numbers_of(filenames=path, sequence_length=11, fps=25) == [[0, 1, 1, 1, 2, 3, 3, 3, 3, 4, 5]]


def test_random_clips_cover_every_start_and_repeat_by_seed(ten):
    def starts(**options):
        pipeline = pipeline_of(
            fn.readers.video(filenames=[ten] * 60, sequence_length=4, clips="random", enable_frame_num=True)[1],
            **options,
        )
        return [samples_of(pipeline)[0] for _ in range(2)]

    first, second = starts()
    assert set(first) == set(range(7))
    assert first != second
    assert starts(batch_size=7, num_threads=1) == [first, second] != starts(seed=1)


def test_a_short_video_is_a_bad_sample(ten, tmp_path):
    files = [ten, written(tmp_path / "short.mp4", THREE)]
    for clips in ("all", "random", 2):
        with pytest.raises(DataError, match=r"(?s)short.mp4.*: it has 3 frames, but a clip spans 5.*pad_mode"):
            numbers_of(filenames=files, sequence_length=5, clips=clips)


def test_class_folders_and_labels(tmp_path):
    files = [written(tmp_path / name, TEN) for name in ("run/a b.MP4", "walk/é.mov", "walk/z/100%d:x.mp4")]
    written(tmp_path / "walk/notes.txt", b"")
    pipeline = pipeline_of(*fn.readers.video(file_root=tmp_path, sequence_length=5), fn.sample.source())
    _, labels, names = samples_of(pipeline)
    assert (labels, pipeline.class_names, names[3]) == ([0, 0, 1, 1, 1, 1], ["run", "walk"], f"{files[1]}, clip 1")
    for labels, expected in (([7, 3, 5], [7, 3, 5]), ([], [0, 1, 2])):
        assert (
            samples_of(pipeline_of(*fn.readers.video(filenames=files, labels=labels, sequence_length=10)))[1]
            == expected
        )


@pytest.fixture
def opened(monkeypatch):
    files, index_of = [], videos.index_of
    monkeypatch.setattr(videos, "index_of", lambda track: files.append(track.file) or index_of(track))
    return files


def test_labels_are_whole_numbers(ten):
    with pytest.raises(TypeError, match=r"test_clips\.py"):
        fn.readers.video(filenames=ten, labels=[1.5], sequence_length=1)


def test_counts_are_kept_in_the_cache_folder_until_a_file_changes(ten, tmp_path, opened):
    files = [ten, written(tmp_path / "b.mp4", THREE), written(tmp_path / "bad.mp4", b""), tmp_path / "gone.mp4"]

    def count(length=1):
        opened.clear()
        clips = fn.readers.video(filenames=files, sequence_length=length)
        return len(pipeline_of(clips, batch_size=1, cache_dir=tmp_path / "cache")), len(opened)

    assert [count(), count(), count(3)] == [(15, 3), (15, 1), (6, 3)]
    files[1].write_bytes(TEN)
    assert count() == (22, 3)


def test_a_file_that_was_unreadable_when_it_was_counted_does_not_lose_clips_in_silence(tmp_path):
    path = written(tmp_path / "a.mp4", TEN[:100])
    pipeline = pipeline_of(fn.readers.video(filenames=path, sequence_length=2))
    assert len(pipeline) == 1
    path.write_bytes(TEN)
    with pytest.raises(DataError, match="has 5 clips, but was unreadable"):
        pipeline.run()


def test_indexes_are_kept_up_to_a_size(tmp_path, monkeypatch, opened):
    monkeypatch.setattr(videos, "_KEPT_BYTES", 2000)
    files = [written(tmp_path / f"{number}.mp4", TEN) for number in range(3)]
    assert len(pipeline_of(fn.readers.video(filenames=[files[0], *files * 2], sequence_length=10), batch_size=1)) == 7
    assert opened[:5] == [str(file) for file in (*files, *files[:2])]


def test_files_are_opened_only_when_their_turn_comes(ten, opened):
    pipeline = pipeline_of(fn.readers.video(filenames=[ten] * 8, sequence_length=2, clips="random"), num_threads=1)
    assert (len(pipeline), opened) == (2, [])
    samples_of(pipeline)
    assert len(opened) == 1


@pytest.mark.parametrize(
    ("bounds", "arguments", "expected"),
    [
        ("", {}, range(10)),
        ("0.12", {}, range(3, 10)),
        ("0.1 0.3", {}, range(3, 7)),
        ("0.1 0.3", {"file_list_include_preceding_frame": True}, range(2, 8)),
        ("0.08 0.2", {"file_list_include_preceding_frame": True}, range(2, 5)),
        ("0 -0.08", {}, range(8)),
        ("0.2 99", {}, range(5, 10)),
        ("2 5", {"file_list_frame_num": True}, range(2, 5)),
        ("-3", {"file_list_frame_num": True}, range(7, 10)),
    ],
)
def test_a_list_names_parts_of_videos(tmp_path, bounds, arguments, expected):
    written(tmp_path / "my café 2.mp4", TEN)
    listed = written(tmp_path / "list.txt", f"\ufeff\r\n my café 2.mp4\t4  {bounds} \r\n\r\n".encode())
    assert numbers_of(file_list=listed, sequence_length=1, **arguments) == [[number] for number in expected]
    assert set(samples_of(pipeline_of(fn.readers.video(file_list=listed, sequence_length=1, **arguments)[1]))[0]) == {4}


@pytest.mark.parametrize(
    ("line", "reason"),
    [("ten.mp4", "expected a name"), ("ten.mp4 1.5", "expected a name"), ("ten.mp4 0 5 6", "none of its 10 frames")],
)
def test_a_bad_line(ten, line, reason):
    with pytest.raises(DataError, match=reason):
        numbers_of(file_list=written(ten.with_name("list.txt"), line.encode()), sequence_length=1)


def test_rocals_lists(data):
    frames = numbers_of(
        file_list=data / "video/rocal/test_frame/test_frame_num.txt", sequence_length=10, file_list_frame_num=True
    )
    assert [clip[0] for clip in frames] == [0, 27, 37, 70, 80]
    times = numbers_of(file_list=data / "video/rocal/test_timestamps/test_timestamps.txt", sequence_length=15)
    assert [clip[0] for clip in times] == [25, *range(63, 236, 15)]


def test_types_and_layouts(ten):
    def read(**arguments):
        return first_batch(fn.readers.video(filenames=ten, sequence_length=10, **arguments))

    assert_same(read(output_layout="FCHW"), [PIXELS.transpose(0, 3, 1, 2)])
    assert_same(read(output_layout="CFHW", dtype=types.FLOAT), [np.float32(PIXELS.transpose(3, 0, 1, 2))])
    assert_same(read(dtype=types.FLOAT, normalized=True), [np.float32(PIXELS / 255)], 1e-6)


@pytest.mark.parametrize(
    "arguments",
    [{"sequence_length": 0}, {"sequence_length": 10**6}, {"clips": "some"}, {"clips": 0}, {"clips": 2, "step": 1},
     {"pad_mode": "zeros"}, {"labels": [1, 2]}, {"uniform_sample": True, "stride": 2}, {"normalized": True}, {"fps": 0},
     {"output_layout": "HWC"}, {"fill_value": 256}, {"filenames": None}, {"file_root": "s3://bucket/videos"},
     {"stride": 2**70}],
)  # fmt: skip
def test_mistakes_fail_at_the_users_line(ten, arguments):
    with pytest.raises(PipelineError, match=r"test_clips\.py"):
        fn.readers.video(**{"filenames": ten, "sequence_length": 2} | arguments)


def training(root, length=3, **options):
    clips, labels = fn.readers.video(
        filenames=[root] * 9, labels=[], sequence_length=length, clips="random", random_shuffle=True
    )
    clips = fn.random_resized_crop(clips, size=16)
    return pipeline_of(
        fn.crop_mirror_normalize(clips, mirror=fn.random.coin_flip(), output_layout="CFHW"), labels, **options
    )


def test_it_is_one_pass_and_resumes_and_can_be_stored(ten):
    expected = samples_of(training(ten))[0]
    assert "pass   readers.video → random_resized_crop → crop_mirror_normalize" in training(ten).explain()
    assert_same(samples_of(training(ten, fuse=False, batch_size=2))[0], expected)
    for copy in (Pipeline.deserialize(training(ten).serialize()), pickle.loads(pickle.dumps(training(ten)))):
        assert_same(samples_of(copy)[0], expected)
    first, second = training(ten), training(ten, batch_size=3)
    first.run()
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert_same(samples_of(second)[0], expected[4:])
    with pytest.raises(StateError):
        training(ten, length=4).load_state_dict(first.state_dict())


def test_the_cache_of_decoded_pictures_keeps_frames(ten, monkeypatch):
    pipeline = pipeline_of(
        fn.flip(fn.readers.video(filenames=ten, sequence_length=5)), cache="decoded", prefetch_queue_depth=0
    )
    assert_same(np.concatenate(samples_of(pipeline)[0]), PIXELS[:, :, ::-1])
    with monkeypatch.context() as patch:
        patch.delattr(video_frames, "frames_at")
        assert_same(np.concatenate(samples_of(pipeline)[0]), PIXELS[:, :, ::-1])
    other = encoded(moving(10, seed=3))
    ten.write_bytes(other)
    assert_same(np.concatenate(samples_of(pipeline)[0]), front_to_back(other)[0][:, :, ::-1])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, range(10)),
        ({"start_frame": 3, "stride": 3}, [3, 6, 9]),
        ({"start_frame": 1, "end_frame": 5, "stride": 2}, [1, 3]),
        ({"start_frame": 8, "end_frame": 12}, [8, 9, -1, -1]),
        ({"frames": [9, 0, 12, 0]}, [9, 0, -1, 0]),
        ({"fps": 5}, [0, 5]),
        ({"start_frame": 8, "end_frame": 10**9, "pad_mode": "none"}, [8, 9]),
        # These five are what DALI 2.4 gives.
        ({"frames": [8, 11, 12, 1], "pad_mode": "edge"}, [8, 9, 9, 1]),
        ({"frames": [8, 11, 12, 1], "pad_mode": "reflect_1001"}, [8, 8, 7, 1]),
        ({"frames": [8, 11, 12, 1], "pad_mode": "reflect_101"}, [8, 7, 6, 1]),
        ({"start_frame": 7, "sequence_length": 6, "pad_mode": "reflect_101"}, [7, 8, 9, 8, 7, 6]),
        ({"start_frame": 5, "stride": 2, "sequence_length": 6, "pad_mode": "reflect_1001"}, [5, 7, 9, 8, 6, 4]),
        *[
            ({"start_frame": 7, "sequence_length": 5, "pad_mode": mode}, [7, 8, 9, *rest])
            for mode, rest in {
                "none": [],
                "constant": [-1, -1],
                "repeat": [9, 9],
                "symmetric": [9, 8],
                "reflect_101": [8, 7],
                "wrap": [0, 1],
            }.items()
        ],
    ],
)
def test_the_decoders_clips(arguments, expected):
    outputs = fn.decoders.video(
        fn.external_source(name="file"),
        fill_value=[1, 2, 3],
        enable_frame_num="sequence",
        enable_timestamps=True,
        **arguments,
    )
    (clip,), (numbers,), (times,) = pipeline_of(*outputs).run(file=[TEN])
    assert list(numbers) == list(expected)
    np.testing.assert_allclose(times, [number / 25 if number >= 0 else -1 for number in expected])
    assert_same(clip, np.concatenate([PIXELS, np.full_like(PIXELS[:1], [1, 2, 3])])[expected])


def test_the_decoder_takes_videos_of_several_lengths_and_draws_starts():
    files = given([np.frombuffer(contents, np.uint8) for contents in (TEN, THREE)])
    whole, starts = first_batches(
        fn.flip(fn.decoders.video(files)),
        fn.decoders.video(files, start_frame="random", sequence_length=3, enable_frame_num=True)[1],
        count=100,
    )
    assert_same(whole[:2], [front_to_back(contents)[0][:, :, ::-1] for contents in (TEN, THREE)])
    assert (set(starts[::2]), set(starts[1::2])) == (set(range(8)), {0})


@pytest.mark.parametrize(
    "arguments", [{"start_frame": 10}, {"start_frame": 5, "end_frame": 5}, {"frames": [10], "pad_mode": "none"}]
)
def test_frames_that_are_not_there(arguments):
    with pytest.raises(DataError, match="frame"):
        first_batch(fn.decoders.video(given([np.frombuffer(TEN, np.uint8)]), **arguments))


@pytest.fixture
def folders(tmp_path):
    for stream, count in enumerate([11, 5]):
        for number in range(count):
            written(
                tmp_path / "frames" / f"{stream}/take/frame{number}.PNG",
                encode(picture(9, 12, 100 * stream + number), "PNG"),
            )
    return tmp_path / "frames"


def test_folders_of_frames(folders):
    clips, labels = samples_of(
        pipeline_of(*fn.readers.sequence(file_root=folders, sequence_length=3, stride=2, step=3, enable_labels=True))
    )
    assert_same(clips, [[picture(9, 12, start + 2 * at) for at in range(3)] for start in (0, 3, 6, 100)])
    assert labels == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("contents", "length", "reason"),
    [
        (b"no picture", 5, "cannot be decoded"),
        (encode(picture(9, 13), "PNG"), 5, "frames differ in size"),
        (None, 6, "has 5 frames, but a sequence spans 6"),
    ],
)
def test_a_bad_sequence_fails_alone(folders, contents, length, reason):
    if contents:
        written(folders / "1/take/frame2.PNG", contents)
    pipeline = pipeline_of(fn.readers.sequence(file_root=folders, sequence_length=length, step=5), on_error="skip")
    assert_same([clip[0] for clip in samples_of(pipeline)[0]], [picture(9, 12, 0), picture(9, 12, 5)])
    (error,) = pipeline.errors
    assert reason in str(error)
    assert "1/take/frame0.PNG" in error.source
