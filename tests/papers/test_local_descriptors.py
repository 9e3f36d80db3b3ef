from collections import Counter
from itertools import combinations

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from cellqc.core.errors import UnusableImageError
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, Region
from cellqc.papers.joutsijoki.local_descriptors import (
    compute_intensity_histogram,
    compute_liop,
    compute_mean_descriptor,
    sample_descriptors,
)

PIXELS = cv2.GaussianBlur(np.random.default_rng(0).integers(256, size=(90, 120), dtype=np.uint8), (0, 0), 1)
PATCH = np.random.default_rng(1).uniform(0, 40, (41, 41))


def make_region(pixels, object_mask=None):
    return Region(ImageData.from_array(pixels), object_mask)


def test_compute_mean_descriptor_matches_opencv_sift():
    descriptors = cv2.SIFT.create(contrastThreshold=0).detectAndCompute(PIXELS, None)[1]
    np.testing.assert_allclose(
        compute_mean_descriptor(make_region(PIXELS), "sift"), descriptors.mean(axis=0), rtol=1e-5
    )


@pytest.mark.parametrize("shape", [(1, 1), (5, 9), (64, 64)])
def test_compute_mean_descriptor_rejects_image_without_keypoints(shape):
    with pytest.raises(UnusableImageError, match="no keypoints"):
        compute_mean_descriptor(make_region(np.full(shape, 90, np.uint8)), "sift")


def test_sample_descriptors_pads_and_dense_sift_is_upright():
    ramp = np.tile(np.arange(32, dtype=np.uint8) * 8, (32, 1))
    descriptors = sample_descriptors(make_region(ramp), "dense-sift")
    assert descriptors.shape == (200, 128)
    assert descriptors.any(axis=1).sum() == 9
    dominant_orientations = [
        compute_mean_descriptor(make_region(pixels), "dense-sift").reshape(16, 8).sum(axis=0).argmax()
        for pixels in (ramp, ramp[:, ::-1])
    ]
    assert dominant_orientations == [0, 4]


def test_compute_liop_matches_definition_up_to_bin_order():
    offsets = [(y, x) for y in range(-20, 21) for x in range(-20, 21) if 0 < np.hypot(x, y) < 14]
    offsets.sort(key=lambda offset: PATCH[offset[0] + 20, offset[1] + 20])
    counts = Counter()
    for rank, (y, x) in enumerate(offsets):
        angles = np.arctan2(y, x) + np.arange(4) * np.pi / 2
        neighbor_values = map_coordinates(
            PATCH, [20 + y + 6 * np.sin(angles), 20 + x + 6 * np.cos(angles)], order=1
        )
        weight = 1 + sum(abs(first - second) > 5 for first, second in combinations(neighbor_values, 2))
        counts[rank * 6 // len(offsets), tuple(neighbor_values.argsort())] += weight
    expected, actual = np.sort(list(counts.values())), np.sort(compute_liop(PATCH[None])[0])
    np.testing.assert_allclose(actual[actual > 0], expected / np.linalg.norm(expected))


def test_compute_liop_is_invariant_to_rotation_and_brightness():
    np.testing.assert_allclose(compute_liop(np.rot90(PATCH)[None] + 50), compute_liop(PATCH[None]))


def test_compute_intensity_histogram_counts_only_masked_pixels():
    mask = np.tri(20, dtype=bool)
    expected = np.histogram(PIXELS[5:25, 7:27][mask], np.arange(257))[0] / mask.sum()
    np.testing.assert_allclose(
        compute_intensity_histogram(make_region(PIXELS, ObjectMask(5, 7, mask))), expected
    )
