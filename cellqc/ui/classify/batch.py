"""A batch's menu, counts, downloads and suggested next step."""

from functools import partial
from typing import Any

import streamlit as st

from cellqc.classification.model import SYNTHETIC_MODEL_MESSAGE
from cellqc.core.record_types import Batch
from cellqc.core.types import FinalState
from cellqc.services.grading.batch_jobs import find_resumable_job, start_regrading
from cellqc.services.grading.batches import (
    find_batch,
    get_object_image_ids,
    get_regrade_model,
    list_batches,
    list_failed_inputs,
)
from cellqc.services.grading.grader import get_grader_name
from cellqc.services.grading.mosaic_grades import get_unit_noun
from cellqc.services.grading.review import count_final_grades, get_review_page
from cellqc.services.grading.threshold_rule import can_grade_by_rule
from cellqc.services.jobs import resume_job
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.placement.synchronization import delete_batch
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_colors
from cellqc.services.projects.templates import is_culture_project
from cellqc.services.reporting.batch_table import describe_incomplete_batch, export_batch_csv
from cellqc.ui.classify import gallery, measurement_widgets
from cellqc.ui.classify.measurements import show_measurements
from cellqc.ui.classify.mosaic import show_outdated_warning
from cellqc.ui.classify.review import open_review
from cellqc.ui.classify.rule import show_rule_popover
from cellqc.ui.common.page import get_title_row
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown, format_count, format_swatch, format_timestamp
from cellqc.ui.labeler.component import show_pagination

_MAX_LISTED_FAILURES = 200
# The number of results on each side of the current page's start that review can navigate to.
_REVIEW_WINDOW_RADIUS = 200
_STATE_TITLES: dict[FinalState | None, str] = {"waiting": "For review", "unusable": "Unusable"}
_FIELDS_VIEW, _ALL_VIEW, _MEASUREMENTS_VIEW = "fields", "all", "measurements"


def get_current_batch(project: Project) -> Batch | None:
    return find_batch(project, st.session_state.get("batch") or st.query_params.get("batch"))


def show_batch_menu(project: Project, batch: Batch, is_busy: bool) -> None:
    """Show the batch menu and the download buttons beside the page's title."""
    batches = list_batches(project)
    titles = {
        listed_batch.id: f"{listed_batch.id}. {listed_batch.name}, {format_timestamp(listed_batch.created)}"
        for listed_batch in batches
    }
    with get_title_row():
        selected_id = st.selectbox(
            "Batch",
            titles,
            list(titles).index(batch.id),
            titles.__getitem__,
            key=f"batch-box-{batch.id}",
            label_visibility="collapsed",
            width=280,
        )
        st.session_state["batch"] = st.query_params["batch"] = str(selected_id)
        if selected_id != batch.id:
            st.rerun()
        _show_batch_actions(project, batch, is_busy and batch == batches[0])


def _show_batch_actions(project: Project, batch: Batch, is_in_progress: bool) -> None:
    # A download is generated in a thread that has no session state.
    acting_user = get_author()

    def build_report() -> str:
        # Imported lazily: reports import Plotly and Jinja, which the page does not need.
        from cellqc.services.reporting.batch_report import measure_batch, render_batch_report

        measure_batch(project, batch, acting_user)
        return render_batch_report(project, batch)

    file_stem, build_csv = f"cellqc-batch-{batch.id}", partial(export_batch_csv, project, batch)
    st.download_button(
        "Download table",
        build_csv,
        f"{file_stem}.csv",
        "text/csv",
        on_click="ignore",
        disabled=is_in_progress,
    )
    st.download_button(
        "Download report",
        build_report,
        f"{file_stem}.html",
        "text/html",
        on_click="ignore",
        disabled=is_in_progress,
    )
    with st.popover("Delete", type="tertiary", key=f"deleting-{batch.id}"):
        st.write("Delete this batch? Its images leave the plates, and any labels on them are kept.")
        # The key includes the id, so that a click cannot delete the next batch after another user deletes
        # this one.
        if st.button("Yes, delete the batch", key=f"delete-batch-{batch.id}"):
            delete_batch(project, batch.id, get_author())
            st.rerun()


def show_batch(project: Project, batch: Batch, is_in_progress: bool = False) -> None:
    """Show the results of `batch`. While `is_in_progress`, the next step is omitted."""
    counts, unit_noun = count_final_grades(project, batch), get_unit_noun(project, batch.id)
    failure_counts = [counts.pop((state, ""), 0) for state in ("unreadable", "skipped")]
    if not is_in_progress:
        _show_incomplete_warning(project, batch)
        show_outdated_warning(project, batch)
        _show_next_step(project, batch, counts, unit_noun)
        # The Measurements view shows the same job.
        is_measurements_view = st.session_state.get(f"view-{batch.id}") == _MEASUREMENTS_VIEW
        if batch.model_id is None and is_culture_project(project) and not is_measurements_view:
            measurement_widgets.ensure_measured(project, batch)
    if counts:
        _show_gallery(project, batch, counts, unit_noun)
    elif not is_in_progress:
        st.warning("There is no image to show in this batch.")
    _show_failed_inputs(project, batch, *failure_counts)


def _show_incomplete_warning(project: Project, batch: Batch) -> None:
    if not (warning := describe_incomplete_batch(project, batch)):
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.warning(warning)
        if (job := find_resumable_job(project, batch)) and st.button(
            "Go on with the rest", key=f"go-on-{job.id}"
        ):
            resume_job(project, job, get_author())
            st.rerun()


def _show_next_step(
    project: Project, batch: Batch, counts: dict[tuple[FinalState | None, str], int], unit_noun: str
) -> None:
    waiting_count, regrade_model = counts.get(("waiting", ""), 0), get_regrade_model(project, batch)
    grader = batch.model_id or batch.rule_id
    with st.container(horizontal=True, vertical_alignment="center"):
        if waiting_count:
            total_text = f"{sum(counts.values()):,} {unit_noun}".strip()
            st.markdown(f"**{waiting_count:,} of {total_text} need a person.**", width="content")
            st.button(
                "Review them",
                type="primary",
                on_click=_open_result,
                args=(project, batch, "waiting", None, 0, None),
            )
        elif grader:
            st.markdown("**Nothing here is waiting for a person.**", width="content")
        elif is_culture_project(project):
            st.markdown(f"**{MeasurementService(project).describe_batch(batch)}**", width="content")
        show_rule_popover(project, batch)
        if regrade_model:
            label = escape_markdown(f"Grade again with {regrade_model.name}")
            if st.button(label, key=f"regrade-{batch.id}-{regrade_model.id}"):
                st.session_state["batch"] = start_regrading(project, batch, get_author()).id
                st.rerun()
        elif not grader:
            _show_grading_links(project)
        if grader:
            grader_text = escape_markdown(f"Graded by {get_grader_name(project, batch)}.")
            if batch.rule_id:
                st.caption("Graded by the differentiated share.", help=grader_text, width="content")
            else:
                st.caption(grader_text)


def _show_grading_links(project: Project) -> None:
    """Show the ways to get grades, for an ungraded batch."""
    if not is_culture_project(project):
        st.page_link("pages/label.py", label="Label a few images to get grades", icon=":material/sell:")
    elif not can_grade_by_rule(project):
        if st.button("Show CellQC what is differentiated", type="primary", icon=":material/brush:"):
            st.switch_page("pages/paint.py")
        st.page_link("pages/label.py", label="Or label whole images")


def _open_result(
    project: Project,
    batch: Batch,
    state: FinalState | None,
    grade: str | None,
    start_index: int,
    result_id: int | None,
) -> None:
    final_grades = get_review_page(
        project, batch, max(0, start_index - _REVIEW_WINDOW_RADIUS), 2 * _REVIEW_WINDOW_RADIUS, state, grade
    )
    if result_ids := [final_grade.result.id or 0 for final_grade in final_grades]:
        open_review(batch, result_ids, result_id or result_ids[0])


def _show_gallery(
    project: Project, batch: Batch, counts: dict[tuple[FinalState | None, str], int], unit_noun: str
) -> None:
    field_image_ids, colors = get_object_image_ids(project, batch.id), get_class_colors(project)
    # Buttons, because a segmented control would lose its selection whenever a count changed.
    view_titles: dict[Any, str] = {_FIELDS_VIEW: "Whole fields"} if field_image_ids else {}
    view_titles[_ALL_VIEW] = f"{f'All {unit_noun}'.strip()} **{sum(counts.values()):,}**"
    for (state, grade), count in counts.items():
        if (
            title
            := f"{format_swatch(colors[grade]) if grade in colors else ''} {escape_markdown(grade)}".strip()
            or _STATE_TITLES.get(state)
        ):
            view_titles[state, grade] = f"{title} **{count:,}**"
    view_titles[_MEASUREMENTS_VIEW] = "Measurements"
    key = f"view-{batch.id}"
    view: Any = st.session_state[key] if st.session_state.get(key) in view_titles else next(iter(view_titles))
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="views"):
        for option, title in view_titles.items():
            button_key = f"{'chosen' if option == view else 'other'}-{batch.id}-{option}"
            st.button(title, button_key, on_click=st.session_state.update, args=({key: option},))
        item_count = (
            len(field_image_ids)
            if view == _FIELDS_VIEW
            else sum(counts.values())
            if view == _ALL_VIEW
            else counts.get(view, 0)
        )
        page_slice = show_pagination(item_count, f"page-{batch.id}-{view}", gallery.PAGE_SIZE)
    st.html("<style>[class*=st-key-chosen] button {background: #dcecf6; border-color: #0072B2}</style>")
    state, grade = view if isinstance(view, tuple) else (None, None)
    open_result = partial(_open_result, project, batch, state, grade or None, page_slice.start)
    if view == _MEASUREMENTS_VIEW:
        show_measurements(project, batch)
    elif view == _FIELDS_VIEW:
        gallery.show_fields(project, batch, field_image_ids[page_slice], open_result)
    else:
        final_grades = get_review_page(
            project, batch, page_slice.start, gallery.PAGE_SIZE, state, grade or None
        )
        if any(final_grade.result.cause == "synthetic_model" for final_grade in final_grades):
            st.warning(SYNTHETIC_MODEL_MESSAGE)
        gallery.show_results(project, batch, final_grades, open_result)


def _show_failed_inputs(project: Project, batch: Batch, unreadable_count: int, skipped_count: int) -> None:
    if unreadable_count or skipped_count:
        sentences = [f"{format_count(unreadable_count, 'file')} could not be read."] * bool(unreadable_count)
        sentences += [f"CellQC left out {format_count(skipped_count, 'other file')}."] * bool(skipped_count)
        with st.expander(" ".join(sentences), icon=":material/warning:" if unreadable_count else None):
            failed_results = list_failed_inputs(project, batch.id, _MAX_LISTED_FAILURES)
            st.text("\n".join(f"{result.file}: {result.reason}" for result in failed_results))
