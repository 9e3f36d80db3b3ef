"""Descriptors of one colony. Given a whole field, they describe the largest object of the segmenter
`finder`.
"""

import numpy as np

from cellqc.core.errors import UnusableImageError
from cellqc.features.haralick import compute_haralick_features
from cellqc.features.measurements import MEASUREMENT_NAMES, ObjectMeasurer
from cellqc.features.shape import compute_shape_features
from cellqc.io.region import ObjectMask, Region
from cellqc.registry import Part
from cellqc.segmentation.dispatch import segment_objects


def describe_shape(region: Region, finder: str) -> np.ndarray:
    return compute_shape_features(_select_colony(region, finder), region.field.shape)


def describe_texture(region: Region, finder: str | None = None) -> np.ndarray:
    """Return Haralick's features. Without an object mask or a `finder`, they cover the whole field."""
    if region.object_mask is None and finder is None:
        return compute_haralick_features(region.field.gray)
    colony = _select_colony(region, finder or "")
    return compute_haralick_features(region.field.gray[colony.box], colony.mask)


def describe_measurements(region: Region, finder: str) -> np.ndarray:
    """Return `MEASUREMENT_NAMES`, in pixels. An undefined one, such as the edge of a confluent sheet, is
    0.
    """
    measurer = region.memoize_on_field("gauge", lambda: ObjectMeasurer(region.field))
    return np.nan_to_num(measurer.measure_object(_select_colony(region, finder))[-len(MEASUREMENT_NAMES) :])


def _select_colony(region: Region, segmenter_name: str) -> ObjectMask:
    if region.object_mask is not None:
        return region.object_mask
    object_masks = region.memoize(
        ("outlines", segmenter_name), lambda: segment_objects(region.field, Part(segmenter_name))
    )
    if not object_masks:
        raise UnusableImageError("No colony found.")
    return max(object_masks, key=lambda object_mask: np.count_nonzero(object_mask.mask))
