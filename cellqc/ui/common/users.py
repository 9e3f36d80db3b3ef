"""Asks for the user's name once, and stores it in a cookie."""

import os
from urllib.parse import quote, unquote

import streamlit as st

from cellqc.services.projects import Project
from cellqc.services.projects.users import find_or_add_user, list_users
from cellqc.ui.common.session import handle_errors
from cellqc.ui.common.text import escape_markdown

_COOKIE_NAME = "cellqc_author"
_COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600


def restore_author() -> str:
    """Return the user's name from the session, URL, cookie or environment, or an empty string."""
    if not st.session_state.get("author"):
        cookie = st.context.cookies.get(_COOKIE_NAME)
        # URLs are shared with colleagues, so the `by` parameter is read once and removed.
        requested_name = st.query_params.pop("by", "") or isinstance(cookie, str) and unquote(cookie)
        st.session_state["author"] = requested_name or os.environ.get("CELLQC_AUTHOR", "")
    if name := st.session_state["author"]:
        cookie_string = f"{_COOKIE_NAME}={quote(name, safe='')}; max-age={_COOKIE_MAX_AGE_SECONDS}; path=/; samesite=strict"
        st.sidebar.html(f'<script>document.cookie = "{cookie_string}"</script>', unsafe_allow_javascript=True)
    return name


def show_author_form(project: Project) -> None:
    # A new key removes the input's focus, so that it cannot receive the next class shortcut.
    key = f"who-{st.session_state.get('author')}"
    with st.container(horizontal=True):
        for name in (known_names := list_users(project)):
            if st.button(escape_markdown(name), key=f"{key}-{name}"):
                _set_author(name)
    with st.form(key, border=False, width=420), handle_errors():
        new_name = st.text_input(
            "Someone new" if known_names else "Name", placeholder="Your name", max_chars=80
        )
        if st.form_submit_button("Continue", type="primary"):
            _set_author(find_or_add_user(project, new_name))


def show_author_popover(project: Project) -> None:
    name = st.session_state["author"]
    title = f"Working as {escape_markdown(name)}" if name else "Say who is working"
    with st.sidebar.popover(title, icon=":material/person:", width="stretch", key=f"change-{name}"):
        show_author_form(project)


def _set_author(name: str) -> None:
    st.session_state["author"] = name
    st.rerun()
