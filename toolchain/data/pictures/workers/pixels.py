"""Tells whether two images show the same thing, but for what resampling and compression do to pixels."""

import cv2
import numpy as np

from toolchain.board.arrays import Array

BLUR = 1.5  # pixels, which hides the differences between ways to resize
MOST_LEVELS = 24  # by which any blurred pixel may differ. A small object that has moved differs more
MOST_ERROR = 0.3  # of the fine detail, which two photographs of like things do not share
DETAIL_BLUR = 5.0
# Of a crop:
LEAST_OVERLAP = 0.3  # of the smaller image
LEAST_TEXTURED = 0.4  # of the overlap. One sticker or word on two plain backgrounds is two pictures
TEXTURE = 1.0  # gray levels of detail
BORDER = 5  # pixels of the overlap, which the blur has mixed with what lies outside
LEAST_SCALE = 0.2
MOST_SCALE = 5


def show_the_same(first: Array, second: Array, transform: Array | None = None) -> bool:
    """Compares two RGB images of one size, or else the part that they share when `transform` has moved the first."""
    if transform is None:
        return _agree(first, second, np.ones(first.shape[:2], bool))
    scale = float(np.hypot(*transform[0, :2]))
    if not LEAST_SCALE <= scale <= MOST_SCALE:
        return False
    if scale > 1:  # they are compared where they have less detail
        return show_the_same(second, first, cv2.invertAffineTransform(transform))

    # Shrinking it first averages the pixels that a warp would skip.
    shrunk = cv2.resize(first, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    turn_and_shift = np.column_stack([transform[:, :2] / scale, transform[:, 2]])
    rest = _refined(shrunk, second, turn_and_shift)
    if rest is None:
        return False
    size = (second.shape[1], second.shape[0])
    moved = cv2.warpAffine(shrunk, rest, size, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones(shrunk.shape[:2], np.uint8), rest, size)
    if covered.sum() < LEAST_OVERLAP * min(covered.size, shrunk[..., 0].size):
        return False
    inner = cv2.erode(covered, np.ones((2 * BORDER + 1,) * 2), borderValue=(0,)) > 0
    if not inner.any():
        return False
    textured = np.abs(_detail(_blurred(second))[inner]).max(1) > TEXTURE
    return bool(textured.mean() >= LEAST_TEXTURED) and _agree(moved, second, inner)


def _refined(first: Array, second: Array, transform: Array) -> Array | None:
    """Makes a transform exact to a fraction of a pixel, which keypoints cannot."""
    template = cv2.cvtColor(first, cv2.COLOR_RGB2GRAY)
    image = cv2.cvtColor(second, cv2.COLOR_RGB2GRAY)
    steps = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-4)
    try:
        return cv2.findTransformECC(template, image, transform.astype(np.float32), cv2.MOTION_AFFINE, steps)[1]
    except cv2.error:  # it does not converge for unlike images
        return None


def _agree(first: Array, second: Array, where: Array) -> bool:
    blurred = _blurred(second)
    difference = _blurred(first) - blurred
    if np.abs(difference[where]).max() > MOST_LEVELS:
        return False
    error = np.square(_detail(difference)[where]).mean()
    contrast = blurred[where].var(0).mean()
    has_same_detail = error <= MOST_ERROR**2 * np.square(_detail(blurred)[where]).mean()
    has_same_shades = np.square(difference[where]).mean() <= MOST_ERROR**2 * contrast
    return bool(has_same_detail and has_same_shades)


def _blurred(image: Array) -> Array:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), BLUR)


def _detail(image: Array) -> Array:
    return np.asarray(image - cv2.GaussianBlur(image, (0, 0), DETAIL_BLUR))
