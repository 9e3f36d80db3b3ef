"""Label counts by author, and inter-rater agreement."""

from collections import Counter

import streamlit as st

from cellqc.services.labeling.agreement import compute_annotator_agreement, find_disagreements
from cellqc.services.labeling.pool import SamplePool
from cellqc.services.labeling.pool_labels import PoolLabels
from cellqc.services.projects import Project
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.labeler.component import Labeler, LabelerItem, show_pagination


def show_agreement(project: Project, pool: SamplePool) -> None:
    labeler = Labeler(project, "people")
    labeler.receive_actions()
    user_labels = PoolLabels.load(project, pool).annotator_labels
    counts_by_author = Counter(label.author for label in user_labels)
    st.write(
        " ".join(
            f":gray-badge[{escape_markdown(name)}: {format_count(count, 'label')}]"
            for name, count in counts_by_author.items()
        )
    )
    pairs, disputed_labels = compute_annotator_agreement(user_labels), find_disagreements(user_labels)
    if not pairs and not disputed_labels:
        st.info(
            "No two people have labelled the same image yet. Each person says who they are in the sidebar. They get "
            "different images but the same random checks, and those show how far they agree."
        )
        return
    for pair in pairs:
        kappa_text = (
            "" if pair.kappa is None else f" Cohen's kappa is {pair.kappa:.2f} (0 is chance, 1 is perfect)."
        )
        st.write(
            f"**{escape_markdown(pair.first_author)}** and **{escape_markdown(pair.second_author)}** agree on {pair.agreed_count:,} of {format_count(pair.shared_count, pool.item_noun)}.{kappa_text}"
        )
    st.subheader(format_count(len(disputed_labels), "disagreement"), anchor=False)
    st.caption(
        "Everyone's label is kept, and the latest is learnt from. Labelling here changes only your own."
    )
    page_entries = list(disputed_labels.items())[show_pagination(len(disputed_labels), "people-page")]
    labeler.show_items(
        [
            LabelerItem(
                sample_id,
                "; ".join(f"{label.author}: {label.class_or_state}" for label in labels),
                field_sample_ids=pool.get_field_ids(sample_id),
            )
            for sample_id, labels in page_entries
        ]
    )
