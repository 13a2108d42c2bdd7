"""The gallery's source pictures: one landscape, in four moods."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

HEIGHT, WIDTH = 168, 224
_FINE = 4
# Strokes in a cell of 2×4, so that no font has to be installed.
_LETTERS = {
    "F": [(2, 0, 0, 0, 0, 4), (0, 2, 1.5, 2)],
    "E": [(2, 0, 0, 0, 0, 4, 2, 4), (0, 2, 1.5, 2)],
    "D": [(0, 0, 1.2, 0, 2, 1, 2, 3, 1.2, 4, 0, 4, 0, 0)],
    "L": [(0, 0, 0, 4, 2, 4)],
    "I": [(1, 0, 1, 4), (0.3, 0, 1.7, 0), (0.3, 4, 1.7, 4)],
    "N": [(0, 4, 0, 0, 2, 4, 2, 0)],
}
_SWATCHES = ["#e61e1e", "#f5a014", "#f0e628", "#1eb43c", "#1ec8dc", "#1e3cdc", "#c828c8"]
_SKINS = ["#ffdfc4", "#eebb99", "#d29a6c", "#a86e45", "#7a4a2c", "#4b2e1e", "#808080"]


class Mood(NamedTuple):
    zenith: tuple
    horizon: tuple
    hills: str
    ground: tuple
    walls: str
    face: str


MOODS = [
    Mood((50, 120, 215), (190, 220, 245), "#5a6e8c", (70, 130, 50), "#b4503c", _SKINS[1]),
    Mood((90, 40, 120), (255, 160, 60), "#46283c", (190, 150, 80), "#f0ebdc", _SKINS[3]),
    Mood((5, 10, 40), (40, 60, 120), "#141928", (25, 55, 60), "#787890", _SKINS[2]),
    Mood((150, 160, 175), (225, 225, 230), "#b4bec8", (230, 235, 245), "#28786e", _SKINS[4]),
]


class _Pen:
    """Takes places in the final picture's pixels, and draws finer, for smooth edges."""

    def __init__(self, canvas):
        self._draw = ImageDraw.Draw(canvas)

    def __call__(self, shape, places, colour, **options):
        getattr(self._draw, shape)([round(place * _FINE) for place in places], fill=colour, **options)


def _backdrop(mood, random):
    depth = np.linspace(0, 1, HEIGHT)[:, np.newaxis, np.newaxis]
    sky = np.add(mood.zenith, np.subtract(mood.horizon, mood.zenith) * depth / 0.55)
    ground = np.multiply(mood.ground, 1.35 - 0.6 * depth + random.uniform(-0.14, 0.14, (HEIGHT, WIDTH, 1)))
    pixels = np.where(depth < 0.55, sky, ground).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).resize((WIDTH * _FINE, HEIGHT * _FINE), Image.Resampling.NEAREST)


def _house(pen, mood):
    pen("rectangle", (20, 68, 84, 118), mood.walls)
    for y in range(72, 118, 4):
        pen("line", (20, y, 84, y), "#5a3c32", width=2)
    pen("polygon", (13, 69, 52, 42, 91, 69), "#3c3237")
    pen("rectangle", (60, 88, 76, 118), "#23413c")
    pen("rectangle", (27, 80, 52, 104), "#ffffff")
    for x, y in np.ndindex(3, 3):
        pen("rectangle", (28.5 + 8 * x, 81.5 + 7.5 * y, 34.5 + 8 * x, 87.5 + 7.5 * y), "#32506e")


def _person(pen, mood):
    pen("ellipse", (92, 108, 150, 170), "#284696")
    pen("ellipse", (100, 64, 142, 104), "#372319")
    pen("ellipse", (104, 72, 138, 114), mood.face)
    for x in (111, 124):
        pen("ellipse", (x, 86, x + 7, 91), "#ffffff")
        pen("ellipse", (x + 2, 86.5, x + 6, 90.5), "#1e1914")
    pen("chord", (112, 94, 130, 107), "#aa323c", start=0, end=180)


def _charts(pen):
    pen("rectangle", (158, 72, 214, 128), "#f5f5f0")
    for step in range(0, 57, 8):
        pen("line", (158 + step, 72, 158 + step, 128), "#141414", width=_FINE)
        pen("line", (158, 72 + step, 214, 72 + step), "#141414", width=_FINE)
    for row, colours in enumerate((_SWATCHES, _SKINS)):
        for column, colour in enumerate(colours):
            pen("rectangle", (6 + 12 * column, 138 + 12 * row, 18 + 12 * column, 150 + 12 * row), colour)
    for step in range(56):
        pen("rectangle", (158 + step, 138, 159 + step, 150), (round(step * 255 / 55),) * 3)
        pen("rectangle", (158 + step, 150, 159 + step, 162), (255 * (step // (1 + step // 19) % 2),) * 3)


def scene(mood):
    canvas = _backdrop(mood, np.random.default_rng(0))
    pen = _Pen(canvas)
    pen("ellipse", (178, 10, 208, 40), "#ffe678")
    for x, y in ((140, 32), (154, 27), (164, 35)):
        pen("ellipse", (x, y, x + 28, y + 14), "#f5f5fa")
    pen("polygon", (0, 93, 0, 74, 30, 60, 96, 80, 150, 54, 190, 70, 224, 60, 224, 93), mood.hills)
    _house(pen, mood)
    _person(pen, mood)
    _charts(pen)
    for place, letter in enumerate("FEEDLINE"):
        for stroke in _LETTERS[letter]:
            points = np.reshape(stroke, (-1, 2)) * 4.5 + (12 + 14 * place, 11)
            pen("line", points.ravel(), "#ffffff", width=2 * _FINE, joint="curve")
    return np.asarray(canvas.reduce(_FINE))


def scenes():
    """Every other one is mirrored, so that a blend of neighbours shows both."""
    return np.stack([scene(mood)[:, :: (-1) ** number] for number, mood in enumerate(MOODS)])
