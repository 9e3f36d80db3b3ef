"""Whether two textures show the same specimen at the same time, under a translation."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from cellqc.registration.candidates import Translation
from cellqc.registration.features import TEXTURE_UNIT
from cellqc.registration.texture import compute_correlation

# Lengths are in texture pixels.
MIN_OVERLAP_SIDE = 12
_MIN_OVERLAP_AREA = 2500
_MIN_CORRELATION = 0.4
# An edge, a grating or a chance match correlates at other translations too.
_PEAK_RADIUS, _MAX_SECOND_PEAK_RATIO = 8, 0.6
# Any two round cells or bubbles look alike, so a match must survive the removal of its strongest object.
_OBJECT_RADIUS, _MIN_REMAINING_CORRELATION = 32, 0.3
# Growth, another day or another objective leaves part of the overlap unmatched.
_WINDOW_SIDE, _MIN_LOCAL_CORRELATION, _MIN_MATCHED_FRACTION = 25, 0.25, 0.8
# Dust and a well's rim match at zero translation, so that case needs texture that matches nearly everywhere.
_MAX_STATIONARY_SHIFT = 3
_STATIONARY_MIN_MATCHED_FRACTION, _STATIONARY_MIN_TEXTURED_FRACTION = 0.97, 0.02
# Only texture in a patch of this side counts there, which a speck of dust or a rim cannot fill.
_MIN_PATCH_SIDE = 51
# The least standard score of the best translation, when a person has said that two fields belong together.
_MIN_RELAXED_SCORE = 7


class Registration(NamedTuple):
    # The origin of the second texture in the first.
    x: float
    y: float
    correlation: float


def verify_translation(
    first: np.ndarray, second: np.ndarray, translation: Translation, search_radius: int = 3
) -> Registration | None:
    """Refine `translation` within `search_radius`. Returns None unless the whole overlap then matches."""
    x, y = map(round, translation)
    crops = _crop_overlap(first, second, x, y)
    if min(crops[0].shape) < MIN_OVERLAP_SIDE or crops[0].size < _MIN_OVERLAP_AREA:
        return None
    # Most false candidates end here, before any transform.
    if search_radius <= _PEAK_RADIUS and compute_correlation(*crops) < _MIN_CORRELATION / 4:
        return None
    if (shift := _find_unique_peak(*crops, search_radius)) is None:
        return None
    refined_x, refined_y = x + shift[0], y + shift[1]
    crops = _crop_overlap(first, second, round(refined_x), round(refined_y))
    if (correlation := compute_correlation(*crops)) < _MIN_CORRELATION:
        return None
    if _correlate_without_strongest_object(*crops) < _MIN_REMAINING_CORRELATION:
        return None
    matched_fraction, textured_fraction = _measure_local_agreement(*crops)
    if max(abs(refined_x), abs(refined_y)) <= _MAX_STATIONARY_SHIFT and (
        matched_fraction < _STATIONARY_MIN_MATCHED_FRACTION
        or textured_fraction < _STATIONARY_MIN_TEXTURED_FRACTION
    ):
        return None
    return (
        Registration(refined_x, refined_y, correlation) if matched_fraction >= _MIN_MATCHED_FRACTION else None
    )


def search_translation(first: np.ndarray, second: np.ndarray) -> Registration | None:
    """The best of all translations, if it is well above chance. Part of the overlap may be unmatched."""
    first, second = first / np.float32(TEXTURE_UNIT), second / np.float32(TEXTURE_UNIT)
    shape = tuple(np.add(first.shape, second.shape))
    energy = np.maximum(_cross_correlate(first**2, second**2, shape), 0)
    scores = _cross_correlate(first, second, shape) / np.sqrt(energy + _MIN_OVERLAP_AREA / 10)
    if scores.max() <= _MIN_RELAXED_SCORE * scores.std():
        return None
    peak = np.array(np.unravel_index(scores.argmax(), shape))
    y, x = np.where(peak < first.shape, peak, peak - shape).tolist()
    return Registration(x, y, compute_correlation(*_crop_overlap(first, second, x, y)))


def _crop_overlap(first: np.ndarray, second: np.ndarray, x: int, y: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = first[max(y, 0) :, max(x, 0) :], second[max(-y, 0) :, max(-x, 0) :]
    height, width = np.minimum(first.shape, second.shape)
    unit = np.float32(TEXTURE_UNIT)
    return first[:height, :width] / unit, second[:height, :width] / unit


def _cross_correlate(first: np.ndarray, second: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return fft.irfft2(fft.rfft2(first, shape) * fft.rfft2(second, shape).conj(), shape)


def _find_unique_peak(first: np.ndarray, second: np.ndarray, search_radius: int) -> Translation | None:
    """The subpixel shift of the highest correlation, or None if it is too far or has a rival."""
    margin = search_radius + _PEAK_RADIUS
    shape = tuple(fft.next_fast_len(length + 2 * margin, real=True) for length in first.shape)
    surface = np.roll(_cross_correlate(first, second, shape), (margin, margin), (0, 1))
    row, column = map(int, np.unravel_index(surface.argmax(), shape))
    peak = surface[row, column]
    if peak <= 0 or max(abs(row - margin), abs(column - margin)) > search_radius:
        return None
    x = column - margin + _interpolate_peak(*surface[row, column - 1 : column + 2])
    y = row - margin + _interpolate_peak(*surface[row - 1 : row + 2, column])
    surface[
        row - _PEAK_RADIUS : row + _PEAK_RADIUS + 1, column - _PEAK_RADIUS : column + _PEAK_RADIUS + 1
    ] = 0
    return (x, y) if surface.max() < _MAX_SECOND_PEAK_RATIO * peak else None


def _interpolate_peak(before: float, peak: float, after: float) -> float:
    """The vertex of the parabola through three samples, relative to the middle one."""
    return float((after - before) / (2 * (2 * peak - before - after) + 1e-9))


def _correlate_without_strongest_object(first: np.ndarray, second: np.ndarray) -> float:
    agreement = cv2.blur(first * second, (_OBJECT_RADIUS, _OBJECT_RADIUS), borderType=cv2.BORDER_CONSTANT)
    row, column = np.unravel_index(agreement.argmax(), agreement.shape)
    rows, columns = np.indices(agreement.shape, sparse=True)
    is_outside = (np.abs(rows - row) > _OBJECT_RADIUS) | (np.abs(columns - column) > _OBJECT_RADIUS)
    return compute_correlation(first[is_outside], second[is_outside])


def _measure_local_agreement(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The fraction of the texture's energy that matches locally, and the fraction of the area in textured patches."""
    # An overlay in one image hides what the other shows there.
    masks = [cv2.dilate((crop != 0).view(np.uint8), np.ones((3, 3), np.uint8)) for crop in (first, second)]
    has_data = np.logical_and(*masks)
    product, energy = (
        cv2.blur(values * has_data, (_WINDOW_SIDE, _WINDOW_SIDE))
        for values in (first * second, (first**2 + second**2) / 2)
    )
    is_matched, is_textured = product > _MIN_LOCAL_CORRELATION * energy, energy > 0.25
    textured_energy = energy[is_textured].sum() + 1e-6
    patches = cv2.erode(
        is_textured.view(np.uint8), np.ones((_MIN_PATCH_SIDE, _MIN_PATCH_SIDE), np.uint8), borderValue=0
    )
    return float(energy[is_matched & is_textured].sum() / textured_energy), float(patches.mean())
