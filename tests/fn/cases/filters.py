"""Filters over a window, against OpenCV, SciPy and torchvision."""

import cv2
import numpy as np
from scipy import ndimage
from torchvision.transforms.v2 import functional as vision

from tests.fn.cases.kinds import Change, each
from tests.fn.torch_references import by_torchvision


def blurred(image, window_size):
    return ndimage.uniform_filter(np.float64(image), (*window_size, 1), mode="mirror")


def gaussian_blurred(image, sigma, window_size):
    return np.atleast_3d(cv2.GaussianBlur(np.float64(image), window_size[::-1], sigmaX=sigma[1], sigmaY=sigma[0]))


def median(image, window_size):
    return ndimage.median_filter(image, (*window_size[::-1], 1), mode="nearest")


def morphed(function):
    def reference(image, mask_size, anchor, **options):
        return np.atleast_3d(function(image, np.ones(mask_size[::-1], np.uint8), anchor=anchor, **options))

    return reference


WINDOWS = {"mask_size": [(4, 3), (3, 3)], "anchor": [(1, 2), (-1, -1)]}
CHANGES = {
    "blur": Change(each(blurred), {"window_size": [(3, 5), (3, 3)]}, tolerance=0),
    "dilate": Change(each(morphed(cv2.dilate)), WINDOWS, tolerance=0),
    "erode": Change(each(morphed(cv2.erode)), WINDOWS, tolerance=0),
    "gaussian_blur": Change(each(gaussian_blurred), {"sigma": [(1, 1.7), (2, 2)], "window_size": [(5, 7), (3, 3)]}),
    "median_blur": Change(each(median), {"window_size": [(5, 3), (3, 3)]}, tolerance=0),
    "sharpness": Change(
        each(lambda image, factor: by_torchvision(vision.adjust_sharpness, image, factor)), {"factor": [1.7, 0.2]}
    ),
}
