"""Illumination correction for a mosaic, estimated from how its fields differ where they overlap.

The logarithm of a field's illumination is modeled as its own exposure and tilt, plus a quadratic
vignette that all fields share. Comparing overlaps leaves the specimen's own contrast in place.
"""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from cellqc.registration.mosaic import FieldArrays, MosaicLayout, blend_fields

# Fields beyond this many bytes are loaded a second time for blending, and not kept in memory.
_MAX_RETAINED_BYTES = 64_000_000
_THUMBNAIL_SIDE = 48
_SAMPLES_PER_SIDE = 6
_OWN_TERM_COUNT, _SHARED_TERM_COUNT = 3, 5
# Weights relative to one overlap sample: each field's exposure and tilt are pulled toward zero, and the
# fields toward flatness, which is the only evidence of a vignette in tiles that merely abut.
_RIDGE_WEIGHTS, _FLATNESS_WEIGHT = (1e-4, 1, 1), 0.1
# Added before the logarithm as a fraction of the brightest level, so that a dark background is stable.
_DARK_LEVEL = 0.02


def blend_corrected_fields(
    layout: MosaicLayout, load_field: Callable[[int], FieldArrays], scale: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """`blend_fields` for pixels, with their illumination flattened."""
    if len(layout.distinct_members) == 1:
        return blend_fields(layout, load_field, scale)
    thumbnails, retained_fields, loaded_bytes = [], {}, 0
    for member in layout.distinct_members:
        field = load_field(member)
        thumbnails.append(_make_thumbnail(*field))
        if (loaded_bytes := loaded_bytes + field[0].nbytes) <= _MAX_RETAINED_BYTES:
            retained_fields[member] = field
    gains = dict(zip(layout.distinct_members, _estimate_gains(layout, np.array(thumbnails)), strict=True))

    def load_corrected_field(member: int) -> FieldArrays:
        pixels, valid = retained_fields.pop(member) if member in retained_fields else load_field(member)
        gain = cv2.resize(gains[member], pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        return pixels * (gain[..., None] if pixels.ndim == 3 else gain), valid

    return blend_fields(layout, load_corrected_field, scale)


def _make_thumbnail(pixels: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """The local mean of the channels' sum over the valid pixels. It is NaN where few are valid."""
    step = max(1, min(pixels.shape[:2]) // (6 * _THUMBNAIL_SIDE))
    gray = np.atleast_3d(pixels)[::step, ::step].sum(axis=2, dtype=np.float32)
    weights = (
        np.ones_like(gray)
        if valid is None
        else cv2.resize(valid.astype(np.uint8), gray.shape[::-1]).astype(np.float32)
    )
    total, weight = (
        cv2.GaussianBlur(
            cv2.resize(values, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA), (0, 0), 0.7
        )
        for values in (gray * weights, weights)
    )
    return np.where(weight > 0.8, np.maximum(total, 0) / np.maximum(weight, 0.8), np.nan)


def _estimate_gains(layout: MosaicLayout, thumbnails: np.ndarray) -> np.ndarray:
    """The factor by which each of `thumbnails`, one for each distinct member, is to be multiplied."""
    logarithms = np.log(thumbnails + _DARK_LEVEL * np.nan_to_num(thumbnails).max() + 1e-12)
    field_count = len(logarithms)
    indices = [index for index, member in enumerate(layout.members) if member not in layout.repeats]
    starts, sizes = np.array(layout.offsets)[indices, ::-1], np.array(layout.field_shapes)[indices]
    grid = _make_grid(_SAMPLES_PER_SIDE)

    def sample_field(index: int, points: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(
            logarithms[index], points.T * _THUMBNAIL_SIDE - 0.5, order=1, mode="nearest"
        )

    rows, targets = [], []
    for first in range(field_count):
        lower, upper = (
            np.maximum(starts[first], starts),
            np.minimum(starts[first] + sizes[first], starts + sizes),
        )
        for second in np.flatnonzero((upper[:first] >= lower[:first]).all(axis=1)).tolist():
            points = lower[second] + grid * (upper[second] - lower[second])
            in_first, in_second = ((points - starts[index]) / sizes[index] for index in (first, second))
            rows.append(
                _make_design(first, in_first, field_count) - _make_design(second, in_second, field_count)
            )
            targets.append(sample_field(first, in_first) - sample_field(second, in_second))
    samples = np.ma.masked_invalid(logarithms.reshape(field_count, -1))
    # The median over the fields ignores a colony that only some of them show.
    profile = np.ma.median(samples - np.ma.median(samples, axis=1, keepdims=True), axis=0)
    pixel_grid = _make_grid(_THUMBNAIL_SIDE)
    weight = _FLATNESS_WEIGHT * np.sqrt(field_count * len(grid) / len(pixel_grid))
    rows.append(weight * _make_design(None, pixel_grid, field_count))
    targets.append(weight * profile.filled(np.nan))
    target = np.concatenate(targets)
    design, target = sparse.vstack(rows, format="csr")[np.isfinite(target)], target[np.isfinite(target)]
    ridge = sparse.diags_array(np.r_[np.tile(_RIDGE_WEIGHTS, field_count), [0.01] * _SHARED_TERM_COUNT])
    coefficients = spsolve((design.T @ design + ridge).tocsc(), design.T @ target)
    shading = np.array(
        [_make_design(index, pixel_grid, field_count) @ coefficients for index in range(field_count)]
    )
    return np.exp(shading.mean() - shading).reshape(thumbnails.shape).astype(np.float32)


def _make_grid(side: int) -> np.ndarray:
    """The (row, column) centers of `side` x `side` cells on the unit square."""
    return (np.indices((side, side)).reshape(2, -1).T + 0.5) / side


def _make_design(index: int | None, points: np.ndarray, field_count: int) -> sparse.csr_array:
    """The design matrix of field `index` at `points` on the unit square. None leaves only the shared terms."""
    y, x = (2 * points - 1).T
    terms = [x, y, x * x - 1 / 3, x * y, y * y - 1 / 3]
    columns = [_OWN_TERM_COUNT * field_count + term for term in range(_SHARED_TERM_COUNT)]
    if index is not None:
        terms += [np.ones_like(x), x, y]
        columns += [_OWN_TERM_COUNT * index + term for term in range(_OWN_TERM_COUNT)]
    coordinates = np.tile(np.arange(len(points)), len(terms)), np.repeat(columns, len(points))
    shape = len(points), _OWN_TERM_COUNT * field_count + _SHARED_TERM_COUNT
    return sparse.csr_array((np.concatenate(terms), coordinates), shape)
