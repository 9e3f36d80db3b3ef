"""The comparison of the project's saved models, with a recommendation."""

import streamlit as st

from cellqc.evaluation.comparison.record import Comparison, rank_results
from cellqc.reports.comparison import conclusions, detail, table
from cellqc.services.comparison.runs import (
    MODEL_RUN_KIND,
    RULE_ID,
    activate_grader,
    get_active_grader_id,
    get_grader_titles,
    has_requested_test,
    is_run_outdated,
    list_default_grader_ids,
    list_runs,
    open_run,
)
from cellqc.services.inputs.importing import parse_user_path
from cellqc.services.jobs import has_active_job, start_job
from cellqc.services.projects import Project
from cellqc.services.projects.images import get_label_revision
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.compare.method_detail import show_method_detail, show_pairwise_comparison
from cellqc.ui.compare.model_testing import ensure_model_test, show_outdated_test
from cellqc.ui.compare.run import show_overview, show_run_menu
from cellqc.ui.compare.thumbnails import show_graded_samples


def show_model_comparison(project: Project) -> None:
    st.subheader("Which model should grade our images?", anchor=False)
    model_names = get_grader_titles(project)
    if not model_names:
        st.info(
            "This project has no models yet. Train one, or choose Methods above to try many ways of learning."
        )
        st.page_link("pages/train.py", label="Train or import a model", icon=":material/school:")
        return
    default_model_ids = list_default_grader_ids(project)
    runs = list_runs(project, MODEL_RUN_KIND)
    # A test that a user requested stays selected until a model is added after it.
    is_requested = has_requested_test(project)
    default_run_id = (
        ensure_model_test(project, default_model_ids)
        if default_model_ids and get_label_revision(project) and not is_requested
        else None
    )
    with st.container():
        show_job(project, MODEL_RUN_KIND)
    recommendation_container = st.container()
    with st.expander(
        "Test other models, or use other images", expanded=not runs and not get_label_revision(project)
    ):
        _show_test_form(project, model_names, default_model_ids)
    if not runs:
        return
    with st.expander("Earlier tests, downloads and method"):
        run_id = show_run_menu(project, MODEL_RUN_KIND, default_run_id)
    comparison = open_run(project, run_id)
    with recommendation_container, handle_errors():
        if is_run_outdated(project, run_id):
            show_outdated_test(project, [result["model"] for result in comparison.summary["results"]])
            st.dataframe(table.build_model_summary_rows(comparison.summary, None), hide_index=True)
        else:
            _show_recommendation(project, comparison)
    if (
        comparison.predictions
        and (expander := st.expander("Charts and statistics", key="model-charts", on_change="rerun")).open
    ):
        with expander, handle_errors():
            show_overview(run_id, comparison)
            show_pairwise_comparison(project, comparison, show_method_detail(project, run_id, comparison))


def _show_test_form(project: Project, model_names: dict[int, str], default_model_ids: list[int]) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        selected_ids = st.multiselect("Models", model_names, default_model_ids, model_names.__getitem__)
        path_text = st.text_input(
            "Folder of labelled images", placeholder="Leave empty for this project's labels"
        )
        is_submitted = st.button(
            "Test the models", disabled=not selected_ids or has_active_job(project, MODEL_RUN_KIND)
        )
    if is_submitted:
        with handle_errors():
            directory = str(parse_user_path(path_text)) if path_text.strip() else None
            start_job(project, MODEL_RUN_KIND, author=get_author(), models=selected_ids, folder=directory)
            st.rerun()


def _show_recommendation(project: Project, comparison: Comparison) -> None:
    summary, predictions, active_id = (
        comparison.summary,
        comparison.predictions,
        get_active_grader_id(project),
    )
    assert predictions
    results = rank_results(summary)
    active_result = next((result for result in results if result["model"] == active_id), None)
    recommended_result, sentences = conclusions.recommend_model(summary, active_result)
    st.markdown(f"##### {escape_markdown(sentences[0])}", anchors=False)
    st.write(escape_markdown(" ".join(sentences[1:])))
    if any(result["model"] == RULE_ID for result in results):
        st.caption(
            "The rule learnt nothing from the labels, but its map may have been painted on these images."
        )
    for failure in conclusions.describe_failures(summary):
        st.warning(escape_markdown(failure))
    st.dataframe(table.build_model_summary_rows(summary, active_result), hide_index=True)
    with st.container(horizontal=True):
        if recommended_result and recommended_result is not active_result:
            st.button(
                escape_markdown(f"Use {recommended_result['title']} from now on"),
                f"use-{recommended_result['model']}",
                type="primary",
                on_click=activate_grader,
                args=(project, recommended_result["model"], get_author()),
            )
    first_result = recommended_result or results[0]
    second_result = (
        active_result
        if active_result and active_result is not first_result
        else next((result for result in results if result is not first_result), None)
    )
    sample_indices = (
        detail.find_disagreements(predictions, first_result["name"], second_result["name"])
        if second_result
        else []
    )
    if second_result and sample_indices:
        st.markdown(
            f"**{escape_markdown(first_result['title'])} and {escape_markdown(second_result['title'])} disagree on {format_count(len(sample_indices), 'image')}**"
        )
        columns = {
            "Rule" if result["model"] == RULE_ID else result["title"]: result["name"]
            for result in (first_result, second_result)
        }
    else:
        sample_indices, columns = (
            detail.find_misclassified(summary, predictions, first_result["name"]),
            {"Graded": first_result["name"]},
        )
        st.markdown(
            f"**{escape_markdown(first_result['title'])} gets {format_count(len(sample_indices), 'image')} wrong**"
        )
    show_graded_samples(
        project,
        predictions,
        sample_indices,
        detail.build_image_rows(summary, predictions, sample_indices, columns),
    )
