"""Geometry that turns or bends. OpenCV or a formula says where each pixel looks, and SciPy reads it."""

import cv2
import numpy as np

from feedline import fn, types
from tests.fn import references as ref
from tests.fn.cases.kinds import Change, each, probed


def rotated(image, angle, size, fill_value):
    before, after = (np.array(shape[1::-1]) / 2 for shape in (image.shape, size))
    matrix = cv2.getRotationMatrix2D((0, 0), angle, 1)
    matrix[:, 2] = after - matrix[:, :2] @ before
    return ref.projected(image, cv2.invertAffineTransform(matrix), size, fill=fill_value)


def projected(image, matrix, fill_value, size=None):
    return ref.projected(image, matrix, size, fill=fill_value)


def maps(images):
    """An image's own first channel, scaled, says where to look."""
    channel = tuple(0 if axis == "C" else slice(None) for axis in images.spec.layout)
    plane = fn.cast(images[channel] if 0 in channel else images, dtype=types.FLOAT)
    return plane * (30 / images.spec.white), 20 - plane * (21 / images.spec.white)


def remapped(image, fill_value):
    plane = image[..., 0] / ref.white(image)
    return ref.sampled(image, 30 * plane - 0.5, 20 - 21 * plane - 0.5, fill=fill_value)


def fish_eyed(image, fill_value):
    (x, y), (height, width) = ref.grid(image), image.shape[:2]
    point = (2 * x / width - 1) + 1j * (2 * y / height - 1)
    radius = np.abs(point)
    point = (radius + 1 - np.sqrt(np.abs(1 - radius**2))) / 2 * np.exp(1j * np.angle(point))
    x, y = (np.floor((part + 1) * length / 2 + 1e-9) for part, length in ((point.real, width), (point.imag, height)))
    return ref.sampled(image, np.where(radius > 1, -9, x), y, order=0, fill=fill_value)


def undistorted(image, camera_matrix, distortion_coeffs, fill_value=0):
    fx, cx, fy, cy = camera_matrix
    camera = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)
    x, y = cv2.initUndistortRectifyMap(
        camera, np.array(distortion_coeffs), None, camera, image.shape[1::-1], cv2.CV_32F
    )
    return ref.sampled(image, x, y, fill=fill_value)


def rippled(image, ampl_x, ampl_y, freq_x, freq_y, phase_x, phase_y, fill_value, mask):
    x, y = ref.grid(image)
    x, y = x + ampl_x * np.sin(freq_x * y + phase_x), y + ampl_y * np.cos(freq_y * x + phase_y)
    return ref.sampled(image, x, y, order=0, fill=fill_value)


def jittered(images, **arguments):
    fields = probed("jitter", images, lambda x, y, _: (x, y, 0), **arguments)
    return [
        image[field[..., 1].astype(int), field[..., 0].astype(int)] for image, field in zip(images, fields, strict=True)
    ]


def stretched(images, fill_value, **arguments):
    """The third channel says how much of a pixel came from inside, and the others from where on average."""
    fields = probed("elastic", images, lambda x, y, _: (x, y, 1), **arguments)
    return [
        inside
        * ref.sampled(image, *(place[..., 0] / np.maximum(inside[..., 0], 1e-9) for place in (x, y)), mode="nearest")
        + (1 - inside) * fill_value
        for image, (x, y, inside) in zip(images, (np.dsplit(field, 3) for field in fields), strict=True)
    ]


def warp(reference, varying, **options):
    return Change(reference, varying | {"fill_value": [60, 0]}, in_levels=("fill_value",), **options)


CHANGES = {
    "elastic": warp(stretched, {"alpha": [40, 5], "sigma": [4, 2]}),
    "fish_eye": warp(each(fish_eyed), {}, tolerance=0, strays=1e-3),
    "jitter": Change(jittered, {"nDegree": [5, 2], "mask": [1, 0]}, tolerance=0),
    "lens_correction": warp(
        each(undistorted),
        {
            "camera_matrix": [(300, 40, 280, 30), (90, 9, 90, 9)],
            "distortion_coeffs": [(-0.3, 0.1, 0.01, -0.02, 0.03), (0.2, 0, 0, 0, 0)],
        },
    ),
    "remap": warp(each(remapped), {}, others=maps),
    "rotate": warp(each(rotated), {"angle": [25, -100], "size": [(50, 67), (8, 9)]}),
    "warp_affine": warp(
        each(projected), {"matrix": [(1.1, 0.2, -3, -0.1, 0.9, 2.3), (0, 1, 0, 1, 0, 0)]}, is_idle=True
    ),
    "warp_perspective": warp(
        each(projected),
        {
            "matrix": [(1.1, 0.2, -3, -0.1, 0.9, 2, 1e-3, 2e-3, 1), (2, 0, 0, 0, 1, 0, 0, 0, 2)],
            "size": [(40, 70), (5, 3)],
        },
        is_idle=True,
    ),
    "water": warp(
        each(rippled),
        {
            "ampl_x": [3, 1],
            "ampl_y": [5, 2],
            "freq_x": [0.2, 1],
            "freq_y": [0.1, 2],
            "phase_x": [1, 0],
            "phase_y": [2, 0],
            "mask": [1, 0],
        },
        tolerance=0,
        strays=1e-3,
    ),
}
