"""Normalization of an image for overlays, illumination color and pixel size."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from cellqc import registry
from cellqc.encoders.base import Encoder, get_encoder
from cellqc.encoders.tiling import is_large
from cellqc.encoders.view import (
    BLACK_LEVEL,
    MIN_CONTRAST,
    WHITE_LEVEL,
    FieldView,
    compute_token_grid,
    create_field_view,
    get_field_view,
    resize_pixels,
)
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, Region, memoize_on
from cellqc.preprocessing.overlay_removal import remove_artifacts
from cellqc.registry import Part, Recipe

# Scales that differ by less than this factor count as the same.
SCALE_TOLERANCE = 1.15
MIN_ZOOM, MAX_ZOOM = 0.2, 2.6
# A field is not rescaled to more than this many times the patches of the model's own fields.
_MAX_AREA_RATIO = 30
# A channel dimmer than this fraction of the brightest indicates an absent stain, and not a color cast.
_MIN_WHITE_FRACTION = 0.35

Grid = Sequence[int] | None


def compute_rescaling_settings(
    recipe: Recipe, shape: tuple[int, int], pixel_size_um: float | None
) -> dict[str, Any]:
    """Return the descriptor settings that bring a field to the recipe's scale, or {} if that is
    unnecessary or impossible.
    """
    scale = recipe.scale
    if not (scale and pixel_size_um and can_rescale(recipe, shape, pixel_size_um)):
        return {}
    zoom = pixel_size_um / scale.pixel_size_um
    settings: dict[str, Any] = {} if _is_same_scale(zoom) else {"zoom": round(zoom, 3)}
    if is_large(scale.shape) and not recipe.regions:
        patch_size = get_field_encoder(recipe).patch_size
        default_grid = compute_token_grid(shape, patch_size)
        patches_per_pixel = zoom * math.sqrt(
            math.prod(compute_token_grid(scale.shape, patch_size)) / math.prod(scale.shape)
        )
        grid = [max(1, round(side * patches_per_pixel)) for side in shape]
        if not is_large(shape) or not _is_same_scale(math.sqrt(math.prod(grid) / math.prod(default_grid))):
            settings["grid"] = grid
        elif settings:
            settings["grid"] = list(default_grid)
    return settings


def can_rescale(recipe: Recipe, shape: tuple[int, int], pixel_size_um: float) -> bool:
    if recipe.scale is None or not all(
        registry.get_descriptor(descriptor.name).supports_rescaling for descriptor in recipe.descriptors
    ):
        return False
    zoom = pixel_size_um / recipe.scale.pixel_size_um
    area_ratio = zoom**2 * math.prod(shape) / math.prod(recipe.scale.shape)
    return MIN_ZOOM <= zoom <= MAX_ZOOM and area_ratio <= _MAX_AREA_RATIO


def rescale_descriptors(
    recipe: Recipe, shape: tuple[int, int], pixel_size_um: float | None
) -> tuple[Part, ...]:
    """Return the recipe's descriptors with the rescaling settings for `shape` and `pixel_size_um`."""
    settings = compute_rescaling_settings(recipe, shape, pixel_size_um)
    return tuple(
        replace(descriptor, settings=descriptor.settings | settings) for descriptor in recipe.descriptors
    )


def get_field_encoder(recipe: Recipe) -> Encoder:
    """The encoder on whose patch grid the recipe describes large fields."""
    names = (registry.get_descriptor(descriptor.name).field_encoder for descriptor in recipe.descriptors)
    return get_encoder(next(filter(None, names), registry.DEFAULT_ENCODER))


def uses_field_tokens(recipe: Recipe) -> bool:
    """Return whether `recipe` grades whole fields from the tokens that semantic segmentation uses."""
    return not recipe.regions and any(
        registry.get_descriptor(descriptor.name).pools_field_tokens and not descriptor.settings
        for descriptor in recipe.descriptors
    )


def computes_field_tokens(recipe: Recipe, shape: tuple[int, int]) -> bool:
    """Return whether feature extraction computes all the tokens of a field of `shape`."""
    return uses_field_tokens(recipe) and is_large(shape)


def _is_same_scale(factor: float) -> bool:
    return 1 / SCALE_TOLERANCE <= factor <= SCALE_TOLERANCE


def uses_field_view(region: Region, zoom: float = 1, grid: Grid = None) -> bool:
    """Return whether `region` is described from the view and tokens that semantic segmentation uses."""
    is_whole_field = region.object_mask is None and region.field.kind != "pair"
    return is_whole_field and (grid is not None or (zoom == 1 and is_large(region.field.shape)))


def get_view_on_grid(image: ImageData, patch_size: int, grid: Grid = None) -> FieldView:
    """Return the field's view on `grid`, or else on its default patch grid."""
    if grid is None or tuple(grid) == compute_token_grid(image.shape, patch_size):
        return get_field_view(image, patch_size)
    return memoize_on(
        image, ("view", patch_size, *grid), lambda: create_field_view(image, (grid[0], grid[1]), patch_size)
    )


def remove_overlays(image: ImageData) -> tuple[ImageData, np.ndarray]:
    """Return `image` with scale bars, text and banners inpainted, and its visibility mask.

    Dark corners are removed only from a large field, because in a small crop they may be content.
    """

    def inpaint_overlays() -> tuple[ImageData | None, np.ndarray]:
        clean_image, visible = remove_artifacts(image, hide_corners=is_large(image.shape))
        # Memoizing the image on itself would be a reference cycle, which keeps its tokens in memory until a
        # full collection.
        return None if clean_image is image else clean_image, visible

    clean_image, visible = memoize_on(image, "unmarked", inpaint_overlays)
    return clean_image or image, visible


def normalize_region(region: Region, zoom: float = 1) -> Region:
    """Return `region` with overlays removed, white balance and contrast normalized, and resized by `zoom`."""
    field = region.memoize_on_field(("steady", zoom), partial(_normalize_field, region.field, zoom))
    if field is None:
        return region
    return region.memoize(
        ("steady region", zoom),
        lambda: Region(field, region.object_mask and _zoom_object_mask(region.object_mask, zoom, field)),
    )


def _normalize_field(original: ImageData, zoom: float) -> ImageData | None:
    image = remove_overlays(original)[0]
    if zoom != 1:
        height, width = (max(8, round(side * zoom)) for side in image.shape)
        pixels = resize_pixels(image.pixels.astype(np.float32), (height, width)).reshape(height, width, -1)
        pixel_size_um = image.pixel_size_um
        image = ImageData(np.clip(pixels, 0, 255), image.kind, pixel_size_um and pixel_size_um / zoom)
    if image.kind == "colour":
        image = _apply_white_balance(image)
    if image.kind in ("grey", "colour") and is_large(image.shape):
        image = _normalize_contrast(image)
    return None if image is original else image


def _apply_white_balance(image: ImageData) -> ImageData:
    stride = max(1, min(image.shape) // 256)
    white_levels = np.percentile(image.pixels[::stride, ::stride], 99.5, (0, 1))
    white_levels = np.maximum(white_levels, max(_MIN_WHITE_FRACTION * white_levels.max(), 1e-3))
    if np.ptp(white_levels) == 0:
        return image
    gains = (white_levels.min() / white_levels).astype(np.float32)
    return replace(image, pixels=cv2.transform(image.pixels.astype(np.float32), np.diag(gains)))


def _normalize_contrast(image: ImageData) -> ImageData:
    """Stretch the luminance, and leave the chroma unchanged."""
    sample = image.gray[::4, ::4]
    low, high = np.percentile(sample, [0.5, 99.5])
    gain = (WHITE_LEVEL - BLACK_LEVEL) / max(high - low, MIN_CONTRAST * sample.mean(), 1e-3)
    offset = image.gray * np.float32(gain - 1) + np.float32(BLACK_LEVEL - low * gain)
    pixels = image.pixels + offset[..., None]
    return replace(image, pixels=np.clip(pixels, 0, 255, out=pixels))


def _zoom_object_mask(object_mask: ObjectMask, zoom: float, field: ImageData) -> ObjectMask:
    if zoom == 1:
        return object_mask
    height, width = (
        min(max(1, round(side * zoom)), max_side)
        for side, max_side in zip(object_mask.mask.shape, field.shape, strict=True)
    )

    def resize_mask(mask: np.ndarray) -> np.ndarray:
        coverage = resize_pixels(mask.astype(np.float32), (height, width))
        return coverage >= coverage.max() / 2 if mask.any() else np.zeros((height, width), bool)

    return ObjectMask(
        min(round(object_mask.top * zoom), field.shape[0] - height),
        min(round(object_mask.left * zoom), field.shape[1] - width),
        resize_mask(object_mask.mask),
        None if object_mask.nucleus_mask is None else resize_mask(object_mask.nucleus_mask),
    )
