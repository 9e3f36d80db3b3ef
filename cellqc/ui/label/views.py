"""The Label page's menu of views."""

from typing import Literal

import streamlit as st

from cellqc.ui.common.page import get_title_row

_PRIMARY_VIEWS = {"queue": "Label", "classes": "Classes", "audit": "Audit"}
_SECONDARY_VIEWS = {"images": "Add images", "machine": "Machine labels", "map": "Map", "people": "People"}


def show_view_menu() -> str:
    """Show the menu and return the selected view, which is stored in the URL so that it survives a reload."""
    view = st.query_params.get("view", "")
    view = view if view in _PRIMARY_VIEWS | _SECONDARY_VIEWS else "queue"
    with get_title_row():
        for name, title in (
            _PRIMARY_VIEWS | {name: _SECONDARY_VIEWS[name] for name in _SECONDARY_VIEWS.keys() & {view}}
        ).items():
            button_type: Literal["primary", "secondary"] = "primary" if name == view else "secondary"
            st.button(
                title,
                f"view-{name}",
                on_click=st.query_params.update,
                kwargs={"view": name},
                type=button_type,
            )
        if selected_view := st.menu_button(
            "More", _SECONDARY_VIEWS, format_func=_SECONDARY_VIEWS.__getitem__, type="tertiary"
        ):
            st.query_params["view"] = selected_view
            st.rerun()
    return view
