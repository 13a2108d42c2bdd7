import pytest

from tests.helpers import encode, picture
from tests.runtime.support import epochs, training, write_photos


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Sixteen baseline JPEGs, large enough to have seek points, and two files for other decoders."""
    root = write_photos(tmp_path_factory.mktemp("photos"))[0].parent
    (root / "progressive.jpg").write_bytes(encode(picture(70, 90), progressive=True))
    (root / "grey.png").write_bytes(encode(picture(70, 90, channels=1), "PNG"))
    return root


@pytest.fixture(scope="session")
def uncached(photos):
    return epochs(training(photos, cache="none"))
