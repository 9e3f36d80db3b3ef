"""Thumbnails of the classes and groups that training would use."""

import streamlit as st

from cellqc.reports.captions import shorten_file_names
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_colors
from cellqc.services.training.preview import TrainingPreview, build_training_preview, get_preview_key
from cellqc.ui.common.text import escape_markdown, format_count, format_swatch
from cellqc.ui.compare.thumbnails import show_thumbnail_strip

_MAX_EXPANDED_CLASSES = 5
_GROUPS_PER_ROW = 3


def get_cached_preview(project: Project) -> TrainingPreview:
    cache_key, cache_entry = get_preview_key(project), st.session_state.get("training-preview")
    if cache_key is None or cache_entry is None or cache_entry[0] != cache_key:
        with st.spinner("Looking at the labelled images…"):
            cache_entry = st.session_state["training-preview"] = cache_key, build_training_preview(project)
    return cache_entry[1]


def show_training_preview(project: Project, preview: TrainingPreview) -> None:
    class_names = [name for name, count in preview.label_counts.items() if count]
    _show_class_rows(project, preview, class_names[:_MAX_EXPANDED_CLASSES])
    if remaining_names := class_names[_MAX_EXPANDED_CLASSES:]:
        expander = st.expander(
            f"The other classes ({len(remaining_names)})", key="other-classes", on_change="rerun"
        )
        if expander.open:
            with expander:
                _show_class_rows(project, preview, remaining_names)
    if empty_classes := [name for name in preview.label_counts if name not in class_names]:
        st.caption(
            escape_markdown(
                f"No images are labelled {', '.join(empty_classes)} yet, so the model will not give that grade."
            )
        )
    st.markdown(
        "**Images of one specimen stay together**, so that the model is never tested on what it has seen."
    )
    st.caption(escape_markdown(preview.grouping_summary))
    groups = preview.group_examples
    for start in range(0, len(groups), _GROUPS_PER_ROW):
        for column, (group_size, image_names) in zip(
            st.columns(_GROUPS_PER_ROW), groups[start:], strict=False
        ):
            with column.container(border=True):
                show_thumbnail_strip(project, image_names, min_width=60, single_row=True)
                file_names = shorten_file_names([name.rpartition("/")[2] for name in image_names.values()])
                st.caption(
                    escape_markdown(
                        f"{format_count(group_size, 'image')}: {', '.join(file_names)}{', …' * (group_size > len(image_names))}"
                    )
                )


def _show_class_rows(project: Project, preview: TrainingPreview, class_names: list[str]) -> None:
    colors = get_class_colors(project)
    for name in class_names:
        heading_column, thumbnails_column = st.columns([1, 7], vertical_alignment="center")
        heading_column.markdown(
            f"{format_swatch(colors[name])} **{escape_markdown(name)}**  \n{format_count(preview.label_counts[name], 'label')}"
        )
        with thumbnails_column:
            show_thumbnail_strip(project, preview.class_examples[name], min_width=110, single_row=True)
