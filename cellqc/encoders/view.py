"""A field as encoder input: resized, corrected for uneven illumination and normalized in contrast."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cellqc.core.cached_property import lockless_cached_property
from cellqc.io.image_data import ImageData
from cellqc.io.region import memoize_on
from cellqc.preprocessing.overlay_removal import get_visibility_mask, inpaint_hidden_pixels

# A field is scaled to this many patches, so that a resized copy of it gives the same view.
TARGET_PATCH_COUNT = 2700
MAX_SCALE, MIN_SCALE = 2.0, 0.2
# No single camera frame is this large, so such an image is a mosaic, and gets a fixed scale that keeps its
# detail.
MIN_STITCHED_PIXEL_COUNT, STITCHED_SCALE = 25e6, 0.4
# Intensity variation above this Gaussian scale is treated as illumination, and is subtracted.
ILLUMINATION_SIGMA_PATCHES = 5
BLACK_LEVEL, WHITE_LEVEL = 20, 235
# Contrast below this fraction of the mean intensity is mostly camera noise, and is not amplified further.
MIN_CONTRAST = 0.08


@dataclass(frozen=True, eq=False)
class FieldView:
    """`gray` is float32 on 0–255, with sides that are multiples of `patch_size`. `original` is the source
    image.
    """

    gray: np.ndarray
    visible: np.ndarray
    original: ImageData
    patch_size: int

    @lockless_cached_property
    def chroma(self) -> np.ndarray | None:
        """The RGB offsets from `gray`, or None for a grayscale image. Only the encoder needs them."""
        return _compute_chroma(self.original, self.visible)

    @property
    def visible_patches(self) -> np.ndarray:
        """Rows × columns, true where most of a patch is visible."""
        row_count, column_count = (side // self.patch_size for side in self.visible.shape)
        return resize_pixels(self.visible.view(np.uint8), (row_count, column_count)) > 0

    def to_rgb(self, box: tuple[slice, slice]) -> np.ndarray:
        gray = self.gray[box]
        rgb = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
        return rgb if self.chroma is None else np.clip(rgb + self.chroma[box], 0, 255)


def compute_token_grid(shape: tuple[int, int], patch_size: int) -> tuple[int, int]:
    """Return the row and column counts of the patch grid that covers an image of `shape` exactly."""
    area = shape[0] * shape[1]
    target_scale = patch_size * math.sqrt(TARGET_PATCH_COUNT / area)
    scale = (
        STITCHED_SCALE if area > MIN_STITCHED_PIXEL_COUNT else min(max(target_scale, MIN_SCALE), MAX_SCALE)
    )
    row_count, column_count = (max(1, round(side * scale / patch_size)) for side in shape)
    return row_count, column_count


def get_field_view(image: ImageData, patch_size: int) -> FieldView:
    """Return the view of a field, memoized on `image`."""
    return memoize_on(
        image,
        ("field view", patch_size),
        lambda: create_field_view(image, compute_token_grid(image.shape, patch_size), patch_size),
    )


def create_field_view(image: ImageData, grid: tuple[int, int], patch_size: int) -> FieldView:
    view_shape = grid[0] * patch_size, grid[1] * patch_size
    visible = get_visibility_mask(image, view_shape)
    gray = inpaint_hidden_pixels(resize_pixels(image.gray, view_shape), visible)
    corrected = gray - _estimate_illumination(gray, grid)
    sample_mask = visible[::2, ::2] if visible[::2, ::2].any() else np.s_[:]
    low, high = np.percentile(corrected[::2, ::2][sample_mask], [0.5, 99.5])
    intensity_range = max(high - low, MIN_CONTRAST * float(gray[::2, ::2][sample_mask].mean()), 1e-3)
    gain = np.float32((WHITE_LEVEL - BLACK_LEVEL) / intensity_range)
    normalized = (corrected - np.float32((low + high) / 2)) * gain + np.float32(
        (BLACK_LEVEL + WHITE_LEVEL) / 2
    )
    # Copy the image without its memoized values, to avoid a reference cycle between it and its view.
    return FieldView(np.clip(normalized, 0, 255), visible, replace(image), patch_size)


def resize_pixels(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    is_downsampling = pixels.shape[0] >= shape[0] and pixels.shape[1] >= shape[1]
    return cv2.resize(
        pixels, shape[::-1], interpolation=cv2.INTER_AREA if is_downsampling else cv2.INTER_CUBIC
    )


def _estimate_illumination(gray: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    coarse = cv2.GaussianBlur(
        resize_pixels(gray, grid), (0, 0), ILLUMINATION_SIGMA_PATCHES, borderType=cv2.BORDER_REPLICATE
    )
    return cv2.resize(coarse, gray.shape[::-1])


def _compute_chroma(image: ImageData, visible: np.ndarray) -> np.ndarray | None:
    """Return the chroma minus the color cast of the lamp and the medium, so that only stain or pigment
    remains.
    """
    if image.kind not in ("colour", "pair"):
        return None
    half_shape = visible.shape[0] // 2, visible.shape[1] // 2
    stride = max(1, image.shape[0] // half_shape[0])
    rgb = resize_pixels(image.crop(np.s_[::stride], np.s_[::stride]).rgb.astype(np.float32), half_shape)
    chroma = rgb - cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    half_visible = visible[::2, ::2]
    if half_visible[::4, ::4].any():
        chroma -= np.median(chroma[::4, ::4][half_visible[::4, ::4]], axis=0)
    chroma[~half_visible] = 0
    return cv2.resize(chroma, visible.shape[::-1])
