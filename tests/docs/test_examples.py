"""Every example of the manual runs. Pages are found by glob, so a new one needs only its data in `data.py`."""

import importlib.util
import re
import shutil
import tomllib
from urllib.parse import urlsplit

import pytest

from feedline import DataError
from tests.docs.data import write_data, write_remote_data
from tests.docs.examples import PAGES, SHELLS, blocks_of
from tests.docs.given import given_to
from tests.docs.reader import Reader, commands_in
from tests.gpu.conftest import device  # noqa: F401
from tests.plugin.ray_support import private_ray
from tests.plugin.test_docs import PAGES as FRAMEWORK_PAGES
from tests.runtime.support import REPOSITORY
from tests.sources import servers

# These pages' Python needs a launcher, a cluster or a framework, and runs beside the other tests that do.
ELSEWHERE = {"gpu": ("gpu/test_hardware.py", 2), "ray": ("plugin/test_ray*.py", 2), "scaling": ("ranks/*.py", 5)}
OPTIONAL = "torch", "torchvision", "tensorflow", "keras", "jax", "ray"


def to_run(page):
    is_elsewhere = page.stem in {*ELSEWHERE, *FRAMEWORK_PAGES}
    return [
        block
        for block in blocks_of(page, "python", *SHELLS)
        if (not is_elsewhere if block.language == "python" else re.search(r"^feedline ", block.text, re.MULTILINE))
    ]


def each_of(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    write_data(root := tmp_path_factory.mktemp("manual"))
    return root


@pytest.fixture
def folder(written, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(written, tmp_path / "work"))


@pytest.fixture
def stores(tmp_path, monkeypatch):
    """The loopback URL that stands for each of the manual's."""
    fsspec, *_ = map(pytest.importorskip, ("fsspec", "s3fs", "moto"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_remote_data(root := tmp_path / "remote")
    with servers.serving(root) as running:
        web, s3 = running["http"], running["s3"]
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.options["endpoint_url"])
        monkeypatch.setitem(fsspec.config.conf, "s3", s3.options)
        s3.publish(root)
        for path in filter(lambda path: path.is_file(), root.glob("imagenet/**/*")):  # for `anon`
            s3._client.put_object_acl(Bucket="data", Key=str(path.relative_to(root)), ACL="public-read")
        yield {"s3://bucket/": "s3://data/", "https://example.com/": f"http://{web.address}/"}


@pytest.fixture
def local_ray():
    import ray

    from feedline.plugin.ray import connect

    with private_ray():
        connect(address="local", num_cpus=4, object_store_memory=100 << 20)
        yield
        ray.shutdown()


def on_loopback(block, request):
    def moved(found):
        url = found[0]
        if urlsplit(url).hostname in ("127.0.0.1", "localhost"):
            return url
        stand_ins = request.getfixturevalue("stores")
        start = next((start for start in stand_ins if url.startswith(start)), None)
        assert start, f"{url} would leave this machine. Use one of {list(stand_ins)}."
        return stand_ins[start] + url.removeprefix(start)

    return block._replace(text=re.sub(r"\w+://[^\s\"'{]+", moved, block.text))


@each_of(filter(to_run, PAGES))
@pytest.mark.usefixtures("folder")
def test_the_examples_run(page, request, monkeypatch):
    blocks = [on_loopback(block, request) for block in to_run(page)]
    code = "\n".join(block.text for block in blocks)
    for package in set(re.findall(r"\w+", code)).intersection(OPTIONAL):
        pytest.importorskip(package)
    if "device_id" in code:
        request.getfixturevalue("device")
    if re.search(r"\bray\b", code):
        request.getfixturevalue("local_ray")
    reader = Reader(page, given_to(page), monkeypatch)
    for block in blocks:
        (reader.run_python if block.language == "python" else reader.run_commands)(block)
    reader.run_the_rest()


@pytest.mark.parametrize("name", ELSEWHERE)
def test_no_example_is_added_that_the_other_tests_would_miss(name):
    tests, count = ELSEWHERE[name]
    assert any(f"{name}.md" in path.read_text() for path in (REPOSITORY / "tests").glob(tests))
    assert len(blocks_of(REPOSITORY / f"docs/{name}.md", "python")) == count, f"Run the new one in tests/{tests}."


@each_of(PAGES)
def test_no_example_hides_under_another_language(page):
    assert {block.language for block in blocks_of(page)} <= {"python", *SHELLS, "text", "diff", "json", "dockerfile"}


@each_of(page for page in PAGES if blocks_of(page, *SHELLS))
def test_the_commands_that_a_test_cannot_run_name_what_exists(page):
    """They install, need a cluster or a server, or take many minutes."""
    for block in blocks_of(page, *SHELLS):
        for words in commands_in(block.text):
            match words:
                case ["make", target, *_]:
                    assert re.search(rf"^{target}:", (REPOSITORY / "Makefile").read_text(), re.MULTILINE)
                case ["python" | ".venv/bin/python", "-m", module, *_]:
                    assert importlib.util.find_spec(module), module
                case ["feedline" | "pip" | "torchrun" | "curl", *_]:
                    pass
                case ["python", script, *_] | [script, *_]:
                    assert (REPOSITORY / script).is_file(), words


@each_of(PAGES)
def test_the_extras_exist(page):
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    named = re.findall(r"(?:'\.|\bfeedline)\[([\w,]+)\]", page.read_text())
    assert {name for names in named for name in names.split(",")} <= set(extras)


@pytest.mark.parametrize(
    "example",
    [
        "images = fn.decoders.image(fn.readers.file(files=['train.txt'])[0])\nimages = labels",
        "pipe = pipeline_def(fn.decoders.image)(fn.readers.file(files=['train.txt'])[0], batch_size=1)",
        "@pipeline_def\ndef train(root):\n    return fn.decoders.image(fn.readers.file(files=['train.txt'])[0])",
    ],
    ids=["nodes", "pipeline", "function"],
)
@pytest.mark.usefixtures("folder")
def test_a_graph_that_is_only_defined_is_run_too(example, tmp_path, monkeypatch):
    (page := tmp_path / "page.md").write_text(f"# Title\n\n```python\n{example}\n```\n")
    reader = Reader(page, given_to(page), monkeypatch)
    reader.run_python(*blocks_of(page))
    with pytest.raises(DataError, match=r"page\.md:[46]"):
        reader.run_the_rest()
