"""The specimens of a labeled data set, and whether there are enough of them for training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cellqc.classification.dataset import Dataset
from cellqc.estimators import UNLABELED
from cellqc.features.specimen import Specimen, form_specimens, measure_fields_separately
from cellqc.metadata.groups import merge_groups
from cellqc.registration.mosaic import MosaicLayout

# With fewer labeled mosaics of colonies, the fields are graded one by one.
MIN_MOSAIC_COUNT = 3
# Likewise if more than this fraction of the mosaics have several labels: people then graded fields.
_MAX_MIXED_FRACTION = 0.25
# A mosaic with less true edge shows a monolayer, and not a colony.
_MIN_TRUE_EDGE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class SpecimenSamples:
    """Labeled specimens, with a row of each array for each. Their members are rows of a data set."""

    specimens: list[Specimen]
    values: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    # True where a person gave the label unprompted. Only these rows are tested.
    is_scored: np.ndarray

    @property
    def field_counts(self) -> np.ndarray:
        return np.array([specimen.field_count for specimen in self.specimens])

    @property
    def is_lone_field(self) -> np.ndarray:
        return np.array([specimen.is_lone_field for specimen in self.specimens], bool)


@dataclass(frozen=True, eq=False)
class SpecimenDataset:
    specimens: SpecimenSamples
    # Every labeled field as a specimen by itself.
    fields: SpecimenSamples


def group_by_mosaic(dataset: Dataset, layouts: Sequence[MosaicLayout]) -> Dataset:
    """Return `dataset` with the groups that share a mosaic merged."""
    pairs = [(layout.members[0], member) for layout in layouts for member in layout.members[1:]]
    groups = merge_groups(dataset.groups, pairs)
    if (group_count := len(np.unique(groups))) == len(np.unique(dataset.groups)):
        return dataset
    grouping = (
        f"{dataset.grouping} The fields of a mosaic stay together, which leaves {group_count:,} groups."
    )
    return replace(dataset, groups=groups, grouping=grouping.strip())


def build_specimen_dataset(
    dataset: Dataset, layouts: Sequence[MosaicLayout], cell_maps: Mapping[int, np.ndarray]
) -> SpecimenDataset | None:
    """Return None unless the labels are those of colonies. The members of `layouts` are rows of `dataset`.

    Machine labels are given field by field, so they are ignored.
    """
    labels = np.where(dataset.origins == "machine", UNLABELED, dataset.labels)
    specimens, fields, mixed_count = [], [], 0
    for layout in layouts:
        if not (label_set := _get_label_set(labels, layout)):
            continue
        separate_fields = measure_fields_separately(layout, cell_maps)
        fields += separate_fields
        mixed_count += len(label_set) > 1
        specimens += separate_fields if len(label_set) > 1 else form_specimens(layout, cell_maps)
    mosaic_count = sum(
        specimen.field_count > 1 and specimen.morphology.true_edge_fraction >= _MIN_TRUE_EDGE_FRACTION
        for specimen in specimens
    )
    if mosaic_count < MIN_MOSAIC_COUNT or mixed_count > _MAX_MIXED_FRACTION * (mosaic_count + mixed_count):
        return None
    samples = _collect_samples(dataset, labels, specimens)
    is_tested = samples.is_scored & ~samples.is_lone_field
    group_counts = [
        len(np.unique(samples.groups[is_tested & (samples.labels == label)])) for label in np.unique(labels)
    ]
    if sum(count >= 2 for count in group_counts) < 2:
        return None
    return SpecimenDataset(samples, _collect_samples(dataset, labels, fields))


def _get_label_set(labels: np.ndarray, layout: MosaicLayout) -> set[int]:
    return set(labels[list(layout.members)].tolist()) - {UNLABELED}


def _collect_samples(dataset: Dataset, labels: np.ndarray, specimens: list[Specimen]) -> SpecimenSamples:
    specimens = [specimen for specimen in specimens if _get_label_set(labels, specimen.layout)]
    layouts = [specimen.layout for specimen in specimens]
    is_scored = (dataset.origins == "person") & dataset.is_labeled
    return SpecimenSamples(
        specimens,
        np.stack([specimen.compute_vector(dataset.features.values) for specimen in specimens]),
        np.array([_get_label_set(labels, layout).pop() for layout in layouts]),
        np.array([dataset.groups[layout.members[0]] for layout in layouts]),
        np.array([is_scored[list(layout.members)].any() for layout in layouts]),
    )
