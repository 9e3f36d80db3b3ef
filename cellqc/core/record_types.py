"""Immutable records that repositories return and that services pass on to pages and commands."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

WHOLE_FIELD = ""


@dataclass(frozen=True)
class ProjectSummary:
    """The properties of a project that are available without opening it."""

    id: int
    name: str
    # Seconds since the epoch.
    last_opened: float
    # The name of the template whose synthetic demo it is, if it is one.
    demo_template: str | None


class ProjectListing(NamedTuple):
    # Most recently opened first.
    projects: list[ProjectSummary]
    # An error message for each project that cannot be read.
    error_messages: list[str]


@dataclass(frozen=True)
class ImageRecord:
    id: int
    name: str
    content_hash: str
    plane: int
    nucleus_hash: str
    added: str
    # Text from a table or a correction: group, plate, well, site, time, line, passage, operator.
    metadata: dict[str, str]


@dataclass(frozen=True)
class Sample:
    """A whole field (`object_number` 0), or a colony, cell or subwindow in it."""

    id: int
    image_id: int
    name: str
    object_number: int

    @property
    def title(self) -> str:
        return f"{self.name} #{self.object_number}" if self.object_number else self.name


@dataclass(frozen=True)
class Batch:
    id: int
    name: str
    model_id: int | None
    created: str
    author: str
    # The number of inputs submitted, if it is known.
    input_count: int | None
    # The differentiated-area rule that graded the batch in place of a model.
    rule_id: int | None


@dataclass(frozen=True)
class ModelRecord:
    id: int
    name: str
    content_hash: str
    created: str
    author: str


@dataclass(frozen=True)
class ModelActivation:
    model_id: int
    name: str
    author: str
    time: str


@dataclass(frozen=True)
class RecordHeader:
    id: int
    name: str
    created: str


# Image ids, a batch for its images, or None for all images.
ImageSelection = Iterable[int] | Batch | None


class FieldMeasurements(NamedTuple):
    """The measurements of one field. Areas are fractions, or None if the method does not provide them.

    The attribute names are also column names in tables.
    """

    confluence: float | None = None
    colony_share: float | None = None
    differentiated: float | None = None
    unusual: float | None = None
    # Whether the segmentation has low confidence, so that a person should review it.
    unsure: bool = False
    # The number of colonies, or of cells in a project that measures those.
    colonies: int | None = None
    # Why the image could not be measured.
    problem: str = ""


class MeasurementSummary(NamedTuple):
    """The means over the confidently segmented fields, and the count of the other fields."""

    confluence: float | None
    differentiated: float | None
    low_confidence_count: int
