import os

import numpy as np
import pytest

from feedline import DataError, fn
from tests.fn.checkers import assert_same, first_batch
from tests.helpers import encode, picture, pipeline_of, run_script, samples_of
from tests.videos import encoded, front_to_back, moving, remuxed, with_edits, written

FRAMES = moving(40)
GOOD = encoded(FRAMES, g=20, bf=0, sc_threshold=0)


def halved(contents):
    return contents[: len(contents) // 2]


def header_first(folder):
    import av

    with (
        av.open(written(folder / "source.mp4", GOOD)) as source,
        av.open(folder / "fast.mp4", "w", options={"movflags": "faststart"}) as file,
    ):
        stream = file.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            file.mux(packet)
    return (folder / "fast.mp4").read_bytes()


def with_a_hole(packets, place=20):
    contents = bytearray(bytes(packets[place]))
    contents[len(contents) // 2 :] = bytes(len(contents) - len(contents) // 2)
    packets[place].update(bytes(contents))
    return packets


BAD = {
    "empty": (lambda _: b"", "not a video"),
    "text": (lambda _: b"hello\n" * 100, "not a video"),
    "a picture": (lambda _: encode(picture(20, 20)), "not a video"),
    "a list of other files": (lambda _: b"ffconcat version 1.0\nfile good.mp4\n", "not a video"),
    "a playlist": (
        lambda _: b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\ngood.mp4\n#EXT-X-ENDLIST\n",
        "not a video",
    ),
    "mp4 without its end": (lambda _: halved(GOOD), "header is damaged or missing"),
    "streamable mp4 without its end": (lambda folder: halved(header_first(folder)), "truncated"),
    "mkv without its end": (lambda _: halved(encoded(FRAMES, container="matroska")), "truncated"),
    "avi without its end": (lambda _: encoded(FRAMES, "mpeg4", "avi")[:-3000], "truncated"),
    "a hole": (lambda _: remuxed(GOOD, with_a_hole), "damaged|Invalid data"),
}


@pytest.mark.parametrize("kind", BAD)
@pytest.mark.parametrize("clips", ["all", "random"])
def test_a_bad_file_is_named_and_fails_alone(kind, clips, tmp_path):
    make, reason = BAD[kind]
    files = [written(tmp_path / "good.mp4", GOOD), written(tmp_path / "bad.mp4", make(tmp_path))]
    read = fn.readers.video(filenames=files, sequence_length=40, clips=clips)
    with pytest.raises(DataError, match=rf"(?s)bad.mp4: .*({reason}).*fn.readers.video"):
        first_batch(read, 2)
    for node in (read, fn.decoders.video(fn.readers.file(files=files)[0])):
        pipeline = pipeline_of(node, on_error="skip")
        assert_same(samples_of(pipeline)[0], [front_to_back(GOOD)[0]])
        assert [error.source for error in pipeline.errors] == [str(files[1])]


def test_damage_spoils_only_the_clips_that_depend_on_it(tmp_path):
    path = written(tmp_path / "a.mp4", remuxed(GOOD, lambda packets: with_a_hole(packets, 30)))
    pipeline = pipeline_of(fn.readers.video(filenames=path, sequence_length=10), on_error="skip")
    assert_same(samples_of(pipeline)[0], front_to_back(GOOD)[0][:30].reshape(3, 10, 48, 64, 3))
    assert [error.source for error in pipeline.errors] == [f"{path}, clip 3"]


def test_damage_in_a_frame_that_an_edit_list_hides_spoils_those_that_refer_to_it(tmp_path):
    path = written(tmp_path / "a.mp4", with_edits(remuxed(GOOD, with_a_hole), (25, 10)))
    with pytest.raises(DataError, match="damaged"):
        first_batch(fn.readers.video(filenames=path, sequence_length=1))


@pytest.mark.parametrize("cache", ["index", "decoded"])
def test_a_frame_that_comes_out_before_the_damaged_one_that_it_refers_to_is_never_given(cache, tmp_path):
    contents = encoded(FRAMES[:5], "mpeg4", bf=3, qmax=2)  # I B B B P
    path = written(tmp_path / "a.mp4", remuxed(contents, lambda packets: with_a_hole(packets, 1)))
    clips = fn.readers.video(filenames=path, sequence_length=1)
    pipeline = pipeline_of(clips, batch_size=5, on_error="skip", cache=cache)
    for _ in range(3):  # the cache takes a picture on its second visit
        assert_same(samples_of(pipeline)[0], [front_to_back(contents)[0][:1]])


def test_a_bare_hevc_stream_does_not_lose_damaged_frames_in_silence(tmp_path):
    contents = encoded(moving(8, 64, 64), "libx265", "hevc", x265_params="log-level=none:bframes=0:pools=none")
    header = contents.rindex(b"\0\0\1") + 5  # the last frame's, which is made to name a missing parameter set
    path = written(tmp_path / "a.hevc", contents[:header] + b"\x80\x01" + contents[header + 2 :])
    with pytest.raises(DataError, match="Invalid data"):
        first_batch(fn.readers.video(filenames=path, sequence_length=1))


def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "a.mp4")
    with pytest.raises(DataError, match="not a regular file"):
        first_batch(fn.readers.video(filenames=tmp_path / "a.mp4", sequence_length=1))


def test_a_clip_past_the_limit_is_refused(tmp_path):
    path = written(tmp_path / "a.mp4", encoded(np.zeros((1, 256, 256, 3), np.uint8)))
    with pytest.raises(DataError, match="past the limit"):
        first_batch(fn.readers.video(filenames=path, sequence_length=60_000, pad_mode="edge"))


def test_mutated_files_decode_or_are_named():
    result = run_script("from tests.fuzz.video import run; print(*run(300, 0))")
    assert result.returncode == 0, result.stderr
    assert min(map(int, result.stdout.split())) > 30
