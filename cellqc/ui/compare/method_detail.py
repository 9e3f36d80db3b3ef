"""The details of one method, the pairwise comparison of two, and adopting one as the active model."""

from typing import Any

import streamlit as st

from cellqc.evaluation.comparison.record import Comparison, ComparisonSummary, rank_results
from cellqc.metrics.paired_tests import compute_paired_difference
from cellqc.reports.comparison import conclusions, detail
from cellqc.services.comparison.runs import (
    ADOPT_JOB_KIND,
    activate_grader,
    estimate_method_review_fraction,
    get_active_grader_id,
    get_adopted_method,
)
from cellqc.services.jobs import get_latest_job, start_job
from cellqc.services.projects import Project
from cellqc.services.training.models import get_active_model, is_graded_by_rule
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.compare.thumbnails import show_graded_samples


def show_adopt_button(
    project: Project, run_id: int, comparison: Comparison, result: dict[str, Any], key: str
) -> None:
    """Show the button that adopts `result`. Its key names the method, so that a second click cannot adopt
    another.
    """
    job, active_model, title = (
        get_latest_job(project, ADOPT_JOB_KIND),
        get_active_model(project),
        conclusions.format_inline_title(result),
    )
    is_busy = bool(job and job.active)
    if get_adopted_method(project, run_id) == result["name"] or result.get(
        "model", -1
    ) == get_active_grader_id(project):
        st.caption(
            "It is being trained: see the top of the page." if is_busy else "This is the active model."
        )
        return
    if st.button(
        escape_markdown(f"Make {title} the active model"),
        f"adopt-{key}-{run_id}-{result['name']}",
        disabled=is_busy,
    ):
        if "model" in result:
            activate_grader(project, result["model"], get_author())
        else:
            start_job(project, ADOPT_JOB_KIND, run=run_id, name=result["name"], author=get_author())
        st.rerun()
    grader_name = (
        "the rule on the differentiated share"
        if is_graded_by_rule(project)
        else active_model and active_model.name
    )
    replacement_text = f"It would replace {grader_name}. " if grader_name else ""
    st.caption(
        escape_markdown(
            replacement_text
            + conclusions.describe_review_fraction(
                estimate_method_review_fraction(project, comparison, result)
            )
        )
    )


def show_adoption_status(project: Project, run_id: int) -> None:
    job, active_model = show_job(project, ADOPT_JOB_KIND), get_active_model(project)
    if job and not job.active and active_model and get_adopted_method(project, run_id):
        st.success(escape_markdown(f"{active_model.name} is now the active model."))
        st.page_link("pages/classify.py", label="Grade new images", icon=":material/photo_library:")


def _get_result_titles(summary: ComparisonSummary) -> dict[str, str]:
    return {result["name"]: result["title"] for result in rank_results(summary)}


def show_method_detail(project: Project, run_id: int, comparison: Comparison) -> str:
    """Show the selected result's charts and misgraded images, and return its name."""
    summary, predictions, titles = (
        comparison.summary,
        comparison.predictions,
        _get_result_titles(comparison.summary),
    )
    assert predictions
    st.subheader("Look closer", anchor=False)
    # After a reload the adopted method is selected, rather than another one with its adopt button.
    st.session_state.setdefault(
        f"selected-method-{run_id}", get_adopted_method(project, run_id) or next(iter(titles))
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        method_name = st.selectbox(
            "Model", titles, format_func=titles.__getitem__, key=f"selected-method-{run_id}", width=380
        )
        result = next(result for result in rank_results(summary) if result["name"] == method_name)
        show_adopt_button(project, run_id, comparison, result, "chosen")
    job = get_latest_job(project, ADOPT_JOB_KIND)
    if (
        job
        and job.state == "failed"
        and (job.arguments["run"], job.arguments["name"]) == (run_id, method_name)
    ):
        st.error(escape_markdown(job.message))
    charts = detail.plot_result_details(summary, predictions, result)
    for column, (title, chart) in zip(st.columns(3), charts.items(), strict=False):
        column.markdown(f"**{title}**")
        column.plotly_chart(chart, config={"displayModeBar": False})
    if result["accuracy_sd"] is not None:
        st.caption(
            "Counts are means over the repeats. A misgraded image is one that was usually graded wrongly."
        )
    if parameter_rows := detail.build_tuned_parameter_rows(result):
        with st.expander("Parameters that tuning chose"):
            st.dataframe(parameter_rows, hide_index=True)
    misgraded_indices = detail.find_misclassified(summary, predictions, method_name)
    st.markdown(f"**{format_count(len(misgraded_indices), 'misgraded image')}**")
    show_graded_samples(
        project,
        predictions,
        misgraded_indices,
        detail.build_image_rows(summary, predictions, misgraded_indices, {"Graded": method_name}),
    )
    return method_name


def show_pairwise_comparison(project: Project, comparison: Comparison, first_name: str) -> None:
    """Compare the result `first_name` with another, and show the images that they grade differently."""
    summary, predictions, titles = (
        comparison.summary,
        comparison.predictions,
        _get_result_titles(comparison.summary),
    )
    if predictions is None or len(titles) < 2:
        return
    st.subheader("Is it really better?", anchor=False)
    other_names = [name for name in titles if name != first_name]
    reference_name = (summary["reference"] or {}).get("name")
    default_index = other_names.index(reference_name) if reference_name in other_names else 0
    second_name = st.selectbox(
        escape_markdown(f"{titles[first_name]}, against"),
        other_names,
        default_index,
        titles.__getitem__,
        width=420,
    )
    difference = compute_paired_difference(
        predictions.compute_correctness(first_name),
        predictions.compute_correctness(second_name),
        predictions.groups,
        summary["seed"],
    )
    st.write(
        escape_markdown(
            conclusions.describe_paired_difference(titles[first_name], titles[second_name], difference)
        )
    )
    st.caption(
        "The test takes each group as one piece of evidence. It does not allow for your having chosen this pair from many; ★ does."
    )
    disagreement_indices = detail.find_disagreements(predictions, first_name, second_name)
    st.markdown(f"**They disagree on {format_count(len(disagreement_indices), 'image')}**")
    show_graded_samples(
        project,
        predictions,
        disagreement_indices,
        detail.build_image_rows(
            summary, predictions, disagreement_indices, {"First": first_name, "Second": second_name}
        ),
    )
