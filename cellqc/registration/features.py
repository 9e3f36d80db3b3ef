"""The per-image features from which fields are registered. They depend on one image only, and are cached."""

import io
from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.io.fingerprint import compute_fingerprint
from cellqc.io.image_data import ImageData
from cellqc.preprocessing.overlay_removal import get_visibility_mask
from cellqc.registration.texture import normalize_contrast

FEATURES_VERSION = 1
# A smaller image is a crop, such as one cell, and is not registered by its pixels.
MIN_FIELD_SIDE = 128
KEYPOINT_DTYPE = np.dtype([("descriptor", np.uint8, 32), ("position", np.int16, 2)])
# A texture is stored as int8, in which this value is one local standard deviation.
TEXTURE_UNIT = 32
_MAX_WORKING_SIDE = 768
_MAX_KEYPOINT_COUNT = 1500
_MIN_KEYPOINT_RESPONSE = 0.4 * TEXTURE_UNIT
_EDGE_BAND_WIDTH = 64
# The padding that lets ORB describe keypoints at the frame's edge, where thin overlaps lie.
_ORB_BORDER = 32


@dataclass(frozen=True, eq=False)
class FieldFeatures:
    """What the candidate search holds in memory for each image. The larger texture is loaded on demand."""

    fingerprint: str
    # The (height, width) at full resolution.
    shape: tuple[int, int]
    pixel_size_um: float | None
    # `KEYPOINT_DTYPE` records. A position is (x, y) in the texture.
    keypoints: np.ndarray

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(
            buffer,
            fingerprint=self.fingerprint,
            shape=self.shape,
            pixel_size_um=self.pixel_size_um or 0,
            keypoints=self.keypoints,
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "FieldFeatures":
        with np.load(io.BytesIO(data)) as arrays:
            height, width = arrays["shape"].tolist()
            pixel_size_um = float(arrays["pixel_size_um"]) or None
            return cls(str(arrays["fingerprint"]), (height, width), pixel_size_um, arrays["keypoints"])


def get_downsampling_factor(shape: tuple[int, int]) -> int:
    """Full-resolution pixels per texture pixel. It is a power of two, so that similar sizes share it."""
    return 1 << ((max(shape) - 1) // _MAX_WORKING_SIDE).bit_length()


def get_texture_shape(shape: tuple[int, int]) -> tuple[int, int]:
    factor = get_downsampling_factor(shape)
    return shape[0] // factor, shape[1] // factor


def compute_texture(image: ImageData) -> np.ndarray:
    """The downsampled, band-passed and contrast-normalized image as int8. It is 0 on overlays.

    The band-pass removes vignetting and exposure. An image below `MIN_FIELD_SIDE` has an empty texture.
    """
    factor, (height, width) = get_downsampling_factor(image.shape), get_texture_shape(image.shape)
    if min(height, width) < MIN_FIELD_SIDE:
        return np.zeros((0, 0), np.int8)
    gray = image.gray[: height * factor, : width * factor]
    gray = cv2.resize(gray, (width, height), interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(gray, (0, 0), 1) - cv2.GaussianBlur(gray, (0, 0), 3)
    # The filters spread an overlay's edge by several pixels.
    detail *= cv2.erode(
        get_visibility_mask(image, (height, width)).view(np.uint8), np.ones((11, 11), np.uint8)
    )
    return np.clip(np.rint(TEXTURE_UNIT * normalize_contrast(detail, 0.3)), -127, 127).astype(np.int8)


def extract_features(image: ImageData, texture: np.ndarray) -> FieldFeatures:
    """`texture` is `compute_texture(image)`."""
    keypoints = _detect_keypoints(texture) if texture.size else np.empty(0, KEYPOINT_DTYPE)
    return FieldFeatures(compute_fingerprint(image), image.shape, image.pixel_size_um, keypoints)


def _detect_keypoints(texture: np.ndarray) -> np.ndarray:
    """Blob centers with upright ORB descriptors. A stage only translates, so no invariance is needed."""
    smoothed = cv2.GaussianBlur(texture.astype(np.float32), (0, 0), 1.4)
    response = np.abs(smoothed)
    is_peak = response == cv2.dilate(response, np.ones((7, 7), np.uint8))
    rows, columns = np.nonzero(is_peak & (response > _MIN_KEYPOINT_RESPONSE))
    # Thin overlaps lie along the frame's edge and hold few keypoints, so those are kept first.
    edge_distances = np.min([rows, columns, len(texture) - rows, texture.shape[1] - columns], axis=0)
    priorities = response[rows, columns] * np.where(edge_distances < _EDGE_BAND_WIDTH, 2, 1)
    strongest = np.argsort(-priorities, kind="stable")[:_MAX_KEYPOINT_COUNT]
    positions = np.column_stack([columns, rows])[strongest] + float(_ORB_BORDER)
    padded = np.clip(128 + 2 * np.pad(smoothed, _ORB_BORDER), 0, 255).astype(np.uint8)
    points, descriptors = cv2.ORB.create(nlevels=1).compute(
        padded, [cv2.KeyPoint(x, y, 31, 0) for x, y in positions.tolist()]
    )
    keypoints = np.empty(len(points), KEYPOINT_DTYPE)
    if points:
        keypoints["descriptor"] = descriptors
        keypoints["position"] = np.array([point.pt for point in points]) - _ORB_BORDER
    return keypoints
