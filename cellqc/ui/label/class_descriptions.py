"""The class descriptions shown during labeling and review."""

import streamlit as st

from cellqc.services.inputs.previews import load_thumbnails
from cellqc.services.projects import Project
from cellqc.services.projects.classes import (
    get_class_colors,
    get_class_descriptions,
    get_class_examples,
)
from cellqc.ui.common.text import escape_markdown, format_swatch

_MAX_EXAMPLES = 3


def show_class_descriptions(project: Project, collapsed: bool) -> None:
    """Show each class's description and example images, if it has any."""
    descriptions, colors = get_class_descriptions(project), get_class_colors(project)
    example_ids = {name: get_class_examples(project, name)[:_MAX_EXAMPLES] for name in descriptions}
    if not (described_names := [name for name in descriptions if descriptions[name] or example_ids[name]]):
        return
    with st.expander("What the classes mean", expanded=not collapsed):
        for name in described_names:
            st.markdown(
                f"{format_swatch(colors[name])} **{escape_markdown(name)}** :small[{escape_markdown(descriptions[name])}]"
            )
            show_class_examples(project, example_ids[name])


def show_class_examples(project: Project, sample_ids: list[int]) -> None:
    if jpegs := load_thumbnails(project, sample_ids[:_MAX_EXAMPLES]):
        for column, jpeg in zip(st.columns(_MAX_EXAMPLES, gap="xxsmall"), jpegs.values(), strict=False):
            column.image(jpeg, width="stretch", output_format="JPEG")
