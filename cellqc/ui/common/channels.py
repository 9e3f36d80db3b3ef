"""The form that assigns the nucleus and protein channels, with a preview of each."""

from collections.abc import Sequence

import streamlit as st

from cellqc.io.channels import EACH_FILE
from cellqc.io.source import ImageSource
from cellqc.services.inputs.channel_roles import ChannelPreview, preview_channels, preview_pairing
from cellqc.services.projects import Project
from cellqc.services.projects.settings import update_settings
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count

_MAX_LISTED_FILES = 200
_PLACEHOLDER = "Choose one, or type a piece of its file names"


def show_channel_form(project: Project, sources: Sequence[ImageSource]) -> None:
    """Store the selection as the project's `nucleus` and `protein` settings, then rerun the page."""
    with st.container(border=True):
        st.markdown("**Which channel is which?** The project and its models remember your answer.")
        form_column, preview_column = st.columns([3, 2], gap="medium")
        stains: list[ChannelPreview] = []
        with form_column:
            with handle_errors():
                stains = preview_channels(sources)
            for column, stain in zip(st.columns(max(len(stains), 3)), stains, strict=False):
                column.image(stain.pixels, width="stretch")
                column.caption(
                    f"**{escape_markdown(stain.title)}**  \n" * bool(stain.title)
                    + escape_markdown(stain.file_name)
                )
            stains = [stain for stain in stains if stain.selector]
            nucleus, protein = _select_channel_roles(stains)
        is_paired = False
        if nucleus and protein:
            with preview_column, handle_errors():
                _show_pairing(sources, nucleus, protein)
                is_paired = True
        with form_column, st.container(horizontal=True):
            if st.button("Use these channels", type="primary", disabled=not is_paired):
                _save_channel_roles(project, nucleus, protein)
            with st.popover("Use one alone", disabled=not stains):
                for stain in stains:
                    if st.button(
                        f"Only {escape_markdown(stain.title)}", key=f"only-{stain.file_name}-{stain.selector}"
                    ):
                        _save_channel_roles(project, None, stain.selector)
            if st.button("These are not channels", help="Each file is then an image of its own."):
                _save_channel_roles(project, None, EACH_FILE)


def _select_channel_roles(stains: list[ChannelPreview]) -> tuple[str, str]:
    values_by_title = {stain.title: stain.selector for stain in stains}

    def select_channel(label: str, suggested_titles: list[str]) -> str:
        # Preselecting one of several suggestions could swap the stains unnoticed.
        index = list(values_by_title).index(suggested_titles[0]) if len(suggested_titles) == 1 else None
        return (
            st.selectbox(
                label, list(values_by_title), index, placeholder=_PLACEHOLDER, accept_new_options=True
            )
            or ""
        )

    nucleus_column, protein_column = st.columns(2)
    with nucleus_column:
        nucleus = select_channel("Nucleus", [stain.title for stain in stains if stain.is_nuclear])
    with protein_column:
        protein = select_channel(
            "Protein", [title for title in values_by_title if title != nucleus] if nucleus else []
        )
    return values_by_title.get(nucleus, nucleus.strip()), values_by_title.get(protein, protein.strip())


def _show_pairing(sources: Sequence[ImageSource], nucleus: str, protein: str) -> None:
    pairing = preview_pairing(sources, nucleus, protein)
    st.image(pairing.pixels, width=340)
    st.caption(
        f"{format_count(pairing.cell_count, 'cell')} in {escape_markdown(pairing.name)}. Nuclei should be magenta, and the protein green. "
        + f"{format_count(pairing.pair_count, 'field')} paired." * bool(pairing.pair_count)
    )
    if pairing.problems:
        with st.expander(
            f"{format_count(len(pairing.problems), 'file')} will be left out", icon=":material/warning:"
        ):
            st.text("\n".join(pairing.problems[:_MAX_LISTED_FILES]))


def _save_channel_roles(project: Project, nucleus: str | None, protein: str) -> None:
    update_settings(project, author=get_author(), nucleus=nucleus, protein=protein)
    st.rerun()
