"""The result and label types that every layer shares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

# The outcome for an input. "ungraded" is an image added to a project that has no model yet.
ResultStatus = Literal["graded", "review", "unreadable", "skipped", "ungraded"]
# The code for why a result is in review. The result's `reason` is the user-facing text.
ReviewCause = Literal[
    "",
    "uncertain",
    "unfamiliar",
    "unusual_area",
    "shortcut",
    "unsure_map",
    "blank",
    "saturated",
    "blurred",
    "pixel_size",
    "channels",
    "synthetic_model",
    "nothing_found",
    "undescribed",
]
# Who gave a label: a person unprompted, a person who agreed with a suggestion, or the machine.
LabelOrigin = Literal["person", "accepted", "machine"]
# "rejected" is a person's rejection of a machine label, which later rounds respect.
LabelState = Literal["labelled", "unusable", "withdrawn", "rejected"]
# The state of a result after people's answers are applied.
FinalState = Literal["automatic", "answered", "unusable", "waiting", "ungraded", "unreadable", "skipped"]

# The author of machine labels.
MACHINE_AUTHOR = "CellQC"
UNUSABLE = "unusable"
_BAD_CLASS_NAMES = frozenset(
    {"bad", "unhealthy", "differentiated", "poor", "fail", "failed", "discard", "reject", "rejected"}
)


def format_confidence(probability: float) -> str:
    """Format `probability` as a percentage, capped at 99% so that it never reads as certain."""
    return f"{min(probability, 0.99):.0%}"


def infer_bad_classes(classes: Iterable[str]) -> list[str]:
    """Return the `classes` whose names mean "bad". They are only defaults, which the lab can change."""
    return [name for name in classes if re.sub(r"[\W_]+", "", name).casefold() in _BAD_CLASS_NAMES]


@dataclass(frozen=True)
class Finding:
    """A feature that a page can mark on a specimen."""

    text: str
    # The (x, y), as fractions of the specimen's width and height.
    location: tuple[float, float]


@dataclass(frozen=True)
class GradingResult:
    """A model's output for a field, colony or cell, in the model's class names.

    A result in review still has its most probable grade.
    """

    file: str
    status: ResultStatus
    grade: str = ""
    confidence: float | None = None
    reason: str = ""
    probabilities: dict[str, float] = field(default_factory=dict)
    in_training: bool = False
    spot_check: bool = False
    image_id: int | None = None
    sample_id: int | None = None
    id: int | None = None
    cause: ReviewCause = ""
    # The conformal prediction set. It is empty if the model cannot exclude any grade.
    prediction_set: tuple[str, ...] = ()
    # The serialized masks of the anomalous areas that sent it to review.
    anomaly_masks: tuple[bytes, ...] = ()
    # The identifier of the specimen whose grade it is. It is empty for an object or a row of a table.
    specimen: str = ""
    # The number of images that were graded together, repeats included.
    field_count: int = 1
    # The specimen's morphology in words, which `reason` also holds, and the features that those words name.
    description: str = ""
    findings: tuple[Finding, ...] = ()
    # Identifies the project's mosaic at the time of grading. It is empty if membership has no effect.
    layout_key: str = ""


@dataclass(frozen=True)
class Label:
    """One entry of the label history. Only a "labelled" one has a `name`, which is the current class name."""

    id: int
    sample_id: int
    state: LabelState
    name: str | None
    author: str
    time: str
    origin: LabelOrigin
    confidence: float | None
    round_id: int | None
    # Given to a sample drawn at random, with no suggestion shown.
    blind: bool
    note: str

    @property
    def unusable(self) -> bool:
        return self.state == "unusable"

    @property
    def class_or_state(self) -> str:
        """The class, or else the state."""
        return self.name or self.state

    @property
    def is_bulk_accepted(self) -> bool:
        """A machine label accepted in bulk keeps its confidence. One accepted individually has none."""
        return self.origin == "accepted" and self.confidence is not None

    @property
    def effective_origin(self) -> LabelOrigin:
        """The origin used in training. A label accepted in bulk still counts as a machine label."""
        return "machine" if self.is_bulk_accepted else self.origin


@dataclass(frozen=True)
class FinalGrade:
    """A result with people's answers applied, in the current class names. Every view shows this."""

    result: GradingResult
    batch_id: int | None
    state: FinalState
    # The class if the state is "automatic" or "answered", and otherwise empty.
    grade: str
    # The model's most probable grade, in any state.
    suggestion: str
    # The person's label that decides it.
    answer: Label | None
    # Whether `answer` predates the grading, and so is not a review of the grade.
    labeled_before_grading: bool
    # The number of the colony or cell in its field, or 0 for the whole field.
    object_number: int

    @property
    def class_or_state(self) -> str:
        """The class, or else the state."""
        return self.grade or self.state
