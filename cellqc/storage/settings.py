"""A project's settings."""

from dataclasses import dataclass, field
from typing import Any, Literal

from cellqc.cultures.types import DEFAULT_MAX_BAD_FRACTION


@dataclass(frozen=True)
class ProjectSettings:
    """Classes are referenced by id, so that a setting survives a rename or a merge."""

    template: str = ""
    synthetic: bool = False
    # A recipe's name, or its JSON.
    recipe: str | dict[str, Any] = "default"
    # The segmenter whose colonies or cells are graded, or None to grade whole fields.
    object_segmenter: str | None = None
    # Overrides of each segmenter's default settings, by segmenter name.
    segmenter_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    # As in `LoadSettings`.
    depth: Literal["sharpest", "max", "mean", "each"] = "sharpest"
    bit_depth: int | None = None
    reader_version: int = 2
    nucleus: str | None = None
    protein: str | None = None
    # By upload widget key, the path of the images whose import awaits a channel assignment.
    awaiting_channels: dict[str, str] = field(default_factory=dict)
    groups: str = "auto"
    # The critical error as [true class, predicted class], and its maximum rate within the true class.
    critical_class_ids: list[int] | None = None
    max_critical_error_rate: float | None = None
    # The classes that count against a well (None infers them from the names), and their maximum fraction.
    bad_class_ids: list[int] | None = None
    max_bad_fraction: float = DEFAULT_MAX_BAD_FRACTION
    # The document of `schemas.common.LabelingMethod`, or empty for the default method.
    labeling_method: dict[str, Any] = field(default_factory=dict)
    # The registered users, including those who have not stored anything yet.
    users: list[str] = field(default_factory=list)


def encode_settings(settings: ProjectSettings) -> dict[str, Any]:
    """Return the document of `schemas.project.Settings`."""
    return {
        "template": settings.template,
        "synthetic": settings.synthetic,
        "recipe": settings.recipe,
        "regions": settings.object_segmenter,
        "finder_settings": settings.segmenter_settings,
        "depth": settings.depth,
        "bit_depth": settings.bit_depth,
        "reading": settings.reader_version,
        "nucleus": settings.nucleus,
        "protein": settings.protein,
        "awaiting_channels": settings.awaiting_channels,
        "groups": settings.groups,
        "feared": settings.critical_class_ids,
        "feared_error": settings.max_critical_error_rate,
        "bad_classes": settings.bad_class_ids,
        "well_limit": settings.max_bad_fraction,
        "labelling_method": settings.labeling_method,
        "people": settings.users,
    }


def decode_settings(stored: dict[str, Any]) -> ProjectSettings:
    return ProjectSettings(
        template=stored["template"],
        synthetic=stored["synthetic"],
        recipe=stored["recipe"],
        object_segmenter=stored["regions"],
        segmenter_settings=stored["finder_settings"],
        depth=stored["depth"],
        bit_depth=stored["bit_depth"],
        reader_version=stored["reading"],
        nucleus=stored["nucleus"],
        protein=stored["protein"],
        awaiting_channels=stored["awaiting_channels"],
        groups=stored["groups"],
        critical_class_ids=stored["feared"],
        max_critical_error_rate=stored["feared_error"],
        bad_class_ids=stored["bad_classes"],
        max_bad_fraction=stored["well_limit"],
        labeling_method=stored["labelling_method"],
        users=stored["people"],
    )
