import re

import pytest

from tests.runtime.support import REPOSITORY, write_photos

PAGES = {
    "frameworks": ("torch", "tensorflow", "jax"),
    "from-dali": ("torch",),
    "from-torchvision": ("torchvision",),
    "from-tf-data": ("tensorflow",),
}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for package in PAGES[page]:
        pytest.importorskip(package)
    for name, height in (("cats", 41), ("dogs", 300)):
        write_photos(tmp_path / "train" / name, 6, height, 67)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / f"{page}.md").read_text(), re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), f"{page}.md", "exec"), {})
