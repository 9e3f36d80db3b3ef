"""Features that resizing hides from the encoder: an object's size, its shape and the balance of its
stains.
"""

import cv2
import numpy as np

from cellqc.encoders.tiling import MAX_UNTILED_SHAPE, is_large
from cellqc.features.compartments import describe_compartments
from cellqc.io.region import Region


def describe_proportions(region: Region) -> dict[str, np.ndarray]:
    """Return the logs of the long side, the short side and the area, then solidity and circularity.

    Without an object mask, the whole image is the object. A large field's size identifies the camera and
    not the content, so all large fields get the same values.
    """
    if region.object_mask is None:
        short_side, long_side = (
            MAX_UNTILED_SHAPE if is_large(region.image.shape) else sorted(region.image.shape)
        )
        size_features = [np.log(long_side), np.log(short_side), np.log(long_side * short_side), 1.0, 1.0]
    else:
        size_features = _measure_mask(region.object_mask.mask)
    blocks = {"size": np.array(size_features)}
    return blocks | ({"stains": describe_compartments(region)} if region.field.kind == "pair" else {})


def _measure_mask(mask: np.ndarray) -> list[float]:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    points, area = np.concatenate(contours), float(mask.sum())
    short_side, long_side = sorted(cv2.minAreaRect(points)[1])
    perimeter = sum(cv2.arcLength(contour, True) for contour in contours)
    solidity = area / max(cv2.contourArea(cv2.convexHull(points)), area)
    return [
        np.log1p(long_side),
        np.log1p(short_side),
        np.log(area),
        solidity,
        min(1, 4 * np.pi * area / max(perimeter, 1) ** 2),
    ]
