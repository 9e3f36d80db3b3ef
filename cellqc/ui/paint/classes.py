"""Add, rename and remove annotation classes."""

from typing import Any

import streamlit as st

from cellqc.reports.segmentation_colors import assign_segmentation_colors
from cellqc.segmentation.semantic.result import Role
from cellqc.services.projects import Project
from cellqc.services.segmenters.classes import (
    add_segmentation_class,
    get_segmentation_classes,
    remove_segmentation_class,
    update_segmentation_class,
)
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.paint.state import AnnotationPageState

_ROLE_TITLES: dict[Role, str] = {
    "ground": "No cells (ground, debris)",
    "colony": "Healthy colony",
    "differentiated": "Differentiated cells",
    "feeder": "Feeders",
    "other": "Other cells",
}


def show_annotation_classes(state: AnnotationPageState) -> None:
    project = state.project
    st.write(
        "What a class counts as decides its colour and the figures. The differentiated share is the part of "
        "all cells, feeders left out, that counts as differentiated. After a change, save the map again."
    )
    classes = get_segmentation_classes(project)
    for (class_id, map_class), color in zip(
        classes.items(), assign_segmentation_colors(list(classes.values())), strict=True
    ):
        # The keys include the stored values, so that the widgets follow a change made in another session.
        name_key, role_key = (
            f"map-class-{field_name}-{class_id}-{map_class.name}-{map_class.role}"
            for field_name in ("name", "role")
        )
        widget_options: dict[str, Any] = {
            "on_change": _update_class,
            "args": (project, class_id, name_key, role_key),
            "label_visibility": "collapsed",
        }
        with st.container(horizontal=True, vertical_alignment="center"):
            st.html(
                f'<div style="width:22px;height:22px;border-radius:4px;background:{color}"></div>', width=22
            )
            st.text_input("Name", map_class.name, 40, name_key, width=260, **widget_options)
            st.selectbox(
                "Counts as",
                _ROLE_TITLES,
                list(_ROLE_TITLES).index(map_class.role),
                _ROLE_TITLES.__getitem__,
                role_key,
                width=260,
                **widget_options,
            )
            st.button(
                "Remove",
                f"map-class-remove-{class_id}",
                on_click=_remove_class,
                args=(project, class_id),
                type="tertiary",
            )
    with (
        st.form("new-map-class", clear_on_submit=True, border=False),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        new_name = st.text_input(
            "New class", max_chars=40, placeholder="Such as debris or rosette", width=298
        )
        new_role = st.selectbox(
            "Counts as", _ROLE_TITLES, None, _ROLE_TITLES.__getitem__, placeholder="Go by its name", width=260
        )
        is_submitted = st.form_submit_button("Add the class")
    st.caption(
        "The strokes of a removed class are kept. Add the class again under the same name to get them back."
    )
    if is_submitted:
        with handle_errors():
            add_segmentation_class(project, new_name, new_role, author=get_author())
            st.rerun()


def _update_class(project: Project, class_id: int, name_key: str, role_key: str) -> None:
    with handle_errors():
        update_segmentation_class(
            project, class_id, st.session_state[name_key], st.session_state[role_key], get_author()
        )


def _remove_class(project: Project, class_id: int) -> None:
    with handle_errors():
        remove_segmentation_class(project, class_id, get_author())
