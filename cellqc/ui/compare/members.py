"""The Compare page's view of an ensemble: each member's score, and what fusion adds."""

import streamlit as st

from cellqc import registry
from cellqc.evaluation.members import MemberScore, MemberScores
from cellqc.extraction.recipes import encode_recipe
from cellqc.papers.nanni.recipe_builder import COMPOSED_RECIPE_NAME as COMPOSED
from cellqc.reports.ensemble_members import build_member_rows, describe_fusion_gain, plot_member_scores
from cellqc.reports.tables import to_csv
from cellqc.services.comparison.ensembles import MEMBER_SCORES_KIND, load_member_scores
from cellqc.services.comparison.runs import list_runs
from cellqc.services.jobs import has_active_job, start_job
from cellqc.services.projects import Project
from cellqc.services.projects.settings import get_project_recipe
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown, format_timestamp

_ENSEMBLE_RECIPES = ("texture", "nanni-f", "nanni-rpe")
_PERCENT_COLUMN = st.column_config.NumberColumn(format="%.1f%%")


def show_ensemble_members(project: Project) -> None:
    st.caption(
        "Each part of a recipe gets a classifier of its own. The sum rule then averages their probabilities."
    )
    _show_scoring_form(project)
    show_job(project, MEMBER_SCORES_KIND)
    if run_titles := {
        run.id: f"{run.name}, {format_timestamp(run.created)} (run {run.id})"
        for run in list_runs(project, MEMBER_SCORES_KIND)
    }:
        run_ids = sorted(run_titles, reverse=True)
        run_id = (
            st.selectbox("Result", run_ids, format_func=run_titles.__getitem__, width=420)
            if len(run_titles) > 1
            else run_ids[0]
        )
        _show_scores(load_member_scores(project, run_id))


def _show_scoring_form(project: Project) -> None:
    current_recipe = get_project_recipe(project)
    recipes = ({COMPOSED: current_recipe} if current_recipe.name == COMPOSED else {}) | {
        name: registry.get_recipe(name) for name in _ENSEMBLE_RECIPES
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Ensemble", recipes, format_func=lambda name: recipes[name].title, width=420)
        if st.button(
            "Score the members", type="primary", disabled=has_active_job(project, MEMBER_SCORES_KIND)
        ):
            start_job(project, MEMBER_SCORES_KIND, author=get_author(), recipe=encode_recipe(recipes[name]))
            st.rerun()


def _show_scores(scores: MemberScores) -> None:
    st.write(escape_markdown(describe_fusion_gain(scores)))
    st.caption(
        f"{scores.samples:,} labelled images or regions, in {scores.folds} folds that keep groups whole. "
        "The best member is picked on these same folds, which flatters it."
    )
    st.plotly_chart(plot_member_scores(scores), config={"displayModeBar": False})
    ensembles_tab, members_tab = st.tabs(["By ensemble", "By member"])
    with ensembles_tab:
        _show_score_table(scores.ensembles, is_ensemble_table=True)
    with members_tab:
        _show_score_table(scores.members, is_ensemble_table=False)
    st.download_button(
        "Download the scores (CSV)", to_csv(build_member_rows(scores)), "members.csv", "text/csv"
    )


def _show_score_table(scores: list[MemberScore], is_ensemble_table: bool) -> None:
    rows = [
        {"Name": score.name, "AUC": 100 * score.auc, "Accuracy": 100 * score.accuracy}
        | (
            {"Members": score.members, "Adds": score.auc_added and 100 * score.auc_added}
            if is_ensemble_table
            else {}
        )
        for score in sorted(scores, key=lambda score: -score.auc)
    ]
    auc_gain_column = st.column_config.NumberColumn(
        "Points of AUC added",
        format="%+.1f",
        help="All fused, less all but this one. Near 0, the others can do without it.",
    )
    st.dataframe(
        rows,
        hide_index=True,
        column_config={"AUC": _PERCENT_COLUMN, "Accuracy": _PERCENT_COLUMN, "Adds": auc_gain_column},
    )
