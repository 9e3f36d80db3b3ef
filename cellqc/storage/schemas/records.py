"""The body of each kind of record."""

from typing import Any, Literal, NotRequired

from cellqc.core.errors import InvalidDocumentError
from cellqc.storage.schemas.common import LabelingMethod
from cellqc.storage.schemas.comparisons import ModelsRun, SuiteRun
from cellqc.storage.schemas.document import Document


class QueueEntry(Document):
    sample: int
    reason: Literal["typical", "uncertain", "unusual", "check", "starter"]
    # Absent for a check, and until a classifier has been trained. The starter model gives no `confidence`.
    suggestion: NotRequired[str]
    confidence: NotRequired[float]
    # For a mosaic, the sample id of each field.
    fields: NotRequired[list[int]]


class UndoStep(Document):
    samples: list[int]
    picks: list[QueueEntry]
    replaced: list[int]
    machines: bool
    view: str
    deed: str


class LabelingSession(Document):
    queue: list[QueueEntry]
    answered: list[int]
    skipped: list[int]
    trail: list[UndoStep]


class TrendPoint(Document):
    labels: int
    supervised: float
    semi_supervised: float
    low: float
    high: float


class LabelingRound(Document):
    number: int
    author: str
    method: LabelingMethod
    labels: int
    checks: int
    supervised: int
    semi_supervised: int
    machine_labels: int
    stopped: str
    points: list[TrendPoint]
    advice: str
    before: int
    rolled_back: bool
    graded_share: float | None


class SuspectLabel(Document):
    # A sample id.
    file: int
    label: str
    suggested: str
    confidence: float
    p_label: float


class LabelCheck(Document):
    duplicates: list[list[int]]
    near_duplicates: list[list[int]]
    conflicts: list[list[int]]
    suspects: list[SuspectLabel]
    images: int
    notes: list[str]
    revision: int


class LearningCurves(Document):
    # By strategy, then by number of labels.
    curves: dict[str, dict[str, float]]
    spread: dict[str, dict[str, float]]
    graded_share: dict[str, float]
    graded_accuracy: dict[str, float | None]
    seeds: list[int]
    images: int
    groups: int
    notes: list[str]
    grouping: str


class MemberScore(Document):
    name: str
    ensemble: str
    members: int
    accuracy: float
    auc: float
    auc_added: float | None


class MemberScores(Document):
    recipe: str
    samples: int
    folds: int
    fused: MemberScore
    ensembles: list[MemberScore]
    members: list[MemberScore]


class MeasurementSeparation(Document):
    measurement: str
    auc: float
    interval: list[float]
    higher: bool
    fisher: float


class Separation(Document):
    revision: int
    whole_fields: bool
    ranked: dict[str, list[MeasurementSeparation]]
    labels: list[str]
    values: dict[str, list[float]]
    notes: list[str]


class ImportChanges(Document):
    """The ids of what an answer changed."""

    added_labels: list[int]
    replaced_labels: list[int]
    added_classes: list[int]
    deleted_classes: list[int]


class ImportedLabels(Document):
    labelled: int
    notes: list[str]
    # An answer from format 2 has none, and cannot be undone.
    changes: NotRequired[ImportChanges]


class ActionReceipt(Document):
    author: str
    message: str
    samples: list[int]


RECORD_SCHEMAS: dict[str, Any] = {
    "labelling desk": LabelingSession,
    "labelling round": LabelingRound,
    "action receipt": ActionReceipt,
    "audit": LabelCheck,
    "curves": LearningCurves,
    "comparison": SuiteRun,
    "model-comparison": ModelsRun,
    "members": MemberScores,
    "separation": Separation,
    # The kind is followed by a space and the question's id.
    "folder question": ImportedLabels,
    # A model id.
    "declined model": int,
    "healthy by label": bool,
    # The ISO date of the demo's last day.
    "Synthetic week": str,
}


def get_record_schema(kind: str) -> Any:
    key = "folder question" if kind.startswith("folder question ") else kind
    if key not in RECORD_SCHEMAS:
        raise InvalidDocumentError(f"There is no schema for records of kind {kind!r}.")
    return RECORD_SCHEMAS[key]
