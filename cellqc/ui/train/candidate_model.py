"""The comparison of a newly trained model with the active one, and the choice between them."""

from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from cellqc.evaluation.comparison.record import Comparison
from cellqc.metrics.paired_tests import compute_paired_difference
from cellqc.reports.comparison import conclusions, detail
from cellqc.services.comparison.runs import MODEL_RUN_KIND, is_run_outdated, open_run
from cellqc.services.projects import Project
from cellqc.services.training.models import (
    activate_model,
    decline_model,
    get_active_model,
    get_model_titles,
    get_pending_model,
)
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.compare.model_testing import ensure_model_test, show_outdated_test
from cellqc.ui.compare.thumbnails import show_graded_samples


def show_candidate_model(project: Project) -> bool:
    """Compare the newest model with the active one until a user selects one. Return False if there is no
    candidate.
    """
    candidate_model, active_model = get_pending_model(project), get_active_model(project)
    if candidate_model is None or active_model is None:
        return False
    titles = get_model_titles(project)
    with st.container(border=True), handle_errors():
        summary_container, button_container, changes_container = (
            st.container(),
            st.container(horizontal=True),
            st.container(),
        )
        outcome = None
        with summary_container:
            model_ids = [candidate_model.id, active_model.id]
            run_id = ensure_model_test(project, model_ids)
            if run_id and not is_run_outdated(project, run_id):
                outcome = _show_comparison(
                    project, open_run(project, run_id), candidate_model.id, active_model.id, changes_container
                )
            else:
                show_job(project, MODEL_RUN_KIND)
                if run_id:
                    show_outdated_test(project, model_ids)
            st.caption(
                escape_markdown(f"{titles[candidate_model.id]} is saved. Nothing changes until you choose.")
            )
        with button_container:
            use_button_type: Literal["primary", "secondary"] = (
                "primary" if outcome == "better" else "secondary"
            )
            keep_button_type: Literal["primary", "secondary"] = (
                "primary" if outcome == "worse" else "secondary"
            )
            if st.button(
                escape_markdown(f"Use {titles[candidate_model.id]} from now on"),
                f"use-{candidate_model.id}",
                type=use_button_type,
            ):
                activate_model(project, candidate_model.id, get_author())
                st.rerun()
            if st.button(
                escape_markdown(f"Keep {titles[active_model.id]}"),
                f"decline-{candidate_model.id}",
                type=keep_button_type,
            ):
                decline_model(project, candidate_model.id, get_author())
                st.rerun()
    return True


def _show_comparison(
    project: Project,
    comparison: Comparison,
    candidate_id: int,
    active_id: int,
    changes_container: DeltaGenerator,
) -> conclusions.Outcome | None:
    summary, predictions = comparison.summary, comparison.predictions
    if (failures := conclusions.describe_failures(summary)) or predictions is None:
        st.warning(escape_markdown(f"The two models cannot be tested together. {' '.join(failures)}"))
        return None
    candidate_name, active_name = (
        next(result["name"] for result in summary["results"] if result["model"] == model_id)
        for model_id in (candidate_id, active_id)
    )
    difference = compute_paired_difference(
        predictions.compute_correctness(candidate_name),
        predictions.compute_correctness(active_name),
        predictions.groups,
        summary["seed"],
    )
    outcome, headline, statistics_text = conclusions.compare_with_previous_model(
        candidate_name, active_name, summary, difference
    )
    st.markdown(f"##### {escape_markdown(headline)}", anchors=False)
    st.write(escape_markdown(statistics_text))
    if summary["notes"]:
        st.caption(escape_markdown(" ".join(summary["notes"])))
    with changes_container:
        changed_indices = detail.find_disagreements(predictions, candidate_name, active_name)
        st.markdown(
            f"**{format_count(len(changed_indices), 'image')} changed grade**"
            if changed_indices
            else "No image changed grade."
        )
        show_graded_samples(
            project,
            predictions,
            changed_indices,
            detail.build_image_rows(
                summary, predictions, changed_indices, {"Before": active_name, "Now": candidate_name}
            ),
        )
    return outcome
