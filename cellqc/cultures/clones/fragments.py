"""Detect object masks that show too little of a colony to be assessed."""

import math

import cv2
import numpy as np

from cellqc.io.region import ObjectMask

# The minimum colony width is a fraction of the image side, which is capped for stitched wells.
MIN_WIDTH_FRACTION, MAX_FRAME_SIDE_PX = 0.02, 2000
# A mask is thin if its width-to-length ratio is below these values, the second if it touches the image
# border.
MIN_ASPECT_RATIO, MIN_ASPECT_RATIO_AT_BORDER = 0.1, 0.25


def is_fragment(object_mask: ObjectMask, shape: tuple[int, int]) -> bool:
    """Return whether `object_mask`, in an image of `shape`, is too small or too thin to assess."""
    min_width = MIN_WIDTH_FRACTION * min(math.sqrt(shape[0] * shape[1]), MAX_FRAME_SIDE_PX)
    width = 2 * cv2.distanceTransform(np.pad(object_mask.mask, 1).view(np.uint8), cv2.DIST_L2, 3).max()
    touches_border = any(
        span.start <= 0 or span.stop >= side for span, side in zip(object_mask.box, shape, strict=True)
    )
    is_thin = width < (MIN_ASPECT_RATIO_AT_BORDER if touches_border else MIN_ASPECT_RATIO) * max(
        object_mask.mask.shape
    )
    # A long, branching sheet of cells is also thin for its length, but is wide enough to assess.
    return bool(width < min_width or is_thin and width < 3 * min_width)
