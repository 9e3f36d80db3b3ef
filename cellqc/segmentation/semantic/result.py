"""A class for each pixel of a field, and the measurements derived from it."""

import json
import struct
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, runtime_checkable

import cv2
import numpy as np

from cellqc.encoders.base import Encoder
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask

Role = Literal["ground", "colony", "differentiated", "feeder", "other"]
ROLES: tuple[Role, ...] = ("ground", "colony", "differentiated", "feeder", "other")
CELL_ROLES: tuple[Role, ...] = ("colony", "differentiated", "feeder", "other")
# The cultured cells, without feeders: the denominator of the differentiated fraction.
CULTURE_ROLES: tuple[Role, ...] = ("colony", "differentiated", "other")
_HEADER_LENGTH = struct.Struct("<i")


@dataclass(frozen=True)
class SegmentationClass:
    """`role` determines how a class is counted. "other" is cells of no stated type; "ground" is background
    and debris.
    """

    name: str
    role: Role


@dataclass(frozen=True, eq=False)
class SemanticSegmentation:
    """`labels` is uint8 at the image's size. It indexes `classes` from 1, and is 0 outside the field.

    `uncertainty` runs from 0 to 1 on the token grid. If `is_uncertain`, the measurements need review.
    """

    classes: tuple[SegmentationClass, ...]
    labels: np.ndarray
    uncertainty: np.ndarray
    is_uncertain: bool = False

    @property
    def confluence(self) -> float:
        """The fraction of the visible field that any cells cover."""
        return self._compute_area_fraction(self.areas, CELL_ROLES, ROLES)

    @property
    def colony_fraction(self) -> float:
        """The fraction of the visible field that compact colony covers."""
        return self._compute_area_fraction(self.areas, ["colony"], ROLES)

    @property
    def differentiated_fraction(self) -> float | None:
        """The differentiated fraction of the cell area, excluding feeders. None if no class has that role."""
        return self._compute_differentiated_fraction(self.areas)

    def compute_differentiated_fraction(self, object_mask: ObjectMask) -> float | None:
        """Return `differentiated_fraction` within `object_mask`."""
        return self._compute_differentiated_fraction(
            self._count_class_pixels(self.labels[object_mask.box] * object_mask.mask)
        )

    @cached_property
    def areas(self) -> np.ndarray:
        """The number of pixels in each class, in the order of `classes`."""
        return self._count_class_pixels(self.labels)

    def get_role_mask(self, *roles: Role) -> np.ndarray:
        """Return a mask of the pixels whose class has one of `roles`."""
        lookup_table = np.zeros(256, np.uint8)
        lookup_table[1 : len(self.classes) + 1] = [pixel_class.role in roles for pixel_class in self.classes]
        return cv2.LUT(self.labels, lookup_table).view(bool)

    def to_bytes(self) -> bytes:
        classes = [[pixel_class.name, pixel_class.role] for pixel_class in self.classes]
        header = json.dumps(
            [classes, self.labels.shape, self.uncertainty.shape, bool(self.is_uncertain)]
        ).encode()
        arrays = self.uncertainty.astype("<f4").tobytes() + self.labels.tobytes()
        return _HEADER_LENGTH.pack(len(header)) + header + zlib.compress(arrays, 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "SemanticSegmentation":
        header_end = _HEADER_LENGTH.size + _HEADER_LENGTH.unpack_from(data)[0]
        classes, shape, grid, is_uncertain = json.loads(data[_HEADER_LENGTH.size : header_end])
        arrays = zlib.decompress(data[header_end:])
        uncertainty = np.frombuffer(arrays, "<f4", grid[0] * grid[1]).reshape(grid)
        labels = np.frombuffer(arrays, np.uint8, offset=uncertainty.nbytes).reshape(shape)
        return cls(
            tuple(SegmentationClass(*name_and_role) for name_and_role in classes),
            labels,
            uncertainty,
            is_uncertain,
        )

    def _count_class_pixels(self, labels: np.ndarray) -> np.ndarray:
        return np.array(
            [np.count_nonzero(labels == class_index + 1) for class_index in range(len(self.classes))]
        )

    def _compute_area_fraction(
        self, areas: np.ndarray, numerator_roles: Collection[Role], denominator_roles: Collection[Role]
    ) -> float:
        numerator, denominator = (
            areas[[pixel_class.role in roles for pixel_class in self.classes]].sum()
            for roles in (numerator_roles, denominator_roles)
        )
        return float(numerator / max(denominator, 1))

    def _compute_differentiated_fraction(self, areas: np.ndarray) -> float | None:
        if all(pixel_class.role != "differentiated" for pixel_class in self.classes):
            return None
        return self._compute_area_fraction(areas, ["differentiated"], CULTURE_ROLES)


class SemanticSegmenter(Protocol):
    """A semantic segmenter: a registered one, or a pixel classifier that a lab has trained."""

    @property
    def title(self) -> str:
        """Its name in tables and reports."""

    @property
    def classes(self) -> tuple[SegmentationClass, ...]: ...

    @property
    def provenance(self) -> dict[str, Any]:
        """Everything that determines an image's segmentation, as JSON data for cache keys and model files."""

    @property
    def encoder(self) -> Encoder | None:
        """The encoder whose tokens it reads, or None if it reads only pixels."""

    @property
    def is_pixel_classifier(self) -> bool:
        """Whether it was trained from a user's annotations."""

    def segment(self, image: ImageData, tokens: FieldTokens | None = None) -> SemanticSegmentation:
        """Segment a field. Cached `tokens` avoid running the encoder."""


@runtime_checkable
class TwoStageSegmenter(Protocol):
    """An optional capability of a `SemanticSegmenter`, whose first stage does not depend on its adjustable parameters.

    The first stage's logits are cached, so that a change of parameter does not run the encoder again.
    """

    def get_logits_provenance(self) -> dict[str, Any]: ...

    def compute_logits(self, tokens: FieldTokens) -> bytes: ...

    def segment_from_logits(self, image: ImageData, logits: bytes) -> SemanticSegmentation: ...
