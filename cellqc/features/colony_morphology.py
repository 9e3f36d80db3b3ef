"""Shape, edge and compactness of a colony that may be only partly photographed.

Only the true edge counts: the boundary between cells and photographed background. Where cells meet the
end of a frame or a scale bar, nothing is measured. Lengths are in encoder patches, so they do not depend
on the camera's resolution.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

# Stored in models: increment it whenever a measurement changes.
VERSION = 1
PIXELS_PER_PATCH = 3
MEASUREMENT_NAMES = (
    "loose_fraction",
    "worst_region",
    "concavity",
    "indentation_depth",
    "edge_roughness",
    "elongation",
)

# The fractions of true edge in the outline at which a colony is whole, and at which its elongation is measured.
_MIN_EDGE_OF_WHOLE_COLONY, _MIN_EDGE_FOR_ELONGATION = 0.8, 2 / 3
_MIN_COLONY_PIXELS = 25 * PIXELS_PER_PATCH**2
_REGION_SIGMA = 4 * PIXELS_PER_PATCH
_EDGE_WINDOW = 12 * PIXELS_PER_PATCH
_FRAME_MARGIN = np.ones((5, 5), np.uint8)
# Background that is narrower than this is a gap between cells, and not an indentation.
_MIN_GAP = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3 * PIXELS_PER_PATCH, 3 * PIXELS_PER_PATCH))
_MAX_BRIDGED_GAP = np.ones((15, 15), np.uint8)

# An (x, y) position, as fractions of the mosaic's width and height.
Location = tuple[float, float]


@dataclass(frozen=True)
class ColonyMorphology:
    """A measurement is NaN where too little was photographed to make it."""

    # The fraction of the cell area that is not compact colony.
    loose_fraction: float = np.nan
    # The highest local value of that fraction.
    worst_region: float = np.nan
    # Photographed background inside the convex hull, over the photographed part of the hull.
    concavity: float = np.nan
    # How far the deepest bay or hole reaches into the convex hull, in patches.
    indentation_depth: float = np.nan
    # The mean of 1 - chord / arc along the true edge: 0 for a straight edge.
    edge_roughness: float = np.nan
    # 1 - minor axis / major axis: 0 for a disk.
    elongation: float = np.nan
    true_edge_fraction: float = 0.0
    # The measured colony, which is the largest cell region, as a fraction of all the cell area.
    largest_region_fraction: float = 0.0
    worst_region_location: Location | None = None
    indentation_location: Location | None = None
    roughest_edge_location: Location | None = None

    @property
    def is_cut(self) -> bool:
        return self.true_edge_fraction < _MIN_EDGE_OF_WHOLE_COLONY

    def to_vector(self) -> np.ndarray:
        """The measurements in `MEASUREMENT_NAMES`. The square root stabilizes the variance of a fraction."""
        return np.sqrt([getattr(self, name) for name in MEASUREMENT_NAMES])


def measure_morphology(cells: np.ndarray, loose_cells: np.ndarray, coverage: np.ndarray) -> ColonyMorphology:
    """Measure boolean masks of one shape, at `PIXELS_PER_PATCH`. `coverage` is true where photographed."""
    cells = cells & coverage
    colony = _select_largest_region(cells, coverage)
    if colony.sum() < _MIN_COLONY_PIXELS:
        return ColonyMorphology()
    contours = cv2.findContours(colony.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    contour_points: list[np.ndarray] = [contour[:, 0] for contour in contours]
    interior = cv2.erode(coverage.view(np.uint8), _FRAME_MARGIN, borderValue=0).view(bool)
    is_true_edge = [interior[points[:, 1], points[:, 0]] for points in contour_points]
    true_edge_fraction = float(np.concatenate(is_true_edge).mean())
    roughness, roughest_point = _measure_roughness(contour_points, is_true_edge)
    worst_region, worst_point = _find_worst_region(colony, loose_cells & colony)
    concavity, depth, deepest_point = _measure_concavity(colony, coverage & ~cells, coverage)

    def to_location(point: np.ndarray) -> Location:
        x, y = (point + 0.5) / colony.shape[::-1]
        return float(x), float(y)

    return ColonyMorphology(
        loose_fraction=float(loose_cells[colony].mean()),
        worst_region=worst_region,
        concavity=concavity,
        indentation_depth=depth,
        edge_roughness=roughness,
        elongation=_measure_elongation(colony) if true_edge_fraction >= _MIN_EDGE_FOR_ELONGATION else np.nan,
        true_edge_fraction=true_edge_fraction,
        largest_region_fraction=float(colony.sum() / cells.sum()),
        worst_region_location=to_location(worst_point) if worst_region else None,
        indentation_location=to_location(deepest_point) if depth else None,
        roughest_edge_location=None if roughest_point is None else to_location(roughest_point),
    )


def _select_largest_region(cells: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """Narrow gaps in `coverage`, such as scale bars, do not divide a region."""
    closed = cv2.morphologyEx(cells.view(np.uint8), cv2.MORPH_CLOSE, _MAX_BRIDGED_GAP).view(bool)
    count, regions = cv2.connectedComponents((cells | closed & ~coverage).view(np.uint8))
    return cells & (regions == np.bincount(regions[cells], minlength=count).argmax())


def _measure_concavity(
    colony: np.ndarray, background: np.ndarray, coverage: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """Concavity, indentation depth and the deepest point. A convex colony has none, wherever the frames end."""
    hull = np.zeros(colony.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(colony.view(np.uint8))), 1)
    depths = cv2.distanceTransform(np.pad(hull, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    wide_gaps = cv2.morphologyEx(background.view(np.uint8), cv2.MORPH_OPEN, _MIN_GAP, borderValue=0)
    depth, deepest_point = _find_maximum(depths * wide_gaps)
    return float(background[hull.view(bool) & coverage].mean()), depth / PIXELS_PER_PATCH, deepest_point


def _measure_elongation(colony: np.ndarray) -> float:
    moments = cv2.moments(colony.view(np.uint8), binaryImage=True)
    covariance = [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
    minor, major = np.linalg.eigvalsh(covariance)
    return float(1 - np.sqrt(max(minor, 0) / major))


def _find_maximum(values: np.ndarray) -> tuple[float, np.ndarray]:
    """The maximum and its (x, y)."""
    row, column = np.unravel_index(values.argmax(), values.shape)
    return float(values[row, column]), np.array([column, row])


def _find_worst_region(colony: np.ndarray, loose_cells: np.ndarray) -> tuple[float, np.ndarray]:
    loose, total = (
        cv2.GaussianBlur(mask.astype(np.float32), (0, 0), _REGION_SIGMA, borderType=cv2.BORDER_CONSTANT)
        for mask in (loose_cells, colony)
    )
    # The floor keeps a thin spur from counting as a whole region.
    return _find_maximum(loose / np.maximum(total, 0.5) * colony)


def _measure_roughness(
    contour_points: list[np.ndarray], is_true_edge: list[np.ndarray]
) -> tuple[float, np.ndarray | None]:
    windows = [
        _measure_windows(segment)
        for points, flags in zip(contour_points, is_true_edge, strict=True)
        for segment in _split_true_edge(points, flags)
    ]
    if not windows:
        return np.nan, None
    roughness, centers = (np.concatenate(parts) for parts in zip(*windows, strict=True))
    return float(roughness.mean()), centers[roughness.argmax()]


def _split_true_edge(points: np.ndarray, is_true_edge: np.ndarray) -> Iterator[np.ndarray]:
    """The unbroken segments of true edge in a closed outline that are longer than `_EDGE_WINDOW`."""
    if len(points) <= 2 * _EDGE_WINDOW:
        return
    if is_true_edge.all():
        yield np.vstack([points, points[:_EDGE_WINDOW]])
        return
    order = np.roll(np.arange(len(points)), -int(is_true_edge.argmin()))
    for segment in np.split(order, np.flatnonzero(~is_true_edge[order])):
        if len(segment) - 1 > _EDGE_WINDOW:
            yield points[segment[1:]]


def _measure_windows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """1 - chord / arc, and the central point, of every window along a segment."""
    # Steps of several pixels, so that the staircase of a straight diagonal edge adds no length.
    stride = 2 * PIXELS_PER_PATCH
    steps = np.linalg.norm(points[stride:] - points[:-stride], axis=1)
    count = len(points) - _EDGE_WINDOW
    arcs = sum(steps[start : start + count] for start in range(0, _EDGE_WINDOW, stride))
    chords = np.linalg.norm(points[_EDGE_WINDOW:] - points[:count], axis=1)
    return np.maximum(1 - chords / np.maximum(arcs, 1), 0), points[_EDGE_WINDOW // 2 :][:count]
