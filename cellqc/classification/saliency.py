"""Occlusion saliency: how much the score margin of a grade drops when each part of the image is hidden."""

from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name
from time import thread_time

import cv2
import numpy as np

from cellqc import registry
from cellqc.classification.model import Model
from cellqc.core.errors import UnusableImageError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.estimators.factory import compute_class_scores
from cellqc.features.embeddings import ViewTokens
from cellqc.features.matrix import build_descriptor_arguments, compute_block_slices, run_descriptor
from cellqc.features.normalization import rescale_descriptors
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.registry import Part

# The number of grid cells along the longer side. A window is two cells wide.
_MAX_GRID_SIDE, _MIN_GRID_SIDE = 14, 5
# The CPU time for all windows. A slow recipe uses only its faster descriptors, and a coarser grid.
_TIME_BUDGET_SECONDS = 5.0
_MAX_SECONDS_PER_WINDOW = 0.1
# The standard deviation of white noise, divided by its mean absolute deviation from a 3 × 3 box filter.
_NOISE_STD_PER_RESIDUAL = 1.33


def compute_saliency_map(
    model: Model, region: Region, grade: str, progress: ProgressCallback = ignore_progress
) -> np.ndarray:
    """Return a coarse grid of values from 0 to 1 over the region's image. It is 0 outside the region's
    mask.
    """
    parts = rescale_descriptors(model.recipe, region.field.shape, region.field.pixel_size_um)
    token_descriptors = [
        (part, target) for part in parts if (target := registry.get_descriptor(part.name).tokens_target)
    ]
    if token_descriptors:
        encoder, tokens_target = token_descriptors[0]
        tokens = resolve_name(tokens_target)(region, **build_descriptor_arguments(encoder))
        token_vector = np.concatenate(list(tokens.pool_all_patches().values()), axis=None)
        vectors = [token_vector if part is encoder else run_descriptor(region, part)[0] for part in parts]
        windows, cell_coverage = _build_occlusion_windows(region, _MAX_GRID_SIDE)
        occluded_vectors = _occlude_tokens(model, tokens, encoder, np.concatenate(vectors), windows)
    else:
        vectors, fast_indices, seconds = _time_descriptors(region, parts)
        windows, cell_coverage = _build_occlusion_windows(
            region, int(np.clip(np.sqrt(_TIME_BUDGET_SECONDS / seconds), _MIN_GRID_SIDE, _MAX_GRID_SIDE))
        )
        occluded_vectors = _occlude_pixels(region, parts, vectors, fast_indices, windows, progress)
    scores = compute_class_scores(
        model.estimator, np.vstack([np.concatenate(vectors), occluded_vectors]), len(model.classes)
    )
    class_index = model.classes.index(grade)
    margins = scores[:, class_index] - np.delete(scores, class_index, axis=1).max(axis=1)
    original_margin, occluded_margins = margins[0], margins[1:]
    # Every occlusion shifts the margin slightly, so subtract the median. An occlusion with no effect still
    # scores 0.
    margin_drops = np.clip(
        np.median(occluded_margins) - occluded_margins, 0, np.abs(original_margin - occluded_margins)
    )
    saliency = cell_coverage * np.tensordot(margin_drops, windows, 1) / np.maximum(windows.sum(axis=0), 1)
    return saliency / (saliency.max() or 1)


def _build_occlusion_windows(region: Region, grid_side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks (windows × rows × columns) of the windows on `region`, and the fraction of each
    cell it covers.
    """
    image_shape = region.image.shape
    row_count, column_count = (max(3, round(grid_side * side / max(image_shape))) for side in image_shape)
    cell_coverage: np.ndarray = np.ones((row_count, column_count), np.float32)
    if region.object_mask is not None:
        cell_coverage = cv2.resize(
            region.object_mask.mask.astype(np.float32),
            (column_count, row_count),
            interpolation=cv2.INTER_AREA,
        )
    windows = np.zeros((row_count - 1, column_count - 1, row_count, column_count), bool)
    for y, x in np.ndindex(windows.shape[:2]):
        windows[y, x, y : y + 2, x : x + 2] = True
    window_coverage = np.tensordot(windows, cell_coverage, 2)
    return windows[window_coverage >= window_coverage.max() / 2], cell_coverage


def _time_descriptors(region: Region, parts: Sequence[Part]) -> tuple[list[np.ndarray], list[int], float]:
    """Return each descriptor's vector, the indices of the fastest descriptors, and their total time in
    seconds.
    """
    vectors, seconds = [], []
    for part in parts:
        # Warm up, since the first call loads compiled code.
        with suppress(UnusableImageError):
            run_descriptor(Region(region.image.crop(slice(64), slice(64))), part)
        start = thread_time()
        vectors.append(run_descriptor(_copy_region(region), part)[0])
        seconds.append(thread_time() - start)
    order, cumulative_seconds = np.argsort(seconds), np.cumsum(np.sort(seconds))
    fast_count = max(1, int(np.sum(cumulative_seconds <= _MAX_SECONDS_PER_WINDOW)))
    return vectors, order[:fast_count].tolist(), max(cumulative_seconds[fast_count - 1], 1e-6)


def _occlude_tokens(
    model: Model, tokens: ViewTokens, encoder: Part, vector: np.ndarray, windows: np.ndarray
) -> np.ndarray:
    """Return a vector for each window, by pooling `tokens` without that window's. The encoder is not run
    again.
    """
    rows, columns = (tokens.patch_centers * windows.shape[1:]).astype(int).transpose(2, 0, 1)
    block_columns = dict(
        zip(
            (name for name, _ in model.features.blocks),
            compute_block_slices(model.features.blocks),
            strict=True,
        )
    )
    occluded_vectors = np.repeat(vector[None], len(windows), axis=0)
    for name, block in tokens.pool_patches(~windows[:, rows, columns]).items():
        occluded_vectors[:, block_columns[f"{encoder.name}/{name}"]] = block
    return occluded_vectors


def _occlude_pixels(
    region: Region,
    parts: Sequence[Part],
    vectors: list[np.ndarray],
    fast_indices: list[int],
    windows: np.ndarray,
    progress: ProgressCallback,
) -> np.ndarray:
    """Return a vector for each window, by blurring it and recomputing the descriptors at `fast_indices`."""
    image, object_mask = region.image, region.object_mask
    size = image.shape[::-1]
    blurred = _make_blurred_fill(image, windows.shape[:0:-1])

    def extract_occluded_vector(window: np.ndarray) -> np.ndarray:
        window_mask = cv2.resize(window.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST).astype(bool)
        occluded_region, updated_vectors = _copy_region(region), list(vectors)
        if object_mask is None:
            occluded_region.field.pixels[window_mask] = blurred[window_mask]
        else:
            occluded_region.field.pixels[object_mask.box][window_mask & object_mask.mask] = blurred[
                window_mask & object_mask.mask
            ]
        for part_index in fast_indices:
            # The window may hide the only colony, which a shape descriptor requires.
            with suppress(UnusableImageError):
                updated_vectors[part_index] = run_descriptor(occluded_region, parts[part_index])[0]
        return np.concatenate(updated_vectors)

    return np.stack(
        list(map_parallel(extract_occluded_vector, list(windows), "Hiding each part in turn", progress))
    )


def _make_blurred_fill(image: ImageData, grid_size: tuple[int, ...]) -> np.ndarray:
    """Return the image's illumination plus camera noise. Without noise, occluded background would look
    anomalous.
    """
    illumination = cv2.resize(
        cv2.resize(image.pixels, grid_size, interpolation=cv2.INTER_AREA), image.shape[::-1]
    )
    residuals = np.abs(image.gray - cv2.blur(image.gray, (3, 3)))
    noise_floor = np.quantile(cv2.resize(residuals, grid_size, interpolation=cv2.INTER_AREA), 0.05)
    noise = np.random.default_rng(0).normal(0, _NOISE_STD_PER_RESIDUAL * noise_floor, (*image.shape, 1))
    return np.clip(illumination.reshape(image.pixels.shape) + noise, 0, 255).astype(image.pixels.dtype)


def _copy_region(region: Region) -> Region:
    """Return `region` with a copy of its pixels and no cached values."""
    field = region.field
    return Region(ImageData(field.pixels.copy(), field.kind, field.pixel_size_um), region.object_mask)
