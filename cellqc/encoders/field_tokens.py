"""The patch tokens of a whole field, which segmentation and classification share."""

import struct
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from cellqc.encoders.base import Encoder, encode_patches
from cellqc.encoders.precision import to_float16
from cellqc.encoders.view import FieldView, get_field_view
from cellqc.io.image_data import ImageData
from cellqc.io.region import memoize_on

VERSION = 3
# The maximum side of a tile that is encoded at once. Larger tiles cost more per patch.
MAX_TILE_SIDE_PATCHES = 16
# The image's height and width, then the tokens' rows, columns and width.
_HEADER = struct.Struct("<5i")


@dataclass(frozen=True, eq=False)
class FieldTokens:
    """`values` is rows × columns × width, as float16, on a grid that covers the image evenly.

    `visible` is rows × columns, and false where most of a patch is not culture. `shape` is the image's.
    """

    values: np.ndarray
    visible: np.ndarray
    shape: tuple[int, int]

    def to_bytes(self) -> bytes:
        header = _HEADER.pack(*self.shape, *self.values.shape)
        return header + self.values.astype("<f2", copy=False).tobytes() + self.visible.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "FieldTokens":
        height, width, row_count, column_count, token_width = _HEADER.unpack_from(data)
        values = np.frombuffer(data, "<f2", row_count * column_count * token_width, _HEADER.size)
        visible = np.frombuffer(data, bool, row_count * column_count, _HEADER.size + values.nbytes)
        return cls(
            values.reshape(row_count, column_count, token_width),
            visible.reshape(row_count, column_count),
            (height, width),
        )


def get_tokens_provenance(encoder: Encoder) -> dict[str, Any]:
    """Return everything that determines an image's tokens, as JSON data for cache keys and model files."""
    return {"version": VERSION, "encoder": encoder.provenance}


def get_field_tokens(image: ImageData, encoder: Encoder) -> FieldTokens:
    """Return the tokens of a field, memoized on `image`."""
    return memoize_on(
        image,
        ("field tokens", encoder),
        lambda: encode_view(get_field_view(image, encoder.patch_size), image.shape, encoder),
    )


def encode_view(view: FieldView, shape: tuple[int, int], encoder: Encoder) -> FieldTokens:
    patch_size = encoder.patch_size
    row_count, column_count = (side // patch_size for side in view.gray.shape)
    values = np.empty(0, np.float16)
    for (top, bottom), (left, right) in product(
        compute_tile_bounds(row_count), compute_tile_bounds(column_count)
    ):
        tile_tokens = encode_patches(
            encoder,
            view.to_rgb(
                np.s_[top * patch_size : bottom * patch_size, left * patch_size : right * patch_size]
            ),
        )
        if not values.size:
            values = np.empty((row_count, column_count, tile_tokens.shape[-1]), np.float16)
        values[top:bottom, left:right] = to_float16(tile_tokens)
    return FieldTokens(values, view.visible_patches, shape)


def compute_tile_bounds(patch_count: int) -> list[tuple[int, int]]:
    return list(
        pairwise(
            np.linspace(0, patch_count, -(-patch_count // MAX_TILE_SIDE_PATCHES) + 1)
            .round()
            .astype(int)
            .tolist()
        )
    )
