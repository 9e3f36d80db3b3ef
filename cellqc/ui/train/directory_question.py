"""The question that an import raises when it is ambiguous which directories name the classes."""

from typing import Any

import streamlit as st

from cellqc.metadata.labels import list_classes
from cellqc.metadata.table_matching import format_list
from cellqc.services.inputs.imported_labels import (
    answer_directory_question,
    count_manual_labels,
    get_directory_answer,
    undo_directory_answer,
)
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown, format_count


def show_directory_question(project: Project, import_result: dict[str, Any]) -> dict[str, Any]:
    """Show an import's unanswered question, if any. Return `import_result`, updated with any answer."""
    if not (question := import_result.get("question")):
        return import_result
    if answer := get_directory_answer(project, question):
        if "changes" in answer and st.button("Undo my answer about the folders", f"undo-{question['id']}"):
            undo_directory_answer(project, question, get_author())
            st.rerun()
        return import_result | answer
    class_name_options = [
        list_classes([name for _, name in interpretation]) for interpretation in question["readings"]
    ]
    image_count_text = format_count(import_result["images"], "image")
    with st.container(border=True):
        if len(class_name_options) == 1:
            st.markdown(
                f"The folder {escape_markdown(format_list(class_name_options[0]))} holds {image_count_text}. **Is that the name of a class?**"
            )
        else:
            st.markdown(
                f"The {image_count_text} came in folders within folders. **Which folders are the classes?**"
            )
        if manual_count := count_manual_labels(project, question):
            st.caption(
                f"The {format_count(manual_count, 'label')} that people gave will stay, whatever you answer."
            )
        option_labels: dict[int | None, str] = {
            option_index: f"Yes, label them {format_list(class_names)}"
            if len(class_name_options) == 1
            else format_list(class_names, 4)
            for option_index, class_names in enumerate(class_name_options)
        }
        with st.container(horizontal=True):
            for option_index, label in (option_labels | {None: "Leave them unlabelled"}).items():
                if st.button(escape_markdown(label), key=f"folders-{question['id']}-{option_index}"):
                    answer_directory_question(project, question, option_index, get_author())
                    st.rerun()
    return import_result
