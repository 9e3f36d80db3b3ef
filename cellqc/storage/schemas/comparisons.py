"""The record of a comparison. Its summary is also what `cellqc compare --json` prints."""

from typing import Any, NotRequired

from cellqc.storage.schemas.common import ComparisonOptions, Recipe
from cellqc.storage.schemas.document import Document

Interval = list[float]


class SelectedSettings(Document):
    settings: dict[str, Any]
    folds: int


class Result(Document):
    name: str
    title: str
    row: str
    column: str
    accuracy: float | None
    tpr: dict[str, float | None]
    # A study has neither of these.
    describing_seconds: NotRequired[float | None]
    failure: NotRequired[str | None]
    # A suite's method has a recipe, and a saved model has the other two.
    recipe: NotRequired[Recipe]
    model: NotRequired[int]
    review_share: NotRequired[float]
    # A method that failed has none of the rest, and a study has only the first two.
    balanced_accuracy: NotRequired[float]
    accuracy_sd: NotRequired[float | None]
    repeat_accuracies: NotRequired[list[float]]
    accuracy_interval: NotRequired[Interval]
    tp: NotRequired[dict[str, float]]
    tpr_intervals: NotRequired[dict[str, Interval | None]]
    confusion: NotRequired[list[list[float]]]
    feared_rate: NotRequired[float | None]
    auc: NotRequired[float | None]
    balanced_accuracy_sd: NotRequired[float | None]
    chosen: NotRequired[list[SelectedSettings]]
    grading_seconds: NotRequired[float | None]
    could_be_best: NotRequired[bool]
    frozen_scaling: NotRequired[bool]


class NestedSelectionScore(Document):
    accuracy: float
    accuracy_interval: Interval
    picks: list[str]


class Summary(Document):
    format: int
    suite: str
    title: str
    row_title: str
    column_title: str
    data: str
    digest: str
    synthetic: bool
    seed: int
    samples: int
    classes: list[str]
    counts: dict[str, int]
    groups: int
    grouping: str
    notes: list[str]
    protocol: str
    baseline: float
    commonest: str
    results: list[Result]
    author: str
    created: str


class RankedSummary(Summary):
    best: str
    feared: list[str] | None
    pick_the_winner: NestedSelectionScore | None
    reference: Result | None


class StudySummary(Summary):
    options: ComparisonOptions


class SuiteSummary(RankedSummary):
    options: ComparisonOptions
    renamed: dict[str, str]


class ModelsSummary(RankedSummary):
    # A run from format 1 has none of these, and so never counts as a test on the current labels.
    revision: NotRequired[int | None]
    newest: NotRequired[int]
    asked: NotRequired[bool]


class Run(Document):
    # The hash of the file that holds each sample's predictions.
    predictions: str | None
    # Class ids by name.
    classes: dict[str, int]
    # A digest of the scored labels when the run began. A run from format 1 or 2 has none.
    label_digest: NotRequired[str]


class SuiteRun(Run):
    summary: SuiteSummary | StudySummary


class ModelsRun(Run):
    summary: ModelsSummary
