import pytest

from tests.helpers import pillow_rgb


@pytest.fixture(scope="session")
def photographs(data):
    """Parts of real ones, of several sizes."""
    paths = sorted((data / "imagenet").glob("*/*"))[::97][:4]
    return [pillow_rgb(path)[40 : 160 + 9 * place, 30 : 190 - 7 * place].copy() for place, path in enumerate(paths)]
