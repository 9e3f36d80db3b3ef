"""The model card, and a model's expected performance."""

from dataclasses import dataclass, field

from cellqc.classification.confounders import ImageConfounder, MetadataConfounder
from cellqc.metrics.classification import ClassificationScores


@dataclass(frozen=True)
class SpecimenSummary:
    """The cross-validation of a model that grades specimens, with each specimen counted once."""

    scores: ClassificationScores
    # The number of training specimens of each class.
    class_counts: dict[str, int]
    mosaic_count: int
    lone_field_count: int
    # The balanced accuracy of the field count or of the photographed area alone, whichever is higher.
    confounder_accuracy: float


@dataclass(frozen=True)
class ModelCard:
    """`scores` come from cross-validation in which all fitting, including tuning, used training folds
    only.
    """

    scores: ClassificationScores
    fold_count: int
    seed: int
    # The number of training labels of each class, including machine labels.
    class_counts: dict[str, int]
    machine_label_count: int
    group_count: int
    grouping: str
    notes: list[str]
    created: str
    image_confounders: list[ImageConfounder] = field(default_factory=list)
    metadata_confounders: list[MetadataConfounder] = field(default_factory=list)
    # If it is set, `scores` count each image with the grade of its specimen.
    specimens: SpecimenSummary | None = None
    # The fraction of the training samples that fail a quality check or have an uncertain segmentation. It is 0 if
    # it was not measured: before model format 3, and for a model of specimens.
    input_failure_rate: float = 0.0


@dataclass(frozen=True)
class ExpectedPerformance:
    """The expected performance at the model's targets. With an unlabeled pool, it is for images like the
    whole project's.
    """

    review_fraction: float
    graded_accuracy: float | None
    # By class, the fraction that is misclassified without review.
    class_error_rates: dict[str, float]
    critical_error_rate: float | None
    # Why there are too few labels to verify the targets, or "".
    warning: str
    # The accuracy over all images, including those in review. It is set only with an unlabeled pool.
    accuracy: float | None = None
    # Whether the fractions are of specimens, and not of images.
    by_specimen: bool = False
