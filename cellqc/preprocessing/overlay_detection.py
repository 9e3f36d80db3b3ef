"""Detection of overlays that software drew on an image. Unlike culture, they are uniform, straight and
axis-aligned.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import cv2
import numpy as np

from cellqc.preprocessing.morphology import apply_morphology, fill_small_holes, label_components

Box = tuple[slice, slice]
# An overlay differs from its surroundings by at least this many gray levels.
MIN_OVERLAY_CONTRAST = 24
# Compression changes the gray levels of a uniform area by up to this much.
FLAT_TOLERANCE = 6
MIN_BAR_LENGTH_PX, MIN_LETTER_HEIGHT_PX, MIN_LETTER_COUNT = 18, 8, 5
# Text stamps lie within this fraction of the height from the top or the bottom.
STAMP_MARGIN_FRACTION = 0.2
# Fractions of the range from the background to white. Thin, antialiased letters fragment at the first
# threshold, and letters merge with bright cells at the second.
TEXT_THRESHOLD_FRACTIONS = (0.75, 0.55)
# In letter heights. A dash in a wide font, with its surrounding spaces, takes nearly this much.
MAX_LETTER_SPACING = 2.2
MIN_BLOCK_FRACTION, MAX_LETTER_FRACTION = 0.002, 0.01


def detect_overlays(gray: np.ndarray) -> np.ndarray:
    """Return a mask of the scale bars, text, banners, margins and missing tiles in the uint8 image `gray`."""
    overlay_mask = detect_flat_blocks(gray)
    for polarity_image in (gray, ~gray):
        for box in (*_iter_bar_boxes(polarity_image), *_iter_stamp_boxes(polarity_image)):
            overlay_mask[box] = True
        for box in _iter_bar_boxes(cv2.transpose(polarity_image)):
            overlay_mask[box[::-1]] = True
    return overlay_mask


def detect_flat_blocks(gray: np.ndarray) -> np.ndarray:
    """Return a mask of uniform areas with straight, sharp edges, including any text inside them."""
    overlay_mask = np.zeros(gray.shape, bool)
    is_flat = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) == 0
    level_counts = np.bincount(gray[::2, ::2][is_flat[::2, ::2]], minlength=256) * 4
    for level in np.argsort(level_counts)[-3:].tolist():
        if level_counts[level] < MIN_BLOCK_FRACTION * gray.size / 2:
            continue
        # Compression also flattens empty background, but only in blocks of 8 × 8 pixels.
        if not cv2.erode((is_flat & (gray == level)).view(np.uint8), np.ones((1, 25), np.uint8)).any():
            continue
        deviation = cv2.absdiff(gray, np.full_like(gray, level))
        filled_mask = fill_small_holes(deviation <= FLAT_TOLERANCE, MAX_LETTER_FRACTION * gray.size)
        labels, stats = label_components(
            apply_morphology(filled_mask, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
        )
        for label in np.flatnonzero(stats[1:, 4] >= MIN_BLOCK_FRACTION * gray.size) + 1:
            box = _pad_box(*stats[label, :4], margin=4)
            block = labels[box] == label
            if _has_straight_sharp_edges(block, deviation[box]):
                overlay_mask[box] |= block
    return overlay_mask


def _has_straight_sharp_edges(block: np.ndarray, deviation: np.ndarray) -> bool:
    inner_dilation, outer_dilation = (
        apply_morphology(block, cv2.MORPH_DILATE, np.ones((side, side), np.uint8)) for side in (3, 7)
    )
    boundary = inner_dilation & ~block
    if (
        not (outer_dilation & ~inner_dilation).any()
        or np.median(deviation[outer_dilation & ~inner_dilation]) < 2.5 * FLAT_TOLERANCE
    ):
        return False
    boundary, line_kernel = np.pad(boundary, 1), np.ones((1, 13), np.uint8)
    straight_boundary = apply_morphology(boundary, cv2.MORPH_OPEN, line_kernel) | apply_morphology(
        boundary, cv2.MORPH_OPEN, line_kernel.T
    )
    return straight_boundary.sum() > 0.7 * boundary.sum()


def _iter_bar_boxes(gray: np.ndarray) -> Iterator[Box]:
    """Yield the boxes of bright horizontal bars and of their labels."""
    min_length = max(MIN_BAR_LENGTH_PX, min(max(gray.shape) // 30, 60)) | 1
    line_levels = cv2.morphologyEx(gray, cv2.MORPH_OPEN, np.ones((1, min_length), np.uint8))
    background = cv2.morphologyEx(
        cv2.blur(gray, (min_length, 1)), cv2.MORPH_OPEN, np.ones((min_length, 1), np.uint8)
    )
    contrast = cv2.subtract(line_levels, background)
    # Each pixel of a bar is close to the bar's minimum, which separates it from adjacent cells.
    for left, top, width, height in _find_bounding_boxes(
        (contrast > MIN_OVERLAY_CONTRAST) & (gray - line_levels < contrast // 4)
    ):
        if width >= max(6 * height, min_length) and _is_drawn_bar(gray, left, top, width, height):
            yield _pad_box(left, top, width, height, margin=1)
            yield from _iter_label_boxes(gray, _pad_box(left, top, width, height, margin=min_length + 12))


def _is_drawn_bar(gray: np.ndarray, left: int, top: int, width: int, height: int) -> bool:
    """Return whether a line is uniform along its length and sharp on both sides, unlike a cell."""
    rows = gray[max(0, top - 2) : top + height + 2, left + 2 : left + width - 2]
    low, median_profile, high = np.sort(rows, axis=1)[
        :, np.multiply([1, 5, 9], rows.shape[1]) // 10
    ].T.astype(float)
    peak_row, gradient = median_profile.argmax(), np.diff(median_profile)
    contrast = median_profile[peak_row] - max(median_profile[0], median_profile[-1])
    is_sharp = min(gradient.max(), -gradient.min()) > 0.45 * contrast
    return bool(
        contrast > MIN_OVERLAY_CONTRAST and is_sharp and high[peak_row] - low[peak_row] < 0.2 * contrast
    )


def _iter_label_boxes(gray: np.ndarray, search_box: Box) -> Iterator[Box]:
    crop = gray[search_box]
    text_mask = crop > (crop.max() + np.percentile(crop, 75)) / 2
    text_mask &= ~apply_morphology(text_mask, cv2.MORPH_OPEN, np.ones((1, crop.shape[1] // 4 | 1), np.uint8))
    word_mask = apply_morphology(text_mask, cv2.MORPH_CLOSE, np.ones((1, 7), np.uint8))
    for left, top, width, height, area in label_components(word_mask)[1][1:].tolist():
        if height >= 4 and area >= 16:
            yield _pad_box(search_box[1].start + left, search_box[0].start + top, width, height, margin=1)


def _iter_stamp_boxes(gray: np.ndarray) -> Iterator[Box]:
    """Yield the boxes of bright letters that share a baseline, such as a date or a well's name."""
    from scipy.sparse.csgraph import connected_components

    margin = round(STAMP_MARGIN_FRACTION * len(gray))
    background_level = float(np.median(gray[::8, ::8]))
    if margin < MIN_LETTER_HEIGHT_PX or background_level > 255 - MIN_OVERLAY_CONTRAST:
        return
    for start, threshold_fraction in product((0, len(gray) - margin), TEXT_THRESHOLD_FRACTIONS):
        text_mask = gray[start : start + margin] > background_level + threshold_fraction * (
            255 - background_level
        )
        boxes = np.array(_find_bounding_boxes(text_mask), int).reshape(-1, 4)
        is_letter_shaped = (boxes[:, 3] >= MIN_LETTER_HEIGHT_PX) & (boxes[:, 2] <= 1.2 * boxes[:, 3])
        left, top, width, height = boxes[is_letter_shaped & (boxes[:, 3] < 0.7 * margin)][:2000].T
        if len(left) < MIN_LETTER_COUNT:
            continue
        bottom, right = top + height, left + width
        adjacency = (np.abs(bottom - bottom[:, None]) <= 1) & (np.abs(top - top[:, None]) <= 0.35 * height)
        adjacency &= np.abs(left - right[:, None]) <= MAX_LETTER_SPACING * height
        line_ids = connected_components(adjacency, directed=False)[1]
        for line_id in np.flatnonzero(np.bincount(line_ids) >= MIN_LETTER_COUNT):
            is_in_line = line_ids == line_id
            # Letters of one case have equal heights, unlike bright cells that are aligned by chance.
            if np.bincount(top[is_in_line]).max() >= MIN_LETTER_COUNT - 1:
                x, y = left[is_in_line].min(), top[is_in_line].min()
                size = right[is_in_line].max() - x, bottom[is_in_line].max() - y
                yield _pad_box(x, start + y, *size, margin=size[1] // 3)


def _pad_box(left: int, top: int, width: int, height: int, *, margin: int) -> Box:
    return np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]


def _find_bounding_boxes(mask: np.ndarray) -> list[Sequence[int]]:
    """Return (left, top, width, height) of each component. With few components, contours are faster than
    labeling.
    """
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [cv2.boundingRect(contour) for contour in contours]
