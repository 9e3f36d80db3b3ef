"""The default recipe's descriptors. A large field is described from the view that semantic segmentation
uses.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cellqc.encoders.base import Encoder
from cellqc.encoders.precision import to_float32
from cellqc.encoders.tiling import MAX_UNTILED_SHAPE, create_single_view
from cellqc.encoders.view import resize_pixels
from cellqc.features import embeddings
from cellqc.features.embeddings import ViewTokens, build_window_masks, compute_darkness_weights
from cellqc.features.normalization import Grid, get_view_on_grid, normalize_region, uses_field_view
from cellqc.features.patch_features import get_tokens_on_grid
from cellqc.features.proportions import describe_proportions
from cellqc.features.texture.field import compute_field_texture
from cellqc.features.texture.layout import compute_layout_features
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region


@dataclass(frozen=True, eq=False)
class _FieldViewTokens(ViewTokens):
    """One view of any shape. Patches outside `visible`, which is rows × columns, are never pooled."""

    visible: np.ndarray

    def pool_patches(self, patch_masks: np.ndarray) -> dict[str, np.ndarray]:
        return super().pool_patches(patch_masks & self.visible.ravel())

    def compute_window_means(self, tokens: np.ndarray) -> np.ndarray:
        row_weights, column_weights = (
            window_masks / window_masks.sum(axis=1, keepdims=True, dtype=np.float32)
            for window_masks in map(build_window_masks, self.visible.shape)
        )
        leading_shape, width = tokens.shape[:-2], tokens.shape[-1]
        row_means = row_weights @ tokens.reshape(*leading_shape, len(self.visible), -1)
        return (column_weights @ row_means.reshape(*leading_shape, len(row_weights), -1, width)).reshape(
            *leading_shape, -1, width
        )


def encode_normalized_region(
    region: Region, encoder: Encoder, field_encoder: Encoder, zoom: float = 1, grid: Grid = None
) -> ViewTokens:
    """Return the tokens that `describe_embedding` pools."""
    if not uses_field_view(region, zoom, grid):
        return embeddings.encode_region(normalize_region(region, zoom), encoder)
    if encoder.provenance != field_encoder.provenance:
        return embeddings.encode_region(_upscale_field_view(region, field_encoder.patch_size, grid), encoder)
    tokens = get_tokens_on_grid(region.field, encoder, grid)
    shape = tokens.visible.shape
    layers = tokens.values.reshape(tokens.visible.size, encoder.layer_count, -1).swapaxes(0, 1)
    patches = np.empty(layers.shape, np.float32)
    for layer, out in zip(layers, patches, strict=True):
        to_float32(layer, out)
    return _FieldViewTokens(
        _get_overview_tokens(region, encoder, field_encoder, zoom, grid).class_tokens,
        patches[None],
        ((np.indices(shape).reshape(2, -1).T + 0.5) / shape)[None],
        compute_darkness_weights(
            resize_pixels(
                get_view_on_grid(region.field, encoder.patch_size, grid).gray, (shape[0], shape[1])
            ).reshape(1, -1)
        ),
        tokens.visible,
    )


def describe_embedding(region: Region, **settings: Any) -> dict[str, np.ndarray]:
    """Return the pooled tokens. `settings` are passed to `encode_normalized_region`."""
    return encode_normalized_region(region, **settings).pool_all_patches()


def describe_overview(
    region: Region, encoder: Encoder, field_encoder: Encoder, zoom: float = 1, grid: Grid = None
) -> np.ndarray:
    if uses_field_view(region, zoom, grid):
        return embeddings.pool_overview(_get_overview_tokens(region, encoder, field_encoder, zoom, grid))
    return embeddings.describe_overview(normalize_region(region, zoom), encoder=encoder)


def describe_texture(
    region: Region, field_encoder: Encoder, zoom: float = 1, grid: Grid = None
) -> dict[str, np.ndarray]:
    return compute_field_texture(_get_normalized_region(region, field_encoder.patch_size, zoom, grid))


def describe_layout(
    region: Region, field_encoder: Encoder, zoom: float = 1, grid: Grid = None
) -> dict[str, np.ndarray]:
    return compute_layout_features(_get_normalized_region(region, field_encoder.patch_size, zoom, grid))


def describe_size_and_shape(region: Region, zoom: float = 1, grid: Grid = None) -> dict[str, np.ndarray]:
    if uses_field_view(region, zoom, grid):
        return describe_proportions(Region(ImageData(np.empty((*MAX_UNTILED_SHAPE, 0)))))
    return describe_proportions(normalize_region(region, zoom))


def _get_normalized_region(region: Region, patch_size: int, zoom: float, grid: Grid) -> Region:
    if uses_field_view(region, zoom, grid):
        return Region(ImageData.from_array(get_view_on_grid(region.field, patch_size, grid).gray))
    return normalize_region(region, zoom)


def _upscale_field_view(region: Region, patch_size: int, grid: Grid) -> Region:
    """Return the view at twice its size, because the tiles of a large image are downscaled by more than
    half.
    """
    gray = get_view_on_grid(region.field, patch_size, grid).gray
    return Region(ImageData.from_array(resize_pixels(gray, (2 * gray.shape[0], 2 * gray.shape[1]))))


def _get_overview_tokens(
    region: Region, encoder: Encoder, field_encoder: Encoder, zoom: float, grid: Grid
) -> ViewTokens:
    """Encode the grayscale view, because at this scale a phase image's color comes only from the lamp and
    the camera.
    """
    return region.memoize(
        ("overview", encoder, field_encoder, *(grid or ())),
        lambda: embeddings.encode_views(
            create_single_view(
                _get_normalized_region(region, field_encoder.patch_size, zoom, grid), encoder.patch_size
            ),
            encoder,
        ),
    )
