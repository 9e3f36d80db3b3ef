"""Reduction of a z-stack to one image."""

import cv2
import numpy as np

from cellqc.core.errors import UnreadableImageError
from cellqc.io.stack import FrameIndex, ImageStack

# Focus is scored on a center crop of at most this size.
_FOCUS_CROP_SIDE_PX = 4096
_BAND_PASS_SIDE_PX = 128
_MIN_COSINE_SIMILARITY = 0.5
# A slice is out of focus below this fraction of the highest focus score.
_OUT_OF_FOCUS_FRACTION = 0.2


def read_field(stack: ImageStack, index: FrameIndex, depth: str) -> np.ndarray:
    """Return raw values, height × width × channels. Slices are reduced one at a time, to limit memory use."""
    slices_by_channel = stack.get_acquired_slices(index)
    if not slices_by_channel:
        raise UnreadableImageError("This plane was never taken: the acquisition may have been stopped early.")

    def read_slice(z: int) -> np.ndarray:
        # A channel acquired at fewer slices, as brightfield often is, uses its nearest slice.
        frames = [
            stack.read_frame(
                {**index, "Z": min(slices, key=lambda acquired_z: abs(acquired_z - z)), "C": channel}
            )
            for channel, slices in slices_by_channel.items()
        ]
        return frames[0] if len(frames) == 1 else np.concatenate(frames, axis=2)

    slices = sorted(set().union(*slices_by_channel.values()))
    planes = map(read_slice, slices)
    if len(slices) == 1:
        return next(planes)
    if depth not in ("max", "mean"):
        return max(planes, key=_compute_focus_score)
    first_plane = next(planes)
    projection = first_plane.astype(np.float32) if depth == "mean" else first_plane.copy()
    for plane in planes:
        (np.add if depth == "mean" else np.maximum)(projection, plane, out=projection)
    if depth == "mean":
        projection /= len(slices)
        return projection if first_plane.dtype.kind == "f" else np.rint(projection).astype(first_plane.dtype)
    return projection


def is_focus_series(stack: ImageStack) -> bool:
    """Return whether the sharpest slice's neighbors show the same scene or are out of focus, unlike other
    time points.
    """
    slices = [z for z in range(stack.sizes["Z"]) if stack.has_frame({"Z": z})]
    if len(slices) < 2:
        return True
    focus_scores = [_compute_focus_score(stack.read_frame({"Z": z})) for z in slices]
    sharpest_index = int(np.argmax(focus_scores))
    neighbor_indices = [
        index for index in (sharpest_index - 1, sharpest_index + 1) if 0 <= index < len(slices)
    ]
    if all(
        focus_scores[index] < _OUT_OF_FOCUS_FRACTION * focus_scores[sharpest_index]
        for index in neighbor_indices
    ):
        return True
    sharpest_pattern, *neighbor_patterns = (
        _apply_band_pass(stack.read_frame({"Z": slices[index]}))
        for index in (sharpest_index, *neighbor_indices)
    )
    return any(
        np.vdot(sharpest_pattern, neighbor_pattern)
        >= _MIN_COSINE_SIMILARITY * np.linalg.norm(sharpest_pattern) * np.linalg.norm(neighbor_pattern)
        for neighbor_pattern in neighbor_patterns
    )


def _apply_band_pass(plane: np.ndarray) -> np.ndarray:
    """Remove fine detail, which depends on focus, and shading, which all images have in common."""
    gray = np.nan_to_num(plane.mean(axis=2, dtype=np.float32), copy=False)
    resized = cv2.resize(gray, (_BAND_PASS_SIDE_PX, _BAND_PASS_SIDE_PX), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(resized, (0, 0), 2) - cv2.GaussianBlur(resized, (0, 0), 6)


def _compute_focus_score(plane: np.ndarray) -> float:
    """Return the variance of the Laplacian, after a blur that keeps a noisy empty plane from scoring
    highest.
    """
    top, left = (max(0, (side - _FOCUS_CROP_SIDE_PX) // 2) for side in plane.shape[:2])
    center_crop = plane[top : top + _FOCUS_CROP_SIDE_PX, left : left + _FOCUS_CROP_SIDE_PX]
    gray = np.nan_to_num(center_crop.mean(axis=2, dtype=np.float32), copy=False)
    return float(cv2.Laplacian(cv2.GaussianBlur(gray, (0, 0), 1.5), cv2.CV_32F).var())
