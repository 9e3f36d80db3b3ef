"""A file uploader that releases its files once they are read."""

from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile


def show_file_uploader(
    label: str, key: str, allow_multiple: bool = False, **options: Any
) -> list[UploadedFile]:
    """Show a file uploader, and return newly uploaded files once. The uploader is empty on the next run."""
    # A new key resets the uploader, so that no upload is returned twice.
    generation = st.session_state.get(f"{key}-generation", 0)
    widget_key = f"{key}-{generation}"
    uploaded: Any = st.file_uploader(label, accept_multiple_files=allow_multiple, key=widget_key, **options)
    if not uploaded:
        return []
    st.session_state[f"{key}-generation"] = generation + 1
    files = uploaded if allow_multiple else [uploaded]
    # Streamlit would hold the bytes until the browser closes.
    context: Any = get_script_run_ctx()
    for file in files:
        context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)
    return files
