"""Effects, weather, noise and erasing. Random textures are read off a test card, and then put in the formula."""

import colorsys
import math

import cv2
import numpy as np

from tests.fn import references as ref
from tests.fn.cases.kinds import Change, drawing, each, flat, probed
from tests.helpers import encode, pillow_rgb


def vignetted(image, vignette):
    radius = max(max(image.shape[:2]) // 2, 1)
    return image * np.exp(-vignette * ref.squared_distances(image) / (4 * radius**2))


def glitched(image, offset_x, offset_y):
    shifted = [
        ref.windowed(np.float64(image[..., channel]), top, left, *image.shape[:2], np.nan)
        for channel, (left, top) in enumerate(zip(offset_x, offset_y, strict=True))
    ]
    return np.where(np.isnan(np.dstack(shifted)), image, np.dstack(shifted))


def pixelated(image, pixelate_percent):
    sizes = [(length, max(int(length * (100 - pixelate_percent) / 100), 1)) for length in image.shape[:2]]
    small = np.atleast_3d(cv2.resize(np.float64(image), (sizes[1][1], sizes[0][1])))
    return small[np.ix_(*((2 * np.arange(whole) + 1) * part // (2 * whole) for whole, part in sizes))]


def recompressed(image, quality):
    return pillow_rgb(encode(image if image.shape[2] == 3 else image[..., 0], quality=quality))[..., : image.shape[2]]


def fogged(images, intensity_factor, gray_factor):
    dark, light = (probed("fog", images, flat(level), intensity_factor=intensity_factor) for level in (0, 1))
    return [
        (white - black)[..., :1] * ((1 - gray_factor) * image + gray_factor * ref.luma(image))
        + black[..., :1] * ref.white(image)
        for image, black, white in zip(images, dark, light, strict=True)
    ]


def rained_on(images, rain_transparency, **arguments):
    layers = probed("rain", images, flat(0), rain_transparency=1, **arguments)
    return [
        image + rain_transparency * ((layer[..., :1] > 0) * (200 / 255 * ref.white(image)) - image)
        for image, layer in zip(images, layers, strict=True)
    ]


def snowed_on(image, snow, brightness_coefficient, dark_mode=False):
    def snowy(colour):
        hue, light, saturation = colorsys.rgb_to_hls(*colour)
        light *= 2.5 - 1.5 * light / 0.392 if dark_mode and light <= 0.392 else 1
        is_sky = 0.514 <= hue <= 0.63 and min(saturation, light) >= 0.196
        light *= brightness_coefficient if light <= snow / 2 + 1 / 3 and not is_sky else 1
        return colorsys.hls_to_rgb(hue, min(light, 1), saturation)

    colours = (image / ref.white(image) * np.ones(3)).reshape(-1, 3).tolist()
    return np.reshape(list(map(snowy, colours)), (*image.shape[:2], 3))[..., : image.shape[2]] * ref.white(image)


def spattered(images, red, green, blue, amount):
    covers = probed("spatter", images, flat(0), red=255, green=255, blue=255, amount=amount)
    colour = np.array([red, green, blue] if images[0].shape[2] == 3 else (red + green + blue) / 3) / 255
    return [
        (1 - cover[..., :1]) * image + cover[..., :1] * colour * ref.white(image)
        for image, cover in zip(images, covers, strict=True)
    ]


def with_gaussian_noise(images, mean, stddev):
    deviates = probed("noise.gaussian", images, flat(0, images[0].shape[2]))
    return [image + (mean + stddev * np.float64(own)) for image, own in zip(images, deviates, strict=True)]


def seasoned(images, salt_val, pepper_val, **arguments):
    signs = (card[..., :1] for card in probed("noise.salt_and_pepper", images, flat(0), **arguments))
    return [
        np.choose(np.int64(own) + 1, [pepper_val, image, salt_val]) for image, own in zip(images, signs, strict=True)
    ]


def erased(image, anchor, shape, fill_value):
    result = np.float64(image)
    for (top, left), (height, width) in zip(np.reshape(anchor, (-1, 2)), np.reshape(shape, (-1, 2)), strict=True):
        result[max(top, 0) : top + height, max(left, 0) : left + width] = fill_value
    return result


def randomly_erased(image, draw, value, p):
    """torchvision's."""
    height, width = image.shape[:2]
    for attempt in range(10):
        area, ratio = height * width * (0.02 + 0.31 * draw(attempt)), 0.3 * 11 ** draw(10 + attempt)
        rows, columns = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if rows < height and columns < width:
            corner = int(draw(20) * (height - rows + 1)), int(draw(21) * (width - columns + 1))
            return erased(image, corner, (rows, columns), value)
    return image


def grid_masked(image, tile, ratio, angle, shift_x, shift_y):
    x, y = ref.grid(image)
    point = ((x + 1j * y) * np.exp(1j * angle) - (shift_x + 1j * shift_y)) / tile
    return image * ~((point.real % 1 < ratio) & (point.imag % 1 < ratio))[..., np.newaxis]


CHANGES = {
    "erase": Change(
        each(erased),
        {"anchor": [(-2, 3, 10, 20), (0, 0, 1, 1)], "shape": [(7, 9, 30, 45), (1, 1, 2, 2)], "fill_value": [77, 0]},
        tolerance=0,
        in_levels=("fill_value",),
        is_idle=True,
    ),
    "fog": Change(fogged, {"intensity_factor": [0.1, 0.5], "gray_factor": [0.6, 0]}),
    "glitch": Change(
        each(glitched),
        {"offset_x": [(3, 0, -5), (0, 1, 0)], "offset_y": [(-1, 2, 0), (9, 0, 0)]},
        tolerance=0,
        needs=("colour",),
    ),
    "grid_mask": Change(
        each(grid_masked),
        {"tile": [13, 5], "ratio": [0.4, 0.7], "angle": [0.5, 0], "shift_x": [3.1, 0], "shift_y": [-2.2, 1]},
        tolerance=0,
        strays=1e-4,
    ),
    "jpeg_compression_distortion": Change(each(recompressed), {"quality": [30, 90]}, tolerance=0, needs=("uint8",)),
    "noise.gaussian": Change(with_gaussian_noise, {"mean": [3, -9], "stddev": [12, 1]}, in_levels=("mean", "stddev")),
    "noise.salt_and_pepper": Change(
        seasoned,
        {"prob": [0.3, 0.9], "salt_vs_pepper": [0.7, 0.1], "salt_val": [240, 9], "pepper_val": [20, 1]},
        tolerance=0,
        in_levels=("salt_val", "pepper_val"),
    ),
    "noise.shot": Change(  # so many photons that the noise is lost in rounding
        each(lambda image, factor: image),
        {"factor": [9, 0]},
        tolerance=0,
        in_levels=("factor",),
        exact={"factor": 1e-10},
    ),
    "pixelate": Change(each(pixelated), {"pixelate_percent": [70, 20]}),
    "rain": Change(
        rained_on,
        {
            "rain": [3, 9],
            "rain_width": [2, 1],
            "rain_height": [7, 3],
            "rain_transparency": [0.4, 1],
            "rain_slant_angle": [-20, 0],
        },
    ),
    "random_erasing": Change(drawing(randomly_erased), {"value": [77, 0]}, {"p": 1}, tolerance=0, in_levels=("value",)),
    "snow": Change(each(snowed_on), {"snow": [0.31, 0.9], "brightness_coefficient": [1.6, 3]}, strays=1e-3),
    "spatter": Change(spattered, {"red": [200, 0], "green": [20, 9], "blue": [80, 255], "amount": [0.4, 0.8]}),
    "vignette": Change(each(vignetted), {"vignette": [6, 50]}),
}
