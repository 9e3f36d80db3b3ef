"""The part of a field from which features are extracted."""

import math
import struct
import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import cv2
import numpy as np

from cellqc.core.cached_property import lockless_cached_property
from cellqc.io.image_data import ImageData

Value = TypeVar("Value")
# Top, left, the number of masks, their height and their width.
_HEADER = struct.Struct("<5i")


@dataclass(frozen=True, eq=False)
class ObjectMask:
    """A colony, cell or subwindow, as a boolean mask over its bounding box."""

    top: int
    left: int
    mask: np.ndarray
    nucleus_mask: np.ndarray | None = None

    @property
    def box(self) -> tuple[slice, slice]:
        height, width = self.mask.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @lockless_cached_property
    def moments(self) -> dict[str, float]:
        """OpenCV's moments of the mask, from the corner of its box."""
        return cv2.moments(self.mask.astype(np.uint8))

    @property
    def centroid(self) -> tuple[float, float]:
        """The centroid as (x, y) in the field."""
        x, y = (self.moments[name] / self.moments["m00"] for name in ("m10", "m01"))
        return x + self.left, y + self.top

    # Not NumPy's own format: reading its header in several threads at once can crash Python 3.11.
    def to_bytes(self) -> bytes:
        masks = np.stack([self.mask] if self.nucleus_mask is None else [self.mask, self.nucleus_mask])
        return _HEADER.pack(self.top, self.left, *masks.shape) + zlib.compress(np.packbits(masks).tobytes())

    @classmethod
    def from_bytes(cls, data: bytes) -> "ObjectMask":
        top, left, *shape = _HEADER.unpack_from(data)
        bits = np.unpackbits(
            np.frombuffer(zlib.decompress(data[_HEADER.size :]), np.uint8), count=math.prod(shape)
        )
        return cls(top, left, *bits.view(bool).reshape(shape))


def extract_object_masks(labels: np.ndarray, nucleus_labels: np.ndarray | None = None) -> list[ObjectMask]:
    """Return a mask for each positive value in `labels`. `nucleus_labels` uses the same values."""
    from scipy.ndimage import find_objects

    return [
        ObjectMask(
            box[0].start,
            box[1].start,
            labels[box] == label,
            None if nucleus_labels is None else nucleus_labels[box] == label,
        )
        for label, box in enumerate(find_objects(labels), 1)
        if box is not None
    ]


class Region:
    """The input of a descriptor: a whole field, or one object in it."""

    def __init__(self, field: ImageData, object_mask: ObjectMask | None = None) -> None:
        self.field = field
        self.object_mask = object_mask

    @cached_property
    def image(self) -> ImageData:
        """The pixels of the object's bounding box, or the whole field."""
        return self.field if self.object_mask is None else self.field.crop(*self.object_mask.box)

    def memoize(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value that several descriptors need once per region."""
        return memoize_on(self, key, compute)

    def memoize_on_field(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value, such as a filtered image, once for all regions of the field."""
        return memoize_on(self.field, key, compute)


def memoize_on(owner: object, key: Hashable, compute: Callable[[], Value]) -> Value:
    """Compute a value once per `owner` and `key`. It is stored on `owner`, and so is freed with it."""
    memo: dict[Hashable, Any] = vars(owner).setdefault("_shared", {})
    if key not in memo:
        memo[key] = compute()
    return memo[key]
