"""The widgets through which images are uploaded or added by path."""

from pathlib import Path

import streamlit as st

from cellqc.services.inputs.importing import find_sources_needing_channel_roles, parse_user_path, save_uploads
from cellqc.services.inputs.pending_imports import (
    discard_pending_import,
    get_pending_imports,
    set_pending_import,
)
from cellqc.services.jobs import has_active_job, start_job
from cellqc.services.projects import Project
from cellqc.ui.common.channels import show_channel_form
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.common.uploads import show_file_uploader
from cellqc.ui.train.directory_question import show_directory_question

_MAX_LISTED_FILES = 200
# The browser sets no `webkitRelativePath` on a dropped directory's files, so Streamlit would send bare file
# names and lose the class directories. Its drop zone does set `relativePath`. With file system handles,
# Chromium would also omit any file with a character such as ":" in its name, so that API is disabled.
_PRESERVE_PATHS_SCRIPT = """<script>
if (!window.cellqcPreservesPaths) {
  window.cellqcPreservesPaths = true;
  delete DataTransferItem.prototype.getAsFileSystemHandle;
  const nativeGetter = Object.getOwnPropertyDescriptor(File.prototype, "webkitRelativePath").get;
  Object.defineProperty(File.prototype, "webkitRelativePath", {
    get() { return nativeGetter.call(this) || (this.relativePath ?? "").replace(/^[.]?[/]/, ""); },
  });
}
</script>"""


def show_path_input(project: Project, key: str, label: str, disabled: bool = False) -> Path | None:
    """Return the directory of the files just uploaded, or the path just submitted. Each is returned once."""
    upload_column, path_column = st.columns([3, 2])
    with upload_column:
        files = show_file_uploader(label, key, allow_multiple=True, disabled=disabled)
    st.sidebar.html(_PRESERVE_PATHS_SCRIPT, unsafe_allow_javascript=True)
    form = path_column.form(f"{key}-form", clear_on_submit=True, border=False)
    with form, st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        path_text = st.text_input(
            "Or a folder or file on this computer", placeholder="Paste its path", disabled=disabled
        )
        is_submitted = st.form_submit_button("Add", disabled=disabled)
    with handle_errors():
        if files:
            return save_uploads(project, [(file.name, file) for file in files], get_author())
        if is_submitted:
            return parse_user_path(path_text)
    return None


def require_channel_roles(project: Project, key: str, path: Path | None) -> Path | None:
    """Return the path to import, or None while multichannel images await the user's channel assignment."""
    pending_path = get_pending_imports(project).get(key)
    if (path := path or pending_path) is None:
        return None
    sources = find_sources_needing_channel_roles(project, path)
    if (new_pending_path := path if sources else None) != pending_path:
        set_pending_import(project, key, new_pending_path, get_author())
    if not sources:
        return path
    show_channel_form(project, sources)
    if st.button("Do not add these images", key=f"{key}-drop", type="tertiary"):
        discard_pending_import(project, key, get_author())
        st.rerun()
    return None


def show_import_form(project: Project, with_labels: bool = True) -> None:
    """Start an import job for the submitted images, and show its result."""
    label = (
        "Drop images, folders or a zip, with a table of labels if you have one"
        if with_labels
        else "Drop images, a folder or a zip"
    )
    path = show_path_input(project, "import", label, disabled=has_active_job(project, "import"))
    if path := require_channel_roles(project, "import", path):
        start_job(project, "import", paths=[str(path)], author=get_author(), with_labels=with_labels)
        st.rerun()
    job = show_job(project, "import")
    if job and job.state == "done":
        import_result = show_directory_question(project, job.result)
        st.caption(
            f"Last added: {format_count(import_result['images'], 'image')} and {format_count(import_result['labelled'], 'label')}."
        )
        for note in import_result["notes"]:
            st.warning(escape_markdown(note))
        if import_result["problems"]:
            with st.expander(f"{format_count(len(import_result['problems']), 'file')} could not be added"):
                st.text("\n".join(import_result["problems"][:_MAX_LISTED_FILES]))
