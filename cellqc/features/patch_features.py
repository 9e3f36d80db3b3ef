"""A field's patch tokens, reduced enough to store for every image and inside a model."""

from functools import cache

import numpy as np

from cellqc.encoders.base import Encoder
from cellqc.encoders.field_tokens import FieldTokens, encode_view, get_field_tokens
from cellqc.encoders.precision import to_float32
from cellqc.encoders.view import compute_token_grid
from cellqc.features.normalization import Grid, get_view_on_grid
from cellqc.io.image_data import ImageData
from cellqc.io.region import memoize_on

# Part of the cache key and of saved models: increment it whenever the patches change.
VERSION = 1
PROJECTED_WIDTH = 256


def get_tokens_on_grid(image: ImageData, encoder: Encoder, grid: Grid = None) -> FieldTokens:
    """Return the field's tokens on `grid`, or else on its default grid."""
    if grid is None or tuple(grid) == compute_token_grid(image.shape, encoder.patch_size):
        return get_field_tokens(image, encoder)
    return memoize_on(
        image,
        ("tokens", encoder, *grid),
        lambda: encode_view(get_view_on_grid(image, encoder.patch_size, grid), image.shape, encoder),
    )


def compute_patch_features(image: ImageData, encoder: Encoder, grid: Grid = None) -> FieldTokens:
    """Return the tokens after 2 × 2 averaging and a random projection, which approximately preserves
    distances.
    """
    tokens = get_tokens_on_grid(image, encoder, grid)
    row_weights, column_weights = map(_build_halving_matrix, tokens.visible.shape)
    # A few rows at a time, since a stitched well has tens of thousands of tokens.
    rows = (np.tensordot(row[row > 0], to_float32(tokens.values[row > 0]), 1) for row in row_weights)
    downsampled = np.stack([column_weights @ row for row in rows])
    values = np.tensordot(downsampled, _build_projection_matrix(downsampled.shape[2]), 1)
    visible = row_weights @ tokens.visible @ column_weights.T > 0.999
    return FieldTokens(values.astype(np.float16), visible, tokens.shape)


def _build_halving_matrix(side: int) -> np.ndarray:
    """Return the matrix that averages `side` patches into half as many, which still cover the side evenly."""
    half_side = max(1, side // 2)
    return (
        np.eye(side, dtype=np.float32).repeat(half_side, axis=0).reshape(half_side, side, side).mean(axis=1)
    )


@cache
def _build_projection_matrix(width: int) -> np.ndarray:
    # NumPy promises that this generator's numbers never change, which saved models rely on.
    signs = np.random.RandomState(0).randint(2, size=(width, PROJECTED_WIDTH)) * 2 - 1
    return (signs / np.sqrt(PROJECTED_WIDTH)).astype(np.float32)
