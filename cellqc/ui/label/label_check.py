"""The label check: duplicate images and suspect labels, which the user can correct."""

from typing import Any

import streamlit as st

from cellqc.core.types import Label
from cellqc.services.jobs import get_latest_job, start_job
from cellqc.services.labeling.label_check import (
    LABEL_CHECK_KIND,
    get_latest_label_check,
    get_unresolved_conflicts,
    get_unresolved_suspects,
)
from cellqc.services.labeling.pool import SamplePool, find_pool
from cellqc.services.labeling.pool_labels import PoolLabels
from cellqc.services.projects import Project
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author
from cellqc.ui.labeler.component import Labeler, LabelerItem, show_pagination

# Careful labeling has a lower error rate than this.
_MAX_PLAUSIBLE_ERROR_RATE = 0.2


def show_label_check(project: Project, pool: SamplePool) -> None:
    labeler = Labeler(project, "audit")
    labeler.receive_actions()
    job = get_latest_job(project, LABEL_CHECK_KIND)
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(
            "Audit again" if job else "Run the audit",
            disabled=bool(job and job.active),
            type="secondary" if job else "primary",
        ):
            start_job(project, LABEL_CHECK_KIND, author=get_author())
            st.rerun()
        st.caption("Finds copies of an image, and labels that the other labels speak against.")
    show_job(project, LABEL_CHECK_KIND)
    if not (result := get_latest_label_check(project)):
        return
    # The findings refer to single fields.
    pool_labels = PoolLabels.load(project, find_pool(project, by_specimen=False) or pool)
    human_labels = pool_labels.human_labels
    conflicts, suspects = (
        get_unresolved_conflicts(project, result, human_labels),
        get_unresolved_suspects(result, human_labels),
    )
    counts = {
        "Conflicting duplicates": len(conflicts),
        "Probably wrong": len(suspects),
        "All duplicates": len(result["duplicates"]),
    }
    st.write(" ".join(f":gray-badge[{name}: {count:,}]" for name, count in counts.items()))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        default_index = next((index for index, count in enumerate(counts.values()) if count), 0)
        view = st.selectbox(
            "Show", counts, default_index, width=240, key=f"audit-view-{project.id}-{result['revision']}"
        )
        page_slice = show_pagination(
            counts[view], f"audit-page-{view}", 24 if view == "Probably wrong" else 12
        )
    if view == "Probably wrong":
        st.caption(
            "The worst come first. Select an image, then correct its label or give it again to keep it."
        )
        if len(result["suspects"]) > _MAX_PLAUSIBLE_ERROR_RATE * len(human_labels):
            st.info(
                "So many labels are doubted that the model is the likelier to be wrong. That happens with "
                "few labels, or with classes that look alike. Trust your eyes."
            )
        items = [
            LabelerItem(
                suspect["file"],
                f"Labelled {human_labels[suspect['file']].name}",
                suspect["suggested"],
                suspect["confidence"],
            )
            for suspect in suspects[page_slice]
        ]
    else:
        st.caption(
            "Copies share a number. Select them all and give the right class. Until then, the newest label of an exact copy counts."
        )
        duplicate_groups = conflicts if view == "Conflicting duplicates" else result["duplicates"]
        labels_by_sample_id = human_labels | {
            label.sample_id: label for label in pool_labels.annotator_labels
        }
        items = _build_duplicate_items(
            list(enumerate(duplicate_groups, 1))[page_slice], result, labels_by_sample_id
        )
    labeler.show_items(items)


def _build_duplicate_items(
    duplicate_groups: list[tuple[int, list[int]]],
    result: dict[str, Any],
    labels_by_sample_id: dict[int, Label],
) -> list[LabelerItem]:
    items = []
    for group_number, sample_ids in duplicate_groups:
        kind = "Near copy" if sample_ids in result["near_duplicates"] else "Copy"
        for sample_id in sample_ids[:6]:
            label_text = (
                (labels_by_sample_id[sample_id].class_or_state)
                if sample_id in labels_by_sample_id
                else "no label"
            )
            items.append(
                LabelerItem(
                    sample_id,
                    f"{kind} {group_number}{f' ({len(sample_ids)} files)' * (len(sample_ids) > 6)}: {label_text}",
                )
            )
    return items
