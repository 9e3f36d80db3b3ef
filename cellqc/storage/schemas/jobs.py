"""The arguments and the result of each kind of job. An argument that is `NotRequired` may be left out."""

from typing import Any, Literal, NamedTuple, NotRequired

from cellqc.core.errors import InvalidDocumentError
from cellqc.storage.schemas.common import ComparisonOptions, LabelingMethod, Recipe
from cellqc.storage.schemas.document import Document
from cellqc.storage.schemas.project import Empty
from cellqc.storage.schemas.records import ImportedLabels


class ImportArguments(Document):
    paths: list[str]
    author: str
    table: NotRequired[str | None]
    with_labels: NotRequired[bool]


class DirectoryQuestion(Document):
    id: str
    # For each interpretation of the directory names, pairs of image id and class name.
    readings: list[list[tuple[int, str]]]


class ImportResult(ImportedLabels):
    images: int
    problems: list[str]
    question: NotRequired[DirectoryQuestion]


class ClassifyArguments(Document):
    batch: int
    paths: list[str]


class RegradeArguments(Document):
    batch: int
    earlier: int


class BatchResult(Document):
    batch: int


class WatchArguments(Document):
    folder: str
    author: str


class MeasureArguments(Document, total=False):
    images: list[int] | None
    identity: str


class MeasureResult(Document):
    measured: int


class PaintArguments(Document):
    task: Literal["install", "read ahead", "learn healthy"]
    source: NotRequired[str]


class PoolArguments(Document, total=False):
    key: str


class PoolResult(Document):
    notes: list[str]


class RoundArguments(Document):
    author: str
    method: NotRequired[LabelingMethod | Empty | None]


class CurvesArguments(Document, total=False):
    budgets: list[int] | None
    repeats: int | None


class TrainArguments(Document):
    author: str
    name: NotRequired[str]
    recipe: NotRequired[str | Recipe | None]
    seed: NotRequired[int]
    with_machine_labels: NotRequired[bool]


class TrainResult(Document):
    model: int


class ComparisonArguments(ComparisonOptions):
    author: str


class ModelComparisonArguments(Document):
    author: str
    models: list[int]
    folder: NotRequired[str | None]
    asked: NotRequired[bool]


class AdoptArguments(Document):
    run: int
    name: str
    author: str


class AdoptResult(TrainResult):
    run: int
    name: str


class MembersArguments(Document):
    recipe: str | Recipe


class ExportResult(Document):
    path: str


class JobSchema(NamedTuple):
    arguments: Any
    # The result of a job in the state "done". Any other job stores null.
    result: Any


# An `int` result is the id of a record, or the number of a round.
JOB_SCHEMAS = {
    "import": JobSchema(ImportArguments, ImportResult),
    "classify": JobSchema(ClassifyArguments, BatchResult),
    "regrade": JobSchema(RegradeArguments, BatchResult),
    "watch": JobSchema(WatchArguments, None),
    "measure": JobSchema(MeasureArguments, MeasureResult),
    "paint": JobSchema(PaintArguments, None),
    "prepare labelling": JobSchema(PoolArguments, PoolResult),
    "labelling round": JobSchema(RoundArguments, int),
    "audit": JobSchema(Empty, int),
    "curves": JobSchema(CurvesArguments, int),
    "train": JobSchema(TrainArguments, TrainResult),
    "comparison": JobSchema(ComparisonArguments, int),
    "model-comparison": JobSchema(ModelComparisonArguments, int),
    "adopt": JobSchema(AdoptArguments, AdoptResult),
    "members": JobSchema(MembersArguments, None),
    "separation": JobSchema(Empty, int),
    "demo": JobSchema(Empty, BatchResult),
    "export": JobSchema(Empty, ExportResult),
}

# The released values of `jobs.error`, each the `code` of a `CellQCError`. Any other exception stores its name.
ERROR_CODES = (
    *("CellQCError", "UnreadableImage", "NotAnImage", "ReaderFault", "UnusableImage", "LimitExceeded"),
    *("BadTable", "BadSetting", "BadOutput", "TooFewLabels", "FitFailed", "IncompatibleModel"),
    *("WorkspaceError", "WeightsUnavailable", "Cancelled", "UnclearLabels"),
)


def get_job_schema(kind: str) -> JobSchema:
    if kind not in JOB_SCHEMAS:
        raise InvalidDocumentError(f"There is no schema for jobs of kind {kind!r}.")
    return JOB_SCHEMAS[kind]
