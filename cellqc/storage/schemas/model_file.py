"""A model file of the current format. Earlier formats are upgraded to it first, in `cellqc.compat`."""

from collections.abc import Collection
from typing import Any, Literal, NotRequired

from cellqc.storage.schemas.common import LoadSettings, Recipe
from cellqc.storage.schemas.document import Document

FORMAT = 3
Interval = tuple[float, float]
# A NumPy array, stored as a `.npy` member.
Array = Any


class ProvenanceStep(Document):
    kind: str
    name: str
    version: Any
    settings: dict[str, Any]


class Aims(Document):
    accuracy: float
    class_error: float
    feared: tuple[str, str] | None
    feared_error: float


class InputQualityThresholds(Document):
    farthest: float
    least_contrast: float
    least_structure: float
    most_saturated: float
    least_focus: float
    pixel_sizes_um: tuple[float, ...]


class Scores(Document):
    accuracy: float
    accuracy_interval: Interval
    balanced_accuracy: float
    auc: float | None
    tpr: list[float | None]
    tpr_intervals: list[Interval | None]
    confusion: list[list[int]]
    baseline: float


class ImageConfounder(Document):
    nuisance: Literal["size", "brightness", "marks", "field_count", "photographed_area"]
    accuracy: float
    model_accuracy: float
    typical: list[float]
    examples: list[list[int]]


class MetadataConfounder(Document):
    name: str
    detail: str
    value: str


class SpecimenSummary(Document):
    scores: Scores
    counts: dict[str, int]
    mosaic_count: int
    lone_field_count: int
    nuisance_accuracy: float


class ModelCard(Document):
    scores: Scores
    folds: int
    seed: int
    counts: dict[str, int]
    machine_labels: int
    groups: int
    grouping: str
    notes: list[str]
    created: str
    shortcuts: list[ImageConfounder]
    coincidences: list[MetadataConfounder]
    specimens: SpecimenSummary | None
    input_failure_rate: float


class TrainingExamples(Document):
    names: list[str]
    fingerprints: list[str]
    origins: list[str]


class SpecimenClassifier(Document):
    morphology_weight: float
    ridge: float
    sharpness: float
    max_distance: float


class SpecimenModel(Document):
    # The versions of the segmenter and of the measurements.
    morphology: dict[str, Any]
    review_policy: Literal[3]
    colony: SpecimenClassifier
    lone_field: SpecimenClassifier


class Header(Document):
    """`model.json`."""

    format: int
    identity: list[ProvenanceStep]
    blocks: tuple[tuple[str, int], ...]
    recipe: Recipe
    loading: LoadSettings
    classes: list[str]
    columns: tuple[str, ...]
    synthetic: bool
    aims: Aims
    sharpness: float
    guards: InputQualityThresholds
    card: ModelCard
    examples: TrainingExamples
    shortcuts_allowed: bool
    # Version 3 is the policy of `specimen_model`.
    review_policy: Literal[1, 2, 4]
    # The versions of the methods that made `normals`.
    areas: dict[str, int] | None
    specimen_model: SpecimenModel | None


class Predictions(Document):
    scores: Array
    predicted: Array
    distances: Array
    remoteness: Array


class OutOfFoldPredictions(Predictions):
    truth: Array
    groups: Array
    folds: Array
    checks: Array


class AnomalyDetector(Document):
    """Also the arrays of a project's `load_anomaly_detector`."""

    centre: Array
    scales: Array
    axes: Array
    patches: Array
    lowest_level: Array
    highest_level: Array
    threshold: Array
    fields: Array


class SpecimenClassifierArrays(Document):
    values: Array
    sample_weights: Array
    coefficients: Array
    field_counts: Array
    held_out: OutOfFoldPredictions


class SpecimenModelArrays(Document):
    colony: SpecimenClassifierArrays
    lone_field: SpecimenClassifierArrays
    image_logits: Array


class Arrays(Document):
    """The `.npy` members, nested by directory."""

    values: Array
    labels: Array
    groups: Array
    held_out: OutOfFoldPredictions
    pool: NotRequired[Predictions]
    # By class index.
    normals: NotRequired[dict[str, AnomalyDetector]]
    # See `is_classifier_state`.
    state: NotRequired[dict[str, Array]]
    specimen_model: NotRequired[SpecimenModelArrays]


def is_classifier_state(names: Collection[str]) -> bool:
    """Return whether `names` are the members of `state/` for one of the classifiers that store a state."""
    return set(names) in (
        # Kernel ridge without and with a nuisance projection, the sum rule, an SVM or LS-SVM, and the V-CNN.
        {"chosen", "spacings", "centre_rows", "coefficients"},
        {"chosen", "spacings", "centre_rows", "coefficients", "nuisance_axes"},
        {"choices", "sharpness", "weights"},
        {"chosen"},
        {f"weights_{index}" for index in range(len(names))},
    )
