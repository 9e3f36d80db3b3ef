"""A mosaic in review: its image and layers, and the controls that open, detach and attach its fields."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from cellqc.core.progress import ProgressCallback
from cellqc.core.record_types import Batch
from cellqc.core.types import FinalGrade
from cellqc.registration.mosaic import MosaicLayout
from cellqc.reports.colors import SKY, VERMILION
from cellqc.services.grading.mosaic_grades import MosaicGrade
from cellqc.services.grading.specimen_corrections import (
    attach_field,
    detach_field,
    list_attachment_targets,
    list_corrections,
    undo_correction,
)
from cellqc.services.grading.specimen_previews import get_anomaly_masks, get_visible_findings, sort_fields
from cellqc.services.grading.specimen_results import list_outdated_results, regrade_outdated_batch
from cellqc.services.projects import Project
from cellqc.services.projects.images import get_image_names
from cellqc.services.specimens.membership import get_mosaic
from cellqc.services.specimens.previews import load_mosaic_preview, load_specimen_jpeg
from cellqc.ui.common.progress import show_progress_bar
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count, format_timestamp
from cellqc.ui.viewer.layers import Layer, build_finding_layer, build_outline_layer, build_rectangle_layer
from cellqc.ui.viewer.viewer import BaseImageLayer

_MAX_LISTED_CORRECTIONS = 4


def build_mosaic_scene(
    project: Project, mosaic_grade: MosaicGrade, pixel_size_um: float | None
) -> tuple[BaseImageLayer, list[Layer]] | None:
    """Return None if a field's file is unreadable. A field's shape index is its index in `sort_fields`."""
    layout = mosaic_grade.layout
    if (preview := load_mosaic_preview(project, layout)) is None:
        return None
    windows = [layout.get_field_slices(member) for member in sort_fields(layout)]
    # A grade is judged on the cells themselves, so the rectangles start hidden.
    layers = [build_rectangle_layer(windows, SKY, "Fields", is_visible=False)]
    if anomaly_masks := get_anomaly_masks(mosaic_grade):
        layers.append(
            build_outline_layer(
                anomaly_masks, VERMILION, "Unfamiliar areas", legend=[("unfamiliar", VERMILION)]
            )
        )
    if findings := get_visible_findings(mosaic_grade.final_grades[0]):
        layers.append(build_finding_layer(findings, layout.shape))
    return BaseImageLayer(preview.jpeg, layout.shape, pixel_size_um), layers


def show_field_selector(
    layout: MosaicLayout, open_image_id: int | None, on_select: Callable[[int | None], None]
) -> None:
    """Show a button for the whole mosaic, and one for each field. `on_select` gets None for the mosaic."""
    # Buttons, because a click on the mosaic also changes the selection.
    with st.container(horizontal=True, gap="xxsmall"):
        for number, image_id in enumerate([None, *sort_fields(layout)]):
            st.button(
                f"Field {number}" if number else "Whole colony",
                f"field-{number}",
                type="primary" if image_id == open_image_id else "secondary",
                on_click=on_select,
                args=(image_id,),
            )
    if not layout.is_registered:
        st.caption("Attached parts that do not overlap are drawn side by side.")


def show_membership_controls(
    project: Project,
    final_grade: FinalGrade,
    image_id: int,
    is_field_open: bool,
    on_change: Callable[[], None],
) -> None:
    """Show the corrections of the specimen of `image_id`. Only a field that `is_field_open` can be detached."""

    def apply_correction(correct: Callable[[str, ProgressCallback], None]) -> None:
        with handle_errors():
            with show_progress_bar("Grading the colony again") as progress:
                correct(get_author(), progress)
            on_change()
            st.rerun()

    with st.container(horizontal=True, gap="xsmall"):
        is_detach_clicked = (
            is_field_open
            and get_mosaic(project, image_id)
            and st.button("Detach this field", f"detach-{image_id}", icon=":material/link_off:")
        )
        is_attaching = st.toggle(
            "Attach to another colony", key=f"attaching-{image_id}-{final_grade.result.layout_key}"
        )
    if is_detach_clicked:
        apply_correction(partial(detach_field, project, image_id))
    if is_attaching and (target_id := _select_attachment_target(project, image_id)):
        apply_correction(partial(attach_field, project, image_id, target_id))
    corrections = list_corrections(project, image_id)[:_MAX_LISTED_CORRECTIONS]
    names = get_image_names(
        project, [member for correction in corrections for member in correction.image_ids]
    )
    for correction in corrections:
        field_name, *target_names = (names[member] for member in correction.image_ids)
        action = f"attached {field_name} to {target_names[0]}" if target_names else f"detached {field_name}"
        undo_text = f" {correction.undone_by} undid this." if correction.undone_by else ""
        st.caption(
            escape_markdown(
                f"{correction.author} {action} on {format_timestamp(correction.time)}.{undo_text}"
            )
        )
        if not correction.undone_by and st.button(
            f"Undo {'attaching' if target_names else 'detaching'}", f"undo-correction-{correction.id}"
        ):
            apply_correction(partial(undo_correction, project, correction.id))


def _select_attachment_target(project: Project, image_id: int) -> int | None:
    """Return the chosen image's id in the run in which the user confirms it."""
    if not (targets := list_attachment_targets(project, image_id)):
        st.caption("There is no other image to attach this one to.")
        return None
    names = get_image_names(project, targets)
    target_id = st.selectbox(
        "Attach to",
        targets,
        # No default, since a false join is worse than a missed one.
        index=None,
        placeholder="Choose a colony",
        format_func=lambda target: format_specimen_title(names[target], targets[target]),
        key=f"attach-target-{image_id}",
    )
    if target_id is None:
        return None
    is_confirmed = st.button("Attach", f"attach-{image_id}-{target_id}", icon=":material/link:")
    if jpeg := load_specimen_jpeg(project, target_id):
        st.image(jpeg, output_format="JPEG")
    return target_id if is_confirmed else None


def format_specimen_title(first_name: str, field_count: int) -> str:
    return f"{first_name} and {field_count - 1:,} more" if field_count > 1 else first_name


def show_outdated_warning(project: Project, batch: Batch) -> None:
    """Offer to finish a regrading that failed or was interrupted."""
    outdated_ids: Sequence[int] = list_outdated_results(project, batch.id).get(batch.id, ())
    if not outdated_ids:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.warning(
            f"The colony of {format_count(len(outdated_ids), 'image')} has gained or lost a field since grading."
        )
        is_clicked = st.button("Update the grades", key=f"update-grades-{batch.id}")
    if is_clicked:
        with show_progress_bar("Grading the colonies again") as progress:
            regrade_outdated_batch(project, batch, get_author(), progress)
        st.rerun()
