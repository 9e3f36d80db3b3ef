"""The navigation menu, with pages grouped by task."""

import streamlit as st

from cellqc.core.logging import configure_logging

_MENU = {
    "Daily work": ("Classify", "Today", "Plates", "Clones"),
    "Teaching": ("Paint", "Label", "Train"),
    "Checking": ("Compare",),
    "Set-up": ("Projects",),
}
_SIDEBAR_WIDTH_PIXELS = 200
_DEFAULT_PAGE = "Classify"
_is_menu_created = False


def show_navigation() -> st.Page:
    """Show the navigation menu, and return the selected page."""
    global _is_menu_created
    _is_menu_created = True
    # Streamlit sends this logger every uncaught exception from a page, fragment or callback.
    configure_logging("streamlit.error_util")
    # The sidebar's width is fixed when the menu is first rendered.
    st.set_page_config(layout="wide", initial_sidebar_state=_SIDEBAR_WIDTH_PIXELS)
    # No icons: Streamlit would fetch each one from the internet for the browser tab.
    menu = {
        section: [
            st.Page(f"pages/{title.lower()}.py", title=title, default=title == _DEFAULT_PAGE)
            for title in titles
        ]
        for section, titles in _MENU.items()
    }
    return st.navigation(menu, expanded=True)


def ensure_menu() -> None:
    """Create the menu if needed: a server's first request can be a direct link that bypasses `app.py`."""
    if not _is_menu_created:
        show_navigation()
        st.rerun()
