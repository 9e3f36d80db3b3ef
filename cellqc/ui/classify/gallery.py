"""One page of a batch's images, each with its grade and review reason."""

from collections.abc import Callable, Sequence

import streamlit as st

from cellqc.core.record_types import Batch
from cellqc.core.types import FinalGrade, ReviewCause, format_confidence
from cellqc.reports.colors import GRAY
from cellqc.services.grading.overlays import get_grade_legend
from cellqc.services.grading.previews import build_field_previews, build_result_previews
from cellqc.services.grading.review import is_grade_hidden
from cellqc.services.grading.specimen_previews import get_visible_description
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_colors
from cellqc.services.training.models import get_model_class_names
from cellqc.ui.common.cards import Card, show_cards
from cellqc.ui.common.text import escape_markdown, format_nonbreaking, format_swatch

PAGE_SIZE = 20
_PREVIEW_SIDE_PIXELS = 480
_REVIEW_REASON_TEXTS: dict[ReviewCause, str] = {
    "unfamiliar": "It is unlike the training images.",
    "unusual_area": "Part of it is unlike the training images.",
    "shortcut": "The model may be grading by size or brightness.",
    "unsure_map": "The map is unsure of this field.",
    "blank": "It is blank.",
    "saturated": "It is overexposed.",
    "blurred": "It is out of focus.",
    "pixel_size": "Its magnification differs.",
    "channels": "Its channels differ.",
    "synthetic_model": "The demo's model cannot grade it.",
    "nothing_found": "Nothing was found to grade.",
}


def format_grade_status(final_grade: FinalGrade, colors: dict[str, str]) -> str:
    """Return Markdown for a result's grade or review state, and its author."""
    grade_text = f"{format_swatch(colors.get(final_grade.grade, GRAY))} **{escape_markdown(final_grade.class_or_state)}**"
    if final_grade.answer:
        return f"{grade_text} by {escape_markdown(final_grade.answer.author)}"
    if is_grade_hidden(final_grade):
        return ":violet-badge[Spot check] Its grade is hidden."
    training_badge = " :gray-badge[in training set]" * final_grade.result.in_training
    if final_grade.state == "waiting":
        return f":violet-badge[Review]{training_badge}"
    if final_grade.state == "automatic":
        confidence = final_grade.result.confidence
        return f"{grade_text} {'' if confidence is None else format_confidence(confidence)}{training_badge}"
    return ""


def describe_review_reason(final_grade: FinalGrade, class_names: dict[str, str]) -> str:
    """Return a short reason why a result awaits review. `class_names` maps the model's class names to
    current ones.
    """
    result = final_grade.result
    if final_grade.state != "waiting" or is_grade_hidden(final_grade):
        return ""
    if result.cause != "uncertain":
        return _REVIEW_REASON_TEXTS.get(result.cause, result.reason.replace(result.description, ""))
    possible_classes = [class_names.get(name, name) for name in result.prediction_set]
    excluded_classes = [name for name in dict.fromkeys(class_names.values()) if name not in possible_classes]
    if possible_classes and excluded_classes:
        excluded_text = f", not {' or '.join(excluded_classes)}" if len(excluded_classes) < 3 else ""
        return f"It is {' or '.join(dict.fromkeys(possible_classes))}{excluded_text}."
    return f"It is probably {final_grade.suggestion}."


def show_results(
    project: Project, batch: Batch, final_grades: Sequence[FinalGrade], open_result: Callable
) -> None:
    """Show a card for each result. A whole field of a culture includes its masks, segmentation and
    measurements.
    """
    previews, legend = build_result_previews(project, batch, final_grades)
    colors, class_names = get_class_colors(project), get_model_class_names(project, batch.model_id)
    cards = []
    for preview in previews:
        final_grade = preview.final_grade
        lines = [
            f"{format_grade_status(final_grade, colors)} {escape_markdown(describe_review_reason(final_grade, class_names))}",
            escape_markdown(get_visible_description(final_grade))
            if preview.field_count == final_grade.result.field_count
            else "This is one field of a colony.",
            f":gray-badge[{preview.field_count} fields]"
            if preview.field_count > 1
            else format_nonbreaking(preview.caption),
        ]
        cards.append(Card(final_grade.result.id or 0, preview.title, preview.jpeg, lines))
    if legend:
        _show_legend(legend)
    show_cards(cards, open_result)


def _show_legend(colors: dict[str, str]) -> None:
    st.caption(" ".join(f"{format_swatch(color)} {escape_markdown(name)}" for name, color in colors.items()))


def show_fields(project: Project, batch: Batch, image_ids: Sequence[int], open_result: Callable) -> None:
    """Show whole fields, with each colony, cell or subwindow outlined in its grade's color."""
    _show_legend(get_grade_legend(project))
    cards = []
    for preview in build_field_previews(project, batch, image_ids, _PREVIEW_SIDE_PIXELS):
        final_grade = preview.final_grade
        summary = preview.caption or describe_review_reason(final_grade, {}) or final_grade.class_or_state
        cards.append(
            Card(final_grade.result.id or 0, preview.title, preview.jpeg, [f"**{escape_markdown(summary)}**"])
        )
    show_cards(cards, open_result)
