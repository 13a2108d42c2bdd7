"""Several images in one."""

import numpy as np

from feedline import fn
from tests.fn import references as ref
from tests.fn.cases.kinds import Change, each, probed


def upside_down(images):
    return (fn.flip(images, horizontal=0, vertical=1),)


def blended(image, ratio):
    return ratio * image + (1 - ratio) * image[::-1]


def faded(image, stddev):
    return blended(image, np.exp(-ref.squared_distances(image) / (2 * stddev**2)))


def patched(images, crop_roi, patch_roi):
    (x, y, width, height), (left, top, _, _), results = crop_roi, patch_roi, np.array(images)
    results[:, top : top + height, left : left + width] = np.roll(images, 1, axis=0)[:, y : y + height, x : x + width]
    return results


def mixed_up(images, alpha):
    cards = probed("mixup", images, lambda x, y, place: [place] * 3, alpha=alpha)
    partners = np.roll(np.arange(len(images)), 1)
    shares = [
        (card[0, 0, 0] - partner) / (place - partner)
        for place, (card, partner) in enumerate(zip(cards, partners, strict=True))
    ]
    return [
        share * np.float64(images[place]) + (1 - share) * np.float64(images[place - 1])
        for place, share in enumerate(shares)
    ]


def pieced_together(name):
    def reference(images, **arguments):
        cards = probed(name, images, lambda x, y, place: (place, y, x), **arguments)
        return [np.array(images)[tuple(np.int64(card).transpose(2, 0, 1))] for card in cards]

    return reference


ALIKE = ("one size",)
CHANGES = {
    "blend": Change(each(blended), {"ratio": [0.3, 1]}, others=upside_down),
    "crop_and_patch": Change(
        patched,
        {"crop_roi": [(3, 1, 20, 9), (0, 0, 2, 2)], "patch_roi": [(11, 6, 20, 9), (5, 5, 2, 2)]},
        tolerance=0,
        needs=ALIKE,
    ),
    "cutmix": Change(pieced_together("cutmix"), {"alpha": [2, 0.5]}, tolerance=0, needs=ALIKE),
    "mixup": Change(mixed_up, {"alpha": [2, 0.5]}, needs=ALIKE),
    "non_linear_blend": Change(each(faded), {"stddev": [14, 3]}, others=upside_down),
    "ricap": Change(pieced_together("ricap"), {"permutation": [(3, 0, 2, 2), (1, 2, 3, 0)]}, tolerance=0, needs=ALIKE),
}
