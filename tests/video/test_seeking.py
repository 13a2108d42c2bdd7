"""Each frame is the one that a decode from front to back gives."""

import functools
import io

import av
import numpy as np
import pytest

from feedline import DataError, fn, types
from feedline.codecs.video import seeking
from feedline.sources.videos import video_in
from tests.fn.checkers import applied, assert_same, first_batch, first_batches, given
from tests.helpers import pipeline_of, samples_of
from tests.videos import encoded, front_to_back, moving, remuxed, with_edits, written

FRAMES = moving(100)
QUIET = "log-level=none:"


def starting_late(packets):
    """The muxer hides what lies before time 0 behind an edit list."""
    shift = 7 * packets[0].duration
    for packet in packets:
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
    return packets


def without_reordering(packets):
    for packet in packets:
        packet.pts = packet.dts = packet.dts + 4 * packet.duration
    return packets


def h264(container="mp4", params="", **options):
    return encoded(FRAMES, "libx264", container, x264_params="keyint=20:scenecut=0:b-adapt=0:" + params, **options)


def hevc(params=""):
    return encoded(
        moving(100, 64, 64),
        "libx265",
        x265_params=f"{QUIET}keyint=20:b-adapt=0:pools=none:{params}",
        preset="ultrafast",
    )


SOUGHT = {
    "B-frames": h264,
    "open groups": lambda: h264(params="open-gop=1:keyint=18"),
    "gradual refresh": lambda: h264(params="intra-refresh=1:bframes=0"),
    "edit list": lambda: remuxed(h264(), starting_late),
    "several edits": lambda: with_edits(h264(params="open-gop=1:keyint=18"), (50, 20), (None, 4), (3, 30)),
    "variable rate": lambda: h264(times=np.cumsum(np.random.default_rng(0).integers(1, 6, 100))),
    "fragmented": lambda: h264(muxing={"movflags": "frag_keyframe+empty_moov"}),
    "matroska": lambda: h264("matroska"),
    "transport stream": lambda: h264("mpegts"),
    "flv": lambda: h264("flv"),
    "4:2:2": lambda: h264(pixels="yuv422p"),
    "4:4:4": lambda: h264(pixels="yuv444p"),
    "10 bits": lambda: h264(pixels="yuv420p10le"),
    "interlaced": lambda: h264(params="interlaced=1"),
    "hevc": hevc,
    "hevc in temporal layers": lambda: hevc("temporal-layers=3"),
    "vp9": lambda: encoded(FRAMES, "libvpx-vp9", "webm", g=20, speed=8),
    "vp9 of odd size": lambda: encoded(moving(50, 45, 71), "libvpx-vp9", "webm", g=20, speed=8),
    "mpeg4 in avi": lambda: encoded(FRAMES, "mpeg4", "avi", g=12),
    "mpeg4 with B-frames": lambda: encoded(FRAMES, "mpeg4", g=12, bf=2, qmax=2),
    "mpeg2": lambda: encoded(FRAMES, "mpeg2video", "mpegts", g=12, bf=2),
    "motion jpeg": lambda: encoded(FRAMES, "mjpeg", "avi", pixels="yuvj420p"),
}
COUNTED = {
    "h264 in avi": lambda: h264("avi"),
    "B-frames in avi": lambda: encoded(FRAMES, "mpeg4", "avi", g=12, bf=2),
    "bare h264": lambda: h264("h264"),
    "times that ignore the reordering": lambda: remuxed(h264(), without_reordering),
    "cut in an open group": lambda: remuxed(h264(params="open-gop=1:keyint=18"), from_second_key, "matroska"),
    "program stream": lambda: encoded(FRAMES, "mpeg2video", "mpeg", g=12, bf=2),
    "vp8": lambda: encoded(FRAMES, "libvpx", "webm", g=20),
    "gif": lambda: encoded(FRAMES[:30], "gif", "gif", pixels="rgb8"),
}


def from_second_key(packets):
    return packets[[place for place, packet in enumerate(packets) if packet.is_keyframe][1] :]


@functools.cache
def sample(kind):
    return (SOUGHT | COUNTED)[kind]()


def check_random_clips(path, **arguments):
    expected, times = front_to_back(path, **arguments)
    for length, stride, count in [(1, 1, 12), (min(8, len(expected)), 1, 4), (2, max(len(expected) * 2 // 3, 1), 2)]:
        outputs = fn.readers.video(
            filenames=[path] * count, sequence_length=length, stride=stride, clips="random",
            enable_frame_num="sequence", enable_timestamps=True, **arguments,
        )  # fmt: skip
        for clip, numbers, seconds in zip(*samples_of(pipeline_of(*outputs, batch_size=1, seed=length)), strict=True):
            assert list(numbers) == list(range(numbers[0], numbers[0] + length * stride, stride))
            np.testing.assert_array_equal(clip, expected[numbers])
            if times is not None and (np.diff(times) > 0).all():
                np.testing.assert_allclose(seconds, times[numbers], atol=1e-6)
    assert len(pipeline_of(fn.readers.video(filenames=path, sequence_length=1, **arguments), batch_size=1)) == len(
        expected
    )


def test_real_files(data):
    paths = sorted(path for path in (data / "video").rglob("*") if path.suffix in (".mp4", ".mov", ".mkv"))
    assert len(paths) >= 20
    for path in paths:
        check_random_clips(path)
    check_random_clips(data / "video/torchcodec/nasa_13013.mp4", track=1)


@pytest.mark.parametrize("kind", SOUGHT | COUNTED)
def test_every_frame_on_its_own(kind, tmp_path):
    expected, _ = front_to_back(sample(kind))
    clips = fn.readers.video(filenames=written(tmp_path / "a.bin", sample(kind)), sequence_length=1)
    assert_same(samples_of(pipeline_of(clips, batch_size=1, prefetch_queue_depth=0))[0], expected[:, np.newaxis])
    assert (video_in(sample(kind), 0).table.frames is not None) == (kind in SOUGHT)


@pytest.mark.parametrize("kind", SOUGHT | COUNTED)
def test_random_clips(kind, tmp_path):
    check_random_clips(written(tmp_path / "a.bin", sample(kind)))


@pytest.mark.parametrize("kind", SOUGHT | COUNTED)
def test_frames_in_any_order_from_bytes(kind):
    expected, _ = front_to_back(sample(kind))
    lists = np.random.default_rng(0).integers(0, len(expected), (6, 5))
    clips = fn.decoders.video(given([np.frombuffer(sample(kind), np.uint8)]), frames=given(lists, fixed=True))
    assert_same(first_batch(clips, len(lists)), expected[lists])


@pytest.mark.parametrize("kind", ["B-frames", "4:2:2", "4:4:4", "10 bits", "vp9 of odd size", "motion jpeg"])
def test_a_window_has_the_pixels_that_it_has_in_the_whole_frame(kind):
    expected, _ = front_to_back(sample(kind))
    corners = np.random.default_rng(0).integers(0, 40, (40, 2))
    clips = fn.decoders.video(given([np.frombuffer(sample(kind), np.uint8)]), frames=[3])
    made = first_batch(fn.slice(clips, start=given(corners, fixed=True), shape=[23, 5]), len(corners))
    assert_same(made, [expected[3:4, y : y + 5, x : x + 23] for x, y in corners])


def test_it_decodes_from_the_nearest_key_frame_and_skips_what_nothing_refers_to(monkeypatch):
    decoded = []
    monkeypatch.setattr(seeking, "check_frame", decoded.append)
    first_batch(
        fn.decoders.video(given([np.frombuffer(sample("B-frames"), np.uint8)]), frames=[76]), prefetch_queue_depth=0
    )
    assert 5 <= len(decoded) <= 9  # of the 17 from frame 60


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_display_matrix_is_applied(degrees, mirrored):
    contents = encoded(FRAMES[:3], prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored))
    stored, file = front_to_back(encoded(FRAMES[:3]))[0], given([np.frombuffer(contents, np.uint8)])
    upright = np.rot90(stored, degrees // 90, (1, 2))[:, :, :: -1 if mirrored else 1]
    part = fn.slice(fn.decoders.video(file), start=[35, 3], shape=[9, 8])
    made = first_batches(fn.decoders.video(file), part, fn.decoders.video(file, adjust_orientation=False))
    assert_same([clips[0] for clips in made], [upright, upright[:, 3:11, 35:44], stored])


@pytest.mark.parametrize(("space", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)])
@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("codec", ["libx264", "libvpx-vp9"])
def test_colours_follow_the_stated_matrix_and_range(space, red, blue, is_full, codec, tmp_path):
    colour = np.array([200, 60, 30])
    luma = colour @ [red, 1 - red - blue, blue]
    chroma = np.array([(colour[2] - luma) / (1 - blue), (colour[0] - luma) / (1 - red)]) / 2
    levels = [luma, *(128 + chroma)] if is_full else [16 + luma * 219 / 255, *(128 + chroma * 224 / 255)]
    planes = np.repeat(np.rint(levels), [32 * 32, 16 * 16, 16 * 16]).astype(np.uint8).reshape(48, 32)
    with av.open(tmp_path / "a.mkv", "w") as file:
        stream, frame = file.add_stream(codec, 25, {"crf": "1"}), av.VideoFrame.from_ndarray(planes, "yuv420p")
        stream.cctx.width = stream.cctx.height = 32
        stream.codec_context.colorspace = frame.colorspace = space
        stream.codec_context.color_range = frame.color_range = 1 + is_full
        file.mux(stream.encode(frame) + stream.encode(None))
    (clip,) = first_batch(fn.readers.video(filenames=tmp_path / "a.mkv", sequence_length=1))
    assert np.abs(clip - colour).max() <= 3


def test_other_colours():
    file, rgb = given([np.frombuffer(sample("B-frames"), np.uint8)]), front_to_back(sample("B-frames"))[0][:2]
    bgr, grey = first_batches(
        *(fn.decoders.video(file, end_frame=2, image_type=kind) for kind in (types.BGR, types.GRAY))
    )
    assert_same(bgr[0], rgb[..., ::-1])
    assert_same(
        grey[0],
        applied(
            lambda images: fn.color_space_conversion(images, image_type=types.RGB, output_type=types.GRAY), list(rgb)
        ),
        1,
    )


@pytest.mark.parametrize(("codec", "container"), [("libx264", "h264"), ("mpeg2video", "mpeg2video")])
def test_a_bare_stream_has_its_own_rate(codec, container):
    contents = encoded(FRAMES[:4], codec, container, rate=50)
    _, times = fn.decoders.video(given([np.frombuffer(contents, np.uint8)]), enable_timestamps=True)
    np.testing.assert_allclose(first_batch(times)[0], np.arange(4) / 50)


def test_a_palette_that_is_stated_once_colours_every_frame(tmp_path):
    random = np.random.default_rng(0)
    palette, pictures = random.integers(0, 256, (256, 4), np.uint8), random.integers(0, 256, (3, 8, 16), np.uint8)
    with av.open(tmp_path / "a.avi", "w") as file:
        stream = file.add_stream("rawvideo", 25, width=16, height=8, pix_fmt="pal8")
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray((picture, palette), "pal8")))
    clips = fn.readers.video(filenames=tmp_path / "a.avi", sequence_length=1)
    assert_same(samples_of(pipeline_of(clips, batch_size=1))[0], palette[pictures, 1:][:, np.newaxis])


@pytest.mark.parametrize("kind", ["B-frames", "hevc"])
@pytest.mark.parametrize("rows", [20, 40, 200])
def test_a_container_that_misstates_the_size(kind, rows):
    contents = bytearray(sample(kind))
    at = contents.index(b"stsd") + 46
    contents[at : at + 2] = rows.to_bytes(2)
    with av.open(io.BytesIO(contents), options={"codec_whitelist": "none"}) as file:
        assert file.streams.video[0].codec_context.height == rows
    (clip,) = first_batch(fn.decoders.video(given([np.frombuffer(contents, np.uint8)]), end_frame=3))
    assert_same(clip, front_to_back(bytes(contents))[0][:3])


def test_a_change_of_size_is_scaled_to_the_first():
    contents = encoded(FRAMES[:5], container="h264") + encoded(FRAMES[5:10].repeat(2, 1).repeat(2, 2), container="h264")
    (clip,) = first_batch(fn.decoders.video(given([np.frombuffer(contents, np.uint8)])))
    assert np.abs(clip.astype(int) - FRAMES[:10]).mean(axis=(1, 2, 3)).max() < 15


def test_a_missing_frame_leaves_the_rest_in_order_or_is_an_error(tmp_path):
    for lost in range(1, 9):
        contents = remuxed(sample("B-frames"), lambda packets, lost=lost: packets[:lost] + packets[lost + 1 :])
        clips, times = fn.readers.video(
            filenames=written(tmp_path / "a.mp4", contents), sequence_length=8, enable_timestamps=True
        )
        pipeline = pipeline_of(clips, times, on_error="skip", max_errors=100)
        expected, seconds = front_to_back(contents)
        made = samples_of(pipeline)
        assert len(made[0]) + len(pipeline.errors) >= 12
        for clip, own in zip(*made, strict=True):
            assert (np.diff(own) > 0).all()
            np.testing.assert_array_equal(clip, expected[np.abs(seconds[:, np.newaxis] - own).argmin(axis=0)])


def test_an_error_is_raised_for_a_file_that_is_swapped_while_it_is_read(tmp_path):
    video = video_in(sample("B-frames"), 0)
    video = video._replace(track=video.track._replace(file=sample("4:4:4")))
    with pytest.raises(ValueError, match="changed"):
        list(seeking.frames_at(video, np.array([50])))
    with pytest.raises(DataError, match="No such file"):
        first_batch(fn.readers.video(filenames=tmp_path / "gone.mp4", sequence_length=1))
