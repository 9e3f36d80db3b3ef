"""Parts that several documents share."""

from typing import Any, Literal

from cellqc.storage.schemas.document import Document

Depth = Literal["sharpest", "max", "mean", "each"]


class LoadSettings(Document):
    depth: Depth
    nucleus: str | None
    protein: str | None
    bit_depth: int | None
    reading: int


class Part(Document):
    name: str
    # Keyword arguments of the registered method.
    settings: dict[str, Any]


class Scale(Document):
    pixel_size_um: float
    shape: tuple[int, int]


class Recipe(Document):
    name: str
    title: str
    descriptors: list[Part]
    learner: Part
    steps: list[Part]
    regions: Part | None
    scale: Scale | None
    checks_areas: bool


class LabelingMethod(Document):
    kind: Literal["default", "self-training", "yatsi"]
    learner: str
    threshold: float
    repeated: bool
    neighbours: int


class ComparisonOptions(Document, total=False):
    """A job stores only the options that were set."""

    suite: str
    protocol: Literal["folds", "loo", "paper"]
    folds: int
    repeats: int | None
    seed: int
    descriptor: str | None
    select: str | None
    reference: str | Recipe | None
    versus_rest: str | None
    merges: dict[str, list[str]]
    feared: list[str] | None
    refit_scaling: bool
