import json

import numpy as np
from click.testing import CliRunner

from feedline import fn
from feedline.cli import main
from tests.helpers import encode, picture, pipeline_of, samples_of
from tests.video.test_damage import GOOD, with_a_hole
from tests.videos import encoded, moving, remuxed, written


def test_check_decodes_every_frame(tmp_path):
    written(tmp_path / "run/good.mp4", GOOD)
    written(tmp_path / "run/turned.mov", encoded(moving(2), prepare=lambda stream: stream.set_display_rotation(90)))
    written(tmp_path / "swim/holed.mp4", remuxed(GOOD, with_a_hole))
    written(tmp_path / "swim/cut.mp4", GOOD[:999])
    result = CliRunner().invoke(main, ["check", str(tmp_path), "--json"], catch_exceptions=False)
    report = json.loads(result.stdout)
    names = {each["name"] for found in report["faults"].values() for each in found["examples"]}
    assert names == {str(tmp_path / "swim" / name) for name in ("holed.mp4", "cut.mp4")}
    assert (result.exit_code, report["notes"]["rotated"]["count"], report["classes"][0]["count"]) == (1, 1, 2)


def test_a_preview_has_a_row_for_each_call(tmp_path):
    clips = fn.readers.video(filenames=written(tmp_path / "a.mp4", GOOD), sequence_length=4)
    resized = fn.resize(clips, size=32)
    heights = [
        pipeline_of(node).preview().height
        for node in (clips, resized, fn.crop_mirror_normalize(resized, output_layout="CFHW"))
    ]
    assert (np.diff(heights) > 0).all()


def test_the_time_is_charged_to_decoding(tmp_path):
    path = written(tmp_path / "a.mp4", encoded(moving(60, 240, 320), preset="veryfast"))
    clips = fn.readers.video(filenames=[path] * 40, sequence_length=2, clips="random")
    pipeline = pipeline_of(fn.resize(clips, size=8), batch_size=2)
    samples_of(pipeline)
    stats = pipeline.stats()
    assert (stats["limit"], stats["slow_decodes"]) == ("decoding", 0)
    assert "key frames" in stats["verdict"]


def test_slow_frames_are_listed_by_their_sequence(tmp_path):
    for number in range(6):
        written(tmp_path / f"a/{number}.jpg", encode(picture(9, 9), "PNG" if number == 5 else "JPEG"))
    pipeline = pipeline_of(fn.readers.sequence(file_root=tmp_path, sequence_length=3, step=3), prefetch_queue_depth=0)
    samples_of(pipeline)
    assert [name.rpartition("/")[2] for name in pipeline.stats()["slow_files"]] == ["3.jpg"]
