"""Files that version 1 of each format wrote. If one of these fails, raise the version; never rewrite the fixture."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from feedline import Pipeline, fn
from tests.helpers import pipeline_of, samples_of, write_files

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected-v1.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The stored pipeline, which reads ten 4×4 PGM files from the folder `data`."""
    write_files(tmp_path / "data", [b"P5 4 4 255\n" + bytes(range(16 * n, 16 * n + 16)) for n in range(10)], ".pgm")
    monkeypatch.chdir(tmp_path)
    return Pipeline.deserialize(filename=HERE / "pipeline-v1.json")


def values_of(pipeline):
    batches = list(pipeline)
    return {name: np.concatenate([batch[name] for batch in batches]).tolist() for name in batches[0]}


def test_a_serialised_pipeline_gives_the_same_samples_and_draws(stored):
    assert values_of(stored) == EXPECTED["first epoch"]


def test_a_state_gives_the_same_samples_and_draws(stored):
    state = json.loads((HERE / "state-v1.json").read_text())
    stored.load_state_dict(state)
    assert stored.state_dict() == state
    assert values_of(stored) == EXPECTED["restored epoch"]


def cache_file(folder, content, cache):
    files, _ = fn.readers.file(files=write_files(folder, [content]))
    pipeline = pipeline_of(fn.decoders.image(files), cache=cache, cache_dir=folder / "cache", prefetch_queue_depth=0)
    samples_of(pipeline)
    (path,) = (folder / "cache").glob(f"{cache}-v1-{'?' * 16}-32")
    return path.read_bytes()


def generated_jpeg():
    """Grey, 64×64, spelt out so that no encoder can change it. A long comment pays for its seek points."""

    def segment(marker, body):
        return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body

    def table(kind, symbols):
        return segment(0xC4, bytes([kind, 0, len(symbols), *[0] * 14, *symbols]))

    # A block is: DC code 00 and one bit; then AC code 01 and one bit, a few times; then 00 to end it.
    blocks = "".join(f"00{n // 5 % 2}" + "011" * (n % 7) + "00" for n in range(64))
    bits = blocks + "1" * (-len(blocks) % 8)
    scan = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    parts = [
        b"\xff\xd8",
        segment(0xFE, bytes(20_000)),
        segment(0xDB, bytes([0, *[16] * 64])),
        segment(0xC0, bytes([8, 0, 64, 0, 64, 1, 1, 0x11, 0])),
        table(0x00, [1]),
        table(0x10, [0, 1]),
        segment(0xDA, bytes([1, 1, 0, 0, 63, 0])),
    ]
    return b"".join([*parts, scan, b"\xff\xd9"])


@pytest.mark.parametrize("cache", ["index", "decoded"])
def test_a_cache_file_has_the_same_bytes(tmp_path, cache):
    content = cache_file(tmp_path, generated_jpeg(), cache)
    assert len(content) > 600 and hashlib.sha256(content).hexdigest() == EXPECTED[f"{cache} cache"]
