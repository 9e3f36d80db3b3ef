"""The Classes view: correct labels, and describe, add, rename, merge or delete classes."""

from collections import Counter
from functools import partial

import streamlit as st

from cellqc.services.labeling.agreement import export_labels_csv
from cellqc.services.labeling.pool import SamplePool
from cellqc.services.labeling.pool_labels import PoolLabels
from cellqc.services.projects import Project
from cellqc.services.projects.classes import (
    add_classes,
    delete_class,
    get_class_descriptions,
    get_class_examples,
    get_class_id,
    merge_classes,
    rename_class,
    set_class_description,
)
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.label.class_descriptions import show_class_examples
from cellqc.ui.labeler.component import Labeler, LabelerItem, show_pagination


def show_add_classes_form(project: Project) -> None:
    with st.form("add-class", clear_on_submit=True, border=False), handle_errors():
        names_text = st.text_input("New classes, with commas between", max_chars=1000)
        if st.form_submit_button("Add"):
            add_classes(
                project, [name for name in names_text.split(",") if name.strip()] or [""], get_author()
            )
            st.rerun()


def show_classes(project: Project, pool: SamplePool) -> None:
    labeler = Labeler(project, "classes")
    labeler.receive_actions()
    pool_labels = PoolLabels.load(project, pool)
    images_column, details_column = st.columns([5, 2], gap="medium")
    with images_column:
        class_name = _show_labeled_images(pool_labels, labeler)
    with details_column:
        if class_name:
            _show_description_form(project, class_name)
        _show_label_counts(pool_labels)
        with st.expander("Add, rename, merge or delete", expanded=not pool_labels.classes):
            _show_class_editor(project, pool_labels.classes)


def _show_labeled_images(pool_labels: PoolLabels, labeler: Labeler) -> str | None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        # A class may itself be named Unusable, so that option has a longer title.
        class_names: list[str | None] = [*pool_labels.classes, None]
        titles = [*pool_labels.classes, "(marked unusable)"]
        class_name = class_names[
            st.selectbox("Labelled by people as", range(len(class_names)), 0, titles.__getitem__, width=240)
        ]
        labels = [label for label in pool_labels.list_human_labels() if label.name == class_name]
        page_labels = labels[::-1][show_pagination(len(labels), "classes-page")]
        st.caption(
            f"{format_count(len(labels), pool_labels.pool.item_noun)}. Select any that are wrong, and give the right class."
        )
    items = [
        LabelerItem(
            label.sample_id,
            label.author + ", accepted" * (label.origin == "accepted"),
            field_sample_ids=pool_labels.pool.get_field_ids(label.sample_id),
        )
        for label in page_labels
    ]
    labeler.show_items(items, exampleClass=class_name)
    return class_name


def _show_description_form(project: Project, class_name: str) -> None:
    class_id = get_class_id(project, class_name)
    with st.form(f"describe-{class_id}", border=False), handle_errors():
        description = st.text_area(
            f"What {escape_markdown(class_name)} means",
            get_class_descriptions(project)[class_name],
            max_chars=400,
        )
        if st.form_submit_button("Save the description"):
            set_class_description(project, class_name, description, get_author())
    show_class_examples(project, get_class_examples(project, class_name))
    st.caption("To show examples while people label, select up to three images and press Use as examples.")


def _show_label_counts(pool_labels: PoolLabels) -> None:
    counts = Counter(
        (label.name, str(label.origin))
        for label in (pool_labels.human_labels | pool_labels.machine_labels).values()
    )
    origins = {"People": "person", "Accepted": "accepted", "Machine": "machine"}
    rows = [
        {"Class": name} | {title: counts[name, origin] for title, origin in origins.items()}
        for name in pool_labels.classes
    ]
    st.dataframe(rows, hide_index=True)
    st.download_button(
        "Download the labels",
        partial(export_labels_csv, pool_labels.project),
        "cellqc-labels.csv",
        "text/csv",
        on_click="ignore",
    )


def _show_class_editor(project: Project, class_names: list[str]) -> None:
    add_tab, rename_tab, merge_tab, delete_tab = st.tabs(["Add", "Rename", "Merge", "Delete"])
    with add_tab:
        show_add_classes_form(project)
    with rename_tab.form("rename-class", clear_on_submit=True, border=False), handle_errors():
        old_name, new_name = st.selectbox("Rename", class_names), st.text_input("To", max_chars=100)
        if st.form_submit_button("Rename class") and old_name:
            rename_class(project, old_name, new_name, get_author())
            st.rerun()
    with merge_tab.form("merge-classes", clear_on_submit=True, border=False), handle_errors():
        source, target = (st.selectbox(label, class_names, None) for label in ("Merge", "Into"))
        st.caption("A merge cannot be undone.")
        if st.form_submit_button("Merge classes") and source and target:
            merge_classes(project, source, target, get_author())
            st.rerun()
    with delete_tab.form("delete-class", clear_on_submit=True, border=False), handle_errors():
        name_to_delete = st.selectbox("Class to delete", class_names, None)
        st.caption("Only a class that nobody has labelled can be deleted.")
        if st.form_submit_button("Delete class") and name_to_delete:
            delete_class(project, name_to_delete, get_author())
            st.rerun()
