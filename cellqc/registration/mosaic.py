"""The layout of a mosaic, and the blending of per-field arrays into it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from cellqc.core.errors import LimitExceededError

# Pixels times channels of one blended array. Each value takes 4 bytes, and each pixel 4 more.
MAX_BLENDED_VALUES = 250_000_000
# The feathering weight is raised to this power. Narrow seams keep cells that moved from being doubled.
_FEATHER_EXPONENT = 4
_MIN_WEIGHT = 1e-20

# A field's values (height x width, or height x width x channels) and its validity mask (None: all valid).
# Each spans the whole frame, at any resolution.
FieldArrays = tuple[np.ndarray, np.ndarray | None]


@dataclass(frozen=True)
class MosaicLayout:
    """The fields of one specimen and their translations, in full-resolution pixels.

    An image that joins no other has a layout of one member. The order of `members` follows their
    content, so it does not depend on the order of the inputs.
    """

    # Indices into the sequence of images that was registered.
    members: tuple[int, ...]
    # The (x, y) of each member's top left corner. The smallest x and the smallest y are 0.
    offsets: tuple[tuple[int, int], ...]
    # The (height, width) of each member.
    field_shapes: tuple[tuple[int, int], ...]
    # The members that are copies or repeat photographs of another member.
    repeats: frozenset[int] = frozenset()
    # False if a person attached fields that have no overlap. Those parts are drawn side by side, with a
    # gap, and distances between them mean nothing.
    is_registered: bool = True

    @property
    def shape(self) -> tuple[int, int]:
        """The mosaic's (height, width)."""
        height, width = (np.array(self.offsets)[:, ::-1] + self.field_shapes).max(axis=0)
        return int(height), int(width)

    @property
    def distinct_members(self) -> tuple[int, ...]:
        """The members that are not repeats. Only these are blended, and only these should carry weight."""
        return tuple(member for member in self.members if member not in self.repeats)

    def get_scaled_shape(self, scale: float) -> tuple[int, int]:
        height, width = self.shape
        return max(1, round(height * scale)), max(1, round(width * scale))

    def get_field_slices(self, member: int, scale: float = 1.0) -> tuple[slice, slice]:
        """The rows and columns that `member` covers in the mosaic at `scale`."""
        index = self.members.index(member)
        slices = []
        for offset, length, limit in zip(
            self.offsets[index][::-1], self.field_shapes[index], self.get_scaled_shape(scale), strict=True
        ):
            start = min(round(offset * scale), limit - 1)
            slices.append(slice(start, max(start + 1, round((offset + length) * scale))))
        return slices[0], slices[1]


def blend_fields(
    layout: MosaicLayout, load_field: Callable[[int], FieldArrays], scale: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Blend the fields by feathering. Returns the float32 mosaic at `scale`, and its boolean coverage mask.

    `load_field(member)` is called once for each distinct member, and one field is held at a time. The
    mosaic is 0 where no valid pixel covers it. Raises `LimitExceededError` above `MAX_BLENDED_VALUES`.
    """
    shape = layout.get_scaled_shape(scale)
    weighted_sum = weight_sum = np.empty(0, np.float32)
    for member in layout.distinct_members:
        values, valid = load_field(member)
        if not weighted_sum.size:
            check_mosaic_size(shape, values[0, 0].size)
            weighted_sum = np.zeros(shape + values.shape[2:], np.float32)
            weight_sum = np.zeros(shape, np.float32)
        window = layout.get_field_slices(member, scale)
        field_shape = weight_sum[window].shape
        weights = _compute_feather_weights(field_shape)
        if valid is not None:
            # A pixel that is resampled from any invalid one is invalid.
            weights = weights * (
                valid if valid.shape == field_shape else _resize_field(valid, field_shape) > 0.999
            )
        weight_sum[window] += weights
        weighted_sum[window] += _resize_field(values, field_shape) * _match_dimensions(weights, values)
    coverage = weight_sum > 0
    np.maximum(weight_sum, _MIN_WEIGHT, out=weight_sum)
    weighted_sum /= _match_dimensions(weight_sum, weighted_sum)
    return weighted_sum, coverage


def compute_fill_value(mosaic: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """Each channel's median over a sample of the covered pixels."""
    samples = mosaic[::4, ::4][coverage[::4, ::4]]
    return np.median(samples, axis=0) if len(samples) else np.zeros(mosaic.shape[2:])


def check_mosaic_size(shape: tuple[int, int], channel_count: int) -> None:
    """Raise `LimitExceededError` if a mosaic of `shape` has more than `MAX_BLENDED_VALUES` values."""
    height, width = shape
    if (value_count := height * width * channel_count) > MAX_BLENDED_VALUES:
        raise LimitExceededError(
            f"A mosaic of {width:,} x {height:,} pixels has {value_count:,} pixels over all channels; "
            f"the limit is {MAX_BLENDED_VALUES:,}. Stitch fewer fields, or use a smaller scale."
        )


def compute_overlap_areas(
    offset: np.ndarray, size: np.ndarray, other_offsets: np.ndarray, other_sizes: np.ndarray
) -> np.ndarray:
    """The area that one rectangle shares with each of the others."""
    lengths = np.minimum(offset + size, other_offsets + other_sizes) - np.maximum(offset, other_offsets)
    return np.maximum(lengths, 0).prod(axis=1)


@lru_cache(2)
def _compute_feather_weights(shape: tuple[int, ...]) -> np.ndarray:
    """Weights that are highest at the center of the frame, and positive everywhere."""
    rows, columns = (
        1 - np.abs(2 * (np.arange(length, dtype=np.float32) + 0.5) / length - 1) for length in shape
    )
    return np.maximum(np.outer(rows**_FEATHER_EXPONENT, columns**_FEATHER_EXPONENT), _MIN_WEIGHT)


def _resize_field(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if values.shape[:2] == shape:
        return values
    interpolation = cv2.INTER_AREA if shape[0] < len(values) else cv2.INTER_LINEAR
    planes = np.moveaxis(np.atleast_3d(values), 2, 0)
    resized = [
        cv2.resize(plane.astype(np.float32), shape[::-1], interpolation=interpolation) for plane in planes
    ]
    return np.dstack(resized).reshape(shape + values.shape[2:])


def _match_dimensions(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return weights[..., None] if values.ndim == 3 else weights
