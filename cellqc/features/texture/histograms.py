"""Histograms of code images, over a whole image or within masks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cellqc.features.texture.engine import count_codes, count_codes_by_zone
from cellqc.features.texture.mappings import CodeMapping


class CodeImages(NamedTuple):
    """Code images, centered on their source image, whose counts are pooled in one histogram."""

    images: Sequence[np.ndarray]
    mapping: CodeMapping
    # For an ensemble descriptor, the member whose vector includes this histogram.
    member: str = ""


@dataclass(frozen=True, eq=False)
class MaskZones:
    """Possibly overlapping masks, partitioned into disjoint zones so that the codes are counted in one
    pass.

    `zones` holds each pixel's zone index, and `membership[m, z]` is 1 if mask m contains zone z.
    """

    zones: np.ndarray
    membership: np.ndarray

    @classmethod
    def from_splits(
        cls, splits: Sequence[np.ndarray], bounding_mask: np.ndarray | None = None
    ) -> "MaskZones":
        """Create masks for the whole image, then the inside and outside of each of up to seven `splits`."""
        layers = [*splits] if bounding_mask is None else [*splits, bounding_mask]
        zones = np.zeros(layers[0].shape, np.uint8)
        for bit, layer in enumerate(layers):
            zones += layer.view(np.uint8) * np.uint8(1 << bit)
        layer_membership = np.arange(2 ** len(layers)) >> np.arange(len(layers))[:, None] & 1
        split_membership = [side for split in layer_membership[: len(splits)] for side in (split, 1 - split)]
        membership = np.array([np.ones(layer_membership.shape[1]), *split_membership])
        return cls(zones, membership if bounding_mask is None else membership * layer_membership[-1])


def crop_center(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    top, left = (image.shape[0] - shape[0]) // 2, (image.shape[1] - shape[1]) // 2
    return image[top : top + shape[0], left : left + shape[1]]


def count_bins(code_images: CodeImages, mask_zones: MaskZones | None = None) -> np.ndarray:
    """Return masks × bins counts, or a single row if `mask_zones` is None."""
    if mask_zones is None:
        return np.sum([count_codes(codes, *code_images.mapping) for codes in code_images.images], axis=0)[
            None
        ]
    zone_counts = [
        count_codes_by_zone(
            codes,
            *code_images.mapping,
            crop_center(mask_zones.zones, codes.shape),
            mask_zones.membership.shape[1],
        )
        for codes in code_images.images
    ]
    return mask_zones.membership @ np.sum(zone_counts, axis=0)


def normalize_counts(counts: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1. Rows of zeros stay zero."""
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)


def compute_histograms(
    code_image_sets: Iterable[CodeImages], mask_zones: MaskZones | None = None
) -> np.ndarray:
    """Return one row per mask, with the normalized histograms of `code_image_sets` concatenated."""
    return np.hstack(
        [normalize_counts(count_bins(code_images, mask_zones)) for code_images in code_image_sets]
    )
