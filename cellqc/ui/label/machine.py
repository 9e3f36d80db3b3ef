"""Machine labels and their confidence, which the user can accept, correct, reject or roll back."""

from dataclasses import replace

import numpy as np
import streamlit as st

from cellqc.core.types import Label
from cellqc.evaluation.labeling_round import decode_method
from cellqc.services.labeling import round_history, rounds
from cellqc.services.labeling.pool import SamplePool
from cellqc.services.labeling.pool_labels import PoolLabels
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.labeler.component import Labeler, LabelerItem, show_pagination


def show_machine_labels(project: Project, pool: SamplePool) -> None:
    labeler = Labeler(project, "machine")
    labeler.receive_actions()
    if (last_round := round_history.get_latest_round(project)) is None:
        st.info("The machine has labelled nothing yet. Label a few images first.")
        _show_round_history(project)
        return
    pool_labels = PoolLabels.load(project, pool)
    labels_by_class: dict[str, list[Label]] = {class_name: [] for class_name in pool_labels.classes}
    for label in sorted(pool_labels.machine_labels.values(), key=lambda label: label.confidence or 0):
        labels_by_class[label.name or ""].append(label)
    images_column, summary_column = st.columns([5, 2], gap="medium")
    with summary_column:
        st.subheader(f"Round {last_round.number}", anchor=False)
        st.caption(escape_markdown(f"{decode_method(last_round.method).title}. {last_round.stop_reason}"))
        if st.button(
            f"Roll back round {last_round.number}", help="Its machine labels go. People's own labels stay."
        ):
            rounds.roll_back_round(project, last_round.number, get_author())
            st.rerun()
        _show_confidence_table(labels_by_class, pool.item_noun)
    with images_column:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            class_name = st.selectbox("Machine-labelled as", pool_labels.classes, width=240)
            labels = labels_by_class[class_name]
            page_labels = labels[show_pagination(len(labels), "machine-page")]
            if labels and st.button(
                f"Accept all {len(labels):,}", help="They will teach, but are never scored against."
            ):
                labeler.session.accept_machine_labels(
                    [
                        replace(label, sample_id=field_id)
                        for label in labels
                        for field_id in pool.get_field_ids(label.sample_id)
                    ]
                )
                st.rerun()
        st.caption(f"{format_count(len(labels), 'machine label')}, least sure first.")
        labeler.show_items(
            [
                LabelerItem(
                    label.sample_id,
                    "Machine label",
                    label.name,
                    label.confidence,
                    field_sample_ids=pool.get_field_ids(label.sample_id),
                )
                for label in page_labels
            ],
            capabilities=["reject", "acceptAll"],
        )
    _show_round_history(project)


def _show_confidence_table(labels_by_class: dict[str, list[Label]], item_noun: str) -> None:
    rows = []
    for name, labels in labels_by_class.items():
        confidences = [label.confidence or 0 for label in labels]
        confidence_texts = (
            (f"{np.median(confidences):.0%}", f"{min(confidences):.0%}") if labels else ("", "")
        )
        rows.append(
            {
                "Class": name,
                f"{item_noun.capitalize()}s": len(labels),
                "Median": confidence_texts[0],
                "Lowest": confidence_texts[1],
            }
        )
    st.dataframe(rows, hide_index=True, height="content")
    st.caption("Median and lowest are the machine's confidence.")


def _show_round_history(project: Project) -> None:
    rows = [
        {
            "Round": labeling_round.number,
            "By": labeling_round.author,
            "Method": decode_method(labeling_round.method).title,
            "People's labels": labeling_round.label_count,
            "Machine labels": labeling_round.machine_label_count,
            "Right, from your labels": f"{labeling_round.supervised_correct_count} of {labeling_round.check_count}",
            "Right, with the machine's": f"{labeling_round.semi_supervised_correct_count} of {labeling_round.check_count}",
            "Rolled back": labeling_round.is_rolled_back,
        }
        for labeling_round in round_history.list_rounds(project)
    ]
    if rows:
        st.subheader("Rounds", anchor=False)
        st.dataframe(rows, hide_index=True)
