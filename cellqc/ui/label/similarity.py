"""A 2D embedding of every sample, with a lasso selection to label a cluster."""

import streamlit as st

from cellqc.reports.learning import plot_embedding
from cellqc.services.labeling.pool import SamplePool
from cellqc.services.labeling.pool_labels import PoolLabels
from cellqc.services.projects import Project
from cellqc.ui.common.text import format_count
from cellqc.ui.labeler.component import Labeler, LabelerItem, show_pagination


def show_similarity_map(project: Project, pool: SamplePool) -> None:
    labeler = Labeler(project, "map")
    labeler.receive_actions()
    pool_labels = PoolLabels.load(project, pool)
    with st.spinner("Drawing the map…"):
        coordinates = pool.projection_2d
    plot_column, selection_column = st.columns(2, gap="medium")
    figure = plot_embedding(
        coordinates,
        pool.sample_ids.tolist(),
        pool_labels.human_labels | pool_labels.machine_labels,
        pool_labels.classes,
    )
    # Labeling redraws the plot, which would clear the selection, so the selection is stored separately.
    key = f"map-{project.id}"

    def store_selection() -> None:
        st.session_state["lasso"] = [
            int(point["customdata"][0]) for point in st.session_state[key].selection.points
        ]

    plot_column.plotly_chart(figure, key=key, on_select=store_selection, selection_mode=("lasso", "box"))
    plot_column.caption("● a person's label, ◆ accepted, ○ the machine's")
    with selection_column:
        selected_rows = {
            pool.row_by_sample_id.get(sample_id) for sample_id in st.session_state.get("lasso", [])
        }
        selected_ids = [
            int(pool.sample_ids[row]) for row in pool_labels.unlabeled_rows if row in selected_rows
        ]
        if not selected_rows:
            st.info("Similar images lie together. Draw around a cluster to see its images and label them.")
            return
        st.write(
            f"{format_count(len(selected_rows), pool.item_noun)} selected, {len(selected_ids):,} of them open to label."
        )
        st.caption(
            "Images that a person has labelled, or that are kept for random checks, are left as they are."
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            class_name = st.selectbox("Class", pool_labels.classes, None, width=180)
            help_text = "Labels given to a whole cluster teach, but are never scored against."
            if st.button(
                f"Label all {len(selected_ids):,}",
                type="primary",
                disabled=not (selected_ids and class_name),
                help=help_text,
            ):
                labels = dict.fromkeys(pool.expand_sample_ids(selected_ids), str(class_name))
                labeler.session.label_samples(labels, shown_suggestions=labels)
                st.rerun()
            page_ids = selected_ids[show_pagination(len(selected_ids), "map-page", 12)]
        machine_labels = pool_labels.machine_labels
        labeler.show_items(
            [
                LabelerItem(
                    sample_id,
                    "Machine label",
                    machine_labels[sample_id].name,
                    machine_labels[sample_id].confidence,
                    field_sample_ids=pool.get_field_ids(sample_id),
                )
                if sample_id in machine_labels
                else LabelerItem(sample_id, field_sample_ids=pool.get_field_ids(sample_id))
                for sample_id in page_ids
            ]
        )
