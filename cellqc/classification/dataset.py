"""Samples with their feature vectors, labels and groups: the input of training and evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from cellqc.core.errors import InsufficientLabelsError
from cellqc.core.types import LabelOrigin
from cellqc.estimators import UNLABELED
from cellqc.extraction.extractor import ImageProperties
from cellqc.features.matrix import FeatureMatrix
from cellqc.io.source import ImageSource, LoadSettings


@dataclass(frozen=True)
class DatasetRow:
    """The origin of a feature vector. A row of a feature table has only a name."""

    name: str
    # The index of its field in the image dataset, and its object number in the field (0 for the whole field).
    index: int = 0
    object_number: int = 0
    source: ImageSource | None = None
    properties: ImageProperties | None = None
    mask_bytes: bytes | None = None
    sample_id: int | None = None
    origin: LabelOrigin = "person"
    # Whether it was drawn at random, and labeled with no suggestion shown.
    is_random_check: bool = False
    # Changes to its feature vector that should not change its class, one in each row.
    nuisance_shifts: np.ndarray | None = field(default=None, compare=False)

    @property
    def title(self) -> str:
        return f"{self.name} #{self.object_number}" if self.object_number else self.name


@dataclass(frozen=True, eq=False)
class Dataset:
    """`labels` are indices into `classes`, or `UNLABELED`."""

    rows: list[DatasetRow]
    features: FeatureMatrix
    labels: np.ndarray
    classes: list[str]
    groups: np.ndarray
    grouping: str = ""
    # User-facing sentences on what was excluded, and why.
    notes: list[str] = field(default_factory=list)
    load_settings: LoadSettings = LoadSettings()
    # The column names, for a table of features.
    columns: tuple[str, ...] = ()
    # The subset of `notes` about images whose features could not be extracted.
    exclusion_notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [row.title for row in self.rows]

    @property
    def origins(self) -> np.ndarray:
        return np.array([row.origin for row in self.rows])

    @property
    def is_labeled(self) -> np.ndarray:
        return self.labels != UNLABELED

    def select_rows(self, selection: np.ndarray) -> "Dataset":
        """Return the rows in `selection`, which is an index array or a boolean mask. Class indices are
        unchanged.
        """
        row_indices = np.arange(len(self.rows))[selection]
        if np.array_equal(row_indices, np.arange(len(self.rows))):
            return self
        rows, features = (
            [self.rows[row_index] for row_index in row_indices],
            self.features.select_rows(row_indices),
        )
        return replace(
            self,
            rows=rows,
            features=features,
            labels=self.labels[row_indices],
            groups=self.groups[row_indices],
        )

    def stack_nuisance_shifts(self, row_indices: Iterable[int]) -> np.ndarray | None:
        """Return the nuisance shifts of these rows as one matrix, or None if they have none."""
        row_shifts = (self.rows[row_index].nuisance_shifts for row_index in row_indices)
        shifts = [shift for matrix in row_shifts if matrix is not None for shift in matrix]
        return np.stack(shifts) if shifts else None

    def validate_for_scoring(self) -> None:
        """Raise `InsufficientLabelsError` unless every class can be trained and tested, and every fold has
        two classes.
        """
        is_scored = self.origins == "person"
        present_classes = np.unique(self.labels[self.labels != UNLABELED])
        if not len(present_classes):
            raise InsufficientLabelsError(
                "No image has a label. Put each class's images in a folder named after it, end the file names "
                f"with the label (colony1_good.png), or give a table of labels. {' '.join(self.notes[:3])}".strip()
            )
        if len(present_classes) == 1:
            raise InsufficientLabelsError(
                f"Every labelled image is {self.classes[present_classes[0]]!r}. Add images of at least one other class. "
                f"{' '.join(self.notes[:3])}".strip()
            )
        testable_class_count = sum(
            len(np.unique(self.groups[is_scored & (self.labels == class_index)])) > 1
            for class_index in present_classes
        )
        for class_index in present_classes:
            is_in_class, class_name = self.labels == class_index, self.classes[class_index]
            # Accepted and machine labels can supplement a rare class in training, but are never scored.
            if testable_class_count < 2 or not (is_in_class & is_scored).any():
                is_in_class &= is_scored
            if is_in_class.sum() < 2:
                raise InsufficientLabelsError(
                    f"Class {class_name!r} has too few images ({is_in_class.sum()}). Label at least 2; 20 is better."
                )
            if len(np.unique(self.groups[is_in_class])) < 2:
                raise InsufficientLabelsError(
                    f"All {is_in_class.sum()} images of class {class_name!r} are in one group, so none can be held out to test it. "
                    f"Add {class_name!r} images of another colony, well or slide, or change the grouping. {self.grouping}"
                )
