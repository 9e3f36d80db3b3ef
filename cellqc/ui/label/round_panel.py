"""The panel that selects a labeling method, starts a round and shows its results."""

import streamlit as st

from cellqc.evaluation.labeling_round import decode_method, encode_method
from cellqc.registry.semi_supervised import LEARNERS
from cellqc.reports.learning import plot_accuracy_trend
from cellqc.services.jobs import get_latest_job, start_job
from cellqc.services.labeling.pool import SamplePool
from cellqc.services.labeling.pool_labels import count_unlabeled_samples
from cellqc.services.labeling.round_history import LabelingRound, get_latest_round
from cellqc.services.labeling.rounds import ROUND_JOB, describe_round, start_round
from cellqc.services.projects import Project
from cellqc.services.projects.settings import get_settings, update_settings
from cellqc.services.training.models import get_active_model, get_pending_model
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.label.classes import show_add_classes_form

_METHOD_TITLES = {
    "default": "Default",
    "self-training": "Self-training (Sigdel 2014)",
    "yatsi": "YATSI (Sigdel 2014)",
}


def show_round_panel(project: Project, pool: SamplePool) -> None:
    last_round = get_latest_round(project)
    if st.session_state.pop("round-needs-two-classes", False):
        st.info("A round needs labels of two classes. Here are more images.")
    if last_round:
        _show_round_summary(last_round, count_unlabeled_samples(project, pool), pool.item_noun)
        _show_train_button(project, last_round)
    else:
        st.subheader("Round 1", anchor=False)
        st.write(
            f"Label these {pool.item_noun}s. CellQC then labels the rest of the "
            f"{format_count(len(pool.sample_ids), pool.item_noun)} and tests itself."
        )
        if pool.mosaics:
            st.caption("Overlapping fields are stitched into one specimen, and one answer labels them all.")
    job = show_job(project, ROUND_JOB)
    with st.container(horizontal=True):
        if st.button("Run a round now", disabled=bool(job and job.active)):
            with handle_errors():
                start_round(project, get_author())
                st.rerun()
        with st.popover("Add a class"):
            show_add_classes_form(project)
        with st.popover("Method"):
            _show_method_form(project)
    if last_round and last_round.check_count:
        with st.expander("How the score was reached"):
            _show_score_details(last_round)


def _show_round_summary(last_round: LabelingRound, unlabeled_count: int, item_noun: str) -> None:
    st.subheader(f"After round {last_round.number}", anchor=False)
    st.caption(
        f"{format_count(last_round.label_count, 'label')} from people, {last_round.machine_label_count:,} from the machine."
    )
    if last_round.check_count:
        st.markdown(
            f"**{last_round.best_correct_count} of {last_round.check_count}** random check {item_noun}s were graded right."
        )
    for sentence in describe_round(last_round, unlabeled_count, item_noun):
        st.write(sentence)


def _show_score_details(last_round: LabelingRound) -> None:
    st.markdown(
        f"Supervised, from people's labels alone: **{last_round.supervised_correct_count} of {last_round.check_count}**.  \n"
        f"Semi-supervised, from the unlabelled images too: **{last_round.semi_supervised_correct_count} of {last_round.check_count}**."
    )
    if last_round.is_semi_supervised_worse:
        st.write("The unlabelled images did not help, so a model will not use the machine's labels.")
    if len(last_round.trend_points) > 1:
        st.plotly_chart(plot_accuracy_trend(last_round.trend_points), config={"displayModeBar": False})
        if last_round.method["kind"] != "default":
            st.caption("The curve is for the default method.")


def _show_method_form(project: Project) -> None:
    method_settings = encode_method(decode_method(get_settings(project).labeling_method))

    def save_choice(field: str, key: str) -> None:
        with handle_errors():
            update_settings(
                project, author=get_author(), labeling_method=method_settings | {field: st.session_state[key]}
            )

    def show_radio(field: str, label: str, options: dict) -> None:
        # The key holds the stored value, so that the widget follows a change made in another session.
        key = f"method-{field}-{method_settings[field]}"
        st.radio(
            label,
            options,
            list(options).index(method_settings[field]),
            options.__getitem__,
            horizontal=field in ("threshold", "neighbours"),
            key=key,
            on_change=save_choice,
            args=(field, key),
        )

    show_radio("kind", "How the machine labels", _METHOD_TITLES)
    if method_settings["kind"] != "default":
        show_radio("learner", "Learner", {entry.name: entry.title for entry in LEARNERS})
    if method_settings["kind"] == "self-training":
        show_radio(
            "threshold", "Least confidence (c)", {threshold: str(threshold) for threshold in (0.8, 0.9, 0.95)}
        )
        show_radio("repeated", "Passes", {False: "One, as in the paper", True: "Until nothing is added"})
    if method_settings["kind"] == "yatsi":
        show_radio(
            "neighbours",
            "Neighbours (K)",
            {neighbor_count: str(neighbor_count) for neighbor_count in (10, 20, 30)},
        )


def _show_train_button(project: Project, last_round: LabelingRound) -> None:
    job = get_latest_job(project, "train")
    if st.button("Make a model", type="primary", disabled=bool(job and job.active)):
        start_job(
            project, "train", author=get_author(), with_machine_labels=not last_round.is_semi_supervised_worse
        )
        st.rerun()
    job = show_job(project, "train")
    if (
        job
        and job.state == "done"
        and (model := get_active_model(project))
        and not get_pending_model(project)
    ):
        st.page_link(
            "pages/classify.py",
            label=f"Grade new images with {escape_markdown(model.name)}",
            icon=":material/photo_library:",
        )
