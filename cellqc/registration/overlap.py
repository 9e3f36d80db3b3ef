"""Detection of images that show the same part of a specimen: copies, repeat photographs and overlapping
views.

Hashing each image's ORB descriptors gives candidate pairs without comparing all pairs. The matched
keypoints give a similarity transform, which is verified on the fine texture of the overlap.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from cellqc.registration.keypoint_index import MAX_HAMMING_DISTANCE, find_descriptor_matches
from cellqc.registration.texture import compute_correlation, normalize_contrast

VERSION = 2
_WORKING_SIDE_PX = 256
# A tiny image is enlarged by at most this factor, so that its texture stays fine.
_MAX_UPSCALE_FACTOR = 3
_MAX_KEYPOINT_COUNT = 150
KEYPOINT_DTYPE = np.dtype([("descriptor", np.uint8, 32), ("position", np.float32, 2), ("mirrored", np.bool_)])
# A keypoint is compared with this many others in its hash bucket, so an overlay on every image costs little.
_BUCKET_NEIGHBOR_COUNT = 2
_MIN_MATCH_COUNT = 4
_MAX_CANDIDATES_PER_IMAGE = 4
_MIN_OVERLAP_FRACTION = 0.25
_MIN_CORRELATION = 0.6
# A periodic pattern matches any other of its kind, so two images of one must agree at nearly every frequency.
_MIN_COHERENCE, _MIN_PERIODIC_COHERENCE = 0.22, 0.85
# Banners and scale bars lie within this fraction of the height from the top or the bottom.
_OVERLAY_MARGIN_FRACTION = 0.18


def resize_for_comparison(gray: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize `gray`, the preview of an image of `shape`, to the size at which images are compared."""
    scale = min(_WORKING_SIDE_PX, _MAX_UPSCALE_FACTOR * max(shape)) / max(gray.shape)
    size = [max(1, round(length * scale)) for length in gray.shape[::-1]]
    return cv2.resize(gray, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _apply_band_pass(gray: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(gray, (0, 0), 1.5) - cv2.blur(cv2.blur(gray, (9, 9)), (9, 9))


def detect_keypoints(gray: np.ndarray) -> np.ndarray:
    """Return the keypoints of `gray` (from `resize_for_comparison`) and of its mirror image, as
    `KEYPOINT_DTYPE`.
    """
    texture = np.clip(128 + 40 * normalize_contrast(_apply_band_pass(gray), 0.5), 0, 255).astype(np.uint8)
    if min(texture.shape) < 40:
        return np.empty(0, KEYPOINT_DTYPE)
    detector = cv2.ORB.create(_MAX_KEYPOINT_COUNT, 1.19, 4, edgeThreshold=12, fastThreshold=25)
    points, descriptors = detector.detectAndCompute(texture, None)
    if descriptors is None:
        return np.empty(0, KEYPOINT_DTYPE)
    last_column = texture.shape[1] - 1
    mirrored_points = [
        cv2.KeyPoint(
            last_column - point.pt[0], point.pt[1], point.size, (180 - point.angle) % 360, 0, point.octave
        )
        for point in points
    ]
    mirrored_points, mirrored_descriptors = detector.compute(cv2.flip(texture, 1), mirrored_points)
    keypoints = np.zeros(len(points) + len(mirrored_points), KEYPOINT_DTYPE)
    keypoints["descriptor"] = (
        np.vstack([descriptors, mirrored_descriptors]) if mirrored_points else descriptors
    )
    keypoints["position"] = [point.pt for point in (*points, *mirrored_points)]
    keypoints["mirrored"][len(points) :] = True
    return keypoints


def find_candidate_pairs(keypoint_sets: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Return index pairs of images with matching keypoints: a few for each image, best first."""
    import pandas as pd

    image_indices = np.repeat(np.arange(len(keypoint_sets)), [len(keypoints) for keypoints in keypoint_sets])
    if not len(image_indices):
        return []
    descriptors = np.concatenate([keypoints["descriptor"] for keypoints in keypoint_sets])
    # More keypoints need longer keys, or collisions would displace the true matches in each bucket.
    key_bit_count = 32 - int(np.clip(28 - np.log2(len(descriptors)), 4, 12))
    matches = find_descriptor_matches(descriptors, key_bit_count, _BUCKET_NEIGHBOR_COUNT)
    pairs = pd.DataFrame(image_indices[matches], columns=["first", "second"]).query("first != second")
    votes = pairs.value_counts().reset_index()
    is_top_ranked = [
        votes.groupby(side).cumcount() < _MAX_CANDIDATES_PER_IMAGE for side in ("first", "second")
    ]
    return [
        (int(first_index), int(second_index))
        for first_index, second_index in votes.loc[
            is_top_ranked[0] & is_top_ranked[1], ["first", "second"]
        ].to_numpy()
    ]


def has_overlap(
    first_keypoints: np.ndarray,
    second_keypoints: np.ndarray,
    load_images: Callable[[], tuple[np.ndarray, np.ndarray]],
) -> bool:
    """Return whether the two images overlap by at least a quarter of the smaller one.

    `load_images` returns both from `resize_for_comparison`. Most pairs are rejected without calling it.
    """
    for mirrored in (False, True):
        transform = _estimate_transform(
            first_keypoints[~first_keypoints["mirrored"]],
            second_keypoints[second_keypoints["mirrored"] == mirrored],
        )
        if transform is not None:
            first_image, second_image = load_images()
            if _has_matching_texture(
                first_image, cv2.flip(second_image, 1) if mirrored else second_image, transform
            ):
                return True
    return False


def _estimate_transform(first_keypoints: np.ndarray, second_keypoints: np.ndarray) -> np.ndarray | None:
    """Return the similarity transform from `second_keypoints` to `first_keypoints`, or None with too few
    inliers.
    """
    if min(len(first_keypoints), len(second_keypoints)) < _MIN_MATCH_COUNT:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(
        first_keypoints["descriptor"].copy(), second_keypoints["descriptor"].copy()
    )
    close_matches = [
        (match.queryIdx, match.trainIdx) for match in matches if match.distance <= 1.5 * MAX_HAMMING_DISTANCE
    ]
    if len(close_matches) < _MIN_MATCH_COUNT:
        return None
    first_indices, second_indices = np.transpose(close_matches)
    transform, inliers = cv2.estimateAffinePartial2D(
        second_keypoints["position"][second_indices],
        first_keypoints["position"][first_indices],
        ransacReprojThreshold=2.5,
        maxIters=300,
    )
    return transform if transform is not None and inliers.sum() >= _MIN_MATCH_COUNT else None


def _has_matching_texture(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> bool:
    scale, size = float(np.hypot(*transform[0, :2])), first.shape[::-1]
    if not 0.4 < scale < 2.5:
        return False
    warped_zones = cv2.warpAffine(1 + _create_central_mask(second), transform, size, flags=cv2.INTER_NEAREST)
    overlap_mask = (warped_zones == 2) & (_create_central_mask(first) == 1)
    if (
        np.count_nonzero(warped_zones) < _MIN_OVERLAP_FRACTION * min(first.size, second.size * scale**2)
        or overlap_mask.sum() < 1000
    ):
        return False
    band_passed = (
        _apply_band_pass(first),
        _apply_band_pass(cv2.warpAffine(second, transform, size, borderMode=cv2.BORDER_REFLECT)),
    )
    center = np.divide(size, 2)
    is_identity = np.hypot(*transform @ [*center, 1] - center) < 1 and np.allclose(
        transform[:, :2], np.eye(2), atol=0.05
    )
    # Dust and a well's rim have the same position in every image, so two sparse fields would match on those
    # alone.
    if is_identity and _detect_changes(*band_passed)[overlap_mask].mean() > 0.005:
        return False
    textures = normalize_contrast(band_passed[0], 0.02), normalize_contrast(band_passed[1], 0.02)
    correlations = (
        compute_correlation(first_values[overlap_mask], second_values[overlap_mask])
        for first_values, second_values in (band_passed, textures)
    )
    return min(correlations) >= _MIN_CORRELATION and _is_phase_coherent(*textures, overlap_mask)


def _is_phase_coherent(first: np.ndarray, second: np.ndarray, overlap_mask: np.ndarray) -> bool:
    """Return whether the phases agree at all frequencies and directions, and not only at those of one
    shape or pattern.
    """
    window = cv2.blur(cv2.erode(overlap_mask.astype(np.float32), np.ones((9, 9)), borderValue=0), (9, 9))
    cross_spectrum = np.fft.rfft2(first * window) * np.fft.rfft2(second * window).conj()
    cross_correlation = np.fft.irfft2(cross_spectrum, first.shape)
    row_frequencies, column_frequencies = (np.fft.fftfreq(length) for length in first.shape)
    is_far_shift = (
        np.hypot(
            row_frequencies[:, None] * len(row_frequencies), column_frequencies * len(column_frequencies)
        )
        > 10
    )
    is_periodic = cross_correlation[is_far_shift].max() > 0.6 * cross_correlation[0, 0]
    frequency = np.hypot(row_frequencies[:, None], np.fft.rfftfreq(len(column_frequencies)))
    coherence = np.cos(np.angle(cross_spectrum[(frequency > 0.04) & (frequency < 0.16)])).mean()
    return bool(coherence >= (_MIN_PERIODIC_COHERENCE if is_periodic else _MIN_COHERENCE))


def _detect_changes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a mask of where two band-passed images differ by more than their noise."""
    central_mask = _create_central_mask(first) == 1
    second = second * (first[central_mask].std() / (second[central_mask].std() + 1e-6))
    difference, energy = (
        cv2.blur(values, (13, 13)) for values in ((first - second) ** 2, first**2 + second**2)
    )
    return difference > 8 * np.median(difference) + 0.3 * energy


def _create_central_mask(gray: np.ndarray) -> np.ndarray:
    central_mask, margin = np.zeros(gray.shape, np.uint8), round(_OVERLAY_MARGIN_FRACTION * len(gray))
    central_mask[margin : len(gray) - margin] = 1
    return central_mask
