"""The documents in a project's columns, apart from records and jobs."""

from typing import Any, NotRequired

from cellqc.storage.schemas.common import Depth, LabelingMethod, Recipe
from cellqc.storage.schemas.document import Document


class Empty(Document):
    pass


class Finding(Document):
    """An item of `results.findings`. `x` and `y` are fractions of the specimen's width and height."""

    text: str
    x: float
    y: float


class Settings(Document):
    """`project.settings`."""

    template: str
    synthetic: bool
    recipe: str | Recipe
    regions: str | None
    finder_settings: dict[str, dict[str, Any]]
    depth: Depth
    bit_depth: int | None
    reading: int
    nucleus: str | None
    protein: str | None
    awaiting_channels: dict[str, str]
    groups: str
    feared: list[int] | None
    feared_error: float | None
    bad_classes: list[int] | None
    well_limit: float
    labelling_method: LabelingMethod | Empty
    people: list[str]


class StrokePath(Document):
    """`strokes.path`."""

    # Only a brush stroke has a radius. The path of a mask edit does not.
    radius: NotRequired[float]
    # Each is [x, y].
    points: list[list[float]]


class CultureCriteria(Document):
    passage_at: float
    clean_above: float
    discard_above: float
    slowest_doubling_hours: float
    most_days_unseen: float


# `line_limits.limits`. It is empty if the line has been reset to the default criteria.
LineCriteria = CultureCriteria | Empty

# The first line of `measure_details.body`. A little-endian float64 matrix follows, with a row for each object.
MeasurementDetails = tuple[
    # The columns of `measures`: confluence, colony_share, differentiated, unusual, unsure, colonies, problem.
    tuple[float | None, float | None, float | None, float | None, bool, int | None, str],
    tuple[float | None, ...],  # Each object's differentiated fraction.
    tuple[int, int] | None,  # The image's height and width.
    float | None,  # The pixel size in micrometers.
    bool,  # Whether the input was skipped.
    bool,  # Whether a person edited the object masks.
]
