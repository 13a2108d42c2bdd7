"""The generated pages are up to date, and links lead somewhere."""

import inspect
import io
import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from docs.generate import chart, gallery, reference
from docs.generate.catalogue import DOCS, anchor, operators
from feedline.formulas.values import FUNCTIONS
from tests.docs.examples import PAGES
from tests.helpers import encode

STALE = "Run `python -m docs.generate`, and look at what changed."


@pytest.mark.parametrize(("name", "module"), [("reference", reference), ("gallery", gallery)])
def test_a_generated_page_is_up_to_date(name, module):
    assert (DOCS / f"{name}.md").read_text() == module.page(), STALE


def test_every_image_operator_is_in_the_gallery():
    of_images = {name for name, each in operators().items() if "(images" in str(inspect.signature(each))}
    shown = {name for members in gallery.calls().values() for name in members}
    assert of_images - shown == {"per_image_standardization"}  # which gives nothing that a screen can show
    assert set(gallery.ARGUMENTS) <= shown


def distance(first, second):
    return np.abs(np.int16(first) - second).mean() if first.shape == second.shape else np.inf


def test_the_pictures_are_up_to_date_and_each_shows_a_change():
    made = gallery.pictures()
    assert {path.stem for path in gallery.FOLDER.iterdir()} == set(made), STALE
    for name, pixels in made.items():
        files = gallery.FOLDER / f"{name}.webp", io.BytesIO(encode(pixels, "WEBP", quality=gallery.QUALITY))
        with Image.open(files[0]) as stored, Image.open(files[1]) as fresh:
            # Other CPUs and libraries round differently, and the codec makes more of that.
            assert distance(*(np.asarray(each.reduce(4)) for each in (stored, fresh))) < 1.5, f"{name}: {STALE}"
        before = made["dull"] if "dull" in gallery.ARGUMENTS.get(name, "") else made["source"][:, : gallery.WIDTH]
        assert distance(pixels, before) > 3, name


def test_the_chart_is_up_to_date():
    assert chart.FILE.read_text() == chart.svg(), STALE


def test_the_charts_bars_are_in_proportion_to_the_rates():
    rates = np.array([list(each.values()) for each in chart.imagenet_rates().values()]).ravel()
    lengths = np.array([float(bar.get("width")) for bar in ElementTree.parse(chart.FILE).findall("{*}rect")])
    np.testing.assert_allclose(lengths, rates * lengths.max() / rates.max(), atol=0.5)


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ("Cores, first epoch", "First"),
        ("Cores, with seek points", "Later"),
        ('Cores, `cache="decoded"`', "Decoded"),
        ("Cores for DALI on the CPU", "DALI"),
    ],
)
def test_a_clusters_cores_follow_from_the_measured_rates(row, column):
    cores_a_gpu = 2500 / (chart.imagenet_rates()["ImageNet train"][column] / 2)
    cells = [f"{cores_a_gpu:.1f}", *(f"{math.ceil(cores_a_gpu * gpus):,}" for gpus in (8, 64, 1024))]
    expected = f"| {row} | {' | '.join(cells)} |"
    assert expected in (DOCS / "scaling.md").read_text().splitlines(), f"scaling.md should have: {expected}"


def test_the_manual_lists_what_a_formula_may_use():
    spelt_as_operators = re.compile(
        "add|subtract|multiply|.*divide|remainder|power|matmul|negative|positive|absolute|.*equal|less|greater"
        "|bitwise_.*|invert|.*_shift"
    )
    names = {function.__name__ for function in FUNCTIONS if not spelt_as_operators.fullmatch(function.__name__)}
    assert names <= set(re.findall(r"`(\w+)`", (DOCS / "python.md").read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(page):
    for path, place in re.findall(r"\]\((?!http)([\w./-]*)(#[\w-]+)?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not place or place in map(anchor, re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)), place


def test_the_reference_has_the_limits_of_an_operator_that_is_wrapped_by_hand():
    entry = reference.page().partition("### blend\n")[2].partition("###")[0]
    assert "`ratio` (from 0 to 1)" in entry
