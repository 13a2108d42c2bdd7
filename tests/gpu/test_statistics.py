import json

from feedline import fn, trace
from tests.helpers import encode, picture, pipeline_of, write_files
from tests.runtime.support import tracks_in


def test_a_pipeline_on_the_device_is_judged_and_traced(device, tmp_path):
    paths = write_files(tmp_path, [encode(picture(30, 40, seed), "PNG" if seed == 2 else "JPEG") for seed in range(4)])
    images = fn.decoders.image(fn.readers.file(files=paths)[0], device="mixed")
    pipeline = pipeline_of(fn.invert(fn.resize(images, size=16)), device_id=0)
    with trace(tmp_path / "trace.json"):
        assert any(pipeline.run() and pipeline.stats()["limit"] for _ in range(200))
    stats = json.loads(json.dumps(pipeline.stats()))
    assert "decoding" in [cost["kind"] for cost in stats["costs"]] and "draft" not in stats["verdict"]
    assert [name[-8:] for name in stats["slow_files"]] == ["0002.jpg"] and tracks_in(tmp_path / "trace.json")
