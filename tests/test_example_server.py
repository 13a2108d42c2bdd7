"""The example server, in a process of its own, through an HTTP client."""

import asyncio
import gzip
import http.client
import importlib
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import encode, picture, pillow_rgb

torch, timm, _ = map(pytest.importorskip, ("torch", "timm", "aiohttp"))

EXAMPLE = Path(__file__).parent.parent / "examples/serve_resnet.py"
MOST_BYTES, MOST_PIXELS = 1_000_000, 4_000_000


@pytest.fixture(scope="module")
def port():
    limits = f"--max-bytes={MOST_BYTES}", f"--max-pixels={MOST_PIXELS}"
    command = [sys.executable, "-u", EXAMPLE, "--port=0", "--max-batch=4", "--delay-ms=50", *limits]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            host, port = re.search(r"http://(.*):(\d+)", server.stdout.readline()).groups()
            assert host == "127.0.0.1"
            yield int(port)
        finally:
            server.terminate()


def post(port, body, **headers):
    """An iterator is sent in chunks."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("POST", "/classify", body, headers)
        response = connection.getresponse()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.load(response) if is_json else None
    finally:
        connection.close()


def test_eight_clients_with_good_and_bad_images_get_their_own_answers(data, port):
    files = [path.read_bytes() for path in sorted((data / "imagenet").rglob("*.JPEG"))[::19]]
    model = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.inference_mode():
        scores = model(torch.stack([transform(Image.fromarray(pillow_rgb(file))) for file in files])).softmax(1)
    assert len(set(scores.argmax(1).tolist())) == len(files) == 16
    huge = encode(np.zeros((2001, 2000), np.uint8), "PNG")
    bad = [(b"", "empty"), (b"text", "not an image"), (files[0][:5000], "truncated"), (huge, "more than 4000000")]

    def client(number):
        sizes = []
        for place in (number, number + 8):
            body, reason = bad[(number + place // 8) % len(bad)]
            for is_good in (True, False) if number % 2 else (False, True):
                status, answer = post(port, files[place] if is_good else body)
                if is_good:
                    assert (status, answer["label"]) == (200, scores[place].argmax())
                    assert answer["score"] == pytest.approx(scores[place].max().item(), abs=0.05)
                    sizes.append(answer["batch_size"])
                else:
                    assert status == 400 and reason in answer["error"] and ".py" not in answer["error"]
        return max(sizes)

    with ThreadPoolExecutor(8) as pool:
        assert 1 < max(pool.map(client, range(8))) <= 4


def test_the_size_limit_holds_however_the_body_comes(port):
    file = encode(picture(50, 60))
    fitting, large = file.ljust(MOST_BYTES - 1, b"\0"), file.ljust(MOST_BYTES + 1, b"\0")
    for body, status in ((large, 413), (fitting, 200)):
        assert post(port, body)[0] == status
        assert post(port, (body[start : start + 9999] for start in range(0, len(body), 9999)))[0] == status
        assert post(port, gzip.compress(body), **{"Content-Encoding": "gzip"})[0] == status


def test_the_batcher_sheds_load_and_outlives_a_failing_model(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    batcher = importlib.import_module(EXAMPLE.stem).Batcher(lambda bodies: [6 // n for n in bodies], 2, 0, 3)

    async def ask():
        answers = asyncio.gather(*map(batcher.ask, (0, 1, 2, 3)), return_exceptions=True)
        working = asyncio.create_task(batcher.work())
        await asyncio.wait([answers, working], return_when=asyncio.FIRST_COMPLETED)
        return answers.result()

    *failed, served, refused = asyncio.run(ask())
    assert [type(error) for error in (*failed, refused)] == [ZeroDivisionError, ZeroDivisionError, asyncio.QueueFull]
    assert served == 3
