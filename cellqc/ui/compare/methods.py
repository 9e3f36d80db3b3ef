"""The form that starts a comparison of methods, and its saved runs."""

from typing import Any

import streamlit as st

from cellqc import registry
from cellqc.classification.suite import Study, Suite, load_suite
from cellqc.core.errors import LimitExceededError
from cellqc.services.comparison.options import MAX_REPEATS
from cellqc.services.comparison.runs import SUITE_RUN_KIND, has_scored_labels, list_runs
from cellqc.services.jobs import has_active_job, start_job
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_names
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author
from cellqc.ui.compare.run import show_runs

_PROTOCOL_TITLES = {"folds": "Repeated folds", "loo": "Leave-one-out", "paper": "As in the paper"}


def show_method_comparison(project: Project) -> None:
    if not has_scored_labels(project):
        st.info("Comparing needs labelled images. Add some on Train, or label your own.")
        st.page_link("pages/train.py", label="Add labelled images", icon=":material/school:")
    else:
        _show_comparison_form(project)
    job = show_job(project, SUITE_RUN_KIND)
    exceeded_limit = (
        job and job.has_failed_with(LimitExceededError) and job.arguments.get("protocol") != "folds"
    )
    if job and exceeded_limit and st.button("Use repeated folds instead", type="primary"):
        start_job(project, SUITE_RUN_KIND, **job.arguments | {"protocol": "folds", "author": get_author()})
        st.rerun()
    if not list_runs(project) and not job:
        st.caption(
            "Every method is tested on the same held-out images, beside this project's recipe and plain guessing."
        )
    if list_runs(project):
        show_runs(project)


def _show_comparison_form(project: Project) -> None:
    suite_titles = {suite_name: entry.title for suite_name, entry in registry.get_entries("suite").items()}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        suite_name = st.selectbox(
            "What to compare",
            suite_titles,
            list(suite_titles).index("joutsijoki"),
            suite_titles.__getitem__,
            width=420,
        )
        with st.popover("Options"):
            options = _show_options(project, load_suite(suite_name, ()))
        if st.button("Compare", type="primary", disabled=has_active_job(project, SUITE_RUN_KIND)):
            start_job(project, SUITE_RUN_KIND, author=get_author(), suite=suite_name, **options)
            st.rerun()


def _show_options(project: Project, suite: Suite | Study) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if isinstance(suite, Suite):
        protocols = [
            protocol
            for protocol in _PROTOCOL_TITLES
            if protocol != "paper" or (suite.paper_protocol and suite.paper_protocol.kind != "loo")
        ]
        options["protocol"] = st.radio(
            "How to test", protocols, format_func=_PROTOCOL_TITLES.__getitem__, horizontal=True
        )
        if options["protocol"] == "folds":
            folds_column, repeats_column = st.columns(2)
            options["folds"] = folds_column.number_input("Folds", 2, 20, 5)
            options["repeats"] = repeats_column.number_input(
                "Repeats", 1, MAX_REPEATS, None, placeholder="Up to 3"
            )
    if isinstance(suite, Study) or len({repr(method.recipe.descriptors) for method in suite.methods}) == 1:
        options["descriptor"] = _show_optional_selectbox(
            "Descriptor",
            "The paper's",
            {name: entry.title for name, entry in registry.get_entries("descriptor").items()},
        )
    if isinstance(suite, Suite):
        options["select"] = _show_optional_selectbox(
            "Feature selection", "None", {"scatter": "Scatter", "fisher": "Fisher score"}
        )
    if len(class_names := get_class_names(project)) > 2:
        options["versus_rest"] = _show_optional_selectbox(
            "Classes", "All apart", {name: f"{name} against the rest" for name in class_names}
        )
    return options | {"seed": st.number_input("Seed", 0, 2**31, 0)}


def _show_optional_selectbox(label: str, default_title: str, titles: dict[str, str]) -> str | None:
    choices = {"": default_title} | titles
    return st.selectbox(label, choices, format_func=choices.__getitem__) or None
