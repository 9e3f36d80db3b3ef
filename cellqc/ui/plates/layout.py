"""The Layout view: set a plate's metadata from an uploaded table or by editing cells."""

import pandas as pd
import streamlit as st

from cellqc.cultures.types import VesselSummary
from cellqc.cultures.wells import build_plate_grid, find_plate_sizes
from cellqc.metadata.well_locations import normalize_plate_name
from cellqc.services.cultures.vessels import get_latest_cultures, list_placed_images, list_unplaced_images
from cellqc.services.placement.corrections import correct_images, correct_wells, rename_plate
from cellqc.services.placement.layouts import COLUMN_ROLES, apply_layout, preview_layout, read_layout
from cellqc.services.placement.synchronization import LOCATION_KEYS, get_location_details
from cellqc.services.projects import Project
from cellqc.services.projects.templates import is_culture_project
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.common.uploads import show_file_uploader
from cellqc.ui.plates import history

_GENERATION_KEY, _PENDING_TABLE_KEY, _MAX_ROWS = "layout-generation", "layout-pending-table", 5000


def show_layout(project: Project, vessel: VesselSummary | None) -> None:
    # A new key resets the editors after their edits are saved.
    generation = st.session_state.get(_GENERATION_KEY, 0)
    editor_column, side_column = st.columns([3, 2], gap="medium")
    with side_column:
        uploaded_files = show_file_uploader(
            "A layout: a table with a row for each well or file, or the lines drawn as a plate",
            "layout-table",
            type=["csv", "tsv", "txt", "xlsx"],
        )
        if uploaded_files:
            st.session_state[_PENDING_TABLE_KEY] = (
                uploaded_files[0].name,
                uploaded_files[0].getvalue(),
                uploaded_files[0].file_id,
            )
            st.rerun()
        if vessel:
            _show_rename_form(project, vessel, generation)
        history.show_change_history(project, "table", "correction", max_count=8)
    with editor_column, handle_errors():
        if _PENDING_TABLE_KEY in st.session_state:
            _show_layout_preview(project, vessel, *st.session_state[_PENDING_TABLE_KEY])
        elif (
            vessel
            and st.segmented_control("Type over", ["Wells", "Images"], default="Wells", required=True)
            == "Wells"
        ):
            _show_well_editor(project, vessel, generation)
        else:
            _show_image_editor(project, vessel, generation)


def _reset_editors(plate_name: str = "") -> None:
    st.session_state[_GENERATION_KEY] = st.session_state.get(_GENERATION_KEY, 0) + 1
    st.session_state.pop(_PENDING_TABLE_KEY, None)
    if plate_name:
        st.session_state["requested-plate"] = normalize_plate_name(plate_name)
    st.rerun()


def _show_layout_preview(
    project: Project, vessel: VesselSummary | None, file_name: str, content: bytes, upload_id: str
) -> None:
    vessel_key = vessel.key if vessel else None
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"What {escape_markdown(file_name)} would change", anchor=False)
        if st.button("Cancel"):
            _reset_editors()
    layout = read_layout(project, file_name, content, vessel_key)
    column_roles, should_rename = {}, None
    with st.container(horizontal=True):
        for heading in dict.fromkeys(layout.unused_columns[:12]):
            widget_key = f"role-{upload_id}-{heading}"
            label = f"The column “{escape_markdown(heading)}” holds"
            if role := st.selectbox(
                label, ("file", *COLUMN_ROLES), None, key=widget_key, placeholder="Nothing to use", width=190
            ):
                column_roles[heading] = role
    if column_roles:
        layout = read_layout(project, file_name, content, vessel_key, column_roles)
    if layout.new_name and vessel:
        label = f"No plate is called {escape_markdown(layout.new_name)}. It is the new name of {escape_markdown(vessel.name)}."
        if (
            should_rename := st.checkbox(label, layout.is_rename, key=f"rename-{upload_id}")
        ) != layout.is_rename:
            layout = read_layout(project, file_name, content, vessel_key, column_roles, should_rename)
    for note in layout.notes:
        st.info(escape_markdown(note))
    changes = preview_layout(project, layout)
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(
            "Apply the table",
            type="primary",
            disabled=not layout.assignments,
            key=f"apply-{upload_id}-{vessel_key}",
        ):
            apply_layout(project, layout, get_author())
            _reset_editors(layout.new_name if layout.is_rename else "")
        well_count = len(changes[["plate", "well"]].drop_duplicates())
        st.caption(
            f"It changes {format_count(well_count, 'well')} with images. What a person has entered stays."
        )
    if well_count:
        st.dataframe(
            changes.rename(columns=str.capitalize), hide_index=True, height=min(390, 35 * len(changes) + 38)
        )


def _show_rename_form(project: Project, vessel: VesselSummary, generation: int) -> None:
    with st.form(f"rename-{vessel.key}-{generation}", border=False):
        with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
            help_text = "Later scans follow the new name. Give it another plate's name to join the two."
            new_name = st.text_input("The plate's name", vessel.name, max_chars=120, help=help_text)
            is_submitted = st.form_submit_button("Rename")
        with handle_errors():
            if is_submitted:
                rename_plate(project, vessel.key, new_name, get_author())
                _reset_editors(new_name)


def _show_well_editor(project: Project, vessel: VesselSummary, generation: int) -> None:
    cultures = get_latest_cultures(project, vessel.key)
    wells = (
        cultures.index
        if vessel.is_flask
        else [well for row in build_plate_grid(find_plate_sizes(cultures.index)[0]) for well in row]
    )
    columns = (
        ["line", "passage", "operator", "seeded"] if is_culture_project(project) else ["line", "operator"]
    )
    table = cultures[columns].reindex(wells, fill_value="").rename_axis("well")
    if edits := _show_table_editor(table, f"wells-{vessel.key}-{len(table)}-{generation}"):
        correct_wells(
            project, vessel.key, {table.index[row]: cells for row, cells in edits.items()}, get_author()
        )
        _reset_editors()


def _show_image_editor(project: Project, vessel: VesselSummary | None, generation: int) -> None:
    placements = (
        list_placed_images(project, vessel.key)[-_MAX_ROWS:]
        if vessel
        else list_unplaced_images(project, _MAX_ROWS)
    )
    if not placements:
        return
    table = pd.DataFrame(
        map(get_location_details, placements), [placement.path for placement in placements], LOCATION_KEYS
    )
    # The key depends on the image ids, so that edits are never applied to other rows after images are added.
    key = f"images-{hash(tuple(placement.image for placement in placements))}-{generation}"
    if edits := _show_table_editor(table.fillna("").astype(str).rename_axis("file"), key):
        correct_images(project, {placements[row].image: cells for row, cells in edits.items()}, get_author())
        _reset_editors()


def _show_table_editor(table: pd.DataFrame, key: str) -> dict[int, dict[str, str | None]]:
    """Show an editor for `table`. When Save is clicked, return the edited cells by row index."""
    titles = {name: name.capitalize() for name in table} | {"_index": str(table.index.name).capitalize()}
    st.data_editor(
        table, disabled=["_index"], key=key, height=min(420, 35 * len(table) + 38), column_config=titles
    )
    edits = {int(row): cells for row, cells in st.session_state[key]["edited_rows"].items()}
    with st.container(horizontal=True, vertical_alignment="center"):
        is_submitted = st.button("Save", type="primary", disabled=not edits)
        st.caption("Type over a cell, or paste a column, then save.")
    return edits if is_submitted else {}
