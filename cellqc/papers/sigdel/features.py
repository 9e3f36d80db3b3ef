"""The 45 features of a crystallisation drop: 15 from each of three binary images (Sigdel 2014)."""

from collections.abc import Iterator

import cv2
import numpy as np

from cellqc.io.region import Region

RESIZED_SIZE = (320, 240)
# A boundary pixel this close, in pixels, to the blob's mean radius counts as lying on a circle.
CIRCLE_TOLERANCE_PX = 3
SECONDARY_BLOB_COUNT = 5


def compute_sigdel_features(region: Region) -> np.ndarray:
    """Return, for each binary image: the threshold, 5 intensity values, the blob count and 8 shape values."""
    return np.concatenate(
        [_compute_binary_features(image, threshold) for _, image, threshold in _iter_thresholds(region)]
    )


def render_binary_images(region: Region) -> dict[str, np.ndarray]:
    return {
        name: (image > threshold).astype(np.uint8) * 255
        for name, image, threshold in _iter_thresholds(region)
    }


def _iter_thresholds(region: Region) -> Iterator[tuple[str, np.ndarray, float]]:
    resized = cv2.resize(np.ascontiguousarray(region.image.rgb), RESIZED_SIZE, interpolation=cv2.INTER_AREA)
    smoothed = cv2.medianBlur(np.rint(resized).astype(np.uint8), 3)
    gray, green = cv2.cvtColor(smoothed, cv2.COLOR_RGB2GRAY), smoothed[..., 1]
    yield "Otsu's threshold", gray, cv2.threshold(gray, 0, 255, cv2.THRESH_OTSU)[0]
    for percentile in (90, 99):
        yield f"Above the {percentile}th percentile of green", green, float(np.percentile(green, percentile))


def _compute_binary_features(image: np.ndarray, threshold: float) -> np.ndarray:
    mask = image > threshold
    label_count, label_image, stats, _ = cv2.connectedComponentsWithStats(
        mask.astype(np.uint8), connectivity=8
    )
    areas = stats[1:, cv2.CC_STAT_AREA]
    extents = areas / (stats[1:, cv2.CC_STAT_WIDTH] * stats[1:, cv2.CC_STAT_HEIGHT])
    order = np.argsort(-areas, kind="stable")
    features = np.zeros(15)
    features[:7] = (
        threshold,
        mask.sum(),
        *_compute_mean_and_std(image[mask]),
        *_compute_mean_and_std(image[~mask]),
        label_count - 1,
    )
    if label_count > 1:
        left, top, width, height, _ = stats[order[0] + 1]
        blob = label_image[top : top + height, left : left + width] == order[0] + 1
        features[7:13] = areas[order[0]], extents[order[0]], *_compute_boundary_features(blob)
    if label_count > 2:
        secondary_blobs = order[1 : 1 + SECONDARY_BLOB_COUNT]
        features[13:] = areas[secondary_blobs].mean(), extents[secondary_blobs].mean()
    return features


def _compute_boundary_features(blob: np.ndarray) -> tuple[float, float, float, float]:
    """Return the boundary length, two measures of its circularity, and the left–right symmetry."""
    padded = np.pad(blob, 1)
    interior = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    rows, columns = np.nonzero(blob & ~interior)
    height, width = blob.shape
    radius = (width + height) / 4
    radial_errors = np.abs(np.hypot(rows - (height - 1) / 2, columns - (width - 1) / 2) - radius)
    symmetry = (blob & blob[:, ::-1]).sum() / blob.sum()
    return len(rows), (radial_errors <= CIRCLE_TOLERANCE_PX).mean(), radial_errors.mean() / radius, symmetry


def _compute_mean_and_std(values: np.ndarray) -> tuple[float, float]:
    return (values.mean(), values.std()) if values.size else (0.0, 0.0)
