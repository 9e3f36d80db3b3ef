"""A user's queue of images to label, beside the latest round."""

import streamlit as st

from cellqc.services.labeling.pool import SamplePool, find_pool
from cellqc.services.labeling.pool_labels import PoolLabels
from cellqc.services.labeling.round_history import get_latest_round
from cellqc.services.labeling.rounds import start_round
from cellqc.services.labeling.session import QUEUE_VIEW, LabelingSession
from cellqc.services.labeling.starter import describe_starter_model
from cellqc.services.projects import Project
from cellqc.services.projects.classes import (
    get_class_names,
)
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown
from cellqc.ui.label import classes, round_panel
from cellqc.ui.label.class_descriptions import show_class_descriptions
from cellqc.ui.labeler.component import Labeler, LabelerItem
from cellqc.ui.train.candidate_model import show_candidate_model

_SELECTION_REASON_TEXTS = {
    "typical": "Typical of many",
    "uncertain": "The model is unsure",
    "unusual": "Unlike any labelled",
    "starter": "A likely example of its class",
    "check": "Random check: no suggestion",
}


def show_queue(project: Project, pool: SamplePool) -> None:
    if len(get_class_names(project)) < 2:
        existing_classes_text = "".join(
            f" So far: {escape_markdown(name)}." for name in get_class_names(project)
        )
        st.info(f"Name at least two classes to sort the images into.{existing_classes_text}")
        classes.show_add_classes_form(project)
        return
    session = LabelingSession(project, get_author())
    state = session.build_queue(pool) if session.needs_queue(pool) else session.load_state()
    show_candidate_model(project)
    labeler_column, round_column = st.columns([5, 2], gap="medium")
    with labeler_column:
        _show_queue_labeler(project, pool)
    with round_column:
        show_class_descriptions(project, collapsed=get_latest_round(project) is not None)
        round_panel.show_round_panel(project, pool)
        if any("suggestion" in entry and "confidence" not in entry for entry in state.queue):
            st.caption(escape_markdown(describe_starter_model()))


@st.fragment
def _show_queue_labeler(project: Project, pool: SamplePool) -> None:
    with handle_errors():
        labeler = Labeler(project, QUEUE_VIEW)
        labeler.receive_actions()
        if labeler.state.finish_requested:
            if (current_pool := find_pool(project)) is None:
                # Images were added in the meantime. A full rerun shows the job that prepares them.
                st.rerun()
            if PoolLabels.load(project, current_pool).is_trainable:
                start_round(project, get_author())
            else:
                st.session_state["round-needs-two-classes"] = True
            labeler.session.build_queue(current_pool)
            labeler.state.finish_requested = False
            st.rerun()
        state = labeler.session.load_state()
        if not state.queue:
            st.success("Every image has a label. To see or correct them, open Classes.")
            st.page_link("pages/train.py", label="Train a model on them", icon=":material/school:")
            return
        items = [
            LabelerItem(
                queue_entry["sample"],
                _SELECTION_REASON_TEXTS[queue_entry["reason"]],
                queue_entry.get("suggestion"),
                queue_entry.get("confidence"),
                hides_name=queue_entry["reason"] == "check",
                field_sample_ids=queue_entry.get("fields", ()),
            )
            for queue_entry in state.pending_entries
        ]
        labeler.show_items(
            items,
            start_as_grid=False,
            capabilities=["skip", "acceptAll"],
            totalCount=len(state.queue),
            finishText="Learn from these, and go on",
        )
