"""Counting and measuring the colonies of a mosaic once each, from the object masks of its fields.

A piece is one field's mask of a colony. Each field is segmented on the assumption that a colony continues
beyond its frame, so linking pieces never splits a colony at the corner of a frame.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from cellqc.classification.specimen_grading import compute_specimen_id
from cellqc.core.cache import DiskCache
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.specimens import get_field_features, render_mosaic
from cellqc.features.measurements import COLUMNS, ObjectMeasurer, convert_to_micrometers
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask
from cellqc.io.source import ImageSource
from cellqc.pipeline.measurement import IMAGE_ERRORS, MeasurementConfig, StoredMasks
from cellqc.pipeline.measurement_result import Measured
from cellqc.registration.mosaic import FieldArrays, MosaicLayout, blend_fields
from cellqc.segmentation.semantic.result import CULTURE_ROLES

# Part of the cache key. Increment it whenever a measurement changes.
VERSION = 1
# A larger mosaic is measured at a reduced scale, to bound memory.
MAX_PIXEL_COUNT = 30_000_000
# Two pieces are one colony if they share this fraction of the smaller, within the overlap of their fields.
_MIN_SHARED_FRACTION = 0.5
# Frames are extended by this margin, so that tiles that only abut have an overlap.
_FRAME_MARGIN_PX = 2
# A colony is discarded if blending retains less than this fraction of its largest piece.
_MIN_RETAINED_FRACTION = 0.5
_CENTER_OFFSET_INDEX = COLUMNS.index("centre_offset")

# A member of a layout, and the index of an object mask in that field.
Piece = tuple[int, int]


class MeasuredField(NamedTuple):
    source: ImageSource
    stored_masks: StoredMasks | None
    measured: Measured


@dataclass(frozen=True, eq=False)
class MosaicColony:
    # The first is the largest. Its field reports the colony.
    pieces: tuple[Piece, ...]
    # A row of `COLUMNS` in full-resolution pixels, with the position relative to the first piece's field.
    values: np.ndarray
    differentiated_fraction: float | None
    # `ObjectMask.to_bytes`, in the mosaic at `get_mosaic_scale`.
    encoded_mask: bytes
    # False if one field shows the whole colony, in which case `values` are that field's.
    spans_fields: bool


@dataclass(frozen=True, eq=False)
class MosaicMeasurements:
    """A colony's object number is its index in `colonies`, plus 1."""

    layout: MosaicLayout
    specimen_id: str
    colonies: tuple[MosaicColony, ...]

    def get_object_numbers(self, member: int) -> dict[int, int]:
        """Return the object number of each of the member's pieces, by the index of its mask."""
        return {
            mask_index: object_number
            for object_number, colony in enumerate(self.colonies, 1)
            for piece_member, mask_index in colony.pieces
            if piece_member == member
        }

    def assign_colonies(self, member: int, measured: Measured) -> Measured:
        """Return the member's result `measured`, with only the colonies that it reports."""
        colonies = {
            object_number: colony
            for object_number, colony in enumerate(self.colonies, 1)
            if colony.pieces[0][0] == member
        }
        return replace(
            measured,
            field_measurements=measured.field_measurements._replace(colonies=len(colonies)),
            object_values=np.array([colony.values for colony in colonies.values()]).reshape(-1, len(COLUMNS)),
            differentiated_fractions=tuple(colony.differentiated_fraction for colony in colonies.values()),
            object_numbers=tuple(colonies),
            specimen=self.specimen_id,
        )


def measure_mosaics(
    config: MeasurementConfig,
    layouts: Sequence[MosaicLayout],
    fields: Mapping[int, MeasuredField],
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[MosaicMeasurements]:
    """Yield the colonies of each of `layouts` that has several members, all of them measured in `fields`."""
    mosaic_layouts = [
        layout
        for layout in layouts
        if len(layout.members) > 1
        and all(member in fields and fields[member].measured.shape for member in layout.members)
    ]
    # One at a time, to bound memory.
    for completed_count, layout in enumerate(mosaic_layouts, 1):
        # If a file has become unreadable, the fields keep their own rows.
        with suppress(*IMAGE_ERRORS):
            yield MosaicMeasurer(config, layout, fields, cache).measure_colonies()
        progress("Measuring mosaics", completed_count, len(mosaic_layouts))


def get_mosaic_scale(layout: MosaicLayout) -> float:
    return min(1.0, math.sqrt(MAX_PIXEL_COUNT / math.prod(layout.shape)))


class MosaicMeasurer:
    """`fields` has a successful measurement for each member of `layout`."""

    def __init__(
        self,
        config: MeasurementConfig,
        layout: MosaicLayout,
        fields: Mapping[int, MeasuredField],
        cache: DiskCache,
    ) -> None:
        self.config, self.layout, self.fields, self.cache = config, layout, fields, cache
        self.scale = get_mosaic_scale(layout)
        self._fingerprints = [get_field_features(self._open(member)).fingerprint for member in layout.members]

    def measure_colonies(self) -> MosaicMeasurements:
        members = self.layout.members

        def compute_document() -> bytes:
            positions = {member: position for position, member in enumerate(members)}
            return json.dumps(
                [
                    [
                        [(positions[member], mask_index) for member, mask_index in colony.pieces],
                        colony.values.tolist(),
                        colony.differentiated_fraction,
                        colony.encoded_mask.hex(),
                        colony.spans_fields,
                    ]
                    for colony in self._compute_colonies()
                ]
            ).encode()

        document = self._open(members[0]).get_or_compute(
            compute_document, "mosaic colonies", self.get_provenance()
        )
        colonies = tuple(
            MosaicColony(
                tuple((members[position], mask_index) for position, mask_index in pieces),
                np.array(values),
                fraction,
                bytes.fromhex(mask_hex),
                spans_fields,
            )
            for pieces, values, fraction, mask_hex, spans_fields in json.loads(document)
        )
        return MosaicMeasurements(self.layout, compute_specimen_id(self._fingerprints), colonies)

    def get_provenance(self) -> list[object]:
        """Return everything that determines the colonies, as JSON data. Object values stand for the masks."""
        value_hashes = [
            sha256(self.fields[member].measured.object_values.tobytes()).hexdigest()
            for member in self.layout.members
        ]
        settings = [VERSION, self.config.provenance, self.scale]
        return [*settings, self._fingerprints, self.layout.offsets, value_hashes]

    def render_image(self) -> tuple[ImageData, np.ndarray]:
        """Return the mosaic at `scale`, and its coverage mask."""
        members = self.layout.members
        layout = replace(
            self.layout,
            members=tuple(range(len(members))),
            repeats=frozenset(map(members.index, self.layout.repeats)),
        )
        sources = [self.fields[member].source for member in members]
        return render_mosaic(layout, sources, self.config.load_settings, self.scale)

    def _open(self, member: int) -> CachedImage:
        return CachedImage(self.fields[member].source, self.config.load_settings, self.cache)

    def _load_masks(self, member: int) -> list[ObjectMask]:
        return self.config.get_object_masks(self._open(member), self.fields[member].stored_masks)

    def _compute_colonies(self) -> list[MosaicColony]:
        from scipy.ndimage import find_objects

        layout = self.layout
        masks = {member: self._load_masks(member) for member in layout.members}
        groups = link_pieces(layout, masks)
        spanning_flags = np.array([False, *(self._spans_fields(pieces) for pieces in groups)])
        labels = self._paint_colonies(groups, spanning_flags, masks)
        if spanning_flags.any():
            votes = self._blend_segmentations(masks)
            labels[spanning_flags[labels] & (votes[..., 0] < 0.5)] = 0
            image, coverage = self.render_image()
            # A scale bar inside a colony is not one of its edges.
            measurer = ObjectMeasurer(image, visible=coverage | (labels > 0))
        colonies = []
        for label, (pieces, box) in enumerate(
            zip(groups, find_objects(labels, len(groups)), strict=False), 1
        ):
            member, mask_index = pieces[0]
            measured, position = self.fields[member].measured, layout.members.index(member)
            values, fraction = (
                measured.object_values[mask_index],
                measured.differentiated_fractions[mask_index],
            )
            if box:
                mask = ObjectMask(box[0].start, box[1].start, labels[box] == label)
            else:
                left, top = ((values[:2] + layout.offsets[position]) * self.scale).astype(int).tolist()
                mask = ObjectMask(top, left, np.ones((1, 1), bool))
            if spans_fields := bool(spanning_flags[label]):
                if mask.mask.sum() < _MIN_RETAINED_FRACTION * measured.areas[mask_index] * self.scale**2:
                    continue
                values = self._convert_to_field(np.array(measurer.measure_object(mask)), position)
                if fraction is not None:
                    _, differentiated_area, cell_area = votes[mask.box][mask.mask].sum(axis=0, dtype=float)
                    fraction = differentiated_area / max(cell_area, 1)
            colonies.append(
                ((mask.top, mask.left), MosaicColony(pieces, values, fraction, mask.to_bytes(), spans_fields))
            )
        return [colony for _, colony in sorted(colonies, key=lambda pair: pair[0])]

    def _spans_fields(self, pieces: Sequence[Piece]) -> bool:
        member, mask_index = pieces[0]
        has_other_piece_in_field = any(other_member == member for other_member, _ in pieces[1:])
        return len(self.layout.distinct_members) > 1 and bool(
            has_other_piece_in_field or self.fields[member].measured.is_cut_by_frame[mask_index]
        )

    def _paint_colonies(
        self,
        groups: Sequence[Sequence[Piece]],
        spanning_flags: np.ndarray,
        masks: Mapping[int, Sequence[ObjectMask]],
    ) -> np.ndarray:
        """Return a label image at `scale`, whose values index `groups` from 1."""
        lookup_tables = {member: np.zeros(len(masks[member]) + 1, np.int32) for member in masks}
        for label, pieces in enumerate(groups, 1):
            for member, mask_index in pieces if spanning_flags[label] else pieces[:1]:
                lookup_tables[member][mask_index + 1] = label
        labels = np.zeros(self.layout.get_scaled_shape(self.scale), np.int32)
        for member in self.layout.distinct_members:
            window = labels[self.layout.get_field_slices(member, self.scale)]
            field_labels = cv2.resize(
                lookup_tables[member][_paint_pieces(self.layout, member, masks[member])],
                window.shape[::-1],
                interpolation=cv2.INTER_NEAREST,
            )
            np.copyto(window, field_labels, where=field_labels > 0)
        return labels

    def _blend_segmentations(self, masks: Mapping[int, Sequence[ObjectMask]]) -> np.ndarray:
        """Return the fields' weighted votes for colony and, if known, for differentiated and cultured cells."""
        has_differentiated_class = any(
            field.measured.field_measurements.differentiated is not None
            for field in map(self.fields.__getitem__, self.layout.members)
        )

        def load_field(member: int) -> FieldArrays:
            planes = [_paint_pieces(self.layout, member, masks[member]) > 0]
            if has_differentiated_class and (
                segmentation := self.config.get_segmentation(self._open(member))
            ):
                planes += [
                    segmentation.get_role_mask(*roles) for roles in (["differentiated"], CULTURE_ROLES)
                ]
            return np.dstack(planes), None

        return blend_fields(self.layout, load_field, self.scale)[0]

    def _convert_to_field(self, values: np.ndarray, position: int) -> np.ndarray:
        """Convert a row of `COLUMNS` from the scaled mosaic to the field at `position` in the layout."""
        values = convert_to_micrometers(values, 1 / self.scale)
        values[:2] = values[:2] / self.scale - self.layout.offsets[position]
        field_size = np.array(self.layout.field_shapes[position][::-1])
        values[_CENTER_OFFSET_INDEX] = np.hypot(*(values[:2] - (field_size - 1) / 2)) / np.hypot(*field_size)
        return values


def link_pieces(layout: MosaicLayout, masks: Mapping[int, Sequence[ObjectMask]]) -> list[tuple[Piece, ...]]:
    """Group the pieces by colony, largest first. A repeat photograph adds no colony, and joins none together."""
    from scipy.cluster.hierarchy import DisjointSet

    areas = {
        (member, mask_index): np.count_nonzero(object_mask.mask)
        for member in layout.distinct_members
        for mask_index, object_mask in enumerate(masks[member])
    }
    colonies = DisjointSet(areas)
    repeated_pieces: dict[Piece, Piece] = {}
    for first, second in combinations([*layout.distinct_members, *layout.repeats], 2):
        if first not in layout.repeats:
            for first_piece, second_piece in _match_pieces(layout, first, second, masks):
                if second in layout.repeats:
                    repeated_pieces.setdefault(second_piece, first_piece)
                else:
                    colonies.merge(first_piece, second_piece)
    groups = defaultdict(list)
    for piece in sorted(areas, key=lambda piece: -areas[piece]):
        groups[colonies[piece]].append(piece)
    for repeated_piece, piece in repeated_pieces.items():
        groups[colonies[piece]].append(repeated_piece)
    return list(map(tuple, groups.values()))


def _match_pieces(
    layout: MosaicLayout, first: int, second: int, masks: Mapping[int, Sequence[ObjectMask]]
) -> list[tuple[Piece, Piece]]:
    """Return the pairs of pieces of the members `first` and `second` that show one colony."""
    if not (masks[first] and masks[second]):
        return []
    positions = [layout.members.index(member) for member in (first, second)]
    starts = np.array([layout.offsets[position][::-1] for position in positions]) - _FRAME_MARGIN_PX
    stops = starts + [layout.field_shapes[position] for position in positions] + 2 * _FRAME_MARGIN_PX
    lower, upper = starts.max(axis=0), stops.min(axis=0)
    if (upper <= lower).any():
        return []
    first_labels, second_labels = (
        np.pad(_paint_pieces(layout, member, masks[member]), _FRAME_MARGIN_PX, "edge")[
            *map(slice, lower - start, upper - start)
        ].ravel()
        for member, start in zip((first, second), starts, strict=True)
    )
    shape = len(masks[first]) + 1, len(masks[second]) + 1
    shared_areas = np.bincount(first_labels * shape[1] + second_labels, minlength=math.prod(shape)).reshape(
        shape
    )
    smaller_areas = np.minimum.outer(shared_areas.sum(axis=1), shared_areas.sum(axis=0))
    is_match = shared_areas > _MIN_SHARED_FRACTION * smaller_areas
    return [((first, row), (second, column)) for row, column in np.argwhere(is_match[1:, 1:]).tolist()]


def _paint_pieces(layout: MosaicLayout, member: int, object_masks: Sequence[ObjectMask]) -> np.ndarray:
    labels = np.zeros(layout.field_shapes[layout.members.index(member)], np.int32)
    for label, object_mask in enumerate(object_masks, 1):
        labels[object_mask.box][object_mask.mask] = label
    return labels
