"""Weather and dirt. Their textures are computed, and differ for each sample."""

from typing import Annotated, Any

import numpy as np

from feedline.fn.channels import luma, require_channels
from feedline.formulas.pixels import Pixels
from feedline.formulas.textures import clouds
from feedline.graph.arguments import Fraction, Limits, PerSample
from feedline.graph.families import kernel

Length = Annotated[PerSample[int], Limits(1, 1 << 16, whole=True)]
Level = Annotated[PerSample[float], Limits(0, 255)]
_STREAKS_A_PIXEL, _STREAK_LEVEL = 0.004, 200 / 255
_DARK, _DARK_GAIN = 0.392, 2.5
_SKY_HUES, _SKY_LEAST = (0.514, 0.63), 0.196


@kernel
def fog(
    image: Pixels, *, intensity_factor: Annotated[PerSample[float], Limits(0, 0.5)] = 0.2, gray_factor: Fraction = 0.3
) -> Any:
    """Fade towards grey by `gray_factor`, and then behind pale clouds, to whose opacity `intensity_factor` adds."""
    faded, density = (1.0 - gray_factor) * image.pixel + gray_factor * luma(image), clouds(image, 4)
    opacity = np.clip(0.9 * density - 0.2, 0.0, 1.0) + intensity_factor
    return faded + np.minimum(opacity, 1.0) * (image.white * (0.7 + 0.25 * density) - faded)


@kernel
def rain(
    image: Pixels,
    *,
    rain: Annotated[PerSample[float], Limits(0, 100)] = 1,
    rain_width: Length = 1,
    rain_height: Length = 12,
    rain_transparency: Fraction = 0.25,
    rain_slant_angle: Annotated[PerSample[float], Limits(-90, 90)] = 15,
) -> Any:
    """Blend in `rain_transparency` of a black layer with pale streaks: 4 × `rain` of them to a thousand pixels.

    They are `rain_width` × `rain_height` pixels, and lean by `rain_slant_angle` degrees.
    """
    track = (image.x - np.floor(image.y * np.sin(np.radians(rain_slant_angle)))) // rain_width
    along = np.floor((image.y + 0.5) * (1.0 / rain_height) + image.uniform_at(track, 0, 1))
    covered = 1.0 - np.exp(-_STREAKS_A_PIXEL * rain * rain_width * rain_height)
    layer = np.where(image.uniform_at(track, along) < covered, _STREAK_LEVEL * image.white, 0.0)
    return image.pixel * (1.0 - rain_transparency) + layer * rain_transparency


def _is_sky(colour: Any, chroma: Any, room: Any, lightness: Any) -> Any:
    red, green, blue = colour
    sixths = 4.0 * chroma + red - green  # the hue times 6 × chroma, where blue is the strongest
    is_blue = (
        (blue >= green) & (blue > red) & (sixths >= 6 * _SKY_HUES[0] * chroma) & (sixths <= 6 * _SKY_HUES[1] * chroma)
    )
    return is_blue & (chroma >= _SKY_LEAST * room) & (lightness >= _SKY_LEAST)


@kernel
def snow(
    image: Pixels,
    *,
    snow: Fraction = 0.3,
    brightness_coefficient: Annotated[PerSample[float], Limits(1, 4)] = 2,
    dark_mode: bool = False,
) -> Any:
    """Lying snow: multiply each lightness of HSL that is at most `snow` / 2 + 1/3, except the sky's.

    `dark_mode` lifts the shadows first.
    """
    require_channels(image.channels, 1, 3)
    colour = image.pixel * (1 / image.white)
    chroma, before = np.max(colour) - np.min(colour), 0.5 * (np.max(colour) + np.min(colour))
    room, after = 1.0 - np.abs(2.0 * before - 1.0), before
    if dark_mode:
        after = np.where(before <= _DARK, before * (_DARK_GAIN - (_DARK_GAIN - 1) / _DARK * before), before)
    is_covered = after <= 0.5 * snow + 1 / 3
    if image.channels == 3:
        is_covered = is_covered & ~_is_sky(colour, chroma, room, after)
    after = np.minimum(np.where(is_covered, after * brightness_coefficient, after), 1.0)
    return (after + (colour - before) * ((1.0 - np.abs(2.0 * after - 1.0)) / np.maximum(room, 1e-6))) * float(
        image.white
    )


@kernel
def spatter(image: Pixels, *, red: Level = 65, green: Level = 50, blue: Level = 23, amount: Fraction = 0.3) -> Any:
    """Splashes of a colour, whose levels run to 255: mud, unless given. They cover roughly `amount` of it."""
    require_channels(image.channels, 1, 3)
    colour = np.stack([red, green, blue]) * (image.white / 255)
    colour = colour if image.channels == 3 else np.sum(colour) / 3
    edge = 0.5 + 0.07 * (np.log(1.0 - amount) - np.log(amount))  # the logistic curve is close to that of the clouds
    opacity = 0.9 * np.clip(0.5 + 25.0 * (clouds(image, 18) - edge), 0.0, 1.0)
    return image.pixel + opacity * (colour - image.pixel)
