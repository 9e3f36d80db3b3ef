"""Colony segmentation by texture, independent of the illumination and the contrast method."""

import cv2
import numpy as np

from cellqc.core.cached_property import lockless_cached_property
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, extract_object_masks
from cellqc.preprocessing.artifacts import detect_field_of_view, detect_scale_bars
from cellqc.preprocessing.morphology import (
    apply_morphology,
    create_disk,
    fill_small_holes,
    label_components,
    remove_small_objects,
)
from cellqc.segmentation.classical.texture_energy import TextureMaps, TextureStatistics, apply_gaussian_blur
from cellqc.segmentation.colony_splitting import split_at_necks

# Larger fields are downscaled to this side, but never so far that a stitched well would lose its cells.
WORKING_SIDE_PX = 1100
MIN_SCALE = 0.4
# Lengths below are in working pixels.
MIN_SIDE_PX = 24
MAX_DEBRIS_WIDTH_PX = 17
MIN_GAP_AREA_PX = 130
MIN_LOBE_RADIUS_PX = 14
# Colonies exceed empty background by the first log contrast; above the second, the split is unambiguous.
MIN_LOG_CONTRAST, CONFIDENT_LOG_CONTRAST = 0.7, 1.1
# Feeders are spindle-shaped, so a background of feeders is more aligned than this.
MIN_FEEDER_ALIGNMENT = 0.255
# No colony is this aligned.
MAX_COLONY_ALIGNMENT = 0.5
FEEDER_CLUMP_WIDTH_PX = 52
# The `tail_ratio` of spatially uniform texture.
UNIFORM_TAIL_RATIO = 6.4
# A sheet of large cells is downscaled by this factor. Its gaps have this much less log contrast.
SHEET_DOWNSCALE_FACTOR, SHEET_GAP_LOG_CONTRAST = 3, 1.05


def find_colonies(image: ImageData, sensitivity: float = 0.0, smallest: float = 0.0) -> list[ObjectMask]:
    """Return the colonies of a phase-contrast or brightfield image, from top to bottom.

    `sensitivity` runs from -1 (only the clearest texture) to 1 (faint cells too). Colonies under
    `smallest` pixels across are dropped, as are debris-sized specks.
    """
    return _find_colonies_at_zoom(image, 1, sensitivity, smallest)


def find_colonies_multiscale(
    image: ImageData, sensitivity: float = 0.0, smallest: float = 0.0
) -> list[ObjectMask]:
    """As `find_colonies`, repeated at half the resolution if it finds nothing.

    At high magnification, cells are too large for the texture window.
    """
    return find_colonies(image, sensitivity, smallest) or _find_colonies_at_zoom(
        image, 0.5, sensitivity, smallest
    )


def _find_colonies_at_zoom(
    image: ImageData, zoom: float, sensitivity: float, smallest: float
) -> list[ObjectMask]:
    scale = zoom * float(np.clip(WORKING_SIDE_PX / max(image.shape), MIN_SCALE, 1))
    if min(image.shape) * scale < MIN_SIDE_PX:
        return []
    analysis = _TextureAnalysis(
        cv2.resize(image.gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    )
    if analysis.cell_mask.any() and analysis.cell_statistics.is_too_fine:
        upscaled = cv2.resize(image.gray, None, fx=2 * scale, fy=2 * scale, interpolation=cv2.INTER_CUBIC)
        analysis = _TextureAnalysis(upscaled)
    colony_mask = (
        analysis.segment_sheet(sensitivity)
        if analysis.is_sheet_of_large_cells
        else analysis.segment_colonies(sensitivity)
    )
    return split_colony_mask(colony_mask, image.shape, smallest)


def split_colony_mask(
    colony_mask: np.ndarray, shape: tuple[int, int], min_diameter_px: float
) -> list[ObjectMask]:
    """Split `colony_mask`, at a working size, into colonies at its necks, and upscale them to `shape`."""
    working_shape = list(colony_mask.shape)
    labels = split_at_necks(
        remove_small_objects(colony_mask, np.pi / 4 * MAX_DEBRIS_WIDTH_PX**2), MIN_LOBE_RADIUS_PX
    )
    object_masks = (
        _upscale_object_mask(object_mask, working_shape, shape)
        for object_mask in extract_object_masks(labels)
    )
    return [
        object_mask
        for object_mask in object_masks
        if object_mask and object_mask.mask.sum() >= np.pi / 4 * min_diameter_px**2
    ]


class _TextureAnalysis:
    """A field's texture, split into a low-contrast class (background) and a high-contrast class (cells)."""

    def __init__(self, gray: np.ndarray) -> None:
        self.gray = gray
        self.visible, self.texture, self.overlay_mask = (
            detect_field_of_view(gray),
            TextureMaps(gray),
            detect_scale_bars(gray),
        )
        self.log_contrast = _inpaint_overlays(self.texture.log_contrast, self.overlay_mask)
        # The median filter removes debris that is smaller than its window. OpenCV's requires uint8.
        median_bytes = cv2.medianBlur(np.clip((self.log_contrast + 10) * 28, 0, 255).astype(np.uint8), 15)
        self.median_log_contrast = median_bytes.astype(np.float32) / 28 - 10
        self.background_level, self.cell_level = _estimate_class_medians(
            self.median_log_contrast, self.visible
        )
        is_textured = self.median_log_contrast >= (self.background_level + self.cell_level) / 2
        self.background_mask, self.cell_mask = (
            _erode_to_interior(self.visible & ~is_textured),
            _erode_to_interior(self.visible & is_textured),
        )

    @lockless_cached_property
    def cell_statistics(self) -> TextureStatistics:
        return self.texture.compute_statistics(self.cell_mask)

    @property
    def is_sheet_of_large_cells(self) -> bool:
        is_widespread = (
            self.cell_mask.mean() > 0.1 and min(self.gray.shape) >= SHEET_DOWNSCALE_FACTOR * MIN_SIDE_PX
        )
        contrast = self.cell_level - self.background_level
        if not is_widespread or contrast >= 0.8 or not self.cell_statistics.is_too_coarse:
            return False
        # Feeders are large and flat too, but they are spindle-shaped, or contrast with the background between
        # them.
        return (
            self.cell_statistics.coarseness > 0.9 + 0.4 * contrast
            and self._compute_median_alignment(self.cell_mask) < MAX_COLONY_ALIGNMENT
        )

    def segment_sheet(self, sensitivity: float) -> np.ndarray:
        """Return a mask of all but the areas without texture at a scale that always includes a nucleus or
        a cell border.
        """
        size = self.gray.shape[::-1]
        coarse_analysis = _TextureAnalysis(
            cv2.resize(
                self.gray, [side // SHEET_DOWNSCALE_FACTOR for side in size], interpolation=cv2.INTER_AREA
            )
        )
        background_mask = (
            cv2.resize(apply_gaussian_blur(coarse_analysis.log_contrast, 2), size)
            < coarse_analysis.cell_level - SHEET_GAP_LOG_CONTRAST - 0.4 * sensitivity
        )
        min_area = MIN_GAP_AREA_PX * (2 * SHEET_DOWNSCALE_FACTOR) ** 2
        return self.visible & remove_small_objects(fill_small_holes(~background_mask, min_area), min_area)

    def segment_colonies(self, sensitivity: float) -> np.ndarray:
        """Return a mask of the colony pixels."""
        empty_mask, contrast = np.zeros_like(self.visible), self.cell_level - self.background_level
        if (
            not self.cell_mask.any()
            or self.cell_statistics.is_background
            or self._compute_median_alignment(self.cell_mask) > MAX_COLONY_ALIGNMENT
        ):
            return empty_mask
        if self._has_feeders():
            return _segment_among_feeders(self.texture, self.overlay_mask, self.visible, sensitivity)
        if contrast < MIN_LOG_CONTRAST or not self.background_mask.any():
            # The field is all cells or all background. A `sensitivity` beyond ±0.5 decides which.
            is_cells = self.texture.compute_statistics(self.visible).is_cells
            return self.visible if (sensitivity > 0 if abs(sensitivity) > 0.5 else is_cells) else empty_mask
        if (
            contrast < CONFIDENT_LOG_CONTRAST
            and sensitivity >= -0.5
            and self.texture.compute_statistics(self.background_mask).is_cells
        ):
            return self.visible
        return self._segment_on_empty_background(sensitivity)

    def _has_feeders(self) -> bool:
        if (
            not self.background_mask.any()
            or self._compute_median_alignment(self.background_mask) <= MIN_FEEDER_ALIGNMENT
        ):
            return False
        # The narrow gaps of a sheet are aligned too, by their edges, but then the field as a whole is not.
        return (
            self.background_mask.mean() > 0.15
            or self._compute_median_alignment(self.visible) > MIN_FEEDER_ALIGNMENT
        )

    def _compute_median_alignment(self, mask: np.ndarray) -> float:
        return float(np.median(self.texture.alignment[mask][::7]))

    def _segment_on_empty_background(self, sensitivity: float) -> np.ndarray:
        edge_threshold, gap_threshold = (
            self.background_level
            + (self.cell_level - self.background_level) * (fraction - 0.25 * sensitivity)
            for fraction in (0.52, 0.3)
        )
        colony_mask = self.visible & (apply_gaussian_blur(self.log_contrast, 1.5) > edge_threshold)
        # A true gap reaches the background level somewhere. Holes that are only fainter than their colony are
        # filled.
        gap_labels, stats = label_components(remove_small_objects(~colony_mask, MIN_GAP_AREA_PX, 4), 4)
        colony_mask |= (gap_labels == 0) | (
            np.bincount(gap_labels[self.median_log_contrast < gap_threshold], minlength=len(stats)) == 0
        )[gap_labels]
        # The texture window extends past the edge, which also joins neighbors that do not touch.
        return self.visible & apply_morphology(
            apply_morphology(colony_mask, cv2.MORPH_ERODE, create_disk(6)), cv2.MORPH_DILATE, create_disk(4)
        )


def _segment_among_feeders(
    texture: TextureMaps, overlay_mask: np.ndarray, visible: np.ndarray, sensitivity: float
) -> np.ndarray:
    packing = apply_gaussian_blur(_inpaint_overlays(texture.packing, overlay_mask), 5)
    # Feeders are the most common level unless a colony fills the field; in both cases the top quantile is
    # colony.
    colony_level = np.quantile(packing[::4, ::4][visible[::4, ::4]], 0.98)
    feeder_level, _ = _estimate_class_medians(packing, visible)
    colony_mask = visible & (
        packing > feeder_level + (colony_level - feeder_level) * (0.42 - 0.25 * sensitivity)
    )
    colony_mask = apply_morphology(
        fill_small_holes(colony_mask, 0.03 * colony_mask.size),
        cv2.MORPH_OPEN,
        create_disk(FEEDER_CLUMP_WIDTH_PX // 4),
    )
    labels, stats = label_components(remove_small_objects(colony_mask, np.pi / 4 * FEEDER_CLUMP_WIDTH_PX**2))
    core_mask = packing > feeder_level + (colony_level - feeder_level) * (0.85 - 0.25 * sensitivity)
    is_colony = np.bincount(labels[core_mask], minlength=len(stats)) > np.minimum(0.15 * stats[:, 4], 1500)
    # A feeder clump is narrow and heterogeneous. A wide colony may be heterogeneous too, where it has
    # differentiated.
    distances = cv2.distanceTransform((labels > 0).view(np.uint8), cv2.DIST_L2, 3)
    is_wide = np.bincount(labels[distances > FEEDER_CLUMP_WIDTH_PX], minlength=len(stats)) > 0
    for label in np.flatnonzero((is_colony & ~is_wide)[1:]) + 1:
        component_mask = labels == label
        max_tail_ratio = (
            UNIFORM_TAIL_RATIO + 0.9 * (np.median(packing[component_mask]) - feeder_level) + 3 * sensitivity
        )
        is_colony[label] = texture.compute_statistics(component_mask).tail_ratio < max_tail_ratio
    return visible & apply_morphology((labels > 0) & is_colony[labels], cv2.MORPH_ERODE, create_disk(2))


def _estimate_class_medians(values: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    """Return the medians of the low and the high class of `values` within `mask`.

    The iteration starts from the extremes, so it finds a class of 1% of the field, which Otsu's method
    would miss.
    """
    sorted_values = np.sort(values[::4, ::4][mask[::4, ::4]])
    if not len(sorted_values):
        return 0.0, 0.0
    low, high = np.quantile(sorted_values, [0.004, 0.997])
    for _ in range(20):
        split_index = np.searchsorted(sorted_values, (low + high) / 2)
        low, high = (
            sorted_values[split_index // 2],
            sorted_values[min((split_index + len(sorted_values)) // 2, len(sorted_values) - 1)],
        )
    return float(low), float(high)


def _erode_to_interior(mask: np.ndarray) -> np.ndarray:
    eroded = apply_morphology(mask, cv2.MORPH_ERODE, np.ones((9, 9), np.uint8))
    return eroded if eroded.sum() > 200 else mask


def _inpaint_overlays(values: np.ndarray, overlay_mask: np.ndarray) -> np.ndarray:
    """Return `values` with the pixels in and near `overlay_mask` replaced by the mean of their
    surroundings.
    """
    if not overlay_mask.any():
        return values
    hidden = apply_morphology(overlay_mask, cv2.MORPH_DILATE, create_disk(8))
    visible_weights = (~hidden).astype(np.float32)
    weighted_sum, weight = (
        cv2.blur(image, (45, 45)) for image in (values * visible_weights, visible_weights)
    )
    return np.where(hidden & (weight > 1e-3), weighted_sum / np.maximum(weight, 1e-3), values)


def _upscale_object_mask(
    object_mask: ObjectMask, working_shape: list[int], shape: tuple[int, int]
) -> ObjectMask | None:
    """Upscale `object_mask` to the field's `shape`, smoothing the staircase that would lengthen its
    perimeter.
    """
    corner, extent, ratio = (
        np.array([object_mask.top, object_mask.left]),
        object_mask.mask.shape,
        np.divide(shape, working_shape),
    )
    padding_before, padding_after = np.minimum(corner, 3), np.minimum(working_shape - corner - extent, 3)
    padded = np.pad(object_mask.mask, np.column_stack([padding_before, padding_after])).astype(np.float32)
    start, stop = (
        np.rint(edge * ratio).astype(int)
        for edge in (corner - padding_before, corner + extent + padding_after)
    )
    mask = cv2.resize(apply_gaussian_blur(padded, 1.2), (stop - start)[::-1].tolist()) > 0.5
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return None
    return ObjectMask(
        int(start[0] + top), int(start[1] + left), mask[top : top + height, left : left + width]
    )
