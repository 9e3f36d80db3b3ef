"""A specimen's features, from the vectors and the segmentations of its fields."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.features.colony_morphology import (
    PIXELS_PER_PATCH,
    ColonyMorphology,
    measure_morphology,
)
from cellqc.registration.mosaic import FieldArrays, MosaicLayout, blend_fields
from cellqc.segmentation.semantic.result import CELL_ROLES, SemanticSegmentation

# The values of a cell map.
HIDDEN, BACKGROUND, COMPACT, LOOSE = range(4)
# A mosaic of more fields is a tile scan, and not the photographs of one colony.
MAX_FIELD_COUNT = 100
# So is a mosaic whose largest cell region holds less than this fraction of its cell area.
MIN_LARGEST_REGION_FRACTION = 0.7
# The weight of background relative to cells, which keeps the weights of an empty mosaic defined.
_BACKGROUND_WEIGHT = 0.02


@dataclass(frozen=True, eq=False)
class Specimen:
    """One image, or the overlapping fields of one colony."""

    layout: MosaicLayout
    morphology: ColonyMorphology
    # For each of `layout.distinct_members`, its fraction of the cell area. Fields share their overlap equally.
    field_weights: np.ndarray
    # In patches, with overlap counted once.
    photographed_area: float

    @property
    def field_count(self) -> int:
        return len(self.field_weights)

    @property
    def is_lone_field(self) -> bool:
        """Whether it is a single field that does not show a whole colony."""
        return self.field_count == 1 and self.morphology.is_cut

    def compute_vector(self, field_vectors: Mapping[int, np.ndarray] | np.ndarray) -> np.ndarray:
        """The mean of the members' `field_vectors`, weighted by area, followed by the morphology."""
        vectors = np.stack([field_vectors[member] for member in self.layout.distinct_members])
        return np.concatenate([self.field_weights @ vectors, self.morphology.to_vector()], dtype=np.float32)


def create_cell_map(segmentation: SemanticSegmentation, grid: tuple[int, int]) -> np.ndarray:
    """The `segmentation` as a uint8 cell map, at `PIXELS_PER_PATCH` on a `grid` of patch rows and columns."""
    values = [
        COMPACT if pixel_class.role == "colony" else LOOSE if pixel_class.role in CELL_ROLES else BACKGROUND
        for pixel_class in segmentation.classes
    ]
    size = grid[1] * PIXELS_PER_PATCH, grid[0] * PIXELS_PER_PATCH
    labels: np.ndarray = cv2.resize(segmentation.labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return np.array([HIDDEN, *values], np.uint8)[labels]


def measure_specimen(layout: MosaicLayout, cell_maps: Mapping[int, np.ndarray]) -> Specimen:
    """`cell_maps` has an entry for each distinct member of `layout`."""
    members = layout.distinct_members
    scale = cell_maps[members[0]].shape[1] / layout.field_shapes[layout.members.index(members[0])][1]

    def load_field(member: int) -> FieldArrays:
        cell_map = cell_maps[member]
        return np.dstack([cell_map >= COMPACT, cell_map == LOOSE]), cell_map != HIDDEN

    blended, coverage = blend_fields(layout, load_field, scale)
    cells, loose_cells = blended[..., 0] > 0.5, blended[..., 1] > 0.5
    windows = [layout.get_field_slices(member, scale) for member in members]
    overlap_counts = np.zeros(coverage.shape, np.float32)
    for window in windows:
        overlap_counts[window] += 1
    weights = np.array(
        [((cells[window] + _BACKGROUND_WEIGHT) / overlap_counts[window]).sum() for window in windows]
    )
    return Specimen(
        layout,
        measure_morphology(cells, loose_cells, coverage),
        weights / weights.sum(),
        float(coverage.sum() / PIXELS_PER_PATCH**2),
    )


def measure_fields_separately(layout: MosaicLayout, cell_maps: Mapping[int, np.ndarray]) -> list[Specimen]:
    """A specimen for each member of `layout` that is in `cell_maps`."""
    return [
        measure_specimen(MosaicLayout((member,), ((0, 0),), (shape,)), cell_maps)
        for member, shape in zip(layout.members, layout.field_shapes, strict=True)
        if member in cell_maps
    ]


def form_specimens(layout: MosaicLayout, cell_maps: Mapping[int, np.ndarray]) -> list[Specimen]:
    """The mosaic as one specimen or, if it is a tile scan of several colonies, a specimen for each field."""
    field_count = len(layout.distinct_members)
    if field_count <= MAX_FIELD_COUNT:
        specimen = measure_specimen(layout, cell_maps)
        is_one_colony = specimen.morphology.largest_region_fraction >= MIN_LARGEST_REGION_FRACTION
        # Only a person joins fields that do not overlap.
        if field_count == 1 or is_one_colony or not layout.is_registered:
            return [specimen]
    return measure_fields_separately(layout, cell_maps)
