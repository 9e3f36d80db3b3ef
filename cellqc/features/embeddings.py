"""The encoder's patch tokens, pooled over layers and over views or tiles."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from cellqc.encoders.base import Encoder
from cellqc.encoders.tiling import View, create_overviews, create_views
from cellqc.io.region import Region

# The decay constant, in gray levels, of a patch's weight in the "dark" pool.
_DARKNESS_DECAY_LEVELS = 25
# The "peaks" pool uses windows of this side, in every other output layer.
_WINDOW_SIDE_PATCHES = 4


@dataclass(frozen=True, eq=False)
class ViewTokens:
    """`patches` is views × layers × patches × width."""

    class_tokens: np.ndarray
    patches: np.ndarray
    patch_centers: np.ndarray
    darkness_weights: np.ndarray

    def pool_all_patches(self) -> dict[str, np.ndarray]:
        """Return one row of each block, pooled over all patches."""
        return self.pool_patches(np.ones((1, *self.darkness_weights.shape), bool))

    def pool_patches(self, patch_masks: np.ndarray) -> dict[str, np.ndarray]:
        """Return a row of each block for each of `patch_masks`: trials × views × patches, true for
        included patches.

        The mean and SD describe typical patches, and the dark pool weights nuclei and dense cores. The
        peaks are the extremes over windows, which reveal a small area in a large field.
        """
        weights = patch_masks.astype(np.float32)
        mean = self._compute_weighted_mean(weights, self.patches)
        # A layer of a view at a time, since a stitched well has tens of thousands of patches.
        mean_squares = [
            np.concatenate(
                [
                    self._compute_weighted_mean(weights[:, [view_index]], np.square(layer)[None, None])
                    for layer in view
                ],
                2,
            )
            for view_index, view in enumerate(self.patches)
        ]
        sd = np.sqrt(np.maximum(np.concatenate(mean_squares) - mean**2, 0))
        is_complete_window = (
            self.compute_window_means(weights[..., None]).reshape(len(patch_masks), -1) > 0.999
        )
        windows = self.compute_window_means(self.patches[:, ::2].swapaxes(0, 1)).reshape(
            -1, is_complete_window.shape[1], self.patches.shape[-1]
        )
        is_complete_window[~is_complete_window.any(axis=1)] = True
        peaks = [
            [(selected_windows := windows[:, window_mask]).max(axis=1), selected_windows.min(axis=1)]
            for window_mask in is_complete_window
        ]
        blocks = {
            "whole": np.repeat(self.class_tokens.mean(axis=0)[None], len(patch_masks), axis=0),
            "mean": mean.mean(axis=0),
            "spread": sd.mean(axis=0),
            "dark": self._compute_weighted_mean(weights * self.darkness_weights, self.patches).mean(axis=0),
            "peaks": np.array(peaks),
        }
        return {name: block.reshape(len(patch_masks), -1) for name, block in blocks.items()}

    def compute_window_means(self, tokens: np.ndarray) -> np.ndarray:
        """Return the means over half-overlapping windows of patches, which are on axis -2 of `tokens`."""
        return _build_window_matrix(tokens.shape[-2]) @ tokens

    @staticmethod
    def _compute_weighted_mean(weights: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Return views × trials × layers × width. A view whose weights are all 0 gets the unweighted mean."""
        weights = weights + np.float32(1e-12)
        weights /= weights.sum(axis=2, keepdims=True)
        return (weights.swapaxes(0, 1)[:, None] @ tokens).swapaxes(1, 2)


def build_window_masks(side: int) -> np.ndarray:
    """Return windows × patches along one side, true where the window contains the patch."""
    starts = np.unique(
        [
            *range(0, side - _WINDOW_SIDE_PATCHES, _WINDOW_SIDE_PATCHES // 2),
            max(side - _WINDOW_SIDE_PATCHES, 0),
        ]
    )[:, None]
    return (np.arange(side) >= starts) & (np.arange(side) < starts + _WINDOW_SIDE_PATCHES)


@cache
def _build_window_matrix(patch_count: int) -> np.ndarray:
    window_masks = build_window_masks(math.isqrt(patch_count))
    return np.kron(window_masks, window_masks).astype(np.float32) / _WINDOW_SIDE_PATCHES**2


def compute_darkness_weights(gray: np.ndarray) -> np.ndarray:
    """Return each patch's weight in the "dark" pool, from views × patches of gray levels."""
    return np.exp((gray.min(axis=1, keepdims=True) - gray) / _DARKNESS_DECAY_LEVELS)


def encode_region(region: Region, encoder: Encoder, overview: bool = False, turns: int = 4) -> ViewTokens:
    return encode_views(
        (create_overviews if overview else create_views)(region, turns, encoder.patch_size), encoder
    )


def encode_views(views: list[View], encoder: Encoder) -> ViewTokens:
    first_tokens = encoder.encode(views[0].pixels)
    tokens = np.empty((len(views), *first_tokens.shape), np.float32)
    for view_index, view in enumerate(views):
        tokens[view_index] = encoder.encode(view.pixels) if view_index else first_tokens
    grid = views[0].patch_centers.shape[:2]
    gray = np.stack(
        [cv2.resize(view.pixels.mean(axis=2), grid, interpolation=cv2.INTER_AREA).ravel() for view in views]
    )
    patch_centers = np.stack([view.patch_centers.reshape(-1, 2) for view in views])
    return ViewTokens(tokens[:, :, 0], tokens[:, :, 1:], patch_centers, compute_darkness_weights(gray))


def describe_embedding(region: Region, **settings: Any) -> dict[str, np.ndarray]:
    """Return the pooled tokens. `settings` are passed to `encode_region`."""
    return encode_region(region, **settings).pool_all_patches()


def describe_overview(region: Region, **settings: Any) -> np.ndarray:
    """Return the pooled tokens, without the peaks, of the whole image at a coarser scale."""
    return pool_overview(encode_region(region, overview=True, **settings))


def pool_overview(tokens: ViewTokens) -> np.ndarray:
    blocks = tokens.pool_all_patches()
    return np.stack([blocks[name] for name in ("whole", "mean", "spread", "dark")])
