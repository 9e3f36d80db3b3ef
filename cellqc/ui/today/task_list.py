"""The work list."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

import pandas as pd
import streamlit as st

from cellqc.cultures.actions import ACTION_LABELS, format_action
from cellqc.reports.plates import describe_culture
from cellqc.services.cultures.field_selection import rank_fields_by_severity
from cellqc.services.cultures.today import STALE_VESSEL_AGE, Task, WorkList, build_work_list, close_vessels
from cellqc.services.cultures.vessels import get_cultures
from cellqc.services.cultures.well_summaries import get_well_summaries
from cellqc.services.measurement.overlays import get_overlay_legend
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count, format_swatch
from cellqc.ui.plates import history, well
from cellqc.ui.today import completion

_BADGE_COLORS = {
    "discard": "red",
    "passage": "green",
    "clean up": "orange",
    "look": "violet",
    "passage soon": "blue",
}
_PAGE_SIZE, _SHOWN_COUNT_KEY, _ALL_ACTIONS = 12, "today-shown", "all"
_WORK_LIST_KEY, _CACHE_TTL = "today-list", timedelta(minutes=1)


def _compute_work_list(project: Project) -> WorkList:
    with st.spinner("Working out what each culture needs"):
        return build_work_list(project)


def show_work_list(project: Project) -> None:
    work = st.session_state[_WORK_LIST_KEY] = _compute_work_list(project)
    _show_tasks(project)
    history.show_change_history(project, "action", max_count=1)
    _show_stale_vessels(project, work.stale_cultures)


@st.fragment
@handle_errors()
def _show_tasks(project: Project) -> None:
    """Show the task cards in a fragment, so that a click does not recompute the work list."""
    if datetime.now() - st.session_state[_WORK_LIST_KEY].now > _CACHE_TTL:
        st.session_state[_WORK_LIST_KEY] = _compute_work_list(project)
    work: WorkList = st.session_state[_WORK_LIST_KEY]
    counts = Counter(task.recommendation.action for task in work.tasks)
    titles = {_ALL_ACTIONS: f"All to do · {len(work.tasks) - counts['none']:,}"}
    titles |= {
        action: f"{text.capitalize()} · {counts[action]:,}"
        for action, text in ACTION_LABELS.items()
        if counts[action]
    }
    selected_action = st.pills(
        "Show",
        titles,
        default=_ALL_ACTIONS,
        required=True,
        format_func=titles.__getitem__,
        label_visibility="collapsed",
    )
    tasks = [
        task
        for task in work.tasks
        if task.recommendation.action == selected_action
        or selected_action == _ALL_ACTIONS
        and task.recommendation.action != "none"
    ]
    if not tasks:
        st.success("Nothing needs doing today.")
    shown_tasks, measurement_service = (
        tasks[: st.session_state.get(_SHOWN_COUNT_KEY, _PAGE_SIZE)],
        MeasurementService(project),
    )
    culture_scans = [
        (int(task.state.culture), int(task.state.scan)) for task in shown_tasks if task.state.clock
    ]
    fields_by_culture = rank_fields_by_severity(
        project, pd.DataFrame(culture_scans, columns=["culture", "scan"])
    )
    overlays = measurement_service.render_overlays(
        culture_fields[0].image for culture_fields in fields_by_culture.values()
    )
    for start in range(0, len(shown_tasks), 2):
        for column, task in zip(st.columns(2), shown_tasks[start : start + 2], strict=False):
            image_id = (
                fields_by_culture[task.state.culture][0].image
                if task.state.culture in fields_by_culture
                else None
            )
            with column.container(border=True, height="stretch"):
                _show_task(project, work, task, overlays[image_id][0] if image_id in overlays else None)
    with st.container(horizontal=True, vertical_alignment="center"):
        if len(tasks) > len(shown_tasks):
            st.button(
                "Show more",
                on_click=st.session_state.update,
                args=({_SHOWN_COUNT_KEY: len(shown_tasks) + 2 * _PAGE_SIZE},),
            )
        if (
            len(tasks) > 1
            and selected_action not in (_ALL_ACTIONS, "none")
            and st.button(f"Tick off all {len(tasks):,}")
        ):
            completion.show_bulk_completion_dialog(project, tasks)
        if overlays:
            legend = "".join(
                f"{format_swatch(color)} {escape_markdown(text)} "
                for text, color in get_overlay_legend(measurement_service.config).items()
            )
            st.caption(legend)


def _show_task(project: Project, work: WorkList, task: Task, jpeg: bytes | None) -> None:
    image_column, text_column = st.columns([3, 7])
    if jpeg:
        image_column.image(jpeg, width="stretch", output_format="JPEG")
    action, task_key = task.recommendation.action, f"{task.snapshot}-{task.recommendation.action}"
    with text_column:
        action_text = format_action(task.recommendation, work.now)
        badge = f":{_BADGE_COLORS.get(action, 'gray')}-badge[**{action_text[0].upper()}{action_text[1:]}**]"
        st.markdown(
            f"{badge} **{escape_markdown(task.title)}** :gray[{escape_markdown(describe_culture(task.state))}]  \n:small[{escape_markdown(task.recommendation.reason)}]"
        )
        with st.container(horizontal=True):
            if task.state.clock and st.button(
                "Look closely", key=f"look-{task_key}", type="tertiary", icon=":material/zoom_in:"
            ):
                _show_culture_dialog(project, task)
            label = "Record…" if action == "none" else "Done…"
            if st.button(label, key=f"done-{task_key}", type="tertiary", icon=":material/check:"):
                completion.show_completion_dialog(project, task)


@st.dialog("A closer look", width="large")
def _show_culture_dialog(project: Project, task: Task) -> None:
    cultures = get_cultures(project, task.snapshot.vessel_key)
    time_course = get_well_summaries(project, cultures[cultures.well == task.snapshot.well].tail(1))
    st.markdown(
        f"**{escape_markdown(task.title)}** {escape_markdown(describe_culture(task.state))}. {escape_markdown(task.recommendation.reason)}"
    )
    if time_course.empty:
        return
    viewer_column, chart_column = st.columns([3, 2])
    with chart_column:
        times: Sequence[str] = time_course.time.tolist()
        time = st.select_slider("Scan", times, times[-1]) if len(times) > 1 else times[0]
        well.show_growth_curve(project, time_course, task.state, "today-growth")
    with viewer_column:
        well.show_well_fields(
            project, time_course[time_course.time == time], "today-viewer", reserved_height=340
        )


def _show_stale_vessels(project: Project, cultures: pd.DataFrame) -> None:
    if cultures.empty:
        return
    vessels = cultures.groupby("vessel").agg(
        Plate=("plate", "first"), Wells=("well", "size"), Last=("last_imaged", "first")
    )
    with st.expander(
        f"{format_count(len(vessels), 'plate')} not imaged for over {STALE_VESSEL_AGE.days} days"
    ):
        st.dataframe(
            vessels.sort_values("Last", ascending=False),
            hide_index=True,
            column_config={"Last": "Last imaged"},
        )
        st.button(
            "These plates are no longer kept",
            on_click=close_vessels,
            args=(project, list(vessels.index), get_author()),
        )
