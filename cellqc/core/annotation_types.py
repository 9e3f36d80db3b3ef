"""Immutable records of annotations and of the pixel classifiers that are trained on them."""

from dataclasses import dataclass
from typing import Any, Literal

# "found" holds the object masks that a field had before a person edited them.
AnnotationKind = Literal[
    "paint", "erase", "normal", "healthy", "not healthy", "found", "split", "join", "delete", "undo"
]
PIXEL_ANNOTATION_KINDS: tuple[AnnotationKind, ...] = ("paint", "erase")
HEALTH_ANNOTATION_KINDS: tuple[AnnotationKind, ...] = ("healthy", "not healthy")
MASK_EDIT_KINDS: tuple[AnnotationKind, ...] = ("split", "join", "delete")


@dataclass(frozen=True)
class Annotation:
    """One entry of the annotation history.

    A brush stroke has a `path`, with its radius and its points in the field's pixels. Other entries have
    `masks`: one mask of the whole field at any resolution or, after a mask edit, all of the field's object
    masks.
    """

    kind: AnnotationKind
    class_id: int | None = None
    path: dict[str, Any] | None = None
    masks: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class AnnotationAction:
    """The annotations of one gesture. The client generates `action_id`, which makes resending idempotent."""

    action_id: str
    image_id: int
    kind: AnnotationKind
    author: str
    time: str


@dataclass(frozen=True)
class SegmentationClassRecord:
    id: int
    name: str
    role: str


@dataclass(frozen=True)
class PixelClassifierRecord:
    """`digest` differs between classifiers that segment differently. `agreement` is the out-of-fold score,
    if any.
    """

    id: int
    name: str
    version: int
    digest: str
    field_count: int
    agreement: float | None
    imported: bool
    author: str
    created: str = ""

    @property
    def title(self) -> str:
        return f"{self.name}, version {self.version}"
