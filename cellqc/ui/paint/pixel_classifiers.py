"""The project's saved pixel classifiers, and the import and export of annotations."""

import re
from functools import partial

import streamlit as st

from cellqc.core.annotation_types import PixelClassifierRecord
from cellqc.services.annotation.label_images import export_annotations, import_annotations
from cellqc.services.projects import Project
from cellqc.services.segmenters.classes import get_segmentation_classes
from cellqc.services.segmenters.pixel_classifiers import (
    CLASSIFIER_FILE_SUFFIX,
    PRETRAINED_SEGMENTER_NAME,
    activate_pixel_classifier,
    export_pixel_classifier,
    get_active_pixel_classifier,
    import_pixel_classifier,
    list_pixel_classifiers,
    rename_pixel_classifier,
)
from cellqc.ui.common.inputs import show_path_input
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count, format_timestamp
from cellqc.ui.common.uploads import show_file_uploader
from cellqc.ui.paint.state import AnnotationPageState

_MAX_LISTED_FILES = 200


def show_pixel_classifiers(state: AnnotationPageState) -> None:
    project = state.project
    active_classifier = get_active_pixel_classifier(project)
    st.write(
        "The map in use measures every image of this project. Each save on the Paint view adds a version."
    )
    for saved_classifier in [*list_pixel_classifiers(project), None]:
        _show_classifier_row(project, saved_classifier, saved_classifier == active_classifier)
    with st.expander("Import a map"):
        _show_classifier_import(project)
    with st.expander("Strokes as label images, for napari or ilastik"):
        _show_annotation_transfer(state)


def _show_classifier_row(
    project: Project, saved_classifier: PixelClassifierRecord | None, is_active: bool
) -> None:
    key = f"map-{saved_classifier.id if saved_classifier else 0}"
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        title, description = (
            (saved_classifier.title, _describe_classifier(saved_classifier))
            if saved_classifier
            else (PRETRAINED_SEGMENTER_NAME, "It tells ground from cells, but gives no differentiated share.")
        )
        st.markdown(
            f"**{escape_markdown(title)}** {':blue-badge[In use]' * is_active}  \n:gray[{escape_markdown(description)}]",
            width="stretch",
        )
        if not is_active:
            st.button(
                "Use this map", f"{key}-use", on_click=_activate_classifier, args=(project, saved_classifier)
            )
        if saved_classifier:
            file_name = (
                re.sub(r"[^\w-]+", "-", f"{saved_classifier.name} {saved_classifier.version}")
                + CLASSIFIER_FILE_SUFFIX
            )
            st.download_button(
                "Export",
                partial(export_pixel_classifier, project, saved_classifier),
                file_name,
                key=f"{key}-out",
                on_click="ignore",
            )
            input_key = f"{key}-name-{saved_classifier.name}"
            st.popover("Rename").text_input(
                "Name",
                saved_classifier.name,
                60,
                input_key,
                on_change=_rename_classifier,
                args=(project, saved_classifier.name, input_key),
            )


def _describe_classifier(saved_classifier: PixelClassifierRecord) -> str:
    score_text = (
        ""
        if saved_classifier.agreement is None
        else f" It got {saved_classifier.agreement:.0%} of held-out strokes right."
    )
    return f"{'Imported' if saved_classifier.imported else 'Saved'} by {saved_classifier.author} on {format_timestamp(saved_classifier.created)}, from {format_count(saved_classifier.field_count, 'painted field')}.{score_text}"


def _activate_classifier(project: Project, saved_classifier: PixelClassifierRecord | None) -> None:
    with handle_errors():
        activate_pixel_classifier(project, saved_classifier, get_author())


def _rename_classifier(project: Project, old_name: str, input_key: str) -> None:
    with handle_errors():
        rename_pixel_classifier(project, old_name, st.session_state[input_key], get_author())


def _show_classifier_import(project: Project) -> None:
    for file in show_file_uploader(f"A map file ({CLASSIFIER_FILE_SUFFIX}) from another project", "map-file"):
        with handle_errors():
            import_pixel_classifier(project, file.getvalue(), file.name, get_author())
            st.rerun()


def _show_annotation_transfer(state: AnnotationPageState) -> None:
    project = state.project
    label_legend = ", ".join(
        f"{label} is {map_class.name}"
        for label, map_class in enumerate(get_segmentation_classes(project).values(), 1)
    )
    st.markdown(
        escape_markdown(f"A label image has its field's name and size. 0 is unpainted, {label_legend}.")
    )
    annotated_ids = state.session.get_annotated_image_ids()
    st.download_button(
        "Export all strokes",
        partial(export_annotations, project),
        "strokes.zip",
        on_click="ignore",
        disabled=not annotated_ids,
    )
    if path := show_path_input(project, "strokes", "Drop label images, a folder or a zip"):
        with handle_errors():
            import_result = import_annotations(project, path, get_author(), state.image_id)
            if import_result.image_names:
                target_text = (
                    escape_markdown(import_result.image_names[0])
                    if len(import_result.image_names) == 1
                    else format_count(len(import_result.image_names), "field")
                )
                st.success(
                    f"The strokes are now on {target_text}. Save the map on the Paint view to use them."
                )
            if import_result.problems:
                st.warning(f"{format_count(len(import_result.problems), 'file')} gave no strokes.")
                st.text("\n".join(import_result.problems[:_MAX_LISTED_FILES]))
